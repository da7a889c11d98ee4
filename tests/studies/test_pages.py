import numpy as np
import pandas as pd

from featurelab.studies.report.figures import net_benefit
from featurelab.studies.report.pages import Page

NAME = r"=<b>&$\frac$ 脑_1"


def test_names_stay_text_in_every_format(tmp_path):
    page = Page(tmp_path)
    frame = pd.DataFrame({"name": [NAME, "b"], "share": [0.12345, None], "n": [1, 2]})
    table = page.table("scores", frame, share=".1%")
    page.figure("bars", lambda figure: figure.subplots().bar([NAME], [300], log=True))
    written = page.write("base.html").read_text("utf-8")
    bars = (tmp_path / "figures/bars.svg").read_text("utf-8")
    assert "=&lt;b&gt;&amp;$\\frac$ 脑_1" in table
    assert "=&lt;b&gt;&amp;$\\frac$ 脑_1" in bars
    assert "mathdefault" not in bars
    assert (tmp_path / "tables/scores.csv").read_text("utf-8").splitlines()[1:] == [
        f"'{NAME},0.12345,1",
        "b,,2",
    ]
    row = r"=\textless{}b\textgreater{}\&\$\textbackslash{}frac\$ 脑\_1 & 12.3\% & 1 \\"
    assert row in (tmp_path / "tables/scores.tex").read_text("utf-8")
    assert "not a diagnostic device" in written


def test_a_large_latex_table_comes_in_blocks_with_readable_headings(tmp_path):
    frame = pd.DataFrame(np.ones((50, 9))).add_prefix("c").rename(columns={"c8": "roc_auc"})
    frame.insert(0, "stage", "pca")
    Page(tmp_path).table("wide", frame)
    blocks = (tmp_path / "tables/wide.tex").read_text("utf-8").split("bigskip")
    assert [block.count("pca &") for block in blocks] == [36, 14, 36, 14]
    assert "Stage & c7 & ROC AUC" in blocks[-1] and all("resizebox" in block for block in blocks)


def test_net_benefit_is_that_of_counting():
    rng, thresholds = np.random.default_rng(0), np.array([0.1, 0.5, 0.7])
    truth, forecast = rng.random(50) < 0.4, rng.random(50).round(1)
    counted = [np.mean((forecast >= t) * np.where(truth, 1, -t / (1 - t))) for t in thresholds]
    np.testing.assert_allclose(net_benefit(truth, forecast, thresholds), counted)
