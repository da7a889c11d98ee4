import subprocess
import sys
import time

import numpy as np
import pytest

from featurelab import load_images
from featurelab.datasets.phantoms import make_phantoms
from featurelab.extractors import CNNExtractor, FeatureStore

# Small pieces, so that a few images give a kill something to interrupt.
PROGRAM = """
import atexit, sys
from featurelab.cli.main import main
from featurelab.extractors import streaming
streaming._CHUNK_ROWS = 2
atexit.register(lambda: print(*{"keras", "tensorflow", "sklearn", "onnxruntime"} & {*sys.modules}))
main()
"""


@pytest.fixture
def scans(tmp_path):
    return make_phantoms(tmp_path / "scans", n_patients=12, slices=3, size=48)


def start(scans, *options):
    """Start the command. Later options replace the ones given here."""
    usual = ["--out", "out/features.h5", "--store", "store", "--layers", "2,3", "--runtime", "onnx"]
    command = [sys.executable, "-c", PROGRAM, "extract", scans, *usual, *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=scans.parent, text=True, **pipes)


def finish(process):
    printed, errors = process.communicate()
    assert process.returncode == 0, errors
    return printed


def check(scans, name="features.h5"):
    data = load_images(scans, skip_unreadable=True)
    table = FeatureStore(scans.parent / "out" / name).read()
    expected = CNNExtractor(layers=[2, 3], runtime="onnx").fit_transform(data.images)
    np.testing.assert_array_equal(table.features, expected)
    for ours, theirs in [(table.files, data.files), (table.labels, data.target)]:
        assert ours.tolist() == theirs.tolist()
    assert table.groups.tolist() == data.groups.tolist()
    return table


def test_a_killed_run_resumes_and_a_repeat_loads_no_network(scans, tmp_path):
    process = start(scans)
    while process.poll() is None and not list(tmp_path.glob("store/features/*/*.h5")):
        time.sleep(0.005)
    process.kill()
    process.communicate()
    assert not list(tmp_path.glob("out/*"))
    assert "onnxruntime" in finish(start(scans))
    printed = finish(start(scans, "--export", "out/features.csv"))
    assert printed == "Wrote 36 images x 64 features to out/features.h5\n\n"
    assert check(scans).provenance["stages"] == [2, 3]
    assert len((tmp_path / "out" / "features.csv").read_text().splitlines()) == 37


def test_two_processes_share_a_store(scans):
    names = ["first.h5", "second.h5"]
    for process in [start(scans, "--out", f"out/{name}") for name in names]:
        finish(process)
    np.testing.assert_array_equal(*(check(scans, name).features for name in names))


def test_unreadable_images_stop_the_job_unless_skipped(scans, tmp_path):
    broken = sorted(scans.glob("*/*"))[3:30:20]
    for path in broken:
        path.write_bytes(path.read_bytes()[:-200])
    process = start(scans)
    message = process.communicate()[1].splitlines()[-1]
    assert process.returncode == 1
    assert all(path.name in message for path in broken)
    assert not list(tmp_path.glob("out/*"))
    finish(start(scans, "--skip-unreadable"))
    assert check(scans).unreadable.tolist() == [p.relative_to(scans).as_posix() for p in broken]


@pytest.mark.parametrize(
    "options",
    [
        ("--layers", "9"),
        ("--out", "out/x.csv"),
        ("--export", "out/x.xlsx"),
        ("--export", "scans/labels.csv"),
        ("--backbone", "b0"),
    ],
)
def test_a_wrong_option_ends_in_one_line_and_writes_nothing(scans, tmp_path, options):
    process = start(scans, *options)
    message = process.communicate()[1].splitlines()[-1]
    assert message.startswith("featurelab: ")
    assert options[1] in message
    assert process.returncode == 1
    assert not list(tmp_path.glob("out/*"))
