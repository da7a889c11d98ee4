"""Fitting the calibration and the patient rule to held-out predictions, and scoring both."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray

from featurelab.base.errors import InputError
from featurelab.evaluation.results import Evaluation
from featurelab.export.contract.calibration import Calibration, calibration_error
from featurelab.export.contract.patients import Case, PatientRule, members

if TYPE_CHECKING:
    from featurelab.datasets import ImageSet, Table

_PARTS = 5

# Each patient's true class, predicted class and probabilities.
_ByFirstRow = dict[int, tuple[int, int, NDArray]]


@dataclass(frozen=True, eq=False)
class Assessment:
    """What a model learns from held-out predictions, and how well that does.

    Every figure is cross-fitted: a patient is scored by a calibration and a rule that were fitted
    to other patients.

    Attributes
    ----------
    calibration : Calibration
    rule : PatientRule
        Those that the model saves, fitted to all the predictions.
    probabilities : ndarray of shape (n_predictions, n_classes), or None
        Calibrated. This and the errors are None where the predictions have no probabilities.
    calibration_error, raw_calibration_error : float or None
        The mean gap between confidence and accuracy, after and before calibration.
    patients : Evaluation or None
        One prediction for each time that a patient was held out; `groups` holds the patients.
        Those whose images have conflicting classes are left out. None if no patient is known.
    tumour_free : float or None
        Where a finding shows on only some slices: the fraction of the patients with one whose
        other slices, alone, are answered "nothing found". It stands in for specificity where
        nobody is healthy.
    """

    calibration: Calibration
    rule: PatientRule
    probabilities: NDArray | None = None
    calibration_error: float | None = None
    raw_calibration_error: float | None = None
    patients: Evaluation | None = None
    tumour_free: float | None = None

    def score_patients(
        self, result: Evaluation, data: "ImageSet | Table | None" = None
    ) -> Evaluation | None:
        """Apply the saved rule to further predictions, such as the model's for a blind set.

        Parameters
        ----------
        result : Evaluation
            With the same classes, and with probabilities as the model gives them.
        data : ImageSet or Table, optional
            What `result` is of. An ImageSet tells the patients; by default each group is one.

        Returns
        -------
        Evaluation with one prediction a patient, or None if no patient is known
        """
        patients = _patients(result, data)
        if result.classes is None:
            return _means(result, patients)
        return _scored(
            result, patients, _answers(self.rule, _images(result), _units(result, patients))
        )


def assess_validation(validation: Evaluation, data: "ImageSet | Table | None" = None) -> Assessment:
    """Fit and score what `export_model` learns from held-out predictions.

    Parameters
    ----------
    validation : Evaluation
        What `evaluate` returned.
    data : ImageSet or Table, optional
        What was evaluated. An ImageSet tells the patients; by default each group is one.

    Returns
    -------
    Assessment

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from featurelab import evaluate
    >>> from featurelab.classifiers import make_classifier
    >>> from featurelab.export import assess_validation
    >>> result = evaluate(make_classifier("linear_svm"), *load_digits(return_X_y=True))
    >>> found = assess_validation(result)
    >>> found.calibration_error < found.raw_calibration_error
    True
    """
    patients = _patients(validation, data)
    if validation.classes is None:
        return Assessment(Calibration(), PatientRule(), patients=_means(validation, patients))
    images, known = _images(validation), validation.probabilities is not None
    raw, truth, predicted = images
    # With no patient known, groups still tell the task, though they are too unsure to be scored.
    has_patients = (patients != "").any()
    units = _units(validation, patients if has_patients else validation.groups)
    stacks = [rows for rows in units if len(rows) > 1]  # Every rule answers one image alike.
    labels = [truth[rows] for rows in stacks]
    default = PatientRule.for_labels(validation.classes.tolist(), labels, guessed=not has_patients)
    default = replace(default, votes=bool((raw.argmax(axis=1) != predicted).any()))

    def fit(train: NDArray) -> tuple[Calibration, PatientRule, Case]:
        calibration = Calibration.fit(raw[train], truth[train]) if known else Calibration()
        after = images._replace(probabilities=calibration.apply(raw))
        rule = default.tuned([after.only(rows) for rows in stacks if train[rows].all()])
        return calibration, rule, after

    calibrated, cleared = raw.astype(float), []
    answers: _ByFirstRow = {}
    for test in held_out_parts(validation.groups):
        _, rule, after = fit(~test)
        calibrated[test] = after.probabilities[test]
        if has_patients:
            answers |= _answers(rule, after, [rows for rows in units if test[rows[0]]])
        for case in rule.without_findings([after.only(rows) for rows in stacks if test[rows[0]]]):
            cleared.append(rule.answer(case.probabilities, case.predicted)[0] == rule.background)
    calibration, rule, _ = fit(np.ones(len(raw), bool))
    return Assessment(
        calibration,
        rule,
        probabilities=calibrated if known else None,
        calibration_error=calibration_error(calibrated, truth) if known else None,
        raw_calibration_error=calibration_error(raw, truth) if known else None,
        patients=_scored(validation, patients, answers),
        tumour_free=float(np.mean(cleared)) if cleared else None,
    )


def held_out_parts(groups: NDArray) -> Iterator[NDArray[np.bool_]]:
    """Deal the groups into five parts, or fewer if there are fewer, and yield a mask of each."""
    parts = np.unique(groups, return_inverse=True)[1] % _PARTS
    return (parts == part for part in np.unique(parts))


def _patients(validation: Evaluation, data: "ImageSet | Table | None") -> NDArray[np.str_]:
    """Return each prediction's patient, or "" where that is unknown."""
    if not isinstance(validation, Evaluation):
        kind = type(validation).__name__
        raise InputError(f"validation is a {kind}; give the Evaluation that evaluate returned.")
    if data is not None and validation.rows.max() >= len(data.target):
        raise InputError(
            f"validation has predictions for row {validation.rows.max()}, but data has only "
            f"{len(data.target)} rows; give the data that was evaluated."
        )
    nobody = np.full(len(validation.rows), "")
    if hasattr(data, "patients"):
        patients = cast("ImageSet", data).patients
        return nobody if patients is None else patients[validation.rows]
    has_groups = not np.array_equal(validation.groups, validation.rows)
    return validation.groups.astype(str) if has_groups else nobody


