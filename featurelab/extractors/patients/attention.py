"""The scikit-learn transformer that learns where in a patient's scans to pool, with no masks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from featurelab.base.cache.keys import hash_values
from featurelab.base.checks import check_count
from featurelab.base.errors import InputError
from featurelab.base.groups.origins import mark
from featurelab.base.threads import limit_threads, worker_threads
from featurelab.datasets.cohorts.scans import PatientScans
from featurelab.datasets.scans.references import ImageRef
from featurelab.extractors.attention.averages import MapAverages
from featurelab.extractors.attention.maps import MapExtraction, StoredMaps
from featurelab.extractors.attention.pooling import AttentionPool
from featurelab.extractors.attention.training import AdamW, Head
from featurelab.extractors.patients.bags import (
    TOGETHER,
    as_record,
    pool_bag,
    slices_of,
    stored_positions,
)
from featurelab.extractors.patients.base import PatientExtractor, Saved, as_patients
from featurelab.extractors.streaming import stream_features
from featurelab.extractors.training.rows import Targets, resolve_targets
from featurelab.extractors.training.schedule import one_cycle

_WIDTH = 8  # Of each query's projection, which serves only to train it.
_BATCH = 4
_LEAST_STEPS = 60
_LEARNING_RATE, _WEIGHT_DECAY = 0.01, 0.05
_SAMPLE_SLICES = 128  # For the standardisation.


class PatientAttentionExtractor(PatientExtractor):
    """Features of whole scans, pooled where the patients' labels show that it matters.

    It is for cohorts with no masks. A frozen network maps every slice, and each of a few learned
    queries takes one softmax over all the positions of all a scan's slices. The features are the
    channels' averages under each query. Each sequence has its own queries, but the three that share
    a colour picture are seen together. Those of a missing sequence are NaN.

    Parameters
    ----------
    backbone, layers, size, store
        As for `AttentionExtractor`, with the same defaults and the same stored maps.
    sequences : str or list of str, optional
        The sequences to describe, each by itself; by default, all of the cohort's.
    n_queries : int, default=2
        The number of queries for each sequence and stage.
    epochs : int, default=3
        Passes over the training patients. Few patients get more, so that there are 60 steps.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" reads it from `y`, unless `featurelab.fit` or `evaluate` has decided it.
    random_state : int, RandomState or None, default=0
        Decides the first weights and the order of the patients.
    weights, n_jobs, verbose
        As for `CNNExtractor`.

    Attributes
    ----------
    pools_ : dict of str to list of AttentionPool
        For each sequence, or each three joined by "+", a pool for each stage.
    loss_curve_ : list of float
        The loss at each step.
    extraction_, cohort_layout_, sequences_, feature_sequences_
        As for `LesionExtractor`.

    See Also
    --------
    LesionExtractor : For cohorts that have masks.
    AttentionExtractor : The same pooling, for images that each have a label.

    References
    ----------
    Ilse, Tomczak and Welling, "Attention-based Deep Multiple Instance Learning", ICML 2018.

    Examples
    --------
    >>> import tempfile
    >>> from featurelab.datasets import load_cohort, make_cohort
    >>> from featurelab.extractors import PatientAttentionExtractor
    >>> cohort = load_cohort(make_cohort(tempfile.mkdtemp(), n_patients=4, masks=False))
    >>> extractor = PatientAttentionExtractor(size=56, sequences="flair")
    >>> len(extractor.fit_transform(cohort.X, cohort.target))
    4
    """

    learns = True

    def __init__(
        self,
        backbone: Any = "dinov2_small",
        layers: str | Sequence[int] = "auto",
        size: int | None = None,
        store: str | Path | None = None,
        *,
        sequences: str | Sequence[str] | None = None,
        n_queries: int = 2,
        epochs: int = 3,
        task: str = "auto",
        random_state: Any = 0,
        weights: str | Path | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.backbone = backbone
        self.layers = layers
        self.size = size
        self.store = store
        self.sequences = sequences
        self.n_queries = n_queries
        self.epochs = epochs
        self.task = task
        self.random_state = random_state
        self.weights = weights
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Extract the maps that the store lacks, and learn where to pool them.

        Parameters
        ----------
        X : DataFrame or sequence of PatientScans
            `Cohort.X`, or its column "scans".
        y : array-like of shape (n_patients,)
            Each patient's class or quantity.
        """
        check_count("n_queries", self.n_queries, 1)
        check_count("epochs", self.epochs, 1)
        patients = as_patients(X)
        targets = resolve_targets(y, len(patients), self.task, None)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        bags = self._bags(patients)
        self.pools_ = {view: bags.start(view, self.n_queries, rng) for view in bags.rows}
        self.loss_curve_ = _train(bags, self.pools_, targets, self.epochs, rng, self.n_jobs)
        self.training_keys_ = frozenset(patient.key for patient in patients)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Extract features. They remember which patients `fit` learned from.

        Parameters
        ----------
        X : DataFrame or sequence of PatientScans
            As for `fit`.

        Returns
        -------
        features : float32 ndarray of shape (n_patients, n_features)
        """
        patients, blocks = self._new_patients(X), []
        for view, pools in self.pools_.items():
            bags = [slices_of(patient, view) for patient in patients]
            chunks = stream_features([self.extraction_], [*chain(*bags)], self.n_jobs, self.verbose)
            rows, block = chain.from_iterable(chunk for (chunk,) in chunks), []
            for bag in bags:
                maps = self.extraction_.stages(np.stack([next(rows) for _ in bag])) if bag else None
                block.append(pool_bag(pools, maps and list(map(stored_positions, maps))))
            blocks.append(block)
        return mark(np.hstack(blocks), [p.group for p in patients], self.memorised(patients))

    def memorised(self, X: Any) -> np.ndarray:
        """Tell, for each patient of `X`, whether `fit` learned from their scans."""
        return np.array([patient.key in self.training_keys_ for patient in self._new_patients(X)])

    def prepare(self, X: Any) -> None:
        """Extract the maps of the patients `X` into the store, or else into a temporary one."""
        clone(self)._bags(as_patients(X))

    def provenance(self) -> dict[str, Any]:
        """Describe all that decides the features, in types that JSON holds."""
        check_is_fitted(self)
        pools = chain.from_iterable(self.pools_.values())
        digest = hash_values(
            *(a for pool in pools for a in (pool.centre, pool.scale, pool.queries))
        )
        learned = {"pooling": ["attention"], "attention_hash": digest}
        return self.extraction_.provenance() | learned | {"sequences": list(self.pools_)}

    def saved(self) -> Saved:
        """Return what `restore_features` needs: settings that JSON holds, and the ONNX network."""
        check_is_fitted(self)
        settings = {
            "kind": "attention",
            "size": self.extraction_.preprocessing.size,
            "shapes": [list(map(int, block.shape)) for block in self.extraction_.blocks],
            "views": [
                [view, [[p.centre.tolist(), p.scale.tolist(), p.queries.tolist()] for p in pools]]
                for view, pools in self.pools_.items()
            ],
        }
        maps = _RoundedMaps.of(self.extraction_)
        return settings, maps.onnx_graph(np.arange(maps.width)).SerializeToString()

    def _bags(self, patients: Sequence[PatientScans]) -> "_Bags":
        layout = self._record_layout(patients)
        together = self.sequences is None and len(self.sequences_) == len(layout.channels)
        views = [TOGETHER.join(layout.channels)] if together else self.sequences_
        self.extraction_ = self._averaging()._resolve()
        images: list[ImageRef] = []
        rows: dict[str, list[range]] = {view: [] for view in views}
        for view in views:
            for patient in patients:
                bag = slices_of(patient, view)
                rows[view].append(range(len(images), len(images) + len(bag)))
                images += bag
            if not any(rows[view]):
                raise InputError(f"No training patient has {view!r}; leave it out of sequences.")
        return _Bags(StoredMaps(self.extraction_, images, self.n_jobs, self.verbose), rows)

    def _averaging(self) -> MapAverages:
        return MapAverages(
            self.backbone, self.layers, "avg", self.size, self.store, weights=self.weights
        )

    def _columns(self) -> list[tuple[str, str]]:
        backbone, blocks = self.extraction_.network.name, self.extraction_.blocks
        return [
            (view, f"{backbone}_stage{block.stage}_query{query}_{channel}")
            for view, pools in self.pools_.items()
            for block, pool in zip(blocks, pools, strict=True)
            for query, channel in np.ndindex(pool.queries.shape)
        ]

    def _network_key(self) -> str:
        return self._averaging()._network_keys()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


@dataclass(frozen=True)
class _Bags:
    """Stored maps, and for each view the rows of each patient's slices."""

    maps: StoredMaps
    rows: dict[str, list[range]]

    def start(self, view: str, n_queries: int, rng: np.random.Generator) -> list[AttentionPool]:
        sample = rng.permutation(list(chain.from_iterable(self.rows[view])))[:_SAMPLE_SLICES]
        return [AttentionPool.start(s, n_queries, _WIDTH, rng) for s in self.maps.stages(sample)]

    def positions(self, view: str, patient: int, pools: list[AttentionPool]) -> list[np.ndarray]:
        if not (rows := self.rows[view][patient]):  # An average position says nothing either way.
            return [pool.centre[:, None] for pool in pools]
        return list(map(stored_positions, self.maps.stages(rows)))


