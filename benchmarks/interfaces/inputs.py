"""Synthetic input at three sizes. Each is drawn when a row first needs it, and then kept."""

import shutil
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

from featurelab.base.cache.locations import cache_folder
from featurelab.datasets import (
    Cohort,
    ImageSet,
    load_cohort,
    load_images,
    make_cohort,
    make_phantoms,
)

FOLDER = cache_folder() / "benchmarks" / "interfaces"
SIZES = ("tiny", "usual", "large")

# The third of each is ten times the second.
MANY_SCANS = ((10, 3), (100, 10), (1000, 10))  # Patients, and slices of each.
SCANS = ((10, 3), (20, 10), (200, 10))
PATIENTS = (12, 25, 250)
TABLES = ((60, 10), (300, 500), (3000, 500))
CLASSES = (3, 30, 300)  # Each has ten rows of 50 columns.
SCAN_SIDE = 192
COHORT_OPTIONS = {"positive": "mutant", "covariates": "age,sex", "site_column": "site"}


class Inputs:
    """One size's input, and the folder that its rows write to."""

    def __init__(self, size: str) -> None:
        self._place, self._folder = SIZES.index(size), FOLDER / size
        self.work = self._folder / "work"
        self.work.mkdir(parents=True, exist_ok=True)
        self.scan_counts, self.n_patients = SCANS[self._place], PATIENTS[self._place]

    @property
    def many_scans(self) -> Path:
        return self._phantoms(*MANY_SCANS[self._place])

    @property
    def scans(self) -> Path:
        return self._phantoms(*self.scan_counts)

    @property
    def some_scans(self) -> Path:
        """A tenth of `scans`."""

        def copy(folder: Path) -> None:
            folder.mkdir()
            for path in sorted(self.scans.glob("*/*.png"))[::10]:
                shutil.copy(path, folder)

        return self._kept(f"a-tenth-of-{self.scans.name}", copy)

    @property
    def patients(self) -> Path:
        count = self.n_patients
        return self._kept(f"cohort-{count}", lambda path: make_cohort(path, count, seed=5))

    @property
    def table(self) -> Path:
        def write(path: Path) -> None:
            _write_table(path, self.X, self.y)

        return self._kept("table-{}x{}.csv".format(*TABLES[self._place]), write)

    @property
    def many_classes(self) -> Path:
        count = CLASSES[self._place]

        def write(path: Path) -> None:
            rng, classes = np.random.default_rng(5), np.arange(10 * count) % count
            X = rng.normal(size=(len(classes), 50))
            X[:, :10] += 2 * rng.normal(size=(count, 10))[classes]
            _write_table(path, X, np.char.add("c", classes.astype(str)))

        return self._kept(f"classes-{count}.csv", write)

    @cached_property
    def images(self) -> ImageSet:
        return load_images(self.scans, store=self.work / "listing")

    @cached_property
    def cohort(self) -> Cohort:
        return load_cohort(self.patients, **COHORT_OPTIONS, store=self.work / "listing")

    @cached_property
    def X(self) -> np.ndarray:
        return self._array("X")

    @cached_property
    def y(self) -> np.ndarray:
        return self._array("y")

    def draw(self, names: list[str]) -> None:
        """Make these inputs now, so that a row's peak of memory is not that of their making."""
        for name in names:
            getattr(self, name)

    def emptied(self, name: str) -> Path:
        """Return a path among the rows' output, with nothing at it."""
        shutil.rmtree(self.work / name, ignore_errors=True)
        return self.work / name

    def _array(self, name: str) -> np.ndarray:
        n_rows, n_columns = TABLES[self._place]

        def write(path: Path) -> None:
            useful = {"n_informative": min(20, n_columns // 2), "n_redundant": n_columns // 10}
            X, y = make_classification(n_rows, n_columns, n_classes=4, random_state=5, **useful)
            np.savez(path, X=X, y=y)

        with np.load(self._kept(f"table-{n_rows}x{n_columns}.npz", write)) as arrays:
            return arrays[name]

    def _phantoms(self, n_patients: int, slices: int) -> Path:
        def draw(folder: Path) -> None:
            make_phantoms(folder, n_patients, slices, seed=5, size=SCAN_SIDE)

        return self._kept(f"scans-{n_patients}x{slices}", draw)

    def _kept(self, name: str, make: Callable[[Path], object]) -> Path:
        if not (path := self._folder / name).exists():
            make(unfinished := self.emptied(f"unfinished-{name}"))
            unfinished.rename(path)
        return path


def _write_table(path: Path, X: np.ndarray, y: np.ndarray) -> None:
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(path, index=False, float_format="%.6g")
