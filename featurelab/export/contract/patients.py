"""One answer for a patient, from the answers for their images."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

# The first of each is the default for a finding. A larger share would also quieten false alarms,
# but would miss the tumours that cover fewer slices than those of training.
_SHARES = (0.02, 0.0)
_THRESHOLDS = (0.5, 0.7, 0.8, 0.9, 0.95)
_COST_OF_A_MISS = 2  # In false alarms.
_CLEAR_LEAD = 1.5  # Standard errors by which another rule must beat the default.
_NOTHING_FOUND = re.compile(
    r"(no|non|not|without)([\W_].*|tumou?r|lesion|cancer)?|normal|healthy|negative|neg|none|absent"
    r"|background|clear|control|false|0(\.0)?",
    re.IGNORECASE,
)


class Case(NamedTuple):
    """One patient's held-out images: probabilities, and the true and predicted classes' codes."""

    probabilities: NDArray
    truth: NDArray
    predicted: NDArray

    def only(self, images: NDArray) -> "Case":
        """Return the case with some of its images."""
        return Case(*(values[images] for values in self))


@dataclass(frozen=True)
class PatientRule:
    """Average the `share` of a patient's images that look least like the `background` class.

    Every slice shows a tumour's type, so all are averaged. Few show that a tumour is there at all,
    and an average of all would drown them.

    Attributes
    ----------
    background : int or None
        The position of the class that means "nothing found", if one does.
    share : float
        From 0, which is the one most suspect image, to 1.
    by_slice : bool
        Whether a patient with a finding also has images of the background class.
    votes : bool
        Whether the images' classes decide, rather than their probabilities. That is for a model
        with a threshold of its own.
    threshold : float
        The probability of a finding that those images must pass. Among many slices some look
        suspect by chance, so it may be above a half. A lone image keeps its own class.
    """

    background: int | None = None
    share: float = 1.0
    by_slice: bool = False
    votes: bool = False
    threshold: float = 0.5

    @classmethod
    def for_labels(
        cls, classes: Sequence[Any], patients: Sequence[NDArray] = (), guessed: bool = False
    ) -> Self:
        """Return the default for the task, given each patient's true classes if they are known.

        Patients that were `guessed` may mix two types, so then only a name tells the background.
        """
        named = [i for i, label in enumerate(classes) if _NOTHING_FOUND.fullmatch(str(label))]
        background = named[0] if len(named) == 1 else None
        patients = [codes for codes in patients if len(codes) > 1]  # One image can't be mixed.
        if not patients or (guessed and background is None):
            # These are the classes that the loader reads from masks.
            by_slice = sorted(map(str, classes)) == ["no_tumour", "tumour"]
            return cls(background, _SHARES[0] if by_slice else 1.0, by_slice)
        counts = np.array([np.bincount(codes, minlength=len(classes)) for codes in patients])
        has, suspect = counts > 0, background
        mixed = has.sum(axis=1) > 1
        if suspect is None or not has[mixed, suspect].any():
            # It is in every mixed patient, is all that the healthy have, and fills most slices.
            evidence = counts.sum(axis=0), has[~mixed].sum(axis=0), has[mixed].sum(axis=0)
            suspect = int(np.lexsort(evidence)[-1])
        found = counts.sum(axis=1) > counts[:, suspect]
        if found.any() and has[found, suspect].mean() > 0.5:
            return cls(suspect, _SHARES[0], by_slice=True)
        return cls(background)

    def tuned(self, cases: Sequence[Case]) -> Self:
        """Return the rule that answers these patients best, if one clearly beats this one."""
        # Where every patient has a finding, only the made-up ones keep "always yes" from winning.
        cases = [*cases, *self.without_findings(cases)]
        cases = [case for case in cases if self.label(case.truth) is not None]
        if self.background is None or not cases:
            return self
        labels = np.array([self.label(case.truth) for case in cases])
        weights = (
            np.where(labels == self.background, 1, _COST_OF_A_MISS) / np.bincount(labels)[labels]
        )

        def right(rule: PatientRule) -> NDArray:
            answers = [rule.answer(case.probabilities, case.predicted)[0] for case in cases]
            return weights * (answers == labels)

        rivals = [replace(self, share=s, threshold=t) for t in _THRESHOLDS for s in _SHARES]
        usual = right(self)
        gains = {rule: right(rule) - usual for rule in rivals}
        clear = [r for r, gain in gains.items() if gain.sum() > _CLEAR_LEAD * np.linalg.norm(gain)]
        return max(clear, key=lambda rule: gains[rule].sum(), default=self)

    def without_findings(self, cases: Sequence[Case]) -> list[Case]:
        """Return each patient who has a finding as if they had only their background images."""
        masks = ((case, case.truth == self.background) for case in cases if self.by_slice)
        return [case.only(clear) for case, clear in masks if clear.any() and not clear.all()]

    def label(self, truth: NDArray) -> int | None:
        """Return a patient's true class from their images', or None if those conflict."""
        found = truth[truth != self.background] if self.by_slice else truth
        if not len(found):
            return self.background
        return int(found[0]) if (found == found[0]).all() else None

    def answer(self, probabilities: NDArray, predicted: NDArray) -> tuple[int, NDArray]:
        """Return a patient's class and probabilities, from those of their images."""
        weights = np.ones(probabilities.shape[1])
        if self.background is not None and len(probabilities) > 1:
            count = max(1, math.ceil(round(self.share * len(probabilities), 6)))
            suspects = np.argsort(probabilities[:, self.background], kind="stable")[:count]
            probabilities, predicted = probabilities[suspects], predicted[suspects]
            # This moves the threshold to a half, so the answer is still the likeliest class.
            weights[self.background] = self.threshold / (1 - self.threshold)
        mean = probabilities.mean(axis=0) * weights
        mean /= mean.sum()
        votes = np.bincount(predicted, minlength=len(mean)) if self.votes else 0
        return int((votes + mean / 2).argmax()), mean

    def describe(self, classes: Sequence[Any]) -> str:
        """Say in a sentence what the rule does."""
        how = "vote" if self.votes else "mean"
        if self.background is None or self.share == 1:
            return f"A patient's answer is the {how} of all their images."
        which = f"the {how} of the {self.share:.0%} of their images" if self.share else "the image"
        needs = f"; a finding needs a probability over {self.threshold:g}" * (self.threshold != 0.5)
        return (
            f"A patient's answer is {which} least likely to be {classes[self.background]}{needs}."
        )


def members(patients: ArrayLike) -> dict[Any, NDArray[np.intp]]:
    """Return each patient's rows, in order of first appearance."""
    rows: dict[Any, list[int]] = {}
    for row, patient in enumerate(np.asarray(patients).tolist()):
        rows.setdefault(patient, []).append(row)
    return {patient: np.array(found) for patient, found in rows.items()}
