"""Fitting the attention pools and the linear layer after them, in NumPy."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, field
from functools import reduce

import numpy as np

from featurelab.base.checks import check_count, check_number, require
from featurelab.base.errors import InputError
from featurelab.base.threads import limit_threads, thread_count, worker_threads
from featurelab.extractors.attention.device import DeviceMaps, gpu_arrays
from featurelab.extractors.attention.maps import StoredMaps
from featurelab.extractors.attention.pooling import AttentionPool, Records
from featurelab.extractors.training.rows import Targets
from featurelab.extractors.training.schedule import one_cycle

# A batch is shared among threads in parts of a fixed size, whose gradients are added in order, so
# the result doesn't depend on the number of threads.
_PART_ROWS = 8
_SAMPLE_BYTES = 32 << 20  # Of maps, for the standardisation.
_LEAST_STEPS = 150
_LEAST_BATCHES = 30  # An epoch, unless that would make a batch smaller than one part.
_DECAYS = 0.9, 0.99  # Adam's, of the gradient and of its square.


@dataclass(frozen=True)
class Settings:
    """`AttentionExtractor`'s parameters of these names."""

    n_queries: int
    width: int
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    label_smoothing: float

    def __post_init__(self) -> None:
        for name in ("n_queries", "width", "epochs", "batch_size"):
            check_count(name, getattr(self, name), 1)
        check_number("learning_rate", self.learning_rate, 0, 1)
        require("learning_rate", self.learning_rate, self.learning_rate, "a number above 0")
        check_number("weight_decay", self.weight_decay, 0, 1 / self.learning_rate)
        check_number("label_smoothing", self.label_smoothing, 0, 0.5)


@dataclass(eq=False)
class Head:
    """A pool for each stage, the linear layer after them, and the loss at each training step."""

    pools: list[AttentionPool]
    weights: np.ndarray
    bias: np.ndarray
    losses: list[float] = field(default_factory=list)

    @property
    def parameters(self) -> list[np.ndarray]:
        """The arrays that train, in the order of `gradients`."""
        pooling = [array for pool in self.pools for array in (pool.queries, pool.projections)]
        return [*pooling, self.weights, self.bias]

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> "Head":
        """Return the head with each of its arrays sent to a device, or fetched from one."""
        pools = [AttentionPool(*map(move, astuple(pool))) for pool in self.pools]
        return Head(pools, move(self.weights), move(self.bias), self.losses)

    def scores(self, stages: Sequence[Records]) -> np.ndarray:
        """Return some images' logits, or their standardised quantity."""
        return pool_features(self.pools, stages) @ self.weights + self.bias

    def gradients(self, stages: Sequence[Records], targets: Targets) -> list[np.ndarray]:
        """Return the gradients of some images' total loss, and last the loss itself."""
        traces = [pool.forward(stage) for pool, stage in zip(self.pools, stages, strict=True)]
        features = np.hstack([trace.features for trace in traces])
        scores, (truth, weights, *_) = features @ self.weights + self.bias, targets
        if targets.is_quantity:
            errors = scores - truth
            losses = errors**2 / 2
        else:
            logs = scores - scores.max(axis=1, keepdims=True)
            logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True))
            errors, losses = np.exp(logs) - truth, -truth * logs
        errors *= weights[:, None]
        slopes = np.hsplit(errors @ self.weights.T, len(self.pools))
        pooling = map(AttentionPool.backward, self.pools, traces, slopes)
        linear = features.T @ errors, errors.sum(axis=0), weights @ losses.sum(axis=1)
        return [*(array for pair in pooling for array in pair), *linear]


def pool_features(pools: Sequence[AttentionPool], stages: Sequence[Records]) -> np.ndarray:
    """Return each pool's features of its stage's records, side by side."""
    pairs = zip(pools, stages, strict=True)
    return np.hstack([pool.forward(stage).features for pool, stage in pairs])


