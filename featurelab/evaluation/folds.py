"""The one fold engine: it splits, guards against leaks, seeds, fits and predicts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.feature_selection import SelectorMixin
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.validation import column_or_1d

from featurelab.base.errors import InputError
from featurelab.base.groups.fitting import fit, resolve_groups, task_of
from featurelab.base.groups.splits import Split, make_splits
from featurelab.base.tasks import Task, decide_task
from featurelab.classifiers.training import Member
from featurelab.evaluation.held_out import check_held_out
from featurelab.evaluation.results import Evaluation

_FINEST_SHARE = 20


@dataclass(frozen=True, eq=False)
class Fold:
    """One split, the `seed` of the repeat that it belongs to, and its `number` there, from 0."""

    train: NDArray[np.intp]
    test: NDArray[np.intp]
    seed: int | None
    number: int


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A model's answers for one fold's test rows, with a column of probabilities a class."""

    predictions: NDArray
    probabilities: NDArray | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Folds:
    """Rows, and splits of them that keep each group on one side. Regression has no `classes`."""

    X: Any
    y: NDArray
    groups: NDArray | None
    classes: NDArray | None
    folds: list[Fold]
    #: Where the groups are sites, the patients, which are what an interval counts.
    patients: NDArray | None = None
    #: Each row's weight in fitting.
    weights: NDArray | None = None

    @classmethod
    def make(
        cls,
        X: Any,
        y: Any,
        groups: ArrayLike | None = None,
        cv: Any = 5,
        seeds: Iterable[int | None] = (0,),
        task: str = "auto",
        model: Any = None,
    ) -> Self:
        """Split once for each seed, and refuse test rows that the maker of `X` has seen.

        `cv` is what `make_splits` takes, or a share to hold out. A `model` settles an "auto" task.
        """
        y = column_or_1d(y)
        groups = resolve_groups(X, groups)
        if model is not None:
            task = task_of(model, y, task)
        classes = _classes(y, decided := decide_task(y, task))
        split = _hold_out if isinstance(cv, float) else make_splits
        folds = [
            Fold(train, test, seed, number)
            for seed in seeds
            for number, (train, test) in enumerate(split(cv, y, groups, seed, decided))
        ]
        made = cls(indexable(X, y)[0], y, groups, classes, folds, _within_sites(X, groups, folds))
        made._check_sides()
        check_held_out(None, X, groups, made.splits)
        return made

    def __iter__(self) -> Iterator[Fold]:
        return iter(self.folds)

    def __len__(self) -> int:
        return len(self.folds)

    @property
    def task(self) -> Task:
        """What was decided for the whole target, and so holds in every fold."""
        return "regression" if self.classes is None else "classification"

    @property
    def splits(self) -> list[Split]:
        """Each fold's training and test rows."""
        return [(fold.train, fold.test) for fold in self]

    @property
    def test_share(self) -> float:
        """The share of its rows that a fold holds out, on average."""
        return float(np.mean([len(test) / (len(train) + len(test)) for train, test in self.splits]))

    def over(self, X: Any) -> Self:
        """Return the same folds over other columns of the same rows."""
        return replace(self, X=X)

    def fit(self, model: Any, fold: Fold | None = None) -> Any:
        """Fit a fresh copy of `model` on a fold's training rows, or with no fold on all rows."""
        if fold is None:
            rows = self.X, self.y, self.groups
            return fit(clone(model), *rows, task=self.task, sample_weight=self.weights)
        model = _seeded(model, fold.number)
        check_held_out(model, self.X, self.groups, [(fold.train, fold.test)])
        weights = None if self.weights is None else self.weights[fold.train]
        return fit(model, *self.training_rows(fold), task=self.task, sample_weight=weights)

    def training_rows(self, fold: Fold) -> tuple[Any, NDArray, NDArray | None]:
        """Return a fold's training rows, with their labels and groups."""
        groups = None if self.groups is None else self.groups[fold.train]
        return _safe_indexing(self.X, fold.train), self.y[fold.train], groups

    def predict(self, model: Any, fold: Fold) -> HeldOut:
        """Predict a fold's test rows with a model that was fitted on its training rows."""
        X = _safe_indexing(self.X, fold.test)
        if self.classes is None or not hasattr(model, "predict_proba"):
            return HeldOut(model.predict(X))
        if type(model) is Pipeline:  # Its steps run once, for the probabilities and the labels.
            for _, step in model.steps[:-1]:
                X = X if step in (None, "passthrough") else step.transform(X)
            model = model[-1]
        # A class that the training rows lacked has a probability of zero.
        shares = np.zeros((len(fold.test), len(self.classes)))
        shares[:, np.searchsorted(self.classes, model.classes_)] = model.predict_proba(X)
        if isinstance(model, Member):  # It answers with the most probable class.
            return HeldOut(self.classes[shares.argmax(axis=1)], shares)
        return HeldOut(model.predict(X), shares)

    def fit_predict(self, model: Any, fold: Fold) -> HeldOut:
        """Do both."""
        return self.predict(self.fit(model, fold), fold)

    def scores(self, model: Any, scoring: Any) -> Iterator[tuple[Any, float]]:
        """Yield each fold's fitted model, with its held-out score by a scikit-learn `scoring`."""
        scorer = check_scoring(model, scoring)
        for fold in self:
            fitted = self.fit(model, fold)
            yield fitted, scorer(fitted, _safe_indexing(self.X, fold.test), self.y[fold.test])

    def gather(self, answers: Sequence[HeldOut]) -> Evaluation:
        """Put every fold's answers back in the rows' order."""
        rows = np.concatenate([fold.test for fold in self])
        folds = np.repeat(np.arange(len(self)), [len(fold.test) for fold in self])
        order = np.lexsort((rows, pd.Series(rows).groupby(rows).cumcount()))
        shares = [each.probabilities for each in answers if each.probabilities is not None]
        rows, patients = rows[order], self.groups if self.patients is None else self.patients
        return Evaluation(
            predictions=np.concatenate([each.predictions for each in answers])[order],
            truth=self.y[rows],
            probabilities=np.concatenate(shares)[order] if len(shares) == len(answers) else None,
            classes=self.classes,
            rows=rows,
            folds=folds[order],
            groups=rows if patients is None else patients[rows],
        )

    def _check_sides(self) -> None:
        if not self.folds or not all(len(fold.train) and len(fold.test) for fold in self):
            raise InputError("cv gives no split, or one with an empty side; give each some rows.")
        for fold in self:
            if self.classes is not None and len(seen := np.unique(self.y[fold.train])) < 2:
                raise InputError(
                    f"Fold {fold.number + 1} would train on only one class, {seen.tolist()}. Give "
                    "each class at least two groups (patients), in different folds."
                )


