"""Where a pipeline's columns come from: networks that take images, or a table."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from featurelab.base.graph import Graph
from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.export.conversion.affine import Affine
from featurelab.export.conversion.features import PendingFeatures, gather
from featurelab.export.conversion.stock import refusal
from featurelab.export.metadata import TABLE_INPUT, image_input

# The raw columns of patients' features start here, beyond those of any frame of covariates.
_PATIENT_COLUMNS = 2**24


@dataclass(frozen=True)
class _Request:
    tensor: str
    columns: NDArray
    filled: NDArray


class ModelInputs:
    """The front of a graph. It is added last, once it is known which columns are in use.

    Attributes
    ----------
    extractors : list of (extractor, range)
        Each with the raw columns that it gives. Empty for a pipeline that takes a table.
    patient_extractors : list of (extractor, range)
        The same for those that read a patient's scans. They run before the graph, which takes
        their features as further columns of its table.
    n_features, feature_names : int, and list of str or None
        The columns of that table.
    texts : dict of int to list of str
        For a column of text, its values. The graph takes a value's position in the list.
    allowed : dict of int to list of float
        For a column whose encoder refuses new values, the numbers or positions that it knows.
    preprocessing : list of Preprocessing
        One for each input of pixels.
    examples : list
        The training images that the extractors remember.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.extractors: list[tuple[Any, range]] = []
        self.patient_extractors: list[tuple[Any, range]] = []
        self.n_features = 0
        self.feature_names: list[str] | None = None
        self.texts: dict[int, list[str]] = defaultdict(list)
        self.allowed: dict[int, list[float]] = {}
        self.preprocessing: list[Preprocessing] = []
        self.examples: list[Any] = []
        self._requests: list[_Request] = []

    def table(self, name: str, step: Any) -> PendingFeatures:
        """Return the table's columns, as the first step saw them."""
        if self.extractors or not hasattr(step, "n_features_in_"):
            raise refusal(name, step, "start with an extractor, or with a step fitted to a table")
        self.n_features = step.n_features_in_
        if hasattr(step, "feature_names_in_"):
            self.feature_names = list(step.feature_names_in_)
        return self._columns(range(self.n_features), np.float64)

    def extracted(self, extractor: Any) -> PendingFeatures:
        """Return an extractor's columns. The clones in an ensemble share a frozen network."""
        seen = set(map(id, self.examples))
        self.examples += [image for image in extractor.examples_ if id(image) not in seen]
        for known, span in self.extractors:
            if _alike(known, extractor):
                return self._columns(span, np.float32)
        start = self.extractors[-1][1].stop if self.extractors else 0
        span = range(start, start + len(extractor.get_feature_names_out()))
        self.extractors.append((extractor, span))
        return self._columns(span, np.float32)

    def of_patients(self, extractor: Any) -> PendingFeatures:
        """Return the columns of an extractor that was fitted to a cohort."""
        known = self.patient_extractors
        span = next((span for other, span in known if _alike(other, extractor)), None)
        if span is None:
            start = known[-1][1].stop if known else _PATIENT_COLUMNS
            span = range(start, start + len(extractor.get_feature_names_out()))
            known.append((extractor, span))
        return self._columns(span, np.float64)

    def table_column(self, features: PendingFeatures, position: int) -> int | None:
        """Return the table's column that a feature is, but for filled gaps; else None."""
        affine = features.affine
        if self.extractors or features.source != self._request or affine.matrix is not None:
            return None
        unchanged = affine.shift[position] == 0 and affine.scale[position] == 1
        return int(affine.columns[position]) if unchanged else None

    def code(self, column: int, text: str) -> int:
        """Return the number by which the graph knows one value of a text column."""
        if text not in self.texts[column]:
            self.texts[column].append(text)
        return self.texts[column].index(text)

    def pixels(self, steps: Preprocessing) -> str:
        """Return the input of images preprocessed so. Networks that agree share one."""
        if steps not in self.preprocessing:
            self.preprocessing.append(steps)
        name = image_input(self.preprocessing.index(steps))
        return self.graph.input(name, TensorProto.UINT8, ["batch", steps.size, steps.size, 3])

    @property
    def used(self) -> NDArray[np.intp]:
        """The raw columns that the graph reads so far."""
        return np.unique(np.concatenate([request.columns for request in self._requests]))

    @property
    def imputed(self) -> NDArray[np.intp]:
        """Those of them whose gaps are filled wherever they are read."""
        unfilled = [request.columns[~request.filled] for request in self._requests]
        return np.setdiff1d(self.used, np.concatenate(unfilled))

    def networks_in_use(self) -> list[tuple[Any, NDArray[np.intp]]]:
        """Return each extractor that gives a column in use, and which of its columns those are."""
        used = self.used
        kept = [(e, used[np.isin(used, span)] - span.start) for e, span in self.extractors]
        return [(extractor, columns) for extractor, columns in kept if len(columns)]

    def network(self, extractor: Any, columns: NDArray) -> str:
        """Add an extractor, and return the tensor of these columns of its features."""
        pixels = self.pixels(extractor.preprocessing_)
        return self.graph.embed(extractor.onnx_graph(columns), pixels)

    def finish(self) -> None:
        """Add the nodes that give each column that was asked for, ahead of all others."""
        graph, used, nodes = self.graph, self.used, self.graph.proto.node
        later = list(nodes)
        del nodes[:]
        if self.extractors:
            outputs = [self.network(*pair) for pair in self.networks_in_use()]
            raw = graph.add("Concat", *outputs, axis=1)
        else:
            raw = graph.input(TABLE_INPUT, TensorProto.DOUBLE, ["rows", len(used)])
        for request in self._requests:
            x = gather(graph, raw, np.searchsorted(used, request.columns), len(used))
            nodes.append(helper.make_node("Identity", [x], [request.tensor]))
        nodes.extend(later)

    def _columns(self, span: range, dtype: type) -> PendingFeatures:
        affine = Affine.of_columns(span.start, len(span))
        return PendingFeatures(self.graph, self._request, dtype, affine)

    def _request(self, columns: NDArray, filled: NDArray) -> str:
        self._requests.append(_Request(f"columns_{len(self._requests)}", columns, filled))
        return self._requests[-1].tensor


def _alike(first: Any, second: Any) -> bool:
    frozen = not first.learns and not second.learns
    return first is second or (frozen and first.provenance() == second.provenance())
