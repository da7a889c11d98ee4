"""A small synthetic cohort, and a recipe that needs no network."""

from functools import cache

import pytest

from featurelab.datasets import load_cohort, make_cohort
from featurelab.studies import load_recipe

QUICK = {"lesion": False, "texture": {"families": False}, "evaluation": {"split": 3, "repeats": 2}}
OPTIONS = {"positive": "mutant", "covariates": "age,sex", "site_column": "site"}


def quick(**changes):
    return load_recipe("cohort").change(QUICK, changes)


@cache
def _draw(base):
    folder = make_cohort(base / "cohort", 36, size=40, slices=8)
    return folder, load_cohort(folder, **OPTIONS, store=base / "cohort-store")


@pytest.fixture(scope="session")
def cohort_folder(tmp_path_factory):
    return _draw(tmp_path_factory.getbasetemp())[0]


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    return _draw(tmp_path_factory.getbasetemp())[1]


@pytest.fixture(scope="session")
def cohort_store(tmp_path_factory):
    return tmp_path_factory.getbasetemp() / "cohort-store"
