# ruff: noqa: F401, F811
import io
import shutil
from base64 import b64encode

import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from typer.testing import CliRunner

from featurelab import InputError, datasets, export_model, load_model
from featurelab.cli.main import app
from featurelab.datasets import make_cohort
from featurelab.export.metadata import network_key
from featurelab.extractors import TextureExtractor
from featurelab.studies.recipes import recipe as recipes
from tests.studies.cohort_inputs import cohort, cohort_folder, cohort_store, quick

pytestmark = pytest.mark.filterwarnings("ignore::featurelab.FeaturelabWarning")


def call(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


def predict(*words):
    return pd.read_csv(io.StringIO(call("predict", *words)), keep_default_na=False)


@pytest.fixture(scope="module")
def model(cohort, cohort_store, tmp_path_factory):
    """A user's own pipeline, and its file."""
    sex = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    columns = [("texture", TextureExtractor(cohort_store), "scans"), ("sex", sex, ["sex"])]
    features = ColumnTransformer([*columns, ("age", "passthrough", ["age"])], sparse_threshold=0)
    steps = features, SimpleImputer(), StandardScaler(), LogisticRegression(C=0.01)
    pipeline = CalibratedClassifierCV(make_pipeline(*steps), cv=2).fit(cohort.X, cohort.target)
    path = tmp_path_factory.mktemp("model") / "model.onnx"
    return pipeline, export_model(pipeline, path, data=cohort)


def test_one_command_runs_a_cohort(cohort_folder, cohort_store, tmp_path, no_figures):
    blind = make_cohort(tmp_path / "blind", 40, seed=1, size=40, slices=8)
    for number in range(1, 36):
        shutil.rmtree(blind / f"P{number:03}")
    printed = call(
        *("run", cohort_folder, "--out", tmp_path / "out", "--store", cohort_store),
        *("--unit", "patient", "--labels", cohort_folder / "labels.csv", "--label-column", "label"),
        *("--covariates", "age,sex", "--site-column", "site", "--folds", "site", "--harmonise"),
        *("--positive", "mutant", "--set", "lesion=false", "--test", blind),
        *("--set", "texture.families=false"),
    )
    assert "leaving out each of 3 sites" in printed and "leaving out 1 patient(s)" in printed
    assert pd.read_csv(tmp_path / "out/predictions.csv").fold.nunique() == 3
    assert recipes.load_recipe(tmp_path / "out/recipe.toml")["cohort"]["harmonise"]
    tested = pd.read_csv(tmp_path / "out/test_predictions.csv")
    np.testing.assert_allclose(
        predict(tmp_path / "out", blind).p_mutant, tested.p_mutant, atol=1e-4
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--covariates", "age"], "--covariates is for studies with one row a patient"),
        (["--folds", "site"], "--unit patient"),
        (["--unit", "patients"], "'patient'"),
        (["--unit", "patient", "--recipe", "fast"], "answers for each image"),
        (["--unit", "image", "--recipe", "cohort"], "answers for each patient"),
        (["--recipe", "cohort", "--tables"], "--tables doesn't apply"),
        (["--unit", "patient", "--slices", "2:4"], "--slices doesn't apply"),
        (["--unit", "patient", "--folds", "site", "--repeats", "3"], "leave out --repeats"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        call("run", tmp_path / "none", "--out", tmp_path / "out", *options)


def test_predicting_one_patients_folder_equals_the_pipeline(model, cohort, cohort_folder):
    pipeline, path = model
    table = predict(path, cohort_folder / "P004", "--labels", cohort_folder / "labels.csv")
    assert ",".join(table) == (
        "patient,predicted,p_mutant,p_wildtype,positive,threshold,missing,status"
    )
    (row,) = table.itertuples()
    assert (row.patient, row.positive, row.threshold, row.missing) == ("P004", "mutant", 0.5, "")
    assert row.predicted == pipeline.predict(cohort.X)[3]
    assert row.p_mutant == pytest.approx(pipeline.predict_proba(cohort.X)[3, 0], abs=1e-4)


def test_what_a_patient_lacks_is_named(model, cohort_folder, tmp_path):
    for patient, lost in ("P001", "t1"), ("P002", "seg"):
        shutil.copytree(cohort_folder / patient, tmp_path / patient)
        (tmp_path / patient / f"{patient}_{lost}.nii.gz").unlink()
    first, second = predict(model[1], tmp_path).itertuples()
    assert first.missing == "sequence t1; covariate age; covariate sex" and first.predicted
    assert second.missing.startswith("mask;")
    assert (second.predicted, second.p_mutant, second.status) == ("", "", "no usable scan or mask")
    assert predict(model[1], tmp_path / "P002", "--label-unfamiliar").predicted[0]


def test_an_inner_network_may_name_no_other_file(model, tmp_path):
    weight = onnx.TensorProto(name="w", data_location=onnx.TensorProto.EXTERNAL)
    weight.external_data.add(key="location", value="weights.bin")
    inner = onnx.ModelProto(graph=onnx.GraphProto(initializer=[weight])).SerializeToString()
    outer = onnx.load(model[1])
    outer.metadata_props.add(key=network_key(0), value=b64encode(inner).decode())
    onnx.save(outer, tmp_path / "model.onnx")
    with pytest.raises(InputError, match="another file"):
        load_model(tmp_path)


def test_the_demo_draws_a_cohort_and_says_that_it_is_synthetic(tmp_path, monkeypatch, no_figures):
    (tmp_path / "quick.toml").write_text(quick().to_toml())
    text = recipes.recipe_text
    monkeypatch.setenv("FEATURELAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(recipes, "recipe_text", lambda _: text(tmp_path / "quick.toml"))
    monkeypatch.setattr(datasets, "make_cohort", lambda f: make_cohort(f, 9, size=24, slices=6))
    assert "synthetic" in call("demo", "--cohort", "--out", tmp_path / "out")
    assert "synthetic" in (tmp_path / "out/report.html").read_text("utf-8")
