"""The scikit-learn classifier and transformer that trains a network."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from featurelab.base.cache.keys import hash_values
from featurelab.base.checks import check_choice
from featurelab.base.dense import dense_probabilities
from featurelab.base.errors import InputError
from featurelab.base.groups.fitting import resolve_groups
from featurelab.base.groups.origins import mark
from featurelab.base.groups.splits import group_codes
from featurelab.datasets.scans.pixels import image_key
from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.extractors.columns import plan_blocks
from featurelab.extractors.extraction import RUNTIMES, Extraction
from featurelab.extractors.frozen import CNNExtractor, as_images
from featurelab.extractors.runtimes.keras import has_gpu
from featurelab.extractors.training.augmentation import resolve_views
from featurelab.extractors.training.branches import Branch, TunedBackbone, resolve_branches
from featurelab.extractors.training.checkpoints import State
from featurelab.extractors.training.head import Head
from featurelab.extractors.training.inputs import Inputs
from featurelab.extractors.training.loop import CURVES, Trainer, phase_curve
from featurelab.extractors.training.rows import resolve_classes, set_aside
from featurelab.extractors.training.schedule import Schedule

# Raise this whenever training changes, so that no store serves the old networks.
_VERSION = 1
_INFERENCE_BATCH = 32

Part = TypeVar("Part", Head, Schedule)


class FineTunedCNN(ClassifierMixin, CNNExtractor):
    """A network trained on the images. It predicts their classes, and extracts their features.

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
    dense : list of int, default=()
        The units of the head's hidden ReLU layers.
    dropout : float or list of float, default=0.2
        After each hidden layer, or after the pooling if there is none.
    batch_norm : list of int, default=()
        Where the head normalises: 0 is after the pooling, and n after hidden layer n.
    epochs : int, default=4
    head_epochs : int, default=0
        Epochs before those, in which only the head trains.
    batch_size : int, default=16
    optimizer : {"adam", "adamw", "sgd", "rmsprop", "adagrad"}, default="adam"
    learning_rate : float, default=0.001
    momentum : float, default=0.9
        For "sgd".
    schedule : {"one_cycle", "constant", "plateau"}, default="one_cycle"
        "one_cycle" rises to `learning_rate` and falls to zero. "plateau" divides the rate by five
        after each `plateau_patience` epochs without a lower validation loss.
    plateau_patience : int, default=5
    patience : int, optional
        Stop after so many epochs without a lower validation loss, and keep the best weights.
    validation_fraction : float, optional
        About this share of the images is set aside, in whole groups. By default it is 0.1 where
        `patience` or "plateau" needs it, and otherwise 0.
    loss : {"cross_entropy", "hinge", "squared_error"}, default="cross_entropy"
    label_smoothing : float, default=0.1
        For "cross_entropy".
    class_weight : "balanced" or dict, optional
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

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    history_ : dict of str to ndarray
        For each epoch: `epoch`, `head_only`, `seconds` since the start, `learning_rate`, `loss`,
        `accuracy`, `validation_loss` and `validation_accuracy`.
    best_epoch_ : int
        The epoch, from 1, whose weights were kept.
    validation_rows_ : ndarray
        The rows that were set aside.
    head_ : list of (weights, bias)
        From `transform`'s features to logits, with a ReLU between each two layers.
    extraction_, preprocessing_
        As for `CNNExtractor`.
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    learns = True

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
        self.augmentation = augmentation
        self.views = views
        self.layers = layers
        self.crop = crop
        self.denoise = denoise
        self.normalize = normalize
        self.weights = weights
        self.runtime = runtime
        self.mixed_precision: Any = mixed_precision
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        X: Any = None,
        y: Any = None,
        groups: ArrayLike | None = None,
        on_epoch: Callable[[dict[str, float]], None] | None = None,
    ) -> Self:
        """Train the network, or take it from the store.

        Parameters
        ----------
        X : sequence of length n_images
            Image references, paths or arrays.
        y : array-like of shape (n_images,)
        groups : array-like of shape (n_images,), optional
            By default, those that the image references carry.
        on_epoch : callable, optional
            Gets each epoch's entries of `history_`, including those from before a resumption.
        """
        started = time.perf_counter()
        options = self.get_params(deep=False)
        head, schedule = _pick(Head, options), _pick(Schedule, options)
        augmentation, views = resolve_views(self.augmentation, self.views)
        images = as_images(X)
        classes, codes, weights = resolve_classes(y, len(images), self.class_weight)
        seed = int(check_random_state(self.random_state).randint(2**31))
        group = group_codes(resolve_groups(images, groups), len(images))
        split = set_aside(codes, group, self.validation_fraction, schedule, seed)
        branches = resolve_branches(self.backbone, self.size, self.stages, self.weights)
        extraction, last = self._plan(branches)
        mixed = has_gpu() if self.mixed_precision is None else bool(self.mixed_precision)

        keys = [image_key(image) for image in images]
        parts = [asdict(part) for part in (head, schedule, augmentation, extraction.preprocessing)]
        about = repr([_VERSION, extraction.network.key, parts, self.pooling, views, seed, mixed])
        key = hash_values(about, keys, codes, weights, group, *split)
        path = Path(self.store).expanduser() / "networks" / f"{key}.npz" if self.store else None
        state, report = State.load(path), on_epoch or (lambda epoch: None)
        for row in state.history:
            report(dict(zip(CURVES, row, strict=True)))
        if not state.head:
            truth = np.eye(len(classes), dtype=np.float32)[codes]
            inputs = Inputs(
                images, branches, extraction, self.pooling, augmentation, views, self.n_jobs
            )
            trainer = Trainer(
                branches, self.pooling, head, schedule, truth, weights, split, seed, mixed
            )
            for row in trainer.run(state, inputs, path, started, self.verbose):
                report(dict(zip(CURVES, row, strict=True)))

        self.classes_, self.validation_rows_, self.training_keys_ = classes, split[1], set(keys)
        self.extraction_ = replace(extraction, network=TunedBackbone.of(branches, state.tails))
        self.preprocessing_ = extraction.preprocessing
        self._record(state, last, schedule)
        return self

    def _plan(self, branches: list[Branch]) -> tuple[Extraction, list[int]]:
        """Return the extraction, as yet untrained, and the stages that the head reads."""
        check_choice("runtime", self.runtime, RUNTIMES)
        network = TunedBackbone.of(branches, [])
        shapes = network.shapes()
        last = np.cumsum([len(branch.shapes) for branch in branches]).tolist()
        stages = {block.stage for block in plan_blocks(shapes, self.layers, self.pooling)}
        blocks = plan_blocks(shapes, sorted(stages.union(last)), self.pooling)
        steps = Preprocessing(network.size, self.crop, self.denoise, self.normalize)
        running = self.store, self.runtime, _INFERENCE_BATCH, False
        return Extraction(network, steps, blocks, *running), last

    def _record(self, state: State, last: list[int], schedule: Schedule) -> None:
        self.history_ = dict(zip(CURVES, np.transpose(state.history), strict=True))
        losses = phase_curve(state.history, False, "validation_loss")
        dropped = len(losses) - 1 - int(np.argmin(losses)) if schedule.patience else 0
        self.best_epoch_ = len(state.history) - dropped
        blocks = self.extraction_.blocks
        read = np.repeat([block.stage in last for block in blocks], [b.width for b in blocks])
        first = np.zeros((len(read), state.head[0].shape[1]), np.float32)
        first[read] = state.head[0]
        self.head_ = list(zip([first, *state.head[2::2]], state.head[1::2], strict=True))

    def memorised(self, X: Any) -> np.ndarray:
        """Tell, for each image, whether the network was trained or validated on it."""
        check_is_fitted(self)
        return np.array([image_key(x) in self.training_keys_ for x in as_images(X)], dtype=bool)

    def transform(self, X: Any) -> np.ndarray:
        """Return pooled features. Rows of training images are marked, for `evaluate` to refuse."""
        return mark(self.transform_together([self], X)[0], self.memorised(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each image's probability of each of `classes_`."""
        features = self.transform_together([self], X)[0]
        return dense_probabilities(self.head_, features)

    def predict(self, X: Any) -> np.ndarray:
        """Return each image's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy on held-out images. Training images are refused."""
        if seen := self.memorised(X).sum():
            raise InputError(
                f"The network was trained on {seen} of these images, so they aren't held out. "
                "Score other patients' images, or use featurelab.evaluate."
            )
        return super().score(X, y, sample_weight)


def _pick(kind: type[Part], options: Mapping[str, Any]) -> Part:
    """Make a dataclass from the parameters that share its fields' names."""
    return kind(*(options[field.name] for field in fields(kind)))
