"""Finding, in a model's graph, the class scores and the last maps that they come from."""

from dataclasses import dataclass

import onnx

from featurelab.export.metadata import OUTPUT

_POOLS = ("GlobalAveragePool", "GlobalMaxPool")
_REARRANGING = ("Identity", "Transpose")


@dataclass(frozen=True)
class Tap:
    """A place where a network's map enters the classifier.

    Attributes
    ----------
    map : str
        A tensor of shape (batch, channels, rows, columns).
    entry : str
        Its global pooling, or the map itself where it isn't pooled. Adding a number to a whole
        channel of the map adds the same to that channel of this tensor.
    pixels : str
        The graph's input that the map comes from.
    """

    map: str
    entry: str
    pixels: str


class Anatomy:
    """The parts of a model whose shapes have been inferred.

    Attributes
    ----------
    scores : str or None
        What the last softmax takes. Trees and neighbours have none.
    taps : list of Tap
        Empty if there are no scores, or if they don't all come from convolutional maps.
    """

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._makers = {name: node for node in graph.node for name in node.output}
        self._shapes = {
            value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
            for value in graph.value_info
        }
        self._sources = {value.name: value.name for value in graph.input}
        for node in graph.node:
            if source := next(filter(None, map(self._sources.get, node.input)), None):
                self._sources.update(dict.fromkeys(node.output, source))

        last = self._makers[OUTPUT]
        while last.op_type in ("Identity", "ReduceMean"):  # An ensemble averages its softmaxes.
            last = self._makers[last.input[0]]
        self.scores = last.input[0] if last.op_type == "Softmax" else None
        self.taps = self._find_taps(self.scores) if self.scores else []

    def _find_taps(self, scores: str) -> list[Tap]:
        taps, upstream = [], [scores]
        for name in upstream:
            maker = self._makers.get(name)
            if maker is None:
                return []
            pooled = maker.input[0] if maker.op_type in _POOLS else None
            if pooled and self._is_map(pooled):
                taps.append(Tap(pooled, name, self._sources[name]))
            elif self._is_map(name) and maker.op_type not in _REARRANGING:
                taps.append(Tap(name, name, self._sources[name]))
            else:
                inputs = dict.fromkeys(maker.input)
                upstream += [x for x in inputs if x in self._sources and x not in upstream]
        return taps

    def _is_map(self, name: str) -> bool:
        shape = self._shapes.get(name, [])
        return len(shape) == 4 and shape[2] * shape[3] > 1
