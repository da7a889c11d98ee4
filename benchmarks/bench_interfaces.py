"""Seconds and peak memory of each command and public class, on three sizes of synthetic input.

    python -m benchmarks interfaces [SIZE ...] [SECTION ...] [ROW ...] [--again]

Each cell is saved as it is measured, so a second call takes up where the first stopped, and prints
the whole table. `--again` first forgets the chosen cells.

A command is timed as a whole process. A call is timed in a fresh process, after its imports and
its input. Stores start empty, except where a row says that it reads another's.
"""

import argparse
import json
import multiprocessing
import resource
import statistics
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.harness import measure_process, print_table, seconds
from benchmarks.interfaces.inputs import FOLDER, SIZES, Inputs
from benchmarks.interfaces.rows import ROWS, SECTIONS, Row, Section, warm_up
from featurelab.base.atomic import atomic_file

Cost = tuple[float, float]  # Seconds, and peak MB.

PROGRAM = Path(sys.executable).with_name("featurelab")
CELLS = FOLDER / "cells"
FIRST_FIT = (
    "import sklearn.datasets as d; from featurelab.selectors import QGASelector;"
    "QGASelector().fit(*d.load_wine(return_X_y=True))"
)


def remembered(cell: str, measure: Callable[[], Cost]) -> Cost:
    """Return a cell's saved cost, or else measure and save it."""
    if not (path := CELLS / f"{cell}.json").exists():
        cost = measure()
        with atomic_file(path) as temporary:
            temporary.write_text(json.dumps(cost))
    elapsed, peak = json.loads(path.read_text())
    return elapsed, peak


def in_fresh_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


@cache
def warm_up_once() -> None:
    in_fresh_process(warm_up)


def time_call(name: str, size: str) -> Cost:
    elapsed = seconds(ROWS[name].prepare(Inputs(size)))
    for worker in multiprocessing.active_children():  # Idle, they would keep this process alive.
        worker.terminate()
    return elapsed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def cost_of(section: Section, row: Row, size: str) -> Cost:
    def measure() -> Cost:
        warm_up_once()
        (given := Inputs(size)).draw(section.inputs)
        if row.needs:
            cost_of(section, ROWS[row.needs], size)
        if row.is_command:
            return measure_process(PROGRAM, *row.prepare(given), quiet=True)
        return in_fresh_process(time_call, row.name, size)

    return remembered(f"{row.name}-{size}", measure)


def median(*command: object) -> Cost:
    runs = [measure_process(*command, quiet=True) for _ in range(3)]
    elapsed, peak = map(statistics.median, zip(*runs, strict=True))
    return elapsed, peak


def from_nothing(variable: str, *command: object) -> Cost:
    """Time a command once, in an empty folder that also serves as the cache `variable` names."""
    with TemporaryDirectory() as folder:
        empty = ("env", "-C", folder, f"{variable}={folder}/cache")
        return measure_process(*empty, *command, quiet=True)


_python = (sys.executable, "-c")
START_UP: dict[str, Callable[[], Cost]] = {
    "`featurelab --help`": partial(median, PROGRAM, "--help"),
    "`featurelab recipe`": partial(median, PROGRAM, "recipe"),
    **{
        f"`{line}`": partial(median, *_python, line)
        for line in (
            "import sklearn, numba",
            "import featurelab.selectors",
            "from featurelab.selectors import QGASelector",
        )
    },
    "A process that fits a selector, and compiles its kernels": partial(
        from_nothing, "NUMBA_CACHE_DIR", *_python, FIRST_FIT
    ),
    "The same, once they are compiled": partial(median, *_python, FIRST_FIT),
    "`featurelab demo`, with the weights but an empty cache": partial(
        from_nothing, "FEATURELAB_CACHE", PROGRAM, "demo"
    ),
}


def in_words(measure: Callable[[], Cost], failures: list[str], what: str) -> str:
    """Write a cell. One that fails is reported, and doesn't stop the rest."""
    try:
        elapsed, peak = measure()
    except Exception:
        traceback.print_exc()
        failures.append(what)
        return "failed"
    return f"{elapsed:.{1 if elapsed >= 10 else 2}f} s, {peak:,.0f} MB"


def main(*arguments: str) -> None:
    names = [*SIZES, "start-up", *(section.name for section in SECTIONS), *ROWS]
    parser = argparse.ArgumentParser("python -m benchmarks interfaces", epilog=", ".join(names))
    parser.add_argument("names", nargs="*", help="sizes, sections and rows; by default, all")
    parser.add_argument("--again", action="store_true", help="forget the chosen cells first")
    asked = parser.parse_intermixed_args(arguments)
    if unknown := set(asked.names) - set(names):
        parser.error(f"there is no {min(unknown)!r}; choose from {', '.join(names)}")
    sizes = [size for size in SIZES if size in asked.names] or list(SIZES)
    wanted = set(asked.names) - set(SIZES) or set(names)
    chosen = [(s, [row for row in s.rows if wanted & {s.name, row.name}]) for s in SECTIONS]
    starts = {f"start-up-{n}": title for n, title in enumerate(START_UP) if "start-up" in wanted}
    if asked.again:
        cells = [f"{row.name}-{size}" for _, rows in chosen for row in rows for size in sizes]
        for cell in [*cells, *starts]:
            (CELLS / f"{cell}.json").unlink(missing_ok=True)

    # Each call's process starts with the imports done.
    multiprocessing.set_forkserver_preload(["benchmarks.interfaces.rows"])
    failures: list[str] = []

    def line(section: Section, row: Row) -> list[str]:
        cells = {f"{row.name} {size}": partial(cost_of, section, row, size) for size in sizes}
        return [row.title, *(in_words(cell, failures, what) for what, cell in cells.items())]

    def start_line(cell: str, title: str) -> list[str]:
        return [title, in_words(partial(remembered, cell, START_UP[title]), failures, title)]

    for section, rows in chosen:
        if rows:
            header = ["Interface", *(section.sizes[SIZES.index(size)] for size in sizes)]
            print_table(header, map(partial(line, section), rows))
    if starts:
        print_table(["Start-up", "Cost"], map(start_line, starts, starts.values()))
    if failures:
        sys.exit(f"These failed: {', '.join(failures)}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
