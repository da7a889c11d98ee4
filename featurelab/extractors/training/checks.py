"""One-line refusals of a parameter's value."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from featurelab.base.errors import InputError


def require(name: str, value: Any, valid: Any, wanted: str) -> None:
    """Refuse `value` unless `valid`."""
    if not valid:
        raise InputError(f"{name} is {value!r}; give {wanted}.")


def check_number(name: str, value: Any, least: float, most: float) -> None:
    """Refuse all but a number within the limits."""
    valid = isinstance(value, Real) and least <= float(value) <= most
    require(name, value, valid, f"a number from {least} to {most}")


def check_count(name: str, value: Any, least: int) -> None:
    """Refuse all but a whole number from `least`."""
    valid = isinstance(value, Integral) and int(value) >= least
    require(name, value, valid, f"a whole number from {least}")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Refuse all but one of `choices`."""
    valid = isinstance(value, str) and value in choices
    require(name, value, valid, f"one of: {', '.join(choices)}")
