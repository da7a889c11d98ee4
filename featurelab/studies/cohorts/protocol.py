"""Which patients train and which test: folds, sites and a blind set."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featurelab.base.errors import InputError
from featurelab.datasets.cohorts.cohort import SCANS, Cohort
from featurelab.evaluation.folds import Folds
from featurelab.evaluation.thresholds import OperatingPoint
from featurelab.export.metadata import SITE
from featurelab.studies.run.protocol import StudyProtocol

NAME_SITES = "name them with --site-column or --site-pattern"
_FOLDS = 5


def with_sites(cohort: Cohort) -> pd.DataFrame:
    """Return a cohort's `X` with the column of sites, which a pipeline that harmonises reads.

    Parameters
    ----------
    cohort : Cohort
        From `load_cohort` or `find_patients`.
    """
    sites = pd.Series("" if cohort.sites is None else cohort.sites, cohort.X.index, dtype=object)
    return cohort.X.assign(**{SITE: sites.where(sites != "")})


def known_sites(cohort: Cohort) -> list[str]:
    """Return the sites' names."""
    return [] if cohort.sites is None else sorted(set(cohort.sites.tolist()) - {""})


def plan_splits(cohort: Cohort, evaluation: Mapping[str, Any]) -> StudyProtocol:
    """Split as a recipe's `[evaluation]` asks."""
    cv, repeats, seed = (evaluation[key] for key in ("split", "repeats", "seed"))
    if cv == "given" and cohort.folds is None:
        raise InputError("There are no given folds; add a fold column to the label sheet.")
    if cv == "site" or (isinstance(cv, str) and cohort.folds is not None):
        labels = _every_site(cohort) if cv == "site" else np.asarray(cohort.folds)
        folds, names = make_folds(cohort, labels, [seed]), list(map(str, np.unique(labels)))
        words = f"leaving out each of {len(folds)} sites in turn"
        words = words if cv == "site" else f"the label sheet's {len(folds)} folds"
    else:
        cv = _FOLDS if isinstance(cv, str) else cv
        folds = make_folds(cohort, cv, range(seed, seed + repeats))
        names, count = [str(fold.number + 1) for fold in folds], len(folds) // repeats
        words = f"{count}-fold cross-validation"
        if isinstance(cv, float):
            words = f"a hold-out of {folds.test_share:.0%} of the patients"
        words += f", {repeats} times over" if repeats > 1 else ""
    operating = OperatingPoint.of(folds.classes, evaluation.get("sensitivity"), cohort.positive)
    return StudyProtocol(folds, names, words, operating)


def make_folds(cohort: Cohort, cv: Any, seeds: Any) -> Folds:
    """Split the patients. Copies of one patient under two ids stay together."""
    # Routing groups to every step takes longer than the fit, and tells nothing if all differ.
    groups = cohort.groups if len(set(cohort.groups)) < len(cohort) else None
    return Folds.make(with_sites(cohort), cohort.target, groups, cv, seeds, cohort.task)


def first_repeat(folds: Folds) -> Folds:
    """Return the folds of the first seed."""
    return replace(folds, folds=[fold for fold in folds if fold.seed == folds.folds[0].seed])


def _every_site(cohort: Cohort) -> NDArray:
    if cohort.sites is None or len(known_sites(cohort)) < 2:
        raise InputError(
            f"Leaving sites out needs at least two, and there are {len(known_sites(cohort))}; "
            f"{NAME_SITES}."
        )
    if (unknown := cohort.sites == "").any():
        raise InputError(
            f"{unknown.sum()} patient(s) have no site, such as {cohort.X.index[unknown][0]!r}, and "
            "may be from the one that is left out. Give each a site, or use a number of folds."
        )
    if pd.Series(cohort.sites).groupby(cohort.groups).nunique().max() > 1:
        raise InputError(
            "Copies of one patient's scans are at two sites, so no site can be left out whole. "
            "Remove the copies, which `featurelab audit` names, or use a number of folds."
        )
    return cohort.sites


def divide(cohort: Cohort, test: Cohort | None) -> tuple[Cohort, Cohort | None]:
    """Return the patients to develop on, and the blind set: `test`, or else the cohort's own."""
    if test is None and cohort.split is not None and (blind := cohort.split == "test").any():
        if blind.all():
            raise InputError("Every patient is on the test side; add patients to train on.")
        cohort, test = take(cohort, ~blind), take(cohort, blind)
    if test is None:
        return cohort, None
    for name in ("masked", "numeric", "categorical"):
        ours, theirs = (getattr(each.layout, name) for each in (cohort, test))
        if ours != theirs:
            raise InputError(
                f"The cohort was read with {name} = {ours}, and the test patients with {theirs}; "
                "give both the same covariates and masks."
            )
    if test.task != cohort.task:
        raise InputError(
            f"The cohort was read for {cohort.task}, and the test patients for {test.task}; "
            "give both the same task."
        )
    if cohort.task == "regression":
        return cohort, test
    if cohort.positive in test.target.tolist():  # Each set has its own name for the others.
        rest = cohort.target[cohort.target != cohort.positive][:1]
        test = replace(test, target=np.where(test.target == cohort.positive, test.target, rest))
    if strangers := np.setdiff1d(test.target, cohort.target).tolist():
        raise InputError(
            f"The test patients have the class {strangers[0]!r}, which training lacks; "
            f"name their classes as in training: {np.unique(cohort.target).tolist()}."
        )
    return cohort, test


def in_training(cohort: Cohort, test: Cohort) -> NDArray[np.bool_]:
    """Tell which test patients share an id, a group or their scans with a training patient."""
    keys = {scans.key for scans in cohort.X[SCANS]}
    same_scans = np.array([scans.key in keys for scans in test.X[SCANS]])
    return same_scans | np.isin(test.groups, cohort.groups) | test.X.index.isin(cohort.X.index)


def take(cohort: Cohort, rows: NDArray[np.bool_]) -> Cohort:
    """Return some of the patients."""
    values = {field.name: getattr(cohort, field.name) for field in fields(cohort)}
    by_row = np.ndarray | pd.DataFrame
    kept: dict[str, Any] = {k: v[rows] for k, v in values.items() if isinstance(v, by_row)}
    return replace(cohort, **kept)
