from importlib.metadata import version
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from featurelab import FeaturelabWarning, load_model
from featurelab.cli.main import app
from featurelab.evaluation.statistics import corrected_t_test
from featurelab.studies.tables.trials import TrialJob
from tests.selectors.planted import shifted
from tests.studies.inputs import printed_once  # noqa: F401


def run(*words):
    arguments = [*map(str, words), "--max-evaluations", "60", "--folds", "3"]
    if words[0] == "select":
        arguments[1:1] = ["--resamples", "2"]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def write(path, X, y, **more):
    pd.DataFrame(X).add_prefix("g").assign(label=y, **more).to_csv(path, index=False)
    return path


def test_select_reports_held_out_scores_and_the_subset(tmp_path):
    X, y = shifted(120, 20, 3)
    X[::7, 5] = np.nan
    frame = pd.DataFrame(X).add_prefix("g").rename(columns={"g0": "=<script>"})
    frame.assign(id=range(120), patient=np.arange(120) // 3, label=y).to_csv(
        tmp_path / "t.csv", index=False, sep=";", decimal=","
    )
    run("select", tmp_path / "t.csv", "--out", tmp_path / "out", "--max-features", 3)
    selected = pd.read_csv(tmp_path / "out" / "selected.csv")
    assert set(selected.iloc[:, 0]) == {"'=<script>", "g1", "g2"}
    accuracy = pd.read_csv(tmp_path / "out" / "results.csv").set_index("stage")["accuracy"]
    assert list(accuracy.index) == ["selected", "all features", "F-test", "random"]
    assert accuracy["selected"] > 0.8 > accuracy["random"]
    report = (tmp_path / "out" / "report.html").read_text()
    assert "<script>" not in report
    assert report.count("<svg") == 5


def test_copies_of_randomly_labelled_noise_give_chance(tmp_path, no_figures):
    X, y = shifted(100, 300, 0)
    table = write(tmp_path / "t.csv", np.tile(X, (3, 1)), np.tile(y, 3))
    assert "200 row(s) repeat" in run("select", table, "--out", tmp_path / "out").stderr
    assert pd.read_csv(tmp_path / "out" / "results.csv")["accuracy"].max() < 0.65


def test_select_takes_a_quantity(tmp_path):
    X, _ = shifted(80, 10)
    run("select", write(tmp_path / "t.csv", X, X[:, 4] + X[:, 5]), "--out", tmp_path / "out")
    assert pd.read_csv(tmp_path / "out" / "results.csv")["r2"][0] > 0.95


def test_a_class_of_one_row_is_named(tmp_path):
    X, y = shifted(30, 5)
    table = write(tmp_path / "t.csv", X, ["bening", *np.array(["benign", "tumour"])[y[1:]]])
    with pytest.warns(FeaturelabWarning, match="can't test 'bening'"):
        run("select", table, "--out", tmp_path / "out")
    assert "bening" in (tmp_path / "out/report.html").read_text("utf-8")


