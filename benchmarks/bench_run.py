"""The main job, as whole processes. Arguments: `figshare [RECIPE [OUT]]` or `small`; else both.

`figshare` runs from an empty cache, and again once it is done. `small` runs `fast` on 30 scans, in
turn with version 0.1.0, which it takes from git.
"""

import os
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import DATA, ROOT, measure_process, print_table
from featurelab.datasets import make_phantoms

RELEASE = "c2d87c4"
REPEATS = 5
COMMAND = sys.executable, "-c", "from featurelab.cli.main import main; main()", "run"


def figshare(recipe: str = "default", out: str = "") -> None:
    """Run it twice. Name a new folder to keep the results."""
    with TemporaryDirectory() as folder:
        cache = f"FEATURELAB_CACHE={Path(folder, 'cache')}"
        command = [*COMMAND, DATA / "figshare", "--recipe", recipe, "--out", out or f"{folder}/out"]
        rows = [(n, *measure_process("env", cache, *command)) for n in ("first run", "second run")]
    print_table(["featurelab run", "seconds", "peak MB"], rows)


def small() -> None:
    """Each run has an empty store. The first of each version, which compiles, is not counted."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE, "featurelab"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        make_phantoms(scans := Path(folder, "scans"), 10, 3, seed=5, size=192)

        def run(source: object, *options: str) -> float:
            with TemporaryDirectory() as work:
                places = "--out", f"{work}/out", "--store", f"{work}/store"
                command = "env", "-C", source, *COMMAND, scans, *places, *options
                return measure_process(*command, quiet=True)[0]

        pairs = [(run(ROOT, "--recipe", "fast"), run(folder)) for _ in range(REPEATS + 1)][1:]
    rows = [(str(number), new, old, new / old) for number, (new, old) in enumerate(pairs, 1)]
    medians = (statistics.median(column) for column in list(zip(*rows, strict=True))[1:])
    print_table(["Run", "Seconds", "0.1.0's", "Ratio"], [*rows, ("Median", *medians)])


if __name__ == "__main__":
    parts = {"figshare": figshare, "small": small}
    for name in sys.argv[1:2] or parts:
        parts[name](*sys.argv[2:])
