"""All that decides an extractor's features, resolved. It needs no scikit-learn."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from featurelab.base.cache.keys import hash_values
from featurelab.base.cache.pieces import PieceStore
from featurelab.base.checks import check_choice, check_count
from featurelab.base.errors import InputError
from featurelab.base.timed import TIMED_THREADS
from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.extractors.columns import Block, plan_blocks
from featurelab.extractors.network import SizedBackbone
from featurelab.extractors.runtimes.keras import KerasRunner, has_gpu
from featurelab.extractors.runtimes.onnx import open_session, run_image


class Runner(NamedTuple):
    """`each` runs on an image in the thread that decoded it; `batch`, on a list of its results."""

    each: Callable[[np.ndarray], np.ndarray]
    batch: Callable[[Sequence[np.ndarray]], np.ndarray]


@dataclass(frozen=True)
class Extraction:
    """A network, its preprocessing and its columns, and where to run and cache them."""

    network: SizedBackbone
    preprocessing: Preprocessing
    blocks: tuple[Block, ...]
    store: str | Path | None
    runtime: str
    batch_size: int
    mixed_precision: bool = False

    @classmethod
    def resolve(
        cls,
        backbone: Any,
        layers: Any = "last",
        pooling: str = "avg",
        size: int | None = None,
        store: str | Path | None = None,
        *,
        weights: str | Path | None = None,
        runtime: str = "auto",
        batch_size: int = 64,
        mixed_precision: bool = False,
        **preprocessing: Any,
    ) -> "Extraction":
        """Check the parameters of `CNNExtractor`, and find the weights."""
        check_count("batch_size", batch_size, 1)
        if mixed_precision and not isinstance(backbone, str):
            raise InputError(
                "mixed_precision needs a named backbone. Give your own model a dtype policy."
            )
        network = SizedBackbone.resolve(backbone, size, weights)
        steps = Preprocessing(network.size, **preprocessing)
        blocks = plan_blocks(network.shapes(), layers, pooling)
        if runtime == "auto" and not network.in_keras_too:
            runtime = "onnx"
        mixed_precision = runs_in_keras(runtime) and mixed_precision
        return cls(network, steps, blocks, store, runtime, batch_size, mixed_precision)

    @property
    def widths(self) -> list[int]:
        """The number of columns that each block gives."""
        return [block.width for block in self.blocks]

    @property
    def width(self) -> int:
        """The number of columns."""
        return sum(self.widths)

    def new_rows(self, count: int) -> np.ndarray:
        """Return room for so many images' rows, as the store holds them."""
        return np.empty((count, self.width), np.float32)

    def pack(self, outputs: np.ndarray) -> np.ndarray:
        """Turn what the runner gives into the store's rows."""
        return outputs

    def unpack(self, rows: np.ndarray) -> np.ndarray:
        """Turn the store's rows into features."""
        return rows

    def feature_names(self) -> list[str]:
        """Name each column by its backbone, stage, pooling and channel."""
        return [name for block in self.blocks for name in block.names(self.network.name)]

    def provenance(self) -> dict[str, Any]:
        """Describe all that decides the features, in types that JSON holds."""
        return {
            "backbone": self.network.name,
            "weights_hash": self.network.digest,
            "stages": list(dict.fromkeys(block.stage for block in self.blocks)),
            "pooling": list(dict.fromkeys(block.pooling.name for block in self.blocks)),
            "preprocessing": asdict(self.preprocessing),
            "mixed_precision": bool(self.mixed_precision),
        }

    def pieces(self) -> PieceStore | None:
        """Open the part of the store that holds these features."""
        if self.store is None or TIMED_THREADS.get():
            return None
        key = hash_values(self.network.key, self.provenance())
        return PieceStore(Path(self.store).expanduser() / "features" / key)

    def onnx_graph(self, columns: np.ndarray) -> Any:
        """Return the ONNX graph from preprocessed images to these columns."""
        from featurelab.extractors.onnx.graphs import feature_graph

        return feature_graph(self, columns)

    def add_features(self, graph: Any, maps: str, index: int) -> str:
        """Add one block's columns to a `Graph`, given its stage's maps."""
        return graph.add("Flatten", self.blocks[index].pooling.apply(graph.add, maps))

    def runner(self) -> Runner:
        """Load the network. The last few stay loaded, for the next fold or prediction."""
        return _runner(self)


def runs_in_keras(runtime: str) -> bool:
    """Check an extractor's `runtime`, and tell whether it means Keras or else ONNX Runtime."""
    check_choice("runtime", runtime, ("auto", "onnx", "keras"))
    return has_gpu() if runtime == "auto" else runtime == "keras"


@lru_cache(maxsize=2)
def _runner(extraction: Extraction) -> Runner:
    if runs_in_keras(extraction.runtime):
        stages = extraction.network.keras_model(extraction.mixed_precision)
        return Runner(np.asarray, KerasRunner(stages, extraction.blocks, extraction.batch_size))
    graph = extraction.onnx_graph(np.arange(extraction.width))
    session = open_session(graph.SerializeToString(), batch=1)
    return Runner(lambda square: run_image(session, square)[0], np.stack)