def _seeded(model: Any, number: int) -> Any:
    """Copy a model, and give its selectors this fold's seed.

    With one seed for all folds, a random control would rest on a single draw, and a search's
    shared draws would pass for stability.
    """
    model = clone(model)
    for step in (model, *model.get_params().values()):
        seed = getattr(step, "random_state", None)
        if isinstance(step, SelectorMixin) and isinstance(seed, Integral):
            drawn = np.random.default_rng([int(seed), number]).integers(2**31)
            step.set_params(random_state=int(drawn))
    return model


def _within_sites(X: Any, groups: NDArray | None, folds: list[Fold]) -> NDArray | None:
    """Return the patients that X carries, if each fold leaves out one larger group of them."""
    if groups is None or any(len(set(groups[fold.test])) > 1 for fold in folds):
        return None
    patients = resolve_groups(X, strict=False)
    if patients is None or len(set(patients)) == len(patients):
        return None
    return patients if pd.Series(groups).groupby(patients).nunique().max() == 1 else None


def _classes(y: NDArray, task: Task) -> NDArray | None:
    if (missing := pd.isna(y)).any():
        raise InputError(f"Row {missing.argmax()} has no label; give it one, or leave it out.")
    if task == "regression":
        return None
    if len(classes := np.unique(y)) < 2:
        raise InputError(
            f"The labels hold only one class, {classes.tolist()}; give examples of at least two."
        )
    return classes


def _hold_out(
    share: float, y: NDArray, groups: NDArray | None, seed: int | None, task: Task
) -> list[Split]:
    """Hold out some of a number of folds, so that the classes stay balanced: 3 of 10 for 0.3."""
    if not 0 < share < 1:
        raise InputError(f"cv is {share}; give a number of folds, or a share between 0 and 1.")
    finest = max(_FINEST_SHARE, round(1 / min(share, 1 - share)))
    folds = make_splits(
        Fraction(share).limit_denominator(finest).denominator, y, groups, seed, task
    )
    count = min(max(1, round(share * len(folds))), len(folds) - 1)
    # At random, since the first fold always gets one of the largest groups.
    drawn = np.random.default_rng(seed).permutation(len(folds))[:count]
    test = np.sort(np.concatenate([folds[number][1] for number in drawn]))
    return [(np.setdiff1d(np.arange(len(y)), test), test)]
