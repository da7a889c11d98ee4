"""`featurelab select`: how well a selector does on held-out rows, then its subset and model."""

from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from itertools import islice
from math import isqrt
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn.pipeline import Pipeline

from featurelab.base.cache.keys import identity
from featurelab.base.checks import check_count, require
from featurelab.base.errors import InputError
from featurelab.base.forks import forks_for
from featurelab.base.notes import Caution, Note, warn_of
from featurelab.datasets.tables.columns import some
from featurelab.evaluation.controls import control
from featurelab.evaluation.folds import Fold, Folds
from featurelab.evaluation.metrics import find_positive
from featurelab.evaluation.permutation import NullScore, Permutation, null_score
from featurelab.evaluation.results import Evaluation
from featurelab.evaluation.statistics import corrected_t_test, stability
from featurelab.evaluation.thresholds import OperatingPoint
from featurelab.export.writer import model_content
from featurelab.selectors import (
    FeatureFrequencies,
    SearchSelector,
    feature_frequencies,
    search_controls,
)
from featurelab.studies.folders import StudyFolder
from featurelab.studies.report.selection import write_selection
from featurelab.studies.tables.methods import ALL_FEATURES, make_selector
from featurelab.studies.tables.trials import (
    AnyTable,
    TableFolds,
    Trial,
    TrialJob,
    median_fill,
    run_trials,
)

DEFAULT_CLASSIFIER = "ranked_mix"
_FEWEST_TO_RESAMPLE = 4  # Groups in each class, so that each half can be split again.


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """What `select_features` found.

    Attributes
    ----------
    results : DataFrame
        Held-out scores of the selector, of all features and of the controls.
    evaluation : Evaluation
        The selector's held-out predictions.
    selected : DataFrame
        The subset chosen on all rows, with how often the folds and resamples chose each feature.
    model : Pipeline
        The filling of gaps, that subset and the classifier, fitted on all rows.
    sizes : ndarray
        The number of features that each fold kept.
    frequencies : FeatureFrequencies or None
        Every feature's frequency over resamples, with the bound on false selections.
    stability : float
        Nogueira's measure of the folds' subsets: 1 if identical, 0 if alike only by chance.
    notes : list of str
        What was decided or doubted.
    report : Path or None
        The page, if `out` was given.
    operating : OperatingPoint or None
        The sensitivity that `evaluation` and `model.onnx` aim at, and `model` doesn't.
    permutation : Permutation or None
        The test against shuffled labels, if one was asked for.
    """

    results: pd.DataFrame
    evaluation: Evaluation
    selected: pd.DataFrame
    model: Pipeline
    sizes: np.ndarray
    frequencies: FeatureFrequencies | None
    stability: float
    notes: list[str]
    report: Path | None
    operating: OperatingPoint | None
    permutation: Permutation | None

    def __repr__(self) -> str:
        return f"<Selection of {len(self.selected):,} features: {self.evaluation!r}>"


