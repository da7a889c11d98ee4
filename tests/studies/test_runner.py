import os
import shutil
import signal
import threading

import numpy as np
import pytest
from distributed import LocalCluster

from featurelab import InputError, load_images
from featurelab.evaluation import BaselineSelector, parallel
from featurelab.selectors import SearchSelector
from featurelab.studies import Study
from featurelab.studies.folders import StudyFolder
from tests.studies.inputs import make_scans


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return load_images(make_scans(tmp_path_factory.mktemp("scans")))


@pytest.fixture(scope="module")
def light(quick):
    changes = {"selection": {"methods": ["de"], "controls": []}, "classifiers": {"bank": []}}
    return quick.change(changes | {"evaluation": {"by_image": False}})


@pytest.fixture(scope="module")
def expected(data, light, store, tmp_path_factory):
    return Study(data, light, store=store).run(tmp_path_factory.mktemp("expected"))


def test_meaningless_labels_give_chance_at_every_stage(meaningless, quick, store, tmp_path):
    recipe = quick.change({"classifiers": {"recommended": ["fine_knn", "gaussian_svm"]}})
    outcome = Study(meaningless, recipe.change({"evaluation": {"split": 3}}), store=store).run(
        tmp_path
    )
    assert len(set(meaningless.groups)) == 90
    assert outcome.results.accuracy.between(0.29, 0.71).all()  # Three standard deviations.
    assert outcome.by_image.accuracy > 0.71  # So a leak would have shown.


def test_each_selector_is_fitted_once_a_fold_on_training_groups(
    data, quick, store, tmp_path, monkeypatch
):
    seen, fit = [], SearchSelector.fit

    def spy(self, X, y, groups=None, beside=None):
        seen.append(set(groups))
        return fit(self, X, y, groups, beside=beside)

    monkeypatch.setattr(SearchSelector, "fit", spy)
    recipe = quick.change({"evaluation": {"by_image": False}, "classifiers": {"bank": []}})
    Study(data, recipe, store=store).run(tmp_path)
    sides = [set(data.groups[data.folds != fold]) for fold in (7, 8, 9, None)]
    assert seen == [side for side in sides for _ in range(3)]


def test_the_random_control_is_drawn_anew_in_each_fold(data, light, store, tmp_path, monkeypatch):
    seeds, fit = [], BaselineSelector.fit
    monkeypatch.setattr(
        BaselineSelector,
        "fit",
        lambda self, X, y: seeds.append(self.random_state) or fit(self, X, y),
    )
    Study(data, light.change({"selection": {"controls": ["random"]}}), store=store).run(tmp_path)
    assert len(set(seeds)) == len(seeds) == 3


def test_a_misspelt_row_of_a_table_is_no_missing_network(data, light):
    recipe = light.change({"tables": {"Poolings": {"a": {"network": {"pooling": "maxx"}}}}})
    with pytest.raises(InputError, match="Did you mean 'max'"):
        Study(data, recipe, tables=True)


def test_an_interrupted_study_keeps_its_folds(data, light, store, expected, tmp_path, monkeypatch):
    saved, save = [], StudyFolder.save

    def interrupted(self, name, arrays):
        save(self, name, arrays)
        saved.append(name)
        if len(saved) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(StudyFolder, "save", interrupted)
    with pytest.raises(KeyboardInterrupt):
        Study(data, light, store=store).run(tmp_path)
    assert not list(tmp_path.glob("[!.]*"))
    outcome = Study(data, light, store=store).run(tmp_path)
    assert len(saved) == len(set(saved)) == 5  # Three folds, the model and the list of files.
    assert outcome.predictions().equals(expected.predictions())


def test_a_cluster_that_loses_a_worker_gives_the_same_predictions(
    data, light, expected, tmp_path, monkeypatch
):
    monkeypatch.setattr(parallel, "_IMAGES_A_TASK", 10)
    killed, over = [], threading.Event()

    def kill_a_worker_in_a_fold():
        while not killed and not over.wait(0.01):
            if any(tmp_path.glob("out/.featurelab/fold-*")):
                busy = [w.name for w in list(workers.scheduler.workers.values()) if w.processing]
                for name in busy[:1]:
                    os.kill(workers.workers[name].pid, signal.SIGKILL)
                    killed.append(name)

    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **settings) as workers:
        threading.Thread(target=kill_a_worker_in_a_fold).start()
        try:
            with parallel.cluster(workers.scheduler_address):
                outcome = Study(data, light, store=tmp_path / "store").run(tmp_path / "out")
        finally:
            over.set()
    assert killed
    assert outcome.grouped.predictions.tolist() == expected.grouped.predictions.tolist()
    np.testing.assert_allclose(
        outcome.grouped.probabilities, expected.grouped.probabilities, atol=1e-4
    )


def test_testing_folders_are_a_blind_set_and_tables_join_a_study(data, light, store, tmp_path):
    for image, label in zip(data.images, data.target, strict=True):
        side = "Testing" if image.name.startswith("SECRET1") else "Training"
        (folder := tmp_path / "scans" / side / str(label == "plain")).mkdir(
            exist_ok=True, parents=True
        )
        shutil.copy(image.path, folder)
    shutil.copy(data.images[0].path, tmp_path / "scans/Testing/False/again.png")
    rows = {"shallow": {"network": {"layers": [1]}}, "absent": {"network": {"backbone": "alexnet"}}}
    recipe = light.change({"tables": {"Networks": rows}, "evaluation": {"split": 0.3}})
    for tables in (False, True):
        study = Study(load_images(tmp_path / "scans"), recipe, store=store, tables=tables)
        outcome = study.run(tmp_path / "out")
    assert (len(outcome.data), len(outcome.test), len(outcome.blind.rows)) == (18, 19, 18)
    assert "figures may be inflated" in (tmp_path / "out/report.html").read_text("utf-8")
    table = outcome.comparisons()["Networks"].set_index("row")
    assert table.note["absent"].startswith("not run")
    assert table.difference["shallow"] == pytest.approx(table.accuracy.diff()["shallow"])