def _units(validation: Evaluation, patients: NDArray) -> list[NDArray[np.intp]]:
    """Return the predictions of each known patient in each fold."""
    known = np.flatnonzero(patients.astype(str) != "")
    codes = np.unique(patients[known], return_inverse=True)[1]
    return [known[rows] for rows in members(codes + len(codes) * validation.folds[known]).values()]


def _images(result: Evaluation) -> Case:
    """Return all the predictions as one case. Without probabilities, each is a vote."""
    classes = np.asarray(result.classes)
    truth, predicted = (np.searchsorted(classes, y) for y in (result.truth, result.predictions))
    votes = result.probabilities is None
    return Case(
        np.eye(len(classes))[predicted] if votes else np.asarray(result.probabilities),
        truth,
        predicted,
    )


def _answers(rule: PatientRule, images: Case, units: list[NDArray]) -> _ByFirstRow:
    cases = {int(rows[0]): images.only(rows) for rows in units}
    return {
        first: (label, *rule.answer(case.probabilities, case.predicted))
        for first, case in cases.items()
        if (label := rule.label(case.truth)) is not None
    }


def _scored(result: Evaluation, patients: NDArray, answers: _ByFirstRow) -> Evaluation | None:
    if not answers:
        return None
    classes, firsts = np.asarray(result.classes), sorted(answers)
    labels, codes, means = map(np.array, zip(*(answers[row] for row in firsts), strict=True))
    return _one_each(result, patients, firsts, classes[labels], classes[codes], means)


def _means(validation: Evaluation, patients: NDArray) -> Evaluation | None:
    units = _units(validation, patients)
    truth, predictions = (
        np.array([values[rows].mean() for rows in units])
        for values in (validation.truth, validation.predictions)
    )
    firsts = [rows[0] for rows in units]
    return _one_each(validation, patients, firsts, truth, predictions, None) if units else None


def _one_each(
    validation: Evaluation,
    patients: NDArray,
    firsts: list[int],
    truth: NDArray,
    predictions: NDArray,
    probabilities: NDArray | None,
) -> Evaluation:
    rows, folds = validation.rows[firsts], validation.folds[firsts]
    return Evaluation(
        predictions, truth, probabilities, validation.classes, rows, folds, patients[firsts]
    )
