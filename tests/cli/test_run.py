import html
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from featurelab import InputError, datasets, evaluate, load_images, load_model
from featurelab.cli.main import app
from featurelab.datasets import make_phantoms
from featurelab.export import assess_validation
from featurelab.extractors import FeatureStore, decoding
from featurelab.studies import RECIPES, load_recipe
from featurelab.studies.folders import StudyFolder, read_fingerprint
from featurelab.studies.run import jobs
from tests.studies.inputs import CLASSES, QUICK, brief_timing, make_scans, printed_once  # noqa: F401

STAGES = ["all", "qga", "de", "pso", "fusion", "pca", "random", "f_test"]


def call(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


def run(root, *options):
    """Run on `root/scans`. Later options replace the ones given here."""
    usual = ["--out", root / "out", "--store", root / "store", "--recipe", QUICK]
    return call("run", root / "scans", *usual, *options)


def usual_run(root, *options):
    return run(root, "--test", root / "blind", "--positive", "plain", *options)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A finished run, with a blind set of which two patients are in training too."""
    root = tmp_path_factory.mktemp("run é")
    make_scans(root / "scans")
    make_scans(root / "blind", range(16, 24))
    (root / "printed").write_text(usual_run(root), encoding="utf-8")
    return root


def test_results_have_each_stage_with_controls_of_the_fusions_size(root):
    results = pd.read_csv(root / "out/results.csv")
    assert ",".join(results).startswith("stage,classifier,n_features,accuracy,predict_us,speedup")
    svm = results[results.classifier == "cubic_svm"].set_index("stage")
    assert list(svm.index) == STAGES and len(results) == 2 * len(STAGES)
    assert svm.n_features["random"] == svm.n_features["f_test"] == svm.n_features["fusion"] < 40
    np.testing.assert_allclose(svm.speedup, svm.predict_us["all"] / svm.predict_us)
    assert (svm.file_to_label_us > svm.predict_us).all()
    predictions = pd.read_csv(root / "out/predictions.csv")
    (accuracy,) = results.accuracy[results.recommended]
    assert accuracy == svm.accuracy["pca"] == (predictions.label == predictions.predicted).mean()
    assert accuracy > 0.8
    assert f"{accuracy:.1%}" in (printed := (root / "printed").read_text("utf-8"))
    assert printed.endswith(f"{root / 'out/report.html'}\n")


def test_predictions_are_those_of_the_saved_recipes_pipeline(root):
    data = load_images(root / "scans")
    model = load_recipe(root / "out/recipe.toml").pipeline(store=root / "store")
    twin = evaluate(model, data.images, data.target, cv=data.folds)
    table = pd.read_csv(root / "out/predictions.csv")
    assert list(table)[:5] == ["file", "group", "fold", "label", "predicted"]
    assert table.file.tolist() == data.files.tolist()
    assert table.fold.tolist() == data.folds.tolist()
    np.testing.assert_allclose(
        table.iloc[:, 5:], assess_validation(twin, data).probabilities, atol=1e-6
    )
    assert set(table.label) == {f"'{CLASSES[0]}", "plain"}
    assert FeatureStore(root / "out/features.h5").read().features.shape == (36, 40)


def test_the_blind_figure_leaves_out_what_training_saw(root):
    table, blind = pd.read_csv(root / "out/test_predictions.csv"), load_images(root / "blind")
    assert set(table.group[table.in_training]) == {"SECRET16", "SECRET17"}
    answers = load_model(root / "out/model.onnx").answer(blind.images)
    np.testing.assert_allclose(table.filter(like="p_"), answers.probabilities, atol=1e-6)
    assert table.status.tolist() == answers.status.tolist()
    report = (root / "out/report.html").read_text("utf-8")
    assert "On 12 blind test images" in report and "Another 4 are left out" in report
    right = table.label == table.predicted
    assert "On all 16 test images" in report and f"it scores {right.mean():.1%}" in report
    assert pd.read_csv(root / "out/tables/cohort.csv").Images.tolist() == [6, 6, 12]
    pictured = re.findall(r"SECRET(\d+)_", (root / "out/private.html").read_text("utf-8"))
    assert pictured and set(map(int, pictured)) <= set(range(18, 24))


def test_what_gets_shared_names_no_patient_or_path(root):
    private = {"predictions.csv", "test_predictions.csv", "features.h5", "private.html"}
    shared = [p for p in (root / "out").glob("**/*.*") if p.is_file() and p.name not in private]
    assert {".html", ".onnx", ".svg", ".pdf", ".png", ".tex", ".csv", ".toml"} <= {
        p.suffix for p in shared
    }
    for path in shared:
        for secret in ("SECRET", str(root.parent), str(Path.home() / ".cache")):
            assert secret.encode() not in path.read_bytes(), path


def test_a_browser_shows_the_answer_first_and_names_as_text(root, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    flags += [f"--user-data-dir={tmp_path}", "--enable-logging=stderr"]
    address = (root / "out/report.html").as_uri()
    done = subprocess.run([browser, *flags, address], capture_output=True, text=True, timeout=120)
    page = done.stdout
    assert "CONSOLE" not in done.stderr  # Where anything blocked or malformed would be logged.
    assert page.index('class="big"') < page.index("<h2>Audit") < page.index("<svg")
    assert page.count("<svg") == len(list((root / "out/figures").glob("*.svg"))) == 6
    assert html.escape(CLASSES[0]) in page and "<b>&" not in page
    assert "not a diagnostic device" in page and "too small for the 1000" in page
    assert all(link.startswith(("#", "data:")) for link in re.findall('(?:href|src)="(.*?)"', page))


def test_a_second_run_extracts_and_fits_nothing(root, tmp_path, monkeypatch):
    shutil.copytree(root / "out", tmp_path / "out")
    monkeypatch.setattr(decoding, "read_pixels", None)
    monkeypatch.setattr(jobs, "make_steps", None)
    usual_run(root, "--out", tmp_path / "out", "--no-pictures")
    for name in ("results.csv", "predictions.csv", "model.onnx"):
        assert (tmp_path / "out" / name).read_bytes() == (root / "out" / name).read_bytes()
    assert "data:image" in (root / "out/private.html").read_text("utf-8")
    assert "data:image" not in (root / "out/report.html").read_text("utf-8")
    assert not (tmp_path / "out/private.html").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--positive", "yes"], "positive class is 'yes'"),
        (["--folds", "1"], "2 or more folds"),
        (["--folds", "3", "--holdout", "0.2"], "only one"),
        (["--holdout", "0"], "share"),
        (["--recipe", "brainet"], "Did you mean 'brainnet'"),
        (["--set", "pca.component=3"], "Did you mean 'pca.components'"),
        (["--set", "network.layers"], "write KEY=VALUE"),
        (["--set", "selection.max_features=0"], "max_features"),
        (["--set", "selection.max_features='a'"], "max_features"),
        (["--weights", "nowhere"], "--backbone NAME"),
        (["--tables"], "no tables"),
        (["--full"], "no .full. table"),
    ],
)
def test_bad_options_give_one_line_and_write_nothing(root, tmp_path, options, words):
    with pytest.raises(InputError, match=words) as caught:
        run(root, "--out", tmp_path / "out", *options)
    assert "\n" not in str(caught.value) and not any(tmp_path.iterdir())


def test_bad_data_gives_one_line_and_writes_nothing(tmp_path):
    with pytest.raises(InputError, match="scans"):
        run(tmp_path)
    make_scans(tmp_path / "scans", [1, 3])
    with pytest.raises(InputError, match="only one class"):
        run(tmp_path)
    (make_scans(tmp_path / "scans") / "SECRET4_1.png").write_bytes(b"\x89PNG")
    with pytest.raises(InputError, match=r"SECRET4_1\.png"):
        run(tmp_path)
    assert not (tmp_path / "out").exists()


def test_a_threshold_and_shuffles_reach_the_report_and_the_model(root, tmp_path):
    options = ["--positive", "plain", "--sensitivity", 0.9, "--permutations", 3, "--no-by-image"]
    options += ["--set", "selection=false", "--set", "classifiers.bank=[]"]
    assert "3 shuffles of the labels: p = 0.25" in run(root, "--out", tmp_path / "out", *options)
    report = (tmp_path / "out/report.html").read_text("utf-8")
    assert "keep a sensitivity of 90.0%" in report and "resized to 224 x 224" in report
    assert "timm&#39;s efficientnet_b0.ra_in1k" in report and "degree = 3" in report
    assert load_model(tmp_path / "out").metadata.decides


def test_another_study_is_never_overwritten(root):
    with pytest.raises(InputError, match="different study"):
        usual_run(root, "--seed", "1")


def test_an_estimate_runs_nothing(root, tmp_path):
    assert "This should take about" in run(root, "--estimate", "--out", tmp_path / "out")
    assert not any(tmp_path.iterdir())


def test_recipes_are_listed_and_printed():
    assert [line.split()[0] for line in call("recipe").splitlines()] == list(RECIPES)
    assert tomllib.loads(call("recipe", "brainnet"))["network"]["backbone"] == "resnet101"


def test_the_demo_says_that_it_is_synthetic(tmp_path, monkeypatch):
    light = load_recipe(QUICK).change(
        {"selection": {"methods": ["de"]}, "evaluation": {"split": 0.2}}
    )
    monkeypatch.setattr("featurelab.studies.run.study.load_recipe", lambda name: light)
    few = make_phantoms(tmp_path / "few", 9, 1, size=48)
    monkeypatch.setattr(datasets, "make_phantoms", lambda folder: few)
    printed = call("demo", "--out", tmp_path / "out")
    assert "synthetic" in printed and printed.endswith("report.html\n")
    assert "synthetic" in (tmp_path / "out/report.html").read_text("utf-8")


def test_a_folder_of_format_version_1_opens(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("run_v1"), tmp_path / "run")
    table = pd.read_csv(folder / "test_predictions.csv")
    images = load_images(make_scans(tmp_path / "blind", range(16, 24))).images
    np.testing.assert_allclose(
        load_model(folder).predict_proba(images), table.iloc[:, 5:], atol=1e-3
    )
    assert load_recipe(folder / "recipe.toml")["evaluation"]["seed"] == 0
    assert FeatureStore(folder / "features.h5").read().features.shape[0] == 36
    with StudyFolder(folder, read_fingerprint(folder)) as study:
        (saved,) = (study.load(path.stem) for path in folder.glob(".featurelab/fold-*.npz"))
    predictions = pd.read_csv(folder / "predictions.csv")
    np.testing.assert_allclose(saved["probabilities"], predictions.iloc[:, 5:], atol=1e-6)
