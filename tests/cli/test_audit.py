import json

from typer.testing import CliRunner

from featurelab.cli.main import app
from tests.datasets.scans import picture, save, save_pictures


def audit(root, *options):
    words = ["audit", root / "data", "--store", root / "store", *options]
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


def test_json_is_alone_on_standard_output_and_text_names_the_files(tmp_path):
    save_pictures(tmp_path / "data", "no/1.png", "yes/1.png")
    save(tmp_path / "data/yes/脳.jpg", picture(0))
    report = json.loads(audit(tmp_path, "--json"))
    assert (report["n_images"], report["n_distinct"], report["n_conflicts"]) == (3, 2, 1)
    assert report["details"]["copies"] == [["no/1.png", "yes/脳.jpg"]]
    assert "'no/1.png', 'yes/脳.jpg'" in audit(tmp_path)


def test_a_blind_set_needs_no_labels(tmp_path):
    save_pictures(tmp_path / "data", "no/1.png", "yes/1.png")
    save_pictures(tmp_path / "blind", "1.png", "2.png", "3.png")
    report = json.loads(audit(tmp_path, "--json", "--test", tmp_path / "blind"))
    assert (report["n_images"], report["n_test"], report["n_test_in_train"]) == (5, 3, 2)
