"""What every extractor offers, whether its network is frozen or learns."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterator, Sequence
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from featurelab.base.errors import InputError
from featurelab.base.groups.origins import mark
from featurelab.base.groups.patients import TrainingPatients, reference_groups
from featurelab.datasets.scans.bare_paths import read_as
from featurelab.datasets.scans.pixels import image_key
from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.datasets.scans.references import ImageRef
from featurelab.extractors.extraction import Extraction
from featurelab.extractors.streaming import Images, stream_features

# These decide where and how fast features are made. The weights count by their content instead.
_NOT_RESULTS = {"store", "n_jobs", "verbose", "weights"}
_EXAMPLES, _EXAMPLE_ARRAYS = 400, 100


class ImageExtractor(TransformerMixin, BaseEstimator, metaclass=ABCMeta):
    """The base of the transformers from images to features.

    A subclass's `fit` calls `_record_images`, and sets `extraction_` and, if it learns,
    `training_keys_`.

    Attributes
    ----------
    learns : bool
        Whether `fit` learns from the images. If not, all folds can share the features.
    extraction_ : Extraction
        The network, its preprocessing and its columns.
    training_keys_ : frozenset of str
        The content keys of the images that it has learned from.
    scan_layout_ : ScanLayout or None
        How the scans given to `fit` were read, if they were references that agree on it.
    training_patients_ : TrainingPatients
        Whose images `fit` was given with labels, so that new images of them bring a warning.
    examples_ : list
        Some of those images, from which export learns what is familiar. A pickle has none.
    """

    learns = False
    training_keys_: frozenset[str] = frozenset()
    extraction_: Extraction
    store: str | Path | None
    n_jobs: int | None
    verbose: bool

    @abstractmethod
    def prepare(self, X: Any) -> None:
        """Fill the store with all that folds of these images share. It needs no `fit`."""

    @abstractmethod
    def _network_keys(self) -> object:
        """Return what stands for the pretrained networks in a key, without fitting."""

    @property
    def preprocessing_(self) -> Preprocessing:
        """What turns an image's pixels into the network's input."""
        return self.extraction_.preprocessing

    @property
    def n_stages_(self) -> int:
        """The number of the network's stages, in use or not."""
        return len(self.extraction_.network.shapes())

    def transform(self, X: Any) -> np.ndarray:
        """Extract features. They remember their patients, and which images `fit` learned from.

        Parameters
        ----------
        X : sequence of length n_images
            Image references, paths, or arrays of shape (height, width) or (height, width, 3).

        Returns
        -------
        features : float32 ndarray of shape (n_images, n_features)
        """
        return self.transform_together([self], X)[0]

    @staticmethod
    def transform_together(extractors: Sequence["ImageExtractor"], X: Any) -> list[np.ndarray]:
        """Return what each fitted extractor's `transform` would, decoding each image only once."""
        images = X
        for extractor in extractors:
            images = extractor._new_images(images)
        pairs = zip(ImageExtractor._extract(extractors, images), extractors, strict=True)
        groups = reference_groups(images)
        return [mark(rows, groups, extractor.memorised(images)) for rows, extractor in pairs]

    @staticmethod
    def _extract(extractors: Sequence["ImageExtractor"], images: Images) -> list[np.ndarray]:
        extractions, start = [extractor._fitted() for extractor in extractors], 0
        for patients in {extractor.training_patients_ for extractor in extractors}:
            patients.warn_if_met(images)
        matrices = [np.empty((len(images), e.width), np.float32) for e in extractions]
        verbose = any(extractor.verbose for extractor in extractors)
        for chunks in stream_features(extractions, images, extractors[0].n_jobs, verbose):
            for matrix, extraction, rows in zip(matrices, extractions, chunks, strict=True):
                matrix[start : start + len(rows)] = extraction.unpack(rows)
            start += len(chunks[0])
        return matrices

    def maps(self, X: Any) -> Iterator[dict[int, np.ndarray]]:
        """Yield the maps that the features of the images `X` are pooled from, a batch at a time.

        Each batch gives, under each stage's number, a float32 array of shape (images, channels,
        rows, columns). Attention's come from its store, as it sees them.
        """
        images, extraction = self._new_images(X), self._fitted().with_maps()
        for (rows,) in stream_features([extraction], images, self.n_jobs, self.verbose):
            yield extraction.maps(rows)

    def memorised(self, X: Any) -> np.ndarray:
        """Tell, for each image of `X`, whether `fit` learned from it, whatever its path."""
        images, keys = self._new_images(X), self.training_keys_
        return np.array([bool(keys) and image_key(x) in keys for x in images], dtype=bool)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return names such as "efficientnet_b0_stage8_avg_17", whose last part is the channel."""
        return np.array(self._fitted().feature_names(), dtype=object)

    def provenance(self) -> dict[str, Any]:
        """Describe all that decides the features, in types that JSON holds."""
        return self._fitted().provenance()

    def cache_identity(self) -> object:
        """Return the parameters that decide the features, with the weights by their content."""
        parameters = self.get_params(deep=False) | {"backbone": self._network_keys()}
        learned = self.provenance() if self.training_keys_ else None
        return {name: parameters[name] for name in parameters if name not in _NOT_RESULTS}, learned

    def onnx_graph(self, columns: ArrayLike | None = None) -> Any:
        """Return the extractor as ONNX, cut after the last stage that `columns` use.

        Parameters
        ----------
        columns : array-like of int, optional
            Columns of `transform`'s result, in any order; by default, all.

        Returns
        -------
        graph : onnx.ModelProto
            From uint8 "pixels" of shape (batch, size, size, 3), as `preprocessing_` makes them,
            to float32 "features" of shape (batch, len(columns)).
        """
        width = self._fitted().width
        chosen = np.arange(width) if columns is None else np.asarray(columns)
        numbers = chosen.ndim == 1 and chosen.size and chosen.dtype.kind in "iu"
        if not numbers or chosen.min() < 0 or chosen.max() >= width:
            raise InputError(f"columns must list at least one whole number from 0 to {width - 1}.")
        return self.extraction_.onnx_graph(chosen)

    def _record_images(self, images: Images, y: Any, groups: ArrayLike | None) -> None:
        """Keep what predicting and exporting need to know of `fit`'s images. None is decoded."""
        self.training_patients_ = TrainingPatients.of(images, y, groups)
        layouts = {getattr(image, "layout", None) for image in images}
        self.scan_layout_ = layouts.pop() if len(layouts) == 1 else None
        arrays = any(isinstance(image, np.ndarray) for image in images)
        count = min(len(images), _EXAMPLE_ARRAYS if arrays else _EXAMPLES)
        rows = np.linspace(0, len(images) - 1, count).astype(int)
        # A view would keep the caller's whole stack alive.
        self.examples_ = [copy(images[row]) if arrays else images[row] for row in rows]

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the examples: pickles get shared, and must hold no scan or patient's name."""
        state = super().__getstate__()
        return state | {"examples_": []} if "examples_" in state else state

    def _new_images(self, X: Any) -> Images:
        """Return `X` as images, with the paths of scans read as those given to `fit` were."""
        self._fitted()
        return read_as(self.scan_layout_, as_images(X))

    def _fitted(self) -> Extraction:
        check_is_fitted(self)
        return self.extraction_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def as_images(X: Any) -> Images:
    """Return any form of `X` that extractors take as a sequence of images."""
    images = np.asarray(X) if hasattr(X, "__array__") else X
    if isinstance(images, np.ndarray):
        if images.dtype.kind in "OU" and images.shape[1:] in ((), (1,)):
            images = list(images.ravel())
        elif images.ndim == 4 or (images.ndim == 3 and images.shape[2] > 4):
            return images
    kinds = (ImageRef, str, Path, np.ndarray)
    if isinstance(images, list | tuple) and all(isinstance(image, kinds) for image in images):
        return images
    shape = f" of shape {images.shape}" if isinstance(images, np.ndarray) else ""
    raise InputError(
        f"X is a {type(X).__name__}{shape}. Give a sequence of images: load_images(...).images, "
        "paths or pixel arrays. Put a single image in a list."
    )