def test_one_class_leaves_nothing_behind(tmp_path):
    with pytest.raises(ValueError, match="one class"):
        run("select", write(tmp_path / "t.csv", shifted(20)[0], "a"), "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_compare_ranks_methods_and_runs_only_what_is_new(tmp_path, monkeypatch):
    tables = [write(tmp_path / f"t_{n}.csv", *shifted(90, 30, 3, seed=n)) for n in range(2)]
    options = ["--out", tmp_path / "out", "--methods", "de", "--max-features", 3, "--seeds", 2]
    options += ["--baselines", "random,f_test", "--objective", "linear"]
    run("compare", tables[0], *options)
    calls, original = [], TrialJob.__call__
    monkeypatch.setattr(TrialJob, "__call__", lambda job: calls.append(job) or original(job))
    run("compare", *tables, *options)
    assert len(calls) == 6 * 2 * 3
    assert len(pd.read_csv(tmp_path / "out" / "folds.csv")) == 2 * len(calls)
    results = pd.read_csv(tmp_path / "out" / "results.csv").set_index("method")
    assert results["score"]["random"].max() < results["score"]["de"].min()
    scores = pd.read_csv(tmp_path / "out/folds.csv").query("table == 't_0'").groupby("method").score
    best = scores.get_group(scores.mean().idxmax()).array
    p_value = corrected_t_test(best - scores.get_group("random").array, 1 / 3)[3]
    assert (
        p_value < 0.25 and p_value <= results["p_against_best"]["random"].iloc[0] <= 5.01 * p_value
    )
    assert pd.read_csv(tmp_path / "out" / "tables" / "ranks.csv")["method"].iloc[-1] == "random"
    assert r"t\_0" in (tmp_path / "out" / "tables" / "results.tex").read_text()
    assert (tmp_path / "out" / "figures" / "critical_difference.svg").exists()

    (tmp_path / "out/figures/mine.svg").write_text("mine")
    run("compare", tables[0], *options)
    left = {path.name for path in (tmp_path / "out").glob("[!.]*/*")}
    assert "mine.svg" in left and not left & {"ranks.csv", "ranks.tex", "critical_difference.svg"}


def test_chance_is_not_stable(tmp_path, no_figures):
    table = write(tmp_path / "t.csv", *shifted(60, 200, 0))
    options = ["--methods", "random_search", "--plain", "--max-features", 10, "--seeds", 1]
    run("compare", table, "--out", tmp_path / "out", *options, "--baselines", "random")
    results = pd.read_csv(tmp_path / "out" / "results.csv").set_index("method")
    assert results["stability"][["random_search", "random"]].abs().max() < 0.2


def test_a_packed_table_gives_a_model_for_new_rows_in_any_order(tmp_path, no_figures):
    X, y = shifted(160, 12, 3)
    rows = pd.DataFrame(X).add_prefix("g").assign(label=np.array(["low", "high"])[y])
    rows = rows.assign(sex=np.resize(["F", "M", "M"], 160), ID=[f"case{n}" for n in range(160)])
    rows[:120].to_csv(tmp_path / "t.csv.gz", index=False)
    new = rows[120:].drop(columns="label").sample(frac=1, axis=1, random_state=0)
    new.assign(g0=new.g0.mask(new.index == 125)).to_csv(tmp_path / "new.csv", index=False)
    out = tmp_path / "out"
    run("select", tmp_path / "t.csv.gz", "--out", out, "--max-features", 4, "--include", "sex")
    assert set(pd.read_csv(out / "selected.csv").feature) == {"g0", "g1", "g2", "sex=M"}
    held_out, results = pd.read_csv(out / "predictions.csv"), pd.read_csv(out / "results.csv")
    assert held_out.id.tolist() == rows.ID[:120].tolist()
    area = roc_auc_score(held_out.label == "high", held_out.p_high)
    assert results.roc_auc[0] == pytest.approx(area, abs=1e-3) and area > 0.9
    printed = CliRunner().invoke(app, ["predict", str(out), str(tmp_path / "new.csv")]).stdout
    answers = pd.read_csv(StringIO(printed))
    assert answers.iloc[:, 0].tolist() == rows.ID[120:].tolist()
    assert np.mean(answers.predicted.to_numpy() == rows.label[120:]) > 0.8


def test_the_delivered_subset_has_the_size_that_was_scored(tmp_path, no_figures):
    run("select", write(tmp_path / "t.csv", *shifted(60, 150, 1)), "--out", tmp_path / "out")
    scored = pd.read_csv(tmp_path / "out/results.csv").n_features[0]
    assert len(pd.read_csv(tmp_path / "out/selected.csv")) == round(scored)


def test_select_keeps_a_sensitivity_and_counts_what_it_left_out(tmp_path):
    X = np.random.default_rng(0).normal(size=(402, 4))
    labels = np.where(X[:, 0] + X[:, 3] > 1, "ill", "well").astype(object)
    labels[:2] = None
    table, out = write(tmp_path / "t.csv", X[:, :3], labels), tmp_path / "out"
    options = ["--positive", "ill", "--classifier", "logistic", "--permutations", 4]
    assert "p = 0.2" in run("select", table, "--out", out, "--sensitivity", 0.9, *options).stdout
    held_out = pd.read_csv(out / "predictions.csv").query("label == 'ill'")
    assert (
        0.82 < np.mean(held_out.predicted == "ill") < 0.98 and np.mean(held_out.p_ill > 0.5) < 0.6
    )
    assert np.mean(load_model(out).predict(X[labels == "ill", :3]) == "ill") > 0.85
    assert pd.read_csv(out / "tables/exclusions.csv").Count.tolist() == [2]


def test_the_task_can_be_stated(tmp_path, no_figures):
    X, _ = shifted(90, 5)
    table = write(tmp_path / "t.csv", X, np.digitize(X[:, 4], [-1, 0, 1]))
    run("select", table, "--out", tmp_path / "out", "--task", "regression", "--resamples", 0)
    assert pd.read_csv(tmp_path / "out/results.csv").r2[0] > 0.8


IDLE = """
from io import StringIO
from sklearn.metrics import roc_auc_score
import numpy as np

class Idle:
    def start(self, masks, scores, rng):
        self.masks = masks

    def ask(self):
        return self.masks

    def tell(self, masks, scores):
        pass
"""


def test_a_search_from_a_file_that_does_nothing_adds_nothing(tmp_path):
    (tmp_path / "mine.py").write_text(IDLE)
    tables = [write(tmp_path / f"t{n}.csv", *shifted(90, 40, 3, seed=n)) for n in range(3)]
    options = ["--methods", f"{tmp_path}/mine.py:Idle", "--baselines", "random", "--seeds", 1]
    printed = run("compare", *tables, "--out", tmp_path / "out", *options, "--max-features", 3)
    assert "Idle adds nothing" in printed.stdout
    assert "<b>Idle</b> adds nothing" in (tmp_path / "out/report.html").read_text("utf-8")
    grid = pd.read_csv(tmp_path / "out/tables/grid.csv", index_col=0)
    assert list(grid) == ["Idle", "guide", "random_search", "random", "all features"]
    versus = pd.read_csv(tmp_path / "out/tables/versus.csv", index_col=0)
    assert versus.loc["random", ["wins", "ties", "losses"]].tolist() == [3, 0, 0]
    curves = pd.read_csv(tmp_path / "out/convergence.csv").groupby(["table", "method"])
    assert curves.ngroups == 9 and curves.objective_value.is_monotonic_increasing.all()


def test_version():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"featurelab {version('featurelab')}\n"
