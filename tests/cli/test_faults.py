import errno
import subprocess
import sys
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import pytest
from typer.testing import CliRunner

from featurelab import InputError
from featurelab.cli.faults import describe_fault
from featurelab.cli.main import app
from tests.datasets.scans import picture, save

PROGRAM = """
import ctypes, logging, signal, time
from featurelab.cli.main import app, main

def press():
    signal.raise_signal(signal.SIGINT)

def pause():
    for _ in range(2000):
        time.sleep(0.01)

def load_library():
    try:
        press()
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None

@app.command()
def job():
    {}

signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""


def run(body):
    command = [sys.executable, "-c", PROGRAM.format(body), "job"]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stderr.strip()


@pytest.mark.parametrize("body", ["press()", "load_library()", "ctypes.CFUNCTYPE(None)(press)()"])
def test_ctrl_c_stops_quietly_wherever_it_lands(body):
    assert run(f"{body}; pause()") == (130, "")


def test_no_memory_is_one_line_with_no_log_noise():
    status, printed = run("logging.getLogger('library').error('noise'); bytearray(1 << 60)")
    assert (status, printed) == (1, f"featurelab: {describe_fault(MemoryError())}")
    assert "Out of memory" in printed


@pytest.mark.parametrize("bug", ["{}['key']", "int('x')"])
def test_a_bug_keeps_its_trace(bug):
    assert "Traceback" in run(bug)[1]


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (RuntimeError("Status Message: std::bad_alloc"), "Out of memory"),
        (BrokenProcessPool(), "A worker was killed"),
        (OSError(errno.ENOSPC, "No space left"), "No space left. Free some space"),
        (OSError(errno.EACCES, "Permission denied", "é"), "Permission denied: é."),
    ],
)
def test_each_fault_has_its_line(error, words):
    assert describe_fault(error).startswith(words)


def test_a_whole_file_is_not_blamed_for_a_lack_of_memory():
    error = InputError("model.onnx is damaged")
    error.__cause__ = RuntimeError("std::bad_alloc")
    assert describe_fault(error).startswith("Out of memory")


def test_predictions_are_utf_8_in_any_locale(tmp_path):
    scan = save(tmp_path / "sc äns" / "脑 [1].png", picture(0))
    run = Path(__file__).with_name("run_v1")
    result = CliRunner(charset="ascii").invoke(app, ["predict", str(run), str(scan)])
    assert result.stdout_bytes.decode().splitlines()[1].startswith(f"{scan},")
