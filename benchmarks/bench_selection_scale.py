"""A default fit on a tall, a wide and a tiny table with planted columns, each in a process."""

import resource
import subprocess
import sys
from functools import partial

import numpy as np

from benchmarks.harness import print_table, seconds

# Rows, columns, planted columns, and how far a planted column shifts one of four classes.
TABLES = {"tall": (114_587, 2048, 100, 0.2), "wide": (200, 60_000, 20, 1.5), "tiny": (150, 4, 2, 2)}


def fit_one(name):
    from featurelab.selectors import QGASelector

    n_rows, n_columns, n_planted, shift = TABLES[name]
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((n_rows, n_columns), np.float32), rng.integers(4, size=n_rows)
    planted = rng.choice(n_columns, n_planted, replace=False)
    X[:, planted] += np.float32(shift) * (y[:, None] == np.arange(n_planted) % 4)
    QGASelector(max_evaluations=60).fit(X[:40, :4], y[:40])  # Loads the kernels.
    took = seconds(partial((selector := QGASelector()).fit, X, y))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    found = f"{selector.support_[planted].sum()} of {n_planted}"
    print(f"{n_rows:,} x {n_columns:,}|{took:.2f}|{peak:,.0f}|{found}|{selector.support_.sum()}")


if sys.argv[1:2] == ["--fit"]:
    fit_one(sys.argv[2])
else:
    command = [sys.executable, "-m", __spec__.name, "--fit"]
    lines = (
        subprocess.check_output([*command, name], text=True) for name in sys.argv[1:] or TABLES
    )
    header = ["table", "seconds", "peak MB, with the table", "planted columns found", "kept"]
    print_table(header, (line.strip().split("|") for line in lines))
