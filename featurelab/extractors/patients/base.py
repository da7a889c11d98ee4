"""What the transformers from patients to features have in common."""

from abc import ABCMeta, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from featurelab.base.errors import InputError
from featurelab.datasets.cohorts.cohort import SCANS
from featurelab.datasets.cohorts.layout import CohortLayout
from featurelab.datasets.cohorts.scans import PatientScans
from featurelab.datasets.tables.columns import some

Saved = tuple[dict[str, Any], bytes | None]
# These decide where and how fast features are made. The weights count by their content instead.
_NOT_RESULTS = {"store", "n_jobs", "verbose", "weights"}


class PatientExtractor(TransformerMixin, BaseEstimator, metaclass=ABCMeta):
    """The base of the transformers from a cohort's scans to one row of features a patient.

    Attributes
    ----------
    learns : bool
        Whether `fit` learns from the patients. If not, all folds can share the features.
    cohort_layout_ : CohortLayout or None
        That of the patients given to `fit`.
    sequences_ : tuple of str
        The sequences in use.
    feature_sequences_ : ndarray of str
        The sequence that each feature describes, or "lesion" for those of the mask alone.
    """

    learns = False
    sequences: str | Sequence[str] | None
    store: str | Path | None
    n_jobs: int | None
    verbose: bool
    cohort_layout_: CohortLayout | None

    @abstractmethod
    def prepare(self, X: Any) -> None:
        """Fill the store with all that folds of these patients share. It needs no `fit`."""

    @abstractmethod
    def saved(self) -> Saved:
        """Return what `restore_features` needs: settings that JSON holds, and any ONNX network."""

    @abstractmethod
    def provenance(self) -> dict[str, Any]:
        """Describe all that decides the features, in types that JSON holds."""

    @abstractmethod
    def _columns(self) -> list[tuple[str, str]]:
        """Return each feature's sequence, and the rest of its name."""

    def _network_key(self) -> str | None:
        """Return what stands for the pretrained network in a key, without fitting."""
        return None

    @property
    def feature_sequences_(self) -> np.ndarray:
        return np.array([sequence for sequence, _ in self._columns()])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return names that begin with their sequence, such as "flair_glcm_contrast"."""
        check_is_fitted(self)
        return np.array(["_".join(filter(None, pair)) for pair in self._columns()], dtype=object)

    def cache_identity(self) -> object:
        """Return the parameters that decide the features, with the weights by their content."""
        parameters = self.get_params(deep=False) | {"backbone": self._network_key()}
        fitted = self.provenance() if hasattr(self, "sequences_") else None
        return {name: parameters[name] for name in parameters if name not in _NOT_RESULTS}, fitted

    def _record_layout(self, patients: Sequence[PatientScans]) -> CohortLayout:
        layout, given = patients[0].layout, self.sequences
        chosen = [part.strip() for part in given.split(",")] if isinstance(given, str) else given
        chosen = layout.sequences if chosen is None else tuple(dict.fromkeys(chosen))
        if not chosen or not set(chosen) <= set(layout.sequences):
            raise InputError(f"sequences is {given!r}; choose from {some(layout.sequences, 12)}.")
        self.cohort_layout_, self.sequences_ = layout, chosen
        return layout

    def _new_patients(self, X: Any) -> list[PatientScans]:
        """Refuse patients who were read so differently that all their features would be gaps."""
        check_is_fitted(self)
        patients, trained = as_patients(X), self.cohort_layout_
        for layout in {patient.layout for patient in patients} - {trained}:
            assert trained
            lacking = not set(self.sequences_) <= set(layout.sequences)
            if lacking or layout.channels != trained.channels or trained.masked > layout.masked:
                raise InputError(
                    f"These patients have other sequences or masks than those of training "
                    f"({' '.join(trained.sentences()[:2])}). Read them with "
                    "find_patients(paths, layout), and the training cohort's layout."
                )
        return patients

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def find_scans_column(X: Any) -> list[PatientScans] | None:
    """Return the patients in a cohort's frame, in its column of scans, or in a list."""
    if hasattr(X, "columns") and SCANS in X.columns:
        X = X[SCANS]
    if getattr(X, "shape", ())[1:] == (1,):
        X = np.asarray(X)[:, 0]
    if not (isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1):
        return None
    return list(X) if len(X) and all(isinstance(item, PatientScans) for item in X) else None


def as_patients(X: Any) -> list[PatientScans]:
    """Return the patients in any form of `X` that these extractors take."""
    if (patients := find_scans_column(X)) is None:
        raise InputError(
            f"X is a {type(X).__name__} that holds no patients' scans. Give load_cohort(...).X, or "
            f"its column {SCANS!r}."
        )
    return patients