def select_features(
    table: AnyTable,
    selector: Any = "qga",
    out: str | Path | None = None,
    *,
    classifier: Any = None,
    cv: int = 5,
    seed: int = 0,
    task: str = "auto",
    positive: Any = None,
    sensitivity: float | None = None,
    permutations: int = 0,
    resamples: int = 20,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Selection:
    """Score a selector by nested cross-validation, then fit it and its model on all rows.

    A search's final subset has the mean size of the folds' subsets, so that the held-out score
    describes it.

    Parameters
    ----------
    table : Table, (X, y) or (X, y, groups)
        The data.
    selector : selector, search or str, default="qga"
        Anything that `compare_selectors` takes. It is left unfitted.
    out : str or Path, default=None
        A folder for the report, `model.onnx` and the tables. Finished folds are kept there, so the
        same call resumes after an interruption.
    classifier : str or estimator, default=None
        What follows the selection; by default "ranked_mix", or ridge regression for a quantity.
    cv : int, default=5
        The number of folds.
    seed : int, default=0
        Deals the folds and the resamples.
    task : {"auto", "classification", "regression"}, default="auto"
        By default, the table's own.
    positive : label, default=None
        The class whose sensitivity and specificity the report gives; by default, their means.
    sensitivity : float, default=None
        Call a row positive from the threshold that finds this share of the positive class. Each
        fold chooses its own on its training rows. By default, the likeliest class is taken.
    permutations : int, default=0
        On how many shuffles of the labels to cross-validate the whole pipeline, for a p-value.
    resamples : int, default=20
        On how many halves of the rows to count each feature's selections. 0 skips that.
    n_jobs : int, default=None
        Folds to run at once, through joblib. By default one, but the command scores the controls
        in a process a core.
    verbose : bool, default=False
        Show progress bars.

    Returns
    -------
    Selection
        With `.results`, `.selected`, `.model`, `.evaluation` and `.frequencies`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import DESelector
    >>> from featurelab.studies import select_features
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> selector = DESelector(max_features=3, max_evaluations=60)
    >>> found = select_features((X, y, range(len(y))), selector, cv=3, resamples=0)
    >>> len(found.selected), found.evaluation.accuracy > 0.8
    (3, True)
    """
    check_count("resamples", resamples, 0)
    check_count("permutations", permutations, 0)
    checked = TableFolds(table, cv, [seed], task)
    folds, selector = checked.folds, checked.for_columns(make_selector(selector))
    model, positive = checked.final_model(classifier, DEFAULT_CLASSIFIER), _class(folds, positive)
    operating = OperatingPoint.of(folds.classes, sensitivity, positive)
    about = checked.key, checked.table.feature_names, selector, model, cv, seed, operating
    fingerprint = identity(*about, version("featurelab"))
    with TemporaryDirectory() as spare, StudyFolder(out or spare, fingerprint, verbose) as folder:
        stages = _run_stages(folder, checked, selector, model, n_jobs)
        supports = np.array([trial.support for trial in stages["selected"]])
        held_out = {name: folds.gather([t.held_out for t in each]) for name, each in stages.items()}
        final = _fit_final(checked, selector, model, round(supports.sum(axis=1).mean()))
        evaluation, whole = held_out["selected"], checked.pipeline(selector, model)
        decided = operating.fix(final, evaluation) if operating else final
        if operating:
            evaluation = operating.decide(
                evaluation, _thresholds(folder, operating, whole, folds, n_jobs)
            )
        jobs = [(f"shuffle-{n}", partial(null_score, whole, folds, n)) for n in range(permutations)]
        nulls = folder.finish(NullScore, jobs, "Shuffled labels", n_jobs)
        frequencies = _frequencies(checked, selector, final, resamples, seed, n_jobs)
        cautions, content = _cautions(checked), None
        try:
            content = out and model_content(decided, evaluation, checked.table)
        except InputError as error:
            cautions.append(Caution("There is no model.onnx.", str(error)))
        found = Selection(
            _results(stages, held_out, folds),
            evaluation,
            _selected(checked, final["select"], supports, frequencies),
            final,
            supports.sum(axis=1),
            frequencies,
            stability(supports),
            checked.table.notes + _notes(checked) + cautions,
            Path(out, "report.html") if out else None,
            operating,
            Permutation.of(evaluation, nulls) if nulls else None,
        )
        if out:
            with folder.results() as staging:
                write_selection(
                    staging,
                    found,
                    checked.table,
                    content or None,
                    operating.positive if operating else positive,
                    seed,
                )
    warn_of(cautions)
    return found


def _class(folds: Folds, positive: Any) -> Any:
    """Find a class by itself or, as a command gives it, by its text."""
    if positive is None:
        return None
    require("positive", positive, folds.classes is not None, "none for a quantity")
    labels = np.asarray(folds.classes)
    return labels.tolist()[find_positive(labels.astype(str), str(positive))]


def _run_stages(
    folder: StudyFolder, checked: TableFolds, selector: Any, model: Any, n_jobs: int | None
) -> dict[str, list[Trial]]:
    """Run the selector in each fold, and then its controls at the size that it kept there."""
    folds = checked.folds
    jobs = [TrialJob(checked, selector, model, fold) for fold in folds]
    selected = run_trials(folder, jobs, "Selecting", n_jobs)
    seed, include = folds.folds[0].seed, selector.get_params().get("include")
    controls: dict[str, list[Any]] = {}
    if checked.fits_dense:
        controls[ALL_FEATURES] = [None] * len(folds)
    for name, method in (("F-test", "f_test"), ("random", "random")):
        sizes = (int(trial.support.sum()) for trial in selected)
        controls[name] = [control(method, size, seed).set_params(include=include) for size in sizes]
    jobs = [
        TrialJob(checked, each, model, fold)
        for stage in controls.values()
        for each, fold in zip(stage, folds, strict=True)
    ]
    # A search fills the cores by itself, but a control's time is its classifier's, on one core.
    is_settled = n_jobs is not None or effective_n_jobs(None) > 1
    forks = 1 if is_settled else forks_for(len(folds.y), folds.X.shape[1], may_use_keras=True)
    trials = iter(run_trials(folder, jobs, "Controls", n_jobs, forks))
    return {"selected": selected} | {name: list(islice(trials, len(folds))) for name in controls}


@dataclass(frozen=True)
class _Threshold:
    value: float


def _thresholds(
    folder: StudyFolder,
    operating: OperatingPoint,
    model: Pipeline,
    folds: Folds,
    n_jobs: int | None,
) -> list[float]:
    def choose(fold: Fold) -> _Threshold:
        return _Threshold(operating.threshold_inside(model, folds, fold))

    jobs = [(f"threshold-{fold.number}", partial(choose, fold)) for fold in folds]
    return [found.value for found in folder.finish(_Threshold, jobs, "Thresholds", n_jobs)]


def _fit_final(checked: TableFolds, selector: Any, model: Any, size: int) -> Pipeline:
    if isinstance(selector, SearchSelector):
        selector = make_selector(selector).set_params(min_features=size, max_features=size)
    reduction = checked.fit_selector(selector)
    # New rows may have gaps where these have none.
    rest = checked.reduced(reduction).fit(Pipeline([("gaps", median_fill()), ("model", model)]))
    return Pipeline([*reduction.steps, *rest.steps])


def _frequencies(
    checked: TableFolds,
    selector: Any,
    final: Pipeline,
    resamples: int,
    seed: int,
    n_jobs: int | None,
) -> FeatureFrequencies | None:
    """Count selections on halves of the rows, few enough at a time for the bound to say much."""
    folds, fitted = checked.folds, final["select"]
    if not resamples or _groups_by_class(folds).min() < _FEWEST_TO_RESAMPLE:
        return None
    if isinstance(selector, SearchSelector):
        forced = int(fitted.included_.sum())
        size = min(int(fitted.support_.sum()), forced + max(1, isqrt(folds.X.shape[1] // 2)))
        selector = search_controls(selector)["guide"].set_params(max_features=size)
    rows = folds.X, folds.y, folds.groups
    options: dict[str, Any] = {"task": folds.task, "random_state": seed, "n_jobs": n_jobs}
    found = feature_frequencies(
        checked.filling(selector), *rows, n_pairs=-(-resamples // 2), **options
    )
    return replace(found, names=checked.table.feature_names)


def _groups_by_class(folds: Folds) -> pd.Series:
    """Count the groups in each class, or in all for a quantity."""
    labels = np.zeros(len(folds.y)) if folds.classes is None else folds.y
    return pd.Series(folds.groups).groupby(labels).nunique()


def _selected(
    checked: TableFolds, selector: Any, supports: np.ndarray, frequencies: FeatureFrequencies | None
) -> pd.DataFrame:
    table = pd.DataFrame({"feature": checked.table.feature_names})
    table["chosen_in_folds"], order = supports.mean(axis=0), {"chosen_in_folds": False}
    if isinstance(selector, SearchSelector):
        table["enters_at"], order["enters_at"] = selector.to_frame()["enters_at"].array, True
    if frequencies:
        table = table.assign(frequency=frequencies.frequency, stable=frequencies.support)
    kept = table[selector.get_support()]
    return kept.sort_values(list(order), ascending=list(order.values()), ignore_index=True)


def _results(
    stages: dict[str, list[Trial]], held_out: dict[str, Evaluation], folds: Folds
) -> pd.DataFrame:
    rows = []
    for stage, result in held_out.items():
        row = {
            "stage": stage,
            "n_features": np.mean([trial.support.sum() for trial in stages[stage]]),
            "r2" if folds.classes is None else "accuracy": result.score,
            "sd": result.fold_scores.std(ddof=1),
        }
        if folds.classes is not None:
            row |= {"balanced_accuracy": result.balanced_accuracy, "roc_auc": result.roc_auc}
        leads = held_out["selected"].fold_scores - result.fold_scores
        p_value = np.nan if stage == "selected" else corrected_t_test(leads, folds.test_share)[3]
        rows.append(row | {"p_value": p_value})
    return pd.DataFrame(rows)


def _notes(checked: TableFolds) -> list[str]:
    notes: list[str] = []
    if checked.folds.classes is None:
        notes.append(Note("The target is taken as a quantity, so scores are R², not accuracy."))
    if checked.n_copies:
        notes.append(Note(f"{checked.n_copies:,} row(s) repeat another, and stay in its fold."))
    if not checked.fits_dense:
        notes.append(Note("All features were not scored: the table is too large to make dense."))
    return notes


def _cautions(checked: TableFolds) -> list[str]:
    cautions: list[str] = []
    folds, counts = checked.folds, _groups_by_class(checked.folds)
    if folds.classes is not None and (rare := counts.index[counts < len(folds)].tolist()):
        cautions.append(
            Caution(
                f"Some folds can't test {some(rare)}, with fewer than {len(folds)} rows or groups "
                "each. Check those labels for typing errors."
            )
        )
    if not checked.has_groups and checked.table.ids is None:
        cautions.append(
            Caution(
                "The rows have no ids. If several come from one patient, the scores are inflated; "
                "name that column with --groups."
            )
        )
    return cautions
