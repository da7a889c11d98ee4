"""Which patients train and which test: folds, sites and a blind set."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featurelab.base.errors import InputError
from featurelab.datasets.cohorts.cohort import SCANS, Cohort
from featurelab.evaluation.folds import Folds
from featurelab.evaluation.thresholds import OperatingPoint
from featurelab.export.metadata import SITE
from featurelab.studies.run.protocol import (
    Splitting,
    StudyProtocol,
    check_blind_set,
    choose_splitting,
    describe_splits,
    part_sides,
)

NAME_SITES = "name them with --site-column or --site-pattern"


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
    split, repeats, seed = (evaluation[key] for key in ("split", "repeats", "seed"))
    cv = _every_site(cohort) if split == "site" else choose_splitting(split, cohort.folds)
    if isinstance(cv, np.ndarray):
        folds, repeats = _make_folds(cohort, cv, [seed]), 1
        names = list(map(str, np.unique(cv)))
    else:
        folds = _make_folds(cohort, cv, range(seed, seed + repeats))
        names = [str(fold.number + 1) for fold in folds]
    by_site = f"leaving out each of {len(folds)} sites in turn"
    words = by_site if split == "site" else describe_splits(folds, cv, repeats, "patients")
    operating = OperatingPoint.of(folds.classes, evaluation.get("sensitivity"), cohort.positive)
    return StudyProtocol(folds, names, words, operating)


def _make_folds(cohort: Cohort, cv: Splitting, seeds: Iterable[int]) -> Folds:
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
    if test is None:
        cohort, test = part_sides(cohort, "patient")
    if test is None:
        return cohort, None
    for name in ("masked", "numeric", "categorical"):
        ours, theirs = (getattr(each.layout, name) for each in (cohort, test))
        if ours != theirs:
            raise InputError(
                f"The cohort was read with {name} = {ours}, and the test patients with {theirs}; "
                "give both the same covariates and masks."
            )
    if cohort.task == test.task == "classification" and cohort.positive in test.target.tolist():
        # Each set has its own name for the other classes.
        rest = cohort.target[cohort.target != cohort.positive][:1]
        test = replace(test, target=np.where(test.target == cohort.positive, test.target, rest))
    check_blind_set(cohort, test, "patient")
    return cohort, test


def in_training(cohort: Cohort, test: Cohort) -> NDArray[np.bool_]:
    """Tell which test patients share an id, a group or their scans with a training patient."""
    keys = {scans.key for scans in cohort.X[SCANS]}
    same_scans = np.array([scans.key in keys for scans in test.X[SCANS]])
    return same_scans | np.isin(test.groups, cohort.groups) | test.X.index.isin(cohort.X.index)
