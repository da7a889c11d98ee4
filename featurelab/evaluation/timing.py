"""How long a model takes to predict: one row and batches, whole and by step."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from joblib import parallel_config

from featurelab.base.errors import InputError
from featurelab.base.pipelines import pipeline_steps
from featurelab.base.threads import limit_threads, thread_count
from featurelab.base.timed import TIMED_THREADS


class Quartiles(NamedTuple):
    """Microseconds a row: the median of the repeats, and their quartiles."""

    median: float
    low: float
    high: float


@dataclass(frozen=True)
class Latency:
    """The time of calls of one size.

    Attributes
    ----------
    rows : int
        The rows in each call.
    total : Quartiles
        From the model's input to the label.
    steps : dict of str to Quartiles
        Each step of a Pipeline, in order. Any other model is one step.
    """

    rows: int
    total: Quartiles
    steps: dict[str, Quartiles]

    @property
    def classifier(self) -> Quartiles:
        """The last step alone."""
        return list(self.steps.values())[-1]


@dataclass(frozen=True)
class Timing:
    """The `Latency` of a `single` row and of a `batch`, on so many `threads`."""

    single: Latency
    batch: Latency
    threads: int


def time_prediction(
    model: Any,
    X: Any,
    *,
    batch_size: int = 256,
    repeats: int = 7,
    warmup: int = 1,
    threads: int | None = None,
) -> Timing:
    """Time `predict`, for one row and for a batch.

    Feature stores are bypassed, so an image's time is always that from file to label.

    Parameters
    ----------
    model : fitted estimator, Pipeline or search, or the result of `load_model`
        It is left unchanged. One that can't predict is timed on `transform`.
    X : array-like
        What the model predicts from. Only its first rows are used.
    batch_size : int, default=256
        The rows in a batch, or all of `X` if it has fewer.
    repeats : int, default=7
        Timed calls of each size.
    warmup : int, default=1
        Untimed calls before them.
    threads : int, default=None
        For BLAS, OpenMP, extractors and exported models; by default, one a core.

    Returns
    -------
    Timing
        `timing.batch.total.median` is microseconds a row; `timing.batch.classifier.median` is the
        last step's share.
    """
    options = {"repeats": repeats, "warmup": warmup, "threads": thread_count(threads)}
    single, batch = (measure_latency(model, X, rows, **options) for rows in (1, batch_size))
    return Timing(single, batch, options["threads"])


def measure_latency(
    model: Any, X: Any, rows: int, *, repeats: int = 7, warmup: int = 1, threads: int | None = None
) -> Latency:
    """Time calls of one size. The parameters are those of `time_prediction`."""
    available = X.shape[0] if hasattr(X, "shape") else len(X)
    if min(rows, repeats, available) < 1 or warmup < 0:
        raise InputError(
            f"Timing got batch_size={rows}, repeats={repeats}, warmup={warmup} and {available} "
            "rows; warmup must be at least 0, and the others at least 1."
        )
    rows, threads = min(rows, available), thread_count(threads)
    names, steps = zip(*pipeline_steps(model), strict=True)
    last = getattr(steps[-1], "predict", None) or steps[-1].transform
    calls = [*(step.transform for step in steps[:-1]), last]
    elapsed = np.empty((warmup + repeats, len(calls)))
    with _timed(threads):
        for repeat, times in enumerate(elapsed):
            # Single calls move on through X, since one file may be unusually quick to decode.
            start = repeat % available if rows == 1 else 0
            data = getattr(X, "iloc", X)[start : start + rows]
            for index, call in enumerate(calls):
                began = time.perf_counter()
                data = call(data)
                times[index] = time.perf_counter() - began
    per_row = elapsed[warmup:] * 1e6 / rows
    by_step = dict(zip(names, map(_quartiles, per_row.T), strict=True))
    return Latency(rows, _quartiles(per_row.sum(axis=1)), by_step)


@contextmanager
def _timed(threads: int) -> Iterator[None]:
    token = TIMED_THREADS.set(threads)
    try:
        # Another thread or process wouldn't know that it is being timed, and would read a store.
        with limit_threads(threads), parallel_config("sequential"):
            yield
    finally:
        TIMED_THREADS.reset(token)


def _quartiles(times: np.ndarray) -> Quartiles:
    return Quartiles(*np.percentile(times, [50, 25, 75]).tolist())
