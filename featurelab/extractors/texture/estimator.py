"""The scikit-learn transformer from lesions or pictures to hand-crafted features."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from featurelab.base.checks import require
from featurelab.base.errors import InputError
from featurelab.base.groups.origins import mark
from featurelab.base.groups.patients import reference_groups
from featurelab.datasets.scans.masks import marked
from featurelab.extractors.base import as_images
from featurelab.extractors.patients.base import PatientExtractor, Saved, find_scans_column
from featurelab.extractors.patients.rows import Part, Patient, Picture, Subject, describe_all
from featurelab.extractors.texture.families import OF_INTENSITY, OF_MASK, texture_parts


class TextureExtractor(PatientExtractor):
    """First-order, GLCM, LBP and shape features of lesions or of pictures. It learns nothing.

    A patient is described sequence by sequence: inside their mask, or over the whole head if the
    cohort has no masks. A picture is described in grey: whole, or inside a mask that comes with it.
    Features of a missing sequence or mask are NaN.

    Parameters
    ----------
    store : str or Path, optional
        A folder that caches the features. Without one, recent ones are kept in memory.
    families : str or list of str, optional
        Any of "first_order", "glcm" and "lbp", and with masks "shape" and "position". By default,
        all that apply.
    sequences : str or list of str, optional
        The sequences to describe; by default, all of the cohort's.
    bins : int, default=32
        The number of grey levels between a region's least and greatest value, for the GLCM,
        entropy and uniformity.
    normalize : "auto" or bool, default="auto"
        Measure intensities from the median of the head outside the lesion, in its standard
        deviations. "auto" does so for patients, and not for pictures. Turn it off for CT.
    n_jobs, verbose
        As for `CNNExtractor`.

    Attributes
    ----------
    families_ : list of str
        The families in use.
    cohort_layout_ : CohortLayout or None
        That of the patients given to `fit`, or None for pictures.
    sequences_ : tuple of str
        The sequences in use.
    feature_sequences_ : ndarray of str
        The sequence that each feature describes, or "lesion" for shape and position.

    See Also
    --------
    LesionExtractor : A frozen network's features of the same lesions.

    References
    ----------
    Zwanenburg and others, "The Image Biomarker Standardization Initiative", Radiology 295, 2020.

    Ojala, Pietikäinen and Mäenpää, "Multiresolution Gray-Scale and Rotation Invariant Texture
    Classification with Local Binary Patterns", IEEE TPAMI 24, 2002.

    Examples
    --------
    >>> import numpy as np
    >>> from featurelab.extractors import TextureExtractor
    >>> stripes = np.tile(np.uint8([0, 200]), (8, 4))
    >>> features = TextureExtractor().set_output(transform="pandas").fit_transform([stripes])
    >>> features["first_order_mean"].tolist(), features["first_order_entropy"].tolist()
    ([100.0], [1.0])
    """

    def __init__(
        self,
        store: str | Path | None = None,
        *,
        families: str | Sequence[str] | None = None,
        sequences: str | Sequence[str] | None = None,
        bins: int = 32,
        normalize: bool | str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.store = store
        self.families = families
        self.sequences = sequences
        self.bins = bins
        self.normalize = normalize
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters, and note what kind of input there is. No scan is read.

        Parameters
        ----------
        X : DataFrame or sequence
            `Cohort.X` or its column "scans"; or images, as references, paths or arrays; or pairs
            of an image and its mask, which is an array or None.
        y : ignored
        """
        valid = self.normalize in ("auto", True, False)
        require("normalize", self.normalize, valid, '"auto", True or False')
        if patients := find_scans_column(X):
            masked = self._record_layout(patients).masked
        else:
            require("sequences", self.sequences, self.sequences is None, "None for pictures")
            self.cohort_layout_, self.sequences_, masked = None, ("",), _are_pairs(X)
            _pictures(X)
        given = self.families
        given = [name.strip() for name in given.split(",")] if isinstance(given, str) else given
        self.families_ = list(OF_INTENSITY + OF_MASK * masked if given is None else given)
        if not masked and set(self.families_) & set(OF_MASK):
            raise InputError(f"families is {self.families!r}, but shape and position need masks.")
        self._settings = {
            "sequences": list(self.sequences_),
            "families": self.families_,
            "bins": self.bins,
            "normalize": bool(patients if self.normalize == "auto" else self.normalize),
        }
        self._parts()
        self._settings["bins"], self._masked = int(self.bins), masked
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Extract features.

        Parameters
        ----------
        X : DataFrame or sequence
            Of the kind that `fit` was given.

        Returns
        -------
        features : float32 ndarray of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        subjects: Sequence[Subject]
        if self.cohort_layout_:
            patients = self._new_patients(X)
            subjects = [Patient(patient, self._masked) for patient in patients]
            groups = reference_groups(patients)
        elif _are_pairs(X) != self._masked:
            wanted = "pairs of an image and its mask" if self._masked else "images with no masks"
            raise InputError(f"The extractor was fitted on {wanted}; give those.")
        else:
            subjects = pictures = _pictures(X)
            groups = reference_groups([picture.image for picture in pictures])
        rows = describe_all(self._parts(), subjects, self.store, self.n_jobs, self.verbose)
        return mark(rows, groups)

    def prepare(self, X: Any) -> None:
        """Extract the features of `X` into the store, or else into memory."""
        clone(self).fit_transform(X)

    def provenance(self) -> dict[str, Any]:
        """Describe all that decides the features, in types that JSON holds."""
        check_is_fitted(self)
        return self._settings | {"masked": self._masked}

    def saved(self) -> Saved:
        """Return the settings that `restore_features` needs for patients. There is no network."""
        settings = {"kind": "texture", **self.provenance()}
        if not self.cohort_layout_:
            raise InputError("Only a TextureExtractor of patients can be saved in a model.")
        return settings, None

    def _parts(self) -> list[Part]:
        return texture_parts(**self._settings)  # type: ignore[arg-type]

    def _columns(self) -> list[tuple[str, str]]:
        return [(part.sequence, name) for part in self._parts() for name in part.describer.names()]


def _are_pairs(X: Any) -> bool:
    listed = isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1
    return listed and len(X) > 0 and all(isinstance(x, tuple) and len(x) == 2 for x in X)


def _pictures(X: Any) -> list[Picture]:
    if not _are_pairs(X):
        return [Picture(image, None) for image in as_images(X)]
    images, masks = zip(*X, strict=True)
    if not all(mask is None or np.asarray(mask).dtype.kind in "buif" for mask in masks):
        raise InputError("Give each image's mask as an array of its height and width, or None.")
    inside = (marked(np.asarray([] if mask is None else mask)) for mask in masks)
    return list(map(Picture, as_images(images), inside))
