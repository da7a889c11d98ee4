"""`load_table` beside `pandas.read_csv`, on clean CSV files of several shapes."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import print_table
from featurelab.datasets import load_table

# Rows, columns and what the cells hold.
TABLES = {
    "small": (60, 10, "decimals"),
    "small, clinical": (300, 20, "mixed"),
    "radiomics": (200, 1000, "floats"),
    "square": (1000, 1000, "decimals"),
    "tall": (100_000, 50, "floats"),
    "tall, clinical": (200_000, 20, "mixed"),
    "tall and narrow": (1_000_000, 5, "decimals"),
    "wide": (100, 20_000, "decimals"),
    "wide, counts": (100, 20_000, "counts"),
}


def make_table(n_rows: int, n_columns: int, cells: str) -> pd.DataFrame:
    """Draw a table with an id and a label. A mixed one has patients, categories and gaps too."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(n_rows, n_columns))
    if cells == "counts":
        values = rng.poisson(rng.lognormal(3, 2, n_columns), values.shape)
    table = pd.DataFrame(values if cells == "floats" else values.round(4)).add_prefix("f")
    if cells == "mixed":
        table["f0"] = table["f0"].mask(rng.random(n_rows) < 0.1)
        table["age"], table["sex"] = rng.integers(18, 90, n_rows), rng.choice(["F", "M"], n_rows)
        table["patient"] = [f"P{row // 4}" for row in range(n_rows)]
    table.insert(0, "id", [f"S{row}" for row in range(n_rows)])
    return table.assign(label=rng.choice(["low", "high"], n_rows))


def compare(folder: Path, names: list[str]) -> Iterator[list[object]]:
    """Time the two in turn, and keep each one's best."""
    for name in names:
        n_rows, n_columns, cells = TABLES[name]
        make_table(n_rows, n_columns, cells).to_csv(path := folder / "table.csv", index=False)
        best = {load_table: np.inf, pd.read_csv: np.inf}
        for _ in range(3 if n_rows * n_columns > 500_000 else 30):
            for read in best:
                start = time.perf_counter()
                read(path)
                best[read] = min(best[read], time.perf_counter() - start)
        ours, theirs = best.values()
        yield [name, f"{n_rows:,} x {n_columns:,}", 1000 * ours, 1000 * theirs, ours / theirs]


def main(*names: str) -> None:
    """Time the named tables, or all of them."""
    with TemporaryDirectory() as folder:
        header = ["Table", "Shape", "load_table, ms", "pandas, ms", "Ratio"]
        print_table(header, compare(Path(folder), list(names or TABLES)))


if __name__ == "__main__":
    main(*sys.argv[1:])
