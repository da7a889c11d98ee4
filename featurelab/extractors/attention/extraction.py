"""The extraction whose features are attention's, once the pools are fitted."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from featurelab.base.cache.keys import hash_values
from featurelab.base.threads import limit_threads
from featurelab.extractors.attention.maps import MapExtraction
from featurelab.extractors.attention.pooling import AttentionPool
from featurelab.extractors.attention.training import pool_features

_PART_ROWS = 16


@dataclass(frozen=True)
class AttentionExtraction(MapExtraction):
    """Stored maps, and a fitted pool for each of their stages."""

    pools: tuple[AttentionPool, ...] = ()

    @property
    def widths(self) -> list[int]:
        return [pool.n_features for pool in self.pools]

    def feature_names(self) -> list[str]:
        """Name each column by its backbone, stage, query and place in the query's projection."""
        return [
            f"{self.network.name}_stage{block.stage}_query{query}_{place}"
            for block, pool in zip(self.blocks, self.pools, strict=True)
            for query, place in np.ndindex(pool.projections.shape[::2])
        ]

    def provenance(self) -> dict[str, Any]:
        digest = hash_values(*(array for pool in self.pools for array in astuple(pool)))
        return super().provenance() | {"pooling": ["attention"], "attention_hash": digest}

    def unpack(self, rows: np.ndarray) -> np.ndarray:
        parts = np.split(rows, range(_PART_ROWS, len(rows), _PART_ROWS))
        with limit_threads(1, "blas"):  # On a busy machine, threads spin over products this small.
            return np.vstack([pool_features(self.pools, self.stages(part)) for part in parts])

    def add_features(self, graph: Any, maps: str, index: int) -> str:
        from featurelab.extractors.attention.graph import add_pool

        return add_pool(graph, maps, self.blocks[index].stage, self.pools[index])
