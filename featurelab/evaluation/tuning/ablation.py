"""Changing one factor at a time, on the same folds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from featurelab.base.cache.keys import identity
from featurelab.base.errors import InputError
from featurelab.base.progress import progress_bar
from featurelab.evaluation.folds import Folds
from featurelab.evaluation.statistics import corrected_t_test, holm
from featurelab.evaluation.tuning.spaces import configure, is_choices
from featurelab.evaluation.validation import cross_validate


def ablate(
    model: Any,
    factors: Mapping[str, Any],
    X: Any,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    cv: Any = 5,
    *,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> pd.DataFrame:
    """Cross-validate a model, then again with each single change, and compare fold by fold.

    Parameters
    ----------
    model : estimator
        The baseline. With a `store`, a `FineTunedCNN` makes the whole study resumable.
    factors : dict
        From a parameter's name to a list of values to try. The baseline's own value is skipped.
    X, y, groups, cv, random_state, n_jobs
        As for `evaluate`. There must be at least two folds.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    table : DataFrame
        The baseline, then one row a change: `factor`, `value`, `score` (the folds' mean accuracy,
        or R squared), and `difference` from the baseline with its 95% interval, `low` to `high`.
        `p_value` is the corrected resampled t-test's, adjusted by Holm for the number of changes.
    """
    if not isinstance(factors, Mapping) or not all(map(is_choices, factors.values())):
        raise InputError(f"factors is {factors!r}; give a dict from names to lists of values.")
    current = clone(model).get_params()
    tried = [(k, v, configure(model, {k: v})) for k, values in factors.items() for v in values]
    variants = [
        (k, v, new) for k, v, new in tried if identity(new.get_params()[k]) != identity(current[k])
    ]
    if not variants:
        raise InputError("factors changes nothing; list a value that the model doesn't have.")
    folds = Folds.make(X, y, groups, cv, [random_state], model=model)
    if len(folds) < 2:
        raise InputError(f"cv gives {len(folds)} split(s); an interval needs at least two folds.")
    names, values, models = zip(("baseline", "", model), *variants, strict=True)
    scores = []
    with progress_bar("Ablation", len(models), verbose) as advance:
        for each in models:
            scores.append(cross_validate(each, folds, n_jobs).fold_scores)
            advance(1)
    tests = [corrected_t_test(changed - scores[0], folds.test_share) for changed in scores[1:]]
    columns = ["difference", "low", "high", "p_value"]
    paired = pd.DataFrame(tests, index=range(1, len(models)), columns=columns)
    table = pd.DataFrame({"factor": names, "value": values, "score": np.mean(scores, axis=1)})
    return table.join(paired.assign(p_value=holm(paired["p_value"])))
