import inspect
import json
from dataclasses import fields

import pytest

from featurelab import InputError, load_images
from featurelab.cli.main import app
from featurelab.datasets.scans.options import ScanOptions
from tests.cli.test_audit import audit
from tests.datasets.scans import picture, save


@pytest.mark.parametrize("name", ["audit", "extract", "run"])
def test_commands_take_the_options_of_load_images(name):
    command = next(c.callback for c in app.registered_commands if c.callback.__name__ == name)
    for function in (command, load_images):
        parameters = inspect.signature(function).parameters
        assert all(parameters[field.name].default == field.default for field in fields(ScanOptions))


@pytest.fixture
def root(tmp_path):
    for start, side in ((0, "data"), (4, "blind")):
        for n in range(4):
            save(tmp_path / side / f"{'pq'[n % 2]}/{n}.png", picture(start + n))
        rows = [f"{n}.png,{'ab'[n % 2]},{'ba'[n % 2]},h{start // 2 + n}\n" for n in range(4)]
        (tmp_path / side / "labels.csv").write_text("file,label,reviewed,who\n" + "".join(rows))
    return tmp_path


def test_a_blind_set_is_read_with_the_same_columns(root):
    options = ScanOptions(root / "other.xlsx", "Sheet2", label_column="reviewed")

    def blind_target():
        return load_images(
            root / "blind", **vars(options.for_blind_set(root / "blind", None))
        ).target

    assert blind_target().tolist() == ["b", "b", "a", "a"]
    (root / "blind/labels.csv").write_text("file,label\n0.png,a\n1.png,b\n")
    with pytest.raises(InputError, match="no column 'reviewed'"):
        blind_target()
    (root / "blind/labels.csv").unlink()
    assert blind_target().tolist() == ["p", "p", "q", "q"]


def test_the_audit_finds_a_blind_set_s_patients_in_the_named_column(root):
    report = json.loads(audit(root, "--json", "--patient-column", "who", "--test", root / "blind"))
    assert report["n_test_in_train"] == 2
