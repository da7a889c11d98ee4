"""The scikit-learn estimator that learns where in a frozen network's map to pool."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from featurelab.base.checks import check_choice
from featurelab.base.groups.patients import resolve_groups
from featurelab.base.groups.splits import group_codes
from featurelab.extractors.attention.averages import MapAverages
from featurelab.extractors.attention.extraction import AttentionExtraction
from featurelab.extractors.attention.fallback import PLENTY, compare_poolings, fit_averages
from featurelab.extractors.attention.maps import MapExtraction, StoredMaps
from featurelab.extractors.attention.training import Head, Settings, train_head
from featurelab.extractors.base import as_images
from featurelab.extractors.learning import LearningExtractor, pick
from featurelab.extractors.training.rows import resolve_targets


class AttentionExtractor(LearningExtractor):
    """Features of a frozen network, pooled where the labels show that it matters.

    Averaging a map dilutes a small lesion. Here each of a few learned queries takes a softmax over
    the map's positions, and pools a small projection of its own. Only the queries, the projections
    and one linear layer are fitted. It is a transformer, and a classifier or a regressor.

    Parameters
    ----------
    backbone : str, Path or keras.Model, default="dinov2_small"
        As for `CNNExtractor`.
    layers : {"auto", "last", "all"} or list of int, default="auto"
        The stages to pool, numbered from 1. Each has queries of its own. "auto" is the stage two
        thirds deep, or the last before it whose positions are at most 20 pixels apart.
    size : int, optional
        The side of the network's input; by default, the backbone's own.
    store : str or Path, optional
        A folder for the maps, which every fold and setting shares. Without one, the maps of
        training images are kept in a temporary folder until Python exits.
    pooling : {"auto", "attention", "avg"}, default="auto"
        With fewer than 800 images, "auto" tries attention and plain averaging on three folds
        that keep groups whole, and averages if that does better. With more, it uses attention.
    n_queries : int, default=16
        The number of queries for each stage.
    width : int, default=16
        The number of features that each query gives.
    epochs : int, default=8
        Passes over the training images. Few images get more, so that there are 150 steps.
    batch_size : int, default=64
        The most images in a step. Few images get smaller batches.
    learning_rate : float, default=0.003
        The highest rate of AdamW's one cycle.
    weight_decay : float, default=0.05
        AdamW's.
    label_smoothing : float, default=0.1
        The share of each label that is spread over all the classes.
    class_weight : "balanced" or dict, optional
        Each class's weight in the loss. "balanced" is in inverse proportion to its images.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" reads it from `y`, unless `featurelab.fit` or `evaluate` has decided it.
    crop, denoise, normalize, mirror, weights, runtime, mixed_precision, n_jobs, verbose
        As for `CNNExtractor`.
    random_state : int, RandomState or None, default=0
        Decides the first weights, the order of the images and the inner folds.

    Attributes
    ----------
    pooling_ : {"attention", "avg"}
        The pooling in use. With "avg", there is one feature for each channel.
    inner_scores_ : (attention, avg) or None
        The accuracy, or R², of each on the inner folds, if they were tried. These made the choice,
        so neither is a score to report.
    task_ : {"classification", "regression"}
        What was learned.
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of `predict_proba`'s columns. A regressor has none.
    head_ : list of one (weights, bias)
        From `transform`'s features to the logits, or to the quantity in its own units.
    loss_curve_ : list of float
        The loss at each step; empty with "avg".
    extraction_, preprocessing_, n_stages_, scan_layout_
        As for `CNNExtractor`.

    See Also
    --------
    CNNExtractor : Pools a frozen network without learning.
    FineTunedCNN : Trains the network itself.

    References
    ----------
    Psomas and others, "Attention, Please! Revisiting Attentive Probing Through the Lens of
    Efficiency", arXiv:2506.10178.

    Examples
    --------
    >>> import numpy as np
    >>> from featurelab.extractors import AttentionExtractor
    >>> images = np.random.default_rng(0).integers(0, 99, (24, 56, 56), dtype=np.uint8)
    >>> images[::2, 14:28, 14:28] = 255
    >>> extractor = AttentionExtractor(size=56, pooling="attention")
    >>> extractor.fit(images[:20], ["lesion", "clear"] * 10).predict(images[20:]).tolist()
    ['lesion', 'clear', 'lesion', 'clear']
    >>> extractor.transform(images[20:]).shape
    (4, 256)
    """

    extraction_: MapExtraction

    def __init__(
        self,
        backbone: Any = "dinov2_small",
        layers: str | Sequence[int] = "auto",
        size: int | None = None,
        store: str | Path | None = None,
        *,
        pooling: str = "auto",
        n_queries: int = 16,
        width: int = 16,
        epochs: int = 8,
        batch_size: int = 64,
        learning_rate: float = 0.003,
        weight_decay: float = 0.05,
        label_smoothing: float = 0.1,
        class_weight: str | Mapping[Any, float] | None = None,
        task: str = "auto",
        crop: bool = False,
        denoise: str | None = None,
        normalize: bool = False,
        mirror: bool = False,
        weights: str | Path | None = None,
        runtime: str = "auto",
        mixed_precision: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.backbone = backbone
        self.layers = layers
        self.size = size
        self.store = store
        self.pooling = pooling
        self.n_queries = n_queries
        self.width = width
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.label_smoothing = label_smoothing
        self.class_weight = class_weight
        self.task = task
        self.crop = crop
        self.denoise = denoise
        self.normalize = normalize
        self.mirror = mirror
        self.weights = weights
        self.runtime = runtime
        self.mixed_precision = mixed_precision
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Extract the maps that the store lacks, and learn where to pool them.

        Parameters
        ----------
        X : sequence of length n_images
            Image references, paths or arrays.
        y : array-like of shape (n_images,)
            Each image's class or quantity.
        groups : array-like of shape (n_images,), optional
            Each image's patient, for the inner folds. By default, those that the references carry.
        """
        check_choice("pooling", self.pooling, ("auto", "attention", "avg"))
        settings, images = pick(Settings, self.get_params(deep=False)), as_images(X)
        targets = resolve_targets(y, len(images), self.task, self.class_weight)
        codes = group_codes(resolve_groups(images, groups), len(images))
        seed = int(check_random_state(self.random_state).randint(2**31))
        extraction = self.averaging()._resolve()
        maps, rows = (
            StoredMaps(extraction, images, self.n_jobs, self.verbose),
            np.arange(len(codes)),
        )

        def train(some: np.ndarray) -> Head:
            return train_head(maps, targets, some, settings, seed, self.n_jobs)

        compares = self.pooling == "auto" and len(rows) < PLENTY
        scores = compare_poolings(maps, targets, codes, train, seed) if compares else None
        if self.pooling == "avg" or (scores and scores.avg > scores.attention):
            weights, bias = fit_averages(maps, targets, rows)
            self.pooling_, self.extraction_, self.loss_curve_ = "avg", extraction, []
        else:
            head = train(rows)
            weights, bias = head.weights, head.bias
            self.pooling_, self.loss_curve_ = "attention", head.losses
            self.extraction_ = AttentionExtraction.of(extraction, tuple(head.pools))
        self.inner_scores_ = scores
        self._record_learning([(weights, bias)], targets, maps.keys)
        self._record_images(images, y, groups)
        return self

    def averaging(self) -> MapAverages:
        """Return an unfitted frozen extractor of the same stages' plain averages.

        It reads the same stored maps, so the two together pass each image through the network
        once. Its features equal those of a `CNNExtractor` with these parameters.
        """
        averages, mine = MapAverages(), self.get_params(deep=False)
        shared = (averages.get_params().keys() & mine.keys()) - {"pooling", "batch_size"}
        return averages.set_params(**{name: mine[name] for name in shared})

    def prepare(self, X: Any) -> None:
        """Extract the maps of the images `X` into the store, or else into a temporary one."""
        self.averaging().prepare(X)

    def _network_keys(self) -> object:
        return self.averaging()._network_keys()
