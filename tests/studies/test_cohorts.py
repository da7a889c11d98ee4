# ruff: noqa: F401, F811
import html
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from featurelab import InputError, evaluate, load_model
from featurelab.datasets import load_cohort, make_cohort
from featurelab.studies import CohortStudy, load_recipe, with_sites
from featurelab.studies.cohorts import jobs, protocol
from featurelab.studies.run.protocol import take
from tests.studies.cohort_inputs import cohort, cohort_folder, cohort_store, quick
from tests.studies.test_recipes import tiny_backbones


def words(folder):
    page = re.sub(r"<svg.*?</svg>", "", (folder / "report.html").read_text("utf-8"), flags=re.S)
    return " ".join(html.unescape(re.sub(r"<.*?>", "", page)).split())


@pytest.fixture(scope="module")
def study(cohort, cohort_store):
    recipe = quick(evaluation={"sensitivity": 0.8, "permutations": 3})
    return CohortStudy(cohort, recipe, store=cohort_store)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("out")


@pytest.fixture(scope="module")
def outcome(study, out):
    return study.run(out)


def test_folds_shrink_to_the_patients_and_say_so(cohort):
    few = take(cohort, np.arange(36) < 6)
    planned = protocol.plan_splits(few, {"split": 10, "repeats": 2, "seed": 0})
    assert planned.description == (
        "6-fold cross-validation (too few groups for 10 folds), 2 times over"
    )


def test_a_planted_signal_is_found_and_credited_to_its_sequence(outcome, out):
    scores = outcome.results.set_index("model").roc_auc
    assert scores["images"] > 0.8 and scores["flair alone"] > scores["without flair"] + 0.15
    assert outcome.credited == "flair"
    assert "signal is strongest in flair" in words(out)


def test_shuffled_labels_give_chance_and_credit_nothing(cohort, cohort_store, tmp_path, no_figures):
    # Half of each true class gets each label, so that no luck of the draw is a real signal.
    shuffled = replace(cohort, target=np.where(np.arange(36) % 4 < 2, "mutant", "wildtype"))
    shuffled = replace(shuffled, sites=cohort.target)  # What the images show is now the site.
    found = CohortStudy(shuffled, quick(), store=cohort_store).run(tmp_path)
    assert 0.25 < found.headline.roc_auc < 0.7
    assert found.site_auc > 0.8 > found.site_recognition.harmonised
    assert found.credited is None and "No sequence is credited" in words(tmp_path)


def test_sharing_features_gives_what_the_plain_pipeline_gives(outcome, cohort, cohort_store):
    pipeline = outcome.recipe.pipeline(cohort_store, cohort=cohort)
    slow = evaluate(pipeline, cohort.X, cohort.target, cv=outcome.protocol.folds.splits[:3])
    np.testing.assert_allclose(outcome.validation.probabilities[:36], slow.probabilities, atol=1e-6)


def test_predictions_have_one_row_a_patient_and_repeats_give_the_headline(outcome, out, cohort):
    table, repeats = (pd.read_csv(out / name) for name in ("predictions.csv", "repeats.csv"))
    assert ",".join(table) == "patient,fold,label,predicted,p_mutant,p_wildtype"
    assert table.patient.tolist() == cohort.patients.tolist() and set(table.fold) == {1, 2, 3}
    np.testing.assert_allclose(
        table.p_mutant, repeats.groupby("patient").p_mutant.mean(), atol=2e-6
    )
    (headline,) = pd.read_csv(out / "results.csv").query("recommended").roc_auc
    assert headline == pytest.approx(roc_auc_score(repeats.label == "mutant", repeats.p_mutant))


def test_the_report_compares_and_describes_but_names_no_patient(outcome, out):
    text = words(out)
    for part in (
        "covariates alone",
        "DeLong",
        "age, median (quartiles)",
        "sex: missing",
        "each site left out",
        "tell 3 sites apart",
        "harmonisation",
        "keep a sensitivity of 80.0%",
        "3 shuffles",
        "TextureExtractor: ",
    ):
        assert part in text
    assert not re.search(r"P0\d\d|\.nii|pytest", text)
    scores = outcome.results.set_index("model").roc_auc
    for pair in outcome.comparisons.itertuples():
        assert pair.difference == pytest.approx(scores[pair.model] - scores[pair.against])
    assert outcome.by_site.patients.tolist() == [12, 12, 12]


def test_the_saved_model_answers_as_the_pipeline_does(outcome, out, cohort, cohort_folder):
    table = load_model(out).predict_cohort(cohort_folder, cohort_folder / "labels.csv")
    shares = outcome.pipeline.predict_proba(cohort.X)
    np.testing.assert_allclose(table[["p_mutant", "p_wildtype"]], shares, atol=1e-5)
    assert table.predicted.tolist() == outcome.pipeline.predict(cohort.X).tolist()
    np.testing.assert_allclose(table.threshold, outcome.pipeline.threshold)
    assert table.missing[16] == "covariate age" and table.missing[0] == ""


def test_a_finished_study_resumes_and_another_is_refused(
    study, outcome, out, cohort, monkeypatch, no_figures, tmp_path
):
    folder = shutil.copytree(out, tmp_path / "out")
    for job in ("study_fold", "predict_fold", "shuffle", "recognise_sites"):
        monkeypatch.setattr(jobs.CohortWork, job, lambda *_: pytest.fail("It ran again."))
    pd.testing.assert_frame_equal(study.run(folder).results, outcome.results)
    older = replace(cohort, X=cohort.X.assign(age=cohort.X.age + 1))
    with pytest.raises(InputError, match="different study"):
        CohortStudy(older, study.recipe).run(folder)


