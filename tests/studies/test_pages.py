import pandas as pd

from featurelab.studies.report.pages import Page

NAME = r"=<b>&$\frac$ 脑_1"


def test_names_stay_text_in_every_format(tmp_path):
    page = Page(tmp_path)
    frame = pd.DataFrame({"name": [NAME, "b"], "share": [0.12345, None], "n": [1, 2]})
    page.table("scores", frame, {"share": ".1%"})
    with page.figure("bars") as figure:
        axes = figure.subplots()
        axes.bar([NAME], [300], log=True)
    assert "=&lt;b&gt;&amp;$\\frac$ 脑_1" in page.tables["scores"]
    assert "=&lt;b&gt;&amp;$\\frac$ 脑_1" in page.figures["bars"]
    assert "mathdefault" not in page.figures["bars"]
    assert (tmp_path / "tables/scores.csv").read_text("utf-8").splitlines()[1:] == [
        f"'{NAME},0.12345,1",
        "b,,2",
    ]
    row = r"=\textless{}b\textgreater{}\&\$\textbackslash{}frac\$ 脑\_1 & 12.3\% & 1 \\"
    assert row in (tmp_path / "tables/scores.tex").read_text("utf-8")
    assert "not a diagnostic device" in page.write("base.html").read_text("utf-8")
