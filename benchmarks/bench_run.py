"""The main job on Figshare: its time and memory from an empty cache, and again once it is done."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import DATA, measure_process, print_table


def main(out: str = "") -> None:
    """Run it twice. Name a new folder to keep the results."""
    with TemporaryDirectory() as folder:
        os.environ["FEATURELAB_CACHE"] = str(Path(folder, "cache"))
        program = Path(sys.executable).with_name("featurelab")
        command = [program, "run", DATA / "figshare", "--out", out or Path(folder, "out")]
        rows = [(name, *measure_process(*command)) for name in ("first run", "second run")]
    print_table(["featurelab run", "seconds", "peak MB"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
