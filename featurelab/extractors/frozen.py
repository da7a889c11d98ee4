"""The scikit-learn transformer from images to CNN features."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from featurelab.base.errors import InputError
from featurelab.datasets.scans.references import ImageRef
from featurelab.extractors.extraction import Extraction
from featurelab.extractors.streaming import Images, stream_features


class CNNExtractor(TransformerMixin, BaseEstimator):
    """Features of a frozen, pretrained network. It learns nothing from the images.

    Parameters
    ----------
    backbone : str or keras.Model, default="efficientnet_b0"
        A name in `featurelab.extractors.BACKBONES`, or a model that takes pixels valued 0 to 255.
        Each output of such a model is a stage.
    layers : {"last", "all"} or list of int, default="last"
        The stages to pool, numbered from 1. Nothing after the deepest one is computed.
    pooling : {"avg", "max", "both", "flatten"}, default="avg"
    size : int, optional
        The side of the network's input; by default, the one that the weights were trained on.
    store : str or Path, optional
        A folder that caches features by the image's content, the weights and the options.
    crop : bool, default=False
        Crop to the head.
    denoise : {None, "tv", "nlm", "tv+nlm"}, default=None
        Total-variation denoising, non-local means, or one after the other.
    normalize : bool, default=False
        Stretch each image's intensities over the whole range.
    weights : str or Path, optional
        A weights file or a folder of them, in place of a download. `FEATURELAB_WEIGHTS` sets
        the default.
    runtime : {"auto", "onnx", "keras"}, default="auto"
        "auto" is Keras where there is a GPU, and otherwise ONNX Runtime on the CPU.
    batch_size : int, default=64
        The largest batch in Keras. It is halved whenever memory runs out.
    mixed_precision : bool, default=False
        Compute in float16 in Keras. ONNX Runtime always uses float32.
    n_jobs : int, optional
        Threads that decode and run images; by default, one a core.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    extraction_ : Extraction
        The parameters, resolved.
    preprocessing_ : Preprocessing
        What turns an image's pixels into the network's input.
    """

    learns = False

    def __init__(
        self,
        backbone: Any = "efficientnet_b0",
        layers: str | Sequence[int] = "last",
        pooling: str = "avg",
        size: int | None = None,
        store: str | Path | None = None,
        *,
        crop: bool = False,
        denoise: str | None = None,
        normalize: bool = False,
        weights: str | Path | None = None,
        runtime: str = "auto",
        batch_size: int = 64,
        mixed_precision: bool = False,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.backbone = backbone
        self.layers = layers
        self.pooling = pooling
        self.size = size
        self.store = store
        self.crop = crop
        self.denoise = denoise
        self.normalize = normalize
        self.weights = weights
        self.runtime = runtime
        self.batch_size = batch_size
        self.mixed_precision = mixed_precision
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Check the parameters and find the weights. `X` and `y` are ignored."""
        parameters = self.get_params(deep=False)
        del parameters["n_jobs"], parameters["verbose"]
        self.extraction_ = Extraction.resolve(**parameters)
        self.preprocessing_ = self.extraction_.preprocessing
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Extract features.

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
    def transform_together(transformers: Sequence["CNNExtractor"], X: Any) -> list[np.ndarray]:
        """Return each fitted extractor's features, decoding each image only once."""
        for transformer in transformers:
            check_is_fitted(transformer)
        images = as_images(X)
        extractions = [transformer.extraction_ for transformer in transformers]
        matrices = [np.empty((len(images), e.width), np.float32) for e in extractions]
        verbose = any(transformer.verbose for transformer in transformers)
        start = 0
        for chunks in stream_features(extractions, images, transformers[0].n_jobs, verbose):
            for matrix, chunk in zip(matrices, chunks, strict=True):
                matrix[start : start + len(chunk)] = chunk
            start += len(chunks[0])
        return matrices

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return names such as "efficientnet_b0_stage8_avg_17", whose last part is the channel."""
        check_is_fitted(self)
        return np.array(self.extraction_.feature_names(), dtype=object)

    def onnx_graph(self, columns: ArrayLike | None = None) -> Any:
        """Return the network as ONNX, cut after the last stage that `columns` use.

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
        check_is_fitted(self)
        if columns is None:
            return self.extraction_.onnx_graph()
        chosen, width = np.asarray(columns), self.extraction_.width
        numbers = chosen.ndim == 1 and chosen.size and chosen.dtype.kind in "iu"
        if not numbers or chosen.min() < 0 or chosen.max() >= width:
            raise InputError(f"columns must list at least one whole number from 0 to {width - 1}.")
        return self.extraction_.onnx_graph(chosen)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def as_images(X: Any) -> Images:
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
