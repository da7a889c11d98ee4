"""The scikit-learn transformer from images to CNN features."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from featurelab.extractors.base import ImageExtractor, as_images
from featurelab.extractors.extraction import Extraction
from featurelab.extractors.network import SizedBackbone
from featurelab.extractors.streaming import fill_store


class CNNExtractor(ImageExtractor):
    """Features of a frozen, pretrained network. It learns nothing from the images.

    Parameters
    ----------
    backbone : str, Path or keras.Model, default="efficientnet_b0"
        A name in `featurelab.extractors.BACKBONES`, an `.onnx` file, or a model that takes pixels
        valued 0 to 255. Each output of your own network is a stage.
    layers : {"last", "all"} or list of int, default="last"
        The stages to pool, numbered from 1. Nothing after the deepest one is computed.
    pooling : {"avg", "max", "both", "flatten"}, default="avg"
        How a stage's map becomes features: each channel's average, its maximum, both, or every
        value.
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
    mirror : bool, default=False
        Average each map with that of the image's mirror image, turned back. It takes twice as
        long, and is wrong where left against right decides the label.
    weights : str or Path, optional
        A weights file or a folder of them, in place of a download. `FEATURELAB_WEIGHTS` sets
        the default.
    runtime : {"auto", "onnx", "cuda", "keras"}, default="auto"
        ONNX Runtime on the CPU, ONNX Runtime on an NVIDIA GPU, or Keras. "auto" uses a GPU if
        either of the last two finds one, and otherwise the CPU.
    batch_size : int, optional
        The largest batch on a GPU or in Keras; by default, one that suits the runtime and the
        size. It is halved whenever memory runs out.
    mixed_precision : bool, default=False
        Compute in float16 on a GPU or in Keras, and in bfloat16 on a processor that has it.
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
    n_stages_ : int
        The number of the network's stages.
    scan_layout_ : ScanLayout or None
        How the scans given to `fit` were read.

    See Also
    --------
    AttentionExtractor : Learns where in the frozen network's map to pool.
    FineTunedCNN : Trains the network on the images.

    Examples
    --------
    >>> import numpy as np
    >>> from featurelab.extractors import CNNExtractor
    >>> images = np.random.default_rng(0).integers(0, 256, (4, 64, 64), dtype=np.uint8)
    >>> extractor = CNNExtractor("efficientnet_b0", layers="all", size=64)
    >>> features = extractor.fit_transform(images)
    >>> features.shape == (4, len(extractor.get_feature_names_out()))
    True
    """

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
        mirror: bool = False,
        weights: str | Path | None = None,
        runtime: str = "auto",
        batch_size: int | None = None,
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
        self.mirror = mirror
        self.weights = weights
        self.runtime = runtime
        self.batch_size = batch_size
        self.mixed_precision = mixed_precision
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any = None, y: Any = None, groups: Any = None) -> Self:
        """Check the parameters and find the weights. No image is read.

        Parameters
        ----------
        X : sequence of length n_images, optional
            The training images. How they were laid out is noted, and later scans must match it.
        y, groups : array-like of shape (n_images,), optional
            With `y`, as in a Pipeline, later images of the same patients bring a warning, unless
            `groups` differs from the patients that the references carry.
        """
        self.extraction_ = self._resolve()
        self._record_images([] if X is None else as_images(X), y, groups)
        return self

    def prepare(self, X: Any) -> None:
        """Extract the features of the images `X` into the store, if there is one."""
        fill_store(self._resolve(), as_images(X), self.n_jobs, self.verbose)

    def _resolve(self) -> Extraction:
        parameters = self.get_params(deep=False)
        del parameters["n_jobs"], parameters["verbose"]
        return Extraction.resolve(**parameters)

    def _network_keys(self) -> str:
        return SizedBackbone.resolve(self.backbone, self.size, self.weights).key
