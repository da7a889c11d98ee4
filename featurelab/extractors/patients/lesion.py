"""The scikit-learn transformer from patients' lesions to a frozen network's features."""

import threading
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from featurelab.base.errors import InputError
from featurelab.base.groups.origins import mark
from featurelab.extractors.extraction import Extraction
from featurelab.extractors.network import SizedBackbone
from featurelab.extractors.patients.base import PatientExtractor, Saved, as_patients
from featurelab.extractors.patients.crops import Cropping, LesionPooling
from featurelab.extractors.patients.rows import Part, Patient, describe_all
from featurelab.extractors.runtimes.batches import Batches


class LesionExtractor(PatientExtractor):
    """Features of each patient's lesion, from a frozen network. It learns nothing.

    In each sequence, a few slices are cropped to the lesion and a margin. The network's maps are
    averaged inside the mask, and then over the slices. The sequences' features stand side by
    side, and those of a missing sequence or mask are NaN.

    Parameters
    ----------
    backbone : str, Path or keras.Model, default="efficientnet_b0"
        As for `CNNExtractor`. It runs in ONNX Runtime.
    layers : {"auto", "last", "all"} or list of int, default="auto"
        The stages to pool, numbered from 1. "auto" is the first two thirds of them, since the later
        ones describe everyday objects more than texture.
    size : int or None, default=112
        The side that each crop is resized to. None is the backbone's own.
    store : str or Path, optional
        A folder that caches the features. Without one, recent ones are kept in memory.
    sequences : str or list of str, optional
        The sequences to describe; by default, all of the cohort's.
    margin : float, default=0.25
        What a crop adds on each side, as a share of the lesion's width.
    n_slices : int, default=5
        The lesion is parted into so many slabs of equal volume, and the middle slice of each used.
    weights, n_jobs, verbose
        As for `CNNExtractor`.

    Attributes
    ----------
    extraction_ : Extraction
        The network and its stages.
    cohort_layout_ : CohortLayout
        That of the patients given to `fit`.
    sequences_ : tuple of str
        The sequences in use.
    feature_sequences_ : ndarray of str
        The sequence that each feature describes.

    See Also
    --------
    TextureExtractor : Hand-crafted features of the same lesions.
    PatientAttentionExtractor : For cohorts that have no masks.

    Examples
    --------
    >>> import tempfile
    >>> from featurelab.datasets import load_cohort, make_cohort
    >>> from featurelab.extractors import LesionExtractor
    >>> cohort = load_cohort(make_cohort(tempfile.mkdtemp(), n_patients=4))
    >>> extractor = LesionExtractor(size=64, sequences=["flair", "t1ce"])
    >>> len(extractor.fit_transform(cohort.X))
    4
    >>> sorted(set(extractor.feature_sequences_.tolist()))
    ['flair', 't1ce']
    """

    def __init__(
        self,
        backbone: Any = "efficientnet_b0",
        layers: str | Sequence[int] = "auto",
        size: int | None = 112,
        store: str | Path | None = None,
        *,
        sequences: str | Sequence[str] | None = None,
        margin: float = 0.25,
        n_slices: int = 5,
        weights: str | Path | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.backbone = backbone
        self.layers = layers
        self.size = size
        self.store = store
        self.sequences = sequences
        self.margin = margin
        self.n_slices = n_slices
        self.weights = weights
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters, and note the cohort's sequences. No scan is read.

        Parameters
        ----------
        X : DataFrame or sequence of PatientScans
            `Cohort.X`, or its column "scans".
        y : ignored
        """
        if not self._record_layout(as_patients(X)).masked:
            raise InputError(
                "LesionExtractor needs masks, and this cohort was loaded with none. Give them to "
                "load_cohort, or use PatientAttentionExtractor."
            )
        automatic = isinstance(self.layers, str) and self.layers == "auto"
        layers = "all" if automatic else self.layers
        extraction = Extraction.resolve(
            self.backbone, layers, "flatten", self.size, weights=self.weights, runtime="onnx"
        )
        count = max(1, 2 * len(extraction.blocks) // 3) if automatic else None
        self.extraction_ = replace(extraction, blocks=extraction.blocks[:count])
        checked = Cropping(self.extraction_.preprocessing.size, self.margin, self.n_slices)
        self._cropping = Cropping(checked.size, float(self.margin), int(self.n_slices))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Extract features.

        Parameters
        ----------
        X : DataFrame or sequence of PatientScans
            As for `fit`.

        Returns
        -------
        features : float32 ndarray of shape (n_patients, n_features)
        """
        patients, pooling = self._new_patients(X), self._pooling()
        self.extraction_.network.check_unchanged()
        parts = [Part(sequence, pooling) for sequence in self.sequences_]
        subjects = [Patient(patient, masked=True) for patient in patients]
        rows = describe_all(parts, subjects, self.store, self.n_jobs, self.verbose)
        return mark(rows, [patient.group for patient in patients])

    def prepare(self, X: Any) -> None:
        """Extract the features of the patients `X` into the store, or else into memory."""
        clone(self).fit_transform(X)

    def provenance(self) -> dict[str, Any]:
        """Describe all that decides the features, in types that JSON holds."""
        check_is_fitted(self)
        pooling = {"pooling": ["lesion"], "sequences": list(self.sequences_)}
        return self.extraction_.provenance() | pooling | asdict(self._cropping)

    def saved(self) -> Saved:
        """Return what `restore_features` needs: settings that JSON holds, and the ONNX network."""
        check_is_fitted(self)
        settings = {
            "kind": "lesion",
            "sequences": list(self.sequences_),
            "cropping": asdict(self._cropping),
            "shapes": [list(map(int, block.shape)) for block in self.extraction_.blocks],
        }
        graph = self.extraction_.onnx_graph(np.arange(self.extraction_.width))
        return settings, graph.SerializeToString()

    def _pooling(self) -> LesionPooling:
        extraction, lock = self.extraction_, threading.Lock()
        runner = cache(extraction.runner)  # With every row in the store, it is never loaded.

        def run(pixels: np.ndarray) -> np.ndarray:
            with lock:
                each = runner()
            assert not isinstance(each, Batches), "Its runtime is the CPU's."
            return each(pixels)

        names = [
            f"{extraction.network.name}_stage{block.stage}_{channel}"
            for block in extraction.blocks
            for channel in range(block.shape[2])
        ]
        shapes = [block.shape for block in extraction.blocks]
        return LesionPooling(self._cropping, shapes, run, names, extraction.network.key)

    def _columns(self) -> list[tuple[str, str]]:
        names = self._pooling().names()
        return [(sequence, name) for sequence in self.sequences_ for name in names]

    def _network_key(self) -> str:
        return SizedBackbone.resolve(self.backbone, self.size, self.weights).key
