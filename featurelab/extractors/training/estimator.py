"""The scikit-learn classifier and transformer that trains a network."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from featurelab.base.cache.keys import identity
from featurelab.base.dense import Layers
from featurelab.base.groups.patients import resolve_groups
from featurelab.base.groups.splits import group_codes
from featurelab.datasets.scans.pixels import image_key
from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.extractors.base import as_images
from featurelab.extractors.columns import plan_blocks
from featurelab.extractors.extraction import Extraction
from featurelab.extractors.learning import LearningExtractor, pick
from featurelab.extractors.runtimes.choice import choose_runtime
from featurelab.extractors.runtimes.keras import has_gpu
from featurelab.extractors.streaming import Images
from featurelab.extractors.training.augmentation import resolve_views
from featurelab.extractors.training.branches import TunedBackbone, resolve_branches
from featurelab.extractors.training.checkpoints import Epoch, State
from featurelab.extractors.training.head import Head
from featurelab.extractors.training.inputs import Inputs
from featurelab.extractors.training.loop import Trainer
from featurelab.extractors.training.rows import resolve_targets, set_aside
from featurelab.extractors.training.schedule import Schedule

# Raise this whenever training changes, so that no store serves the old networks.
_VERSION = 1
_INFERENCE_BATCH = 32


class FineTunedCNN(LearningExtractor):
    """A network trained on the images. It predicts a class or a quantity, and extracts features.

    Parameters
    ----------
    backbone : str, keras.Model or list of them, default="efficientnet_b0"
        As for `CNNExtractor`, or "small_cnn", which always trains, from scratch. The features of
        several backbones are joined under one head.
    stages : int or "all", default=3
        How many of each backbone's last stages train. With 0, only the head does.
    size : int, optional
        By default, that of the first pretrained backbone, or else 128.
    store : str or Path, optional
        A folder for the frozen stages' activations, each epoch's checkpoint, the trained network
        and its features. A fit that was killed resumes, and one that finished is not repeated.
    pooling : {"avg", "max", "both", "flatten"}, default="avg"
        How each backbone's last map becomes the head's input.
    dense : list of int, default=()
        The units of the head's hidden ReLU layers.
    dropout : float or list of float, default=0.2
        After each hidden layer, or after the pooling if there is none.
    batch_norm : list of int, default=()
        Where the head normalises: 0 is after the pooling, and n after hidden layer n.
    epochs : int, default=4
        Passes over the training images.
    head_epochs : int, default=0
        Epochs before those, in which only the head trains.
    batch_size : int, default=16
        The images in each step.
    optimizer : {"adam", "adamw", "sgd", "rmsprop", "adagrad"}, default="adam"
        The rule of each step, as Keras names it.
    learning_rate : float, default=0.001
        The highest rate of the schedule.
    momentum : float, default=0.9
        For "sgd".
    schedule : {"one_cycle", "constant", "plateau"}, default="one_cycle"
        "one_cycle" rises to `learning_rate` and falls to zero. "plateau" divides the rate by five
        after each `plateau_patience` epochs without a lower validation loss.
    plateau_patience : int, default=5
        For "plateau".
    patience : int, optional
        Stop after so many epochs without a lower validation loss, and keep the best weights.
    validation_fraction : float, optional
        About this share of the images is set aside, in whole groups. By default it is 0.1 where
        `patience` or "plateau" needs it, and otherwise 0.
    loss : {"cross_entropy", "hinge", "squared_error"}, default="cross_entropy"
        What training lowers for classes. For a quantity it is always the squared error.
    label_smoothing : float, default=0.1
        For "cross_entropy".
    class_weight : "balanced" or dict, optional
        Each class's weight in the loss. "balanced" is in inverse proportion to its images.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" reads it from `y`, unless `featurelab.fit` or `evaluate` has decided it.
    augmentation : "light", "none" or dict, default="light"
        A dict gives any of `flip`, `rotate`, `zoom`, `shift`, `shear` and `contrast`.
    views : int or "fresh", default=4
        The epochs take turns with so many fixed views, whose activations are cached. The first
        are the plain image and its mirror. "fresh" draws a new one every epoch.
    layers : {"last", "all"} or list of int, default="last"
        The stages that `transform` pools. Each backbone's last is always among them.
    crop, denoise, normalize, weights, runtime, n_jobs, verbose
        As for `CNNExtractor`.
    mixed_precision : bool, optional
        Train in float16. By default, only on a GPU.
    random_state : int, RandomState or None, default=0
        Decides new weights, dropout, the order of batches and the validation groups.

    Attributes
    ----------
    task_ : {"classification", "regression"}
        What was learned.
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of `predict_proba`'s columns. A regressor has none.
    history_ : dict of str to ndarray
        For each epoch: `epoch`, `head_only`, `seconds` since the start, `learning_rate`, `loss`,
        `accuracy`, `validation_loss` and `validation_accuracy`. For a quantity, accuracy is R².
    best_epoch_ : int
        The epoch, from 1, whose weights were kept.
    validation_rows_ : ndarray
        The rows that were set aside.
    head_ : list of (weights, bias)
        From `transform`'s features to logits or the quantity, with a ReLU between each two layers.
    extraction_, preprocessing_, n_stages_, scan_layout_
        As for `CNNExtractor`.

    See Also
    --------
    AttentionExtractor : Leaves the network frozen, and learns where to pool, in seconds.
    CNNExtractor : Learns nothing.
    featurelab.evaluation.BayesianSearch : Chooses these parameters.

    Examples
    --------
    >>> import numpy as np
    >>> from featurelab.extractors import FineTunedCNN
    >>> images = np.random.default_rng(0).integers(0, 99, (24, 16, 16), dtype=np.uint8)
    >>> images[::2, 4:12, 4:12] = 255
    >>> network = FineTunedCNN("small_cnn", size=16, epochs=2, runtime="keras")
    >>> network.fit(images[:20], ["lesion", "clear"] * 10).predict_proba(images[20:]).shape
    (4, 2)
    >>> network.memorised(images[18:22]).tolist()
    [True, True, False, False]
    """

    def __init__(
        self,
        backbone: Any = "efficientnet_b0",
        stages: int | str = 3,
        size: int | None = None,
        store: str | Path | None = None,
        *,
        pooling: str = "avg",
        dense: Sequence[int] = (),
        dropout: float | Sequence[float] = 0.2,
        batch_norm: Sequence[int] = (),
        epochs: int = 4,
        head_epochs: int = 0,
        batch_size: int = 16,
        optimizer: str = "adam",
        learning_rate: float = 1e-3,
        momentum: float = 0.9,
        schedule: str = "one_cycle",
        plateau_patience: int = 5,
        patience: int | None = None,
        validation_fraction: float | None = None,
        loss: str = "cross_entropy",
        label_smoothing: float = 0.1,
        class_weight: str | Mapping[Any, float] | None = None,
        task: str = "auto",
        augmentation: str | Mapping[str, Any] = "light",
        views: int | str = 4,
        layers: str | Sequence[int] = "last",
        crop: bool = False,
        denoise: str | None = None,
        normalize: bool = False,
        weights: str | Path | None = None,
        runtime: str = "auto",
        mixed_precision: bool | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.backbone = backbone
        self.stages = stages
        self.size = size
        self.store = store
        self.pooling = pooling
        self.dense = dense
        self.dropout = dropout
        self.batch_norm = batch_norm
        self.epochs = epochs
        self.head_epochs = head_epochs
        self.batch_size = batch_size
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.schedule = schedule
        self.plateau_patience = plateau_patience
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.loss = loss
        self.label_smoothing = label_smoothing
        self.class_weight = class_weight
        self.task = task
        self.augmentation = augmentation
        self.views = views
        self.layers = layers
        self.crop = crop
        self.denoise = denoise
        self.normalize = normalize
        self.weights = weights
        self.runtime = runtime
        self.mixed_precision = mixed_precision
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        on_epoch: Callable[[dict[str, float]], None] | None = None,
    ) -> Self:
        """Train the network, or take it from the store.

        Parameters
        ----------
        X : sequence of length n_images
            Image references, paths or arrays.
        y : array-like of shape (n_images,)
            Each image's class or quantity.
        groups : array-like of shape (n_images,), optional
            Each image's patient. By default, those that the image references carry.
        on_epoch : callable, optional
            Gets each epoch's entries of `history_`, including those from before a resumption.
        """
        started = time.perf_counter()
        options = self.get_params(deep=False)
        head, schedule = pick(Head, options), pick(Schedule, options)
        images = as_images(X)
        targets = resolve_targets(y, len(images), self.task, self.class_weight)
        seed = int(check_random_state(self.random_state).randint(2**31))
        group = group_codes(resolve_groups(images, groups), len(images))
        split = set_aside(targets.codes, group, self.validation_fraction, schedule, seed)
        inputs, last = self._plan(images)
        extraction = inputs.extraction
        mixed = has_gpu() if self.mixed_precision is None else bool(self.mixed_precision)

        keys = [image_key(image) for image in images]
        parts = [asdict(head), asdict(schedule), asdict(inputs.augmentation)]
        parts.append(asdict(extraction.preprocessing))
        settings = [_VERSION, extraction.network.key, *parts, self.pooling, inputs.views, mixed]
        key = identity(settings, seed, keys, targets.truth, targets.weights, group, split)
        state = State(Path(self.store).expanduser() / f"networks/{key}.npz" if self.store else None)
        rows: Iterable[np.ndarray] = list(state.history)
        if not state.head:
            trainer = Trainer(inputs, targets, split, head, schedule, seed, mixed)
            rows = chain(rows, trainer.run(state, started, self.verbose))
        for row in rows:
            if on_epoch:
                on_epoch(Epoch(*row)._asdict())

        self.validation_rows_ = split[1]
        self._record_images(images, y, groups)
        network = TunedBackbone.of(inputs.branches, state.tails)
        self.extraction_ = replace(extraction, network=network)
        self._record_history(state, schedule)
        self._record_learning(self._head(state, last), targets, keys)
        return self

    def prepare(self, X: Any) -> None:
        """Pass each view of the images `X` through the frozen stages, if there is a store."""
        inputs, _ = self._plan(as_images(X))
        if self.store and len(inputs.images) and any(b.frozen for b in inputs.branches):
            for number in range(min(inputs.views or 0, self.epochs + self.head_epochs)):
                inputs.view(number)

    def _network_keys(self) -> list[object]:
        return [
            b.key for b in resolve_branches(self.backbone, self.size, self.stages, self.weights)
        ]

    def _plan(self, images: Images) -> tuple[Inputs, list[int]]:
        """Return the inputs, as yet unread, and the stages that the head reads."""
        choose_runtime(self.runtime)
        views = resolve_views(self.augmentation, self.views)
        branches = resolve_branches(self.backbone, self.size, self.stages, self.weights)
        network = TunedBackbone.of(branches, [])
        shapes = network.shapes()
        last = np.cumsum([len(branch.shapes) for branch in branches]).tolist()
        stages = {block.stage for block in plan_blocks(shapes, self.layers, self.pooling)}
        blocks = plan_blocks(shapes, sorted(stages.union(last)), self.pooling)
        steps = Preprocessing(network.size, self.crop, self.denoise, self.normalize)
        untrained = Extraction(network, steps, blocks, self.store, self.runtime, _INFERENCE_BATCH)
        return Inputs(images, branches, untrained, self.pooling, *views, self.n_jobs), last

    def _record_history(self, state: State, schedule: Schedule) -> None:
        self.history_ = dict(zip(Epoch._fields, np.transpose(state.history), strict=True))
        losses = state.validation_losses(head_only=False)
        dropped = len(losses) - 1 - int(np.argmin(losses)) if schedule.patience else 0
        self.best_epoch_ = len(state.history) - dropped

    def _head(self, state: State, last: list[int]) -> Layers:
        """Return the trained layers, with zeros for the features that the head doesn't read."""
        blocks = self.extraction_.blocks
        read = np.repeat([block.stage in last for block in blocks], [b.width for b in blocks])
        first = np.zeros((len(read), state.head[0].shape[1]), np.float32)
        first[read] = state.head[0]
        return list(zip([first, *state.head[2::2]], state.head[1::2], strict=True))
