from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from featurelab.cli.main import app
from featurelab.studies.tables.trials import TrialJob
from tests.selectors.planted import shifted


def run(*words):
    arguments = [*map(str, words), "--max-evaluations", "60", "--folds", "3"]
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
    assert report.count("<svg") == 2


def test_copies_of_randomly_labelled_noise_give_chance(tmp_path):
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
    assert "can't test 'bening'" in run("select", table, "--out", tmp_path / "out").stderr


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
    assert len(calls) == 3 * 2 * 3
    assert len(pd.read_csv(tmp_path / "out" / "folds.csv")) == 2 * len(calls)
    results = pd.read_csv(tmp_path / "out" / "results.csv").set_index("method")
    assert results["score"]["random"].max() < results["score"]["de"].min()
    assert results["p_against_best"]["random"].between(0, 0.5).all()
    assert pd.read_csv(tmp_path / "out" / "tables" / "ranks.csv")["method"].iloc[-1] == "random"
    assert r"t\_0" in (tmp_path / "out" / "tables" / "results.tex").read_text()
    assert (tmp_path / "out" / "figures" / "critical_difference.svg").exists()

    (tmp_path / "out/figures/mine.svg").write_text("mine")
    run("compare", tables[0], *options)
    left = {path.name for path in (tmp_path / "out").glob("[!.]*/*")}
    assert "mine.svg" in left and not left & {"ranks.csv", "ranks.tex", "critical_difference.svg"}


def test_chance_is_not_stable(tmp_path):
    table = write(tmp_path / "t.csv", *shifted(60, 200, 0))
    options = ["--methods", "random_search", "--plain", "--max-features", 10, "--seeds", 1]
    run("compare", table, "--out", tmp_path / "out", *options, "--baselines", "random")
    assert pd.read_csv(tmp_path / "out" / "results.csv")["stability"].abs().max() < 0.2


def test_version():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"featurelab {version('featurelab')}\n"
