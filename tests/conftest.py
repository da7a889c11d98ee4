import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # As the command does, for busy machines.
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and reference features."""
    folder = Path(os.environ.get("FEATURELAB_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip(f"no public data in {folder}; set FEATURELAB_DATA")
    return folder


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing them is most of a small study's time."""
    monkeypatch.setattr("featurelab.studies.report.pages.Page.figure", lambda *_: "")
