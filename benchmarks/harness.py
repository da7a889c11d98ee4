"""What the benchmarks share: data, peers' environments, measuring and printing."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("FEATURELAB_DATA", ROOT.parent / "shared")) / "data"
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def figshare(layers: str = "last") -> tuple[Any, Any, Any, Any]:
    """Return B0's features, labels, groups and patient folds for the Figshare slices."""
    from featurelab import load_images
    from featurelab.base.cache.locations import default_store
    from featurelab.extractors import CNNExtractor

    data = load_images(DATA / "figshare")
    extractor = CNNExtractor("efficientnet_b0", layers=layers, store=default_store())
    return extractor.fit_transform(data.images), data.target, data.groups, data.folds


def peer_python(peers: str) -> Path:
    """Install `peers/NAME.txt` into an environment of its own, and return its interpreter.

    On a machine with no network, `FEATURELAB_PEERS` names an interpreter that has the peers.
    """
    if given := os.environ.get("FEATURELAB_PEERS"):
        return Path(given)
    requirements = ROOT / "benchmarks" / "peers" / f"{peers}.txt"
    folder = ROOT / f".venv-{peers}"
    python, installed = folder / "bin" / "python", folder / "installed"
    if not installed.exists() or installed.read_text() != requirements.read_text():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", requirements], check=True)
        installed.write_text(requirements.read_text())
    return python


def run_peer(peers: str, script: str, *arguments: object) -> Any:
    """Run `peers/SCRIPT.py` in a peer environment, and return the JSON on its last line."""
    python = peer_python(peers)
    command = [python, ROOT / "benchmarks" / "peers" / f"{script}.py", *map(str, arguments)]
    # Some peers write logs into the working folder.
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=folder)
    return json.loads(done.stdout.splitlines()[-1])


def seconds(job: Callable[[], object]) -> float:
    """Time one call."""
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def measure_process(*command: object, quiet: bool = False) -> tuple[float, float]:
    """Run a command, and return its seconds and its peak memory in MB."""
    # A process inherits its parent's peak, so a bare interpreter starts it.
    launch = [sys.executable, "-S", "-c", _MEASURE, *map(str, command)]
    sink = subprocess.DEVNULL if quiet else None
    done = subprocess.run(launch, check=True, stdout=subprocess.PIPE, stderr=sink)
    elapsed, peak = map(float, done.stdout.split())
    return elapsed, peak / 1024


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, a row at a time."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (
            f"{c:,.{0 if abs(c) >= 1000 else 1 if abs(c) >= 10 else 2}f}"
            if isinstance(c, float)
            else str(c)
            for c in row
        )
        print(f"| {' | '.join(cells)} |", flush=True)
    print()