def test_harmonised_and_selected_with_each_site_left_out(
    cohort, cohort_store, tmp_path, no_figures
):
    selection = {"methods": ["f_test"], "max_features": 6, "keep_covariates": True}
    recipe = quick(cohort={"harmonise": True}, selection=selection, evaluation={"split": "site"})
    found = CohortStudy(cohort, recipe, store=cohort_store).run(tmp_path)
    assert found.predictions().fold.tolist() == cohort.sites.tolist()
    assert len(set(found.headline.groups)) == 36
    sizes = found.results.set_index("model").n_features
    assert (sizes["images and covariates"], sizes["images"], sizes["not harmonised"]) == (9, 6, 9)
    moved = replace(cohort, sites=np.array(["new", "", *cohort.sites[2:]]))
    shares = found.pipeline.predict_proba(with_sites(moved))
    np.testing.assert_allclose(load_model(tmp_path).predict_proba(moved), shares, atol=1e-5)
    assert load_model(tmp_path).predict_cohort(moved).missing[1] == "site"


def test_a_quantity_with_a_blind_set(cohort, cohort_store, tmp_path, no_figures):
    dose = (cohort.target == "mutant") * 10 + np.random.default_rng(0).normal(size=36)
    doses = replace(cohort, target=dose, task="regression", positive=None)
    train, test = take(doses, np.arange(36) < 26), take(doses, np.arange(36) >= 24)
    found = CohortStudy(train, quick(), test=test, store=cohort_store).run(tmp_path)
    assert len(found.headline.rows) == 10 and found.headline.score > 0.1
    table = pd.read_csv(tmp_path / "test_predictions.csv")
    assert table.in_training.tolist() == [True] * 2 + [False] * 10
    np.testing.assert_allclose(load_model(tmp_path).predict(test), table.predicted, atol=1e-4)
    assert "Another 2 are left out" in words(tmp_path)
    described = pd.read_csv(tmp_path / "tables/characteristics.csv", index_col=0)
    assert described.loc["age: missing"].tolist() == ["1 (4%)", "1 (8%)"]


def test_a_search_and_a_member_of_the_bank_fit_with_copies_kept_together(
    cohort, cohort_store, tmp_path, no_figures
):
    twins = replace(cohort, groups=(np.arange(36) // 2).astype(str), sites=None)
    selection = {"methods": ["qga"], "max_features": 5, "max_evaluations": 20, "population": 5}
    changes = {"cohort": {"classifier": "linear_svm"}, "evaluation": {"split": 0.5, "repeats": 1}}
    recipe = quick(selection=selection, **changes)
    found = CohortStudy(twins, recipe, store=cohort_store).run(tmp_path)
    assert (pd.Series(found.headline.groups).value_counts() == 2).all()
    assert found.results.n_features[0] <= 5
    assert (load_model(tmp_path).predict(twins) == found.pipeline.predict(twins.X)).all()


@pytest.mark.parametrize("masks", [True, False])
def test_networks_are_described_and_saved_whole(masks, tiny_backbones, tmp_path, no_figures):
    folder = make_cohort(tmp_path / "scans", 12, size=32, slices=6, masks=masks)
    patients = load_cohort(folder, sequences="flair")
    changes = {"network": {"size": 32, "layers": "last"}, "attention": {"epochs": 2}}
    recipe = load_recipe("cohort").change(changes, {"evaluation": {"split": 2, "repeats": 1}})
    found = CohortStudy(patients, recipe).run(tmp_path / "out")
    assert "input of 32 x 32 pixels" in words(tmp_path / "out")
    shares = load_model(tmp_path / "out/model.onnx").predict_proba(folder / "P003")
    np.testing.assert_allclose(shares, found.pipeline.predict_proba(patients.X)[2:3], atol=1e-4)


@pytest.mark.parametrize(
    ("cohort_changes", "changes", "message"),
    [
        ({"sites": None}, {"evaluation": {"split": "site"}}, "--site-column"),
        ({"sites": np.array(["", *"ab" * 17, "a"])}, {"evaluation": {"split": "site"}}, "no site"),
        ({"sites": np.arange(36).astype(str)}, {}, "36 sites for 36 patients"),
        ({"sites": None}, {"cohort": {"harmonise": True}}, "at least two sites"),
        ({"positive": None}, {"evaluation": {"sensitivity": 0.9}}, "--positive"),
        ({}, {"evaluation": {"split": "given"}}, "no given folds"),
        ({}, {"texture": False}, "no features"),
        ({}, {"cohort": {"C": 0}}, "above 0"),
        ({}, {"selection": {"methods": ["qgaa"]}}, "qga"),
        ({}, {"network": {"backbone": ["resnet18", "resnet50"]}}, "one network"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(cohort, cohort_changes, changes, message):
    with pytest.raises(InputError, match=message):
        CohortStudy(replace(cohort, **cohort_changes), quick(**changes))


def test_a_recipe_is_refused_for_the_other_unit(cohort):
    with pytest.raises(InputError, match="answers for each image"):
        CohortStudy(cohort, "default")
    with pytest.raises(InputError, match="--unit patient"):
        load_recipe("cohort").pipeline()