def _train(
    bags: _Bags,
    pools: dict[str, list[AttentionPool]],
    targets: Targets,
    epochs: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> list[float]:
    """Fit the pools in place, under a linear layer that is then dropped, and return the losses."""
    every = list(chain.from_iterable(pools.values()))
    count, n_scores = targets.truth.shape
    n_features = sum(pool.n_features for pool in every)
    weights = rng.normal(0, 0.5 / np.sqrt(n_features), (n_features, n_scores)).astype(np.float32)
    head = Head(every, weights, np.zeros(n_scores, np.float32))
    optimizer = AdamW(head.parameters, _WEIGHT_DECAY)
    n_steps = max(_LEAST_STEPS, epochs * count // _BATCH)
    passes = range(math.ceil(n_steps * _BATCH / count))
    order = np.concatenate([rng.permutation(count) for _ in passes])[: n_steps * _BATCH]

    def gradients(row: int) -> list[np.ndarray]:
        stages = [as_record(p) for v, each in pools.items() for p in bags.positions(v, row, each)]
        target = Targets(targets.truth[[row]], targets.weights[[row]] / _BATCH)
        return head.gradients(stages, target)

    with worker_threads(n_jobs) as threads, limit_threads(1, "blas"):
        for step, batch in enumerate(order.reshape(n_steps, _BATCH)):
            parts = zip(*threads.map(gradients, batch), strict=True)
            *sums, loss = (np.sum(part, axis=0) for part in parts)
            optimizer.step(sums, _LEARNING_RATE * one_cycle((step + 0.5) / n_steps))
            head.losses.append(float(loss))
    return head.losses


class _RoundedMaps(MapExtraction):
    """Exports whole maps, rounded as the store holds them."""

    @property
    def widths(self) -> list[int]:
        return [math.prod(block.shape) for block in self.blocks]

    def add_features(self, graph: Any, maps: str, index: int) -> str:
        from featurelab.extractors.attention.graph import as_stored

        return graph.add("Flatten", as_stored(graph, maps))
