"""All that decides an extractor's features, resolved. It needs no scikit-learn."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from featurelab.base.cache.keys import hash_values
from featurelab.base.cache.pieces import PieceStore
from featurelab.base.checks import check_count
from featurelab.base.errors import InputError
from featurelab.base.timed import TIMED_THREADS
from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.extractors.columns import Block, plan_blocks
from featurelab.extractors.network import SizedBackbone
from featurelab.extractors.poolings import POOLINGS
from featurelab.extractors.runtimes.batches import Batches
from featurelab.extractors.runtimes.bfloat16 import Bfloat16Runner
from featurelab.extractors.runtimes.choice import (
    Precision,
    Runtime,
    choose_precision,
    choose_runtime,
)
from featurelab.extractors.runtimes.cuda import open_batches
from featurelab.extractors.runtimes.keras import keras_batches
from featurelab.extractors.runtimes.onnx import open_session, run_image

#: A device takes batches. On a CPU, a function runs one image, in the thread that decoded it.
Runner = Batches | Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Extraction:
    """A network, its preprocessing and its columns, and where to run and cache them."""

    network: SizedBackbone
    preprocessing: Preprocessing
    blocks: tuple[Block, ...]
    store: str | Path | None
    runtime: str
    batch_size: int | None
    mixed_precision: bool = False
    mirror: bool = False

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
        batch_size: int | None = None,
        mixed_precision: bool = False,
        mirror: bool = False,
        **preprocessing: Any,
    ) -> "Extraction":
        """Check the parameters of `CNNExtractor`, and find the weights."""
        if batch_size is not None:
            check_count("batch_size", batch_size, 1)
        if mixed_precision and not isinstance(backbone, str | Path):
            raise InputError(
                "mixed_precision needs a backbone's name or file; give your model a dtype policy."
            )
        network = SizedBackbone.resolve(backbone, size, weights)
        steps = Preprocessing(network.size, **preprocessing)
        blocks = plan_blocks(network.shapes(), layers, pooling)
        choose_runtime(runtime, network.in_keras_too, bool(network.behaviour))
        options = runtime, batch_size, bool(mixed_precision), bool(mirror)
        return cls(network, steps, blocks, store, *options)

    @property
    def runs_in(self) -> Runtime:
        """What `runtime` means on this machine, which may not be where it was fitted."""
        return choose_runtime(self.runtime, self.network.in_keras_too, bool(self.network.behaviour))

    @property
    def runs_batches(self) -> bool:
        """Whether the runner takes batches, so that the host's threads do nothing but decode."""
        return self.runs_in != "onnx"

    @property
    def precision(self) -> Precision:
        """What the network computes in on this machine."""
        return choose_precision(self.runs_in, self.mixed_precision)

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
        narrow = {} if self.precision == "float32" else {"precision": self.precision}
        return {
            "backbone": self.network.name,
            "weights_hash": self.network.digest,
            "stages": list(dict.fromkeys(block.stage for block in self.blocks)),
            "pooling": list(dict.fromkeys(block.pooling.name for block in self.blocks)),
            "preprocessing": asdict(self.preprocessing),
            "mixed_precision": bool(narrow),
            **narrow,
            **({"mirror": True} if self.mirror else {}),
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

    def flattened(self) -> "Extraction":
        """Return the extraction whose columns are the whole maps of these stages, with no store."""
        whole = (block._replace(pooling=POOLINGS["flatten"][0]) for block in self.blocks)
        running = self.runtime, self.batch_size, self.mixed_precision, self.mirror
        blocks = tuple(dict.fromkeys(whole))
        return Extraction(self.network, self.preprocessing, blocks, None, *running)

    def with_maps(self) -> "Extraction":
        """Return an extraction of the same stages whose rows `maps` takes.

        It runs as a saved model does, on the CPU in float32, and so in a fork too.
        """
        return replace(self.flattened(), runtime="onnx", mixed_precision=False)

    def maps(self, rows: np.ndarray) -> dict[int, np.ndarray]:
        """Return each stage's maps, of shape (images, channels, rows, columns), by its number."""
        parts = np.hsplit(rows, np.cumsum(self.widths[:-1], dtype=int))
        return {
            block.stage: part.reshape(len(rows), -1, *block.shape[:2])
            for block, part in zip(self.blocks, parts, strict=True)
        }

    def runner(self) -> Runner:
        """Load the network. The last few stay loaded, for the next fold or prediction."""
        return _runner(replace(self, store=None))


@lru_cache(maxsize=4)
def _runner(extraction: Extraction) -> Runner:
    from featurelab.extractors.onnx.graphs import feature_graph
    from featurelab.extractors.onnx.rewriting import broadcast_gates

    network, runtime, mixed = extraction.network, extraction.runs_in, extraction.mixed_precision
    if runtime == "keras":
        stages = network.keras_model(mixed)
        return keras_batches(stages, extraction.blocks, extraction.batch_size, extraction.mirror)
    graph = feature_graph(extraction, np.arange(extraction.width), grey_too=runtime == "cuda")
    if runtime == "cuda":
        return open_batches(graph, network.size, extraction.batch_size, mixed)
    if extraction.precision == "bfloat16":
        return Bfloat16Runner(broadcast_gates(graph).SerializeToString(), network.size)
    session = open_session(graph.SerializeToString(), batch=1)
    return lambda square: run_image(session, square)[0]