def train_head(
    maps: StoredMaps,
    targets: Targets,
    rows: np.ndarray,
    settings: Settings,
    seed: int,
    n_jobs: int | None,
) -> Head:
    """Fit a head on some rows by AdamW."""
    rng, (truth, weights, *_) = np.random.default_rng(seed), targets
    head = _start(maps, rows, truth.shape[1], settings, rng)
    if not targets.is_quantity:
        truth = truth + settings.label_smoothing * (np.float32(1 / truth.shape[1]) - truth)
    batches = list(_batches(rows, settings, rng))
    weights = weights / (weights[rows].mean() * len(batches[0]))
    if cupy := gpu_arrays(maps):
        sent = DeviceMaps(maps, rows, cupy, room=cupy.cuda.Device().mem_info[0] // 4)
        head, truth, weights = head.moved(cupy.asarray), cupy.asarray(truth), cupy.asarray(weights)

        def on_device(batch: np.ndarray) -> list[np.ndarray]:
            return head.gradients(sent.stages(batch), Targets(truth[batch], weights[batch]))

        _descend(head, batches, on_device, settings)
        return head.moved(cupy.asnumpy)

    def of_part(part: np.ndarray) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            return head.gradients(maps.stages(part), Targets(truth[part], weights[part]))

    def on_threads(batch: np.ndarray) -> list[np.ndarray]:
        parts = np.split(batch, range(_PART_ROWS, len(batch), _PART_ROWS))
        gradients = (pool.map if thread_count(n_jobs) > 1 else map)(of_part, parts)
        return [reduce(np.add, arrays) for arrays in zip(*gradients, strict=True)]

    with worker_threads(n_jobs) as pool, limit_threads(1, "blas"):
        _descend(head, batches, on_threads, settings)
    return head


def _descend(
    head: Head,
    batches: Sequence[np.ndarray],
    gradients: Callable[[np.ndarray], list[np.ndarray]],
    settings: Settings,
) -> None:
    optimizer = AdamW(head.parameters, settings.weight_decay)
    for step, batch in enumerate(batches):
        *slopes, loss = gradients(batch)
        head.losses.append(float(loss))
        if not math.isfinite(head.losses[-1]):
            raise InputError(
                f"Training diverged. Give a learning_rate below {settings.learning_rate}."
            )
        optimizer.step(slopes, settings.learning_rate * one_cycle((step + 0.5) / len(batches)))


def _start(
    maps: StoredMaps, rows: np.ndarray, n_scores: int, settings: Settings, rng: np.random.Generator
) -> Head:
    count = max(2 * _PART_ROWS, _SAMPLE_BYTES // maps.extraction.record.itemsize)
    samples = maps.stages(rng.permutation(rows)[:count])
    pools = [AttentionPool.start(s, settings.n_queries, settings.width, rng) for s in samples]
    n_features = sum(pool.n_features for pool in pools)
    weights = rng.normal(0, 0.5 / np.sqrt(n_features), (n_features, n_scores))
    return Head(pools, weights.astype(np.float32), np.zeros(n_scores, np.float32))


def _batches(
    rows: np.ndarray, settings: Settings, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield each step's rows. Few images get smaller batches, and then more epochs."""
    parts = max(1, len(rows) // (_LEAST_BATCHES * _PART_ROWS))
    size = min(settings.batch_size, parts * _PART_ROWS, len(rows))
    n_steps = max(_LEAST_STEPS, settings.epochs * len(rows) // size)
    epochs = math.ceil(n_steps * size / len(rows))
    order = np.concatenate([rng.permutation(rows) for _ in range(epochs)])
    yield from order[: n_steps * size].reshape(n_steps, size)


class AdamW:
    """Adam with decoupled weight decay. It changes the parameters in place."""

    def __init__(self, parameters: list[np.ndarray], decay: float) -> None:
        self.parameters, self.decay, self.count = parameters, decay, 0
        self.moments = [(np.zeros_like(array), np.zeros_like(array)) for array in parameters]

    def step(self, gradients: list[np.ndarray], rate: float) -> None:
        self.count += 1
        first, second = (1 - decay**self.count for decay in _DECAYS)
        stride = rate * math.sqrt(second) / first
        for array, slope, moments in zip(self.parameters, gradients, self.moments, strict=True):
            mean, square = moments
            mean += (1 - _DECAYS[0]) * (slope - mean)
            square += (1 - _DECAYS[1]) * (slope * slope - square)
            array *= 1 - rate * self.decay
            array -= stride * mean / (np.sqrt(square) + 1e-8)
