"""Folds that are fitted side by side, beside the same folds in turn."""

import multiprocessing
import sys

import numpy as np
import pytest
from sklearn.datasets import load_wine

from featurelab import load_images
from featurelab.base import forks
from featurelab.extractors import CNNExtractor
from featurelab.selectors import GuideSelector
from featurelab.studies import Study, select_features
from featurelab.studies.report.pages import Page
from featurelab.studies.run import stages
from featurelab.studies.run.ahead import process_count
from featurelab.studies.run.jobs import Work
from featurelab.studies.tables.trials import TableFolds
from tests.studies.inputs import make_scans

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")


@pytest.fixture
def two_cores(monkeypatch):
    """Other tests may have loaded Keras, which these jobs don't use."""
    monkeypatch.setattr(forks, "_FRAMEWORKS", ())
    monkeypatch.setattr(forks, "thread_count", lambda: 2)


def test_forks_give_the_same_results_and_are_gone_when_timing_starts(
    quick, store, tmp_path, two_cores, monkeypatch
):
    monkeypatch.setattr(Page, "_draw", lambda page, name, *_: f"<svg>{name}</svg>")
    recipe = quick.change({"selection": {"methods": ["de"]}, "evaluation": {"permutations": 1}})
    study = Study(load_images(make_scans(tmp_path / "scans")), recipe, store=store)
    expected = study.run(tmp_path / "in turn")
    fitted_here, company, fit, time = [], [], Work._pipeline, stages._time
    monkeypatch.setattr(Work, "_pipeline", lambda *given: fitted_here.append(1) or fit(*given))
    before = set(multiprocessing.active_children())

    def timed(*given):
        company.append(set(multiprocessing.active_children()) - before)
        return time(*given)

    monkeypatch.setattr(stages, "_time", timed)
    with forks.forks_allowed():
        found = study.run(tmp_path / "forked")
    assert not fitted_here and company and not any(company)
    columns = ["stage", "classifier", "n_features", "accuracy"]
    assert found.results[columns].equals(expected.results[columns])
    assert (found.results.predict_us > 0).all()
    assert found.by_image.score == expected.by_image.score and found.nulls == expected.nulls
    np.testing.assert_allclose(
        found.grouped.probabilities, expected.grouped.probabilities, atol=1e-4
    )
    pages = [(tmp_path / name / "report.html").read_text("utf-8") for name in ("in turn", "forked")]
    assert pages[0].count("<svg") == pages[1].count("<svg") and "<svg>stages<" in pages[1]


def test_a_large_study_goes_one_fold_at_a_time(two_cores):
    extractors = [("network", CNNExtractor(layers="all").fit())]
    with forks.forks_allowed():
        assert [process_count(extractors, rows) for rows in (3000, 100_000)] == [2, 1]


def test_selects_controls_are_the_same_in_forks(two_cores, monkeypatch):
    monkeypatch.setattr(forks, "_FRAMEWORKS", ())  # Other tests have loaded them.
    X, y = load_wine(return_X_y=True)
    options = {"selector": GuideSelector("linear", max_features=3), "cv": 3, "resamples": 0}
    expected = select_features((X, y), **options).results
    fitted_here, fit = [], TableFolds.fit_selector
    monkeypatch.setattr(
        TableFolds, "fit_selector", lambda *given: fitted_here.append(1) or fit(*given)
    )
    with forks.forks_allowed():
        assert select_features((X, y), **options).results.equals(expected)
    assert len(fitted_here) == 3 + 1  # The selector's folds, and the final one.
