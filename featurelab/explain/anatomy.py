"""Finding, in a model's graph, its scores and the maps that they come from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import onnx

_POOLS = ("GlobalAveragePool", "GlobalMaxPool")
_REARRANGING = ("Identity", "Transpose")
_STEPWISE = ("TopK", "TreeEnsemble")
_ATTENTION = re.compile(r"(.*attention/stage\d+/)pooled")


@dataclass(frozen=True)
class Tap:
    """A place where a network's map enters the classifier.

    Attributes
    ----------
    map : str
        A tensor of shape (batch, channels, rows, columns).
    entry : str
        Its global pooling, or else the map itself. Adding a number to a whole channel of the map
        adds the same to that channel of this tensor.
    source : str
        The graph's input that the map comes from.
    """

    map: str
    entry: str
    source: str


@dataclass(frozen=True)
class AttentionTap:
    """A graph's input, and its tensors that `featurelab.extractors.attention.graph` names."""

    source: str
    map: str
    weights: str
    values: str
    pooled: str


class Anatomy:
    """The parts of a model whose shapes have been inferred, and whose main output is `output`.

    Attributes
    ----------
    scores : str
        What the last softmax takes. Where there is none, as with trees, the output itself.
    attention : list of AttentionTap
        The attention that the scores depend on.
    taps : list of Tap
        Empty unless the scores have a gradient, and all come from maps.
    """

    def __init__(self, graph: onnx.GraphProto, output: str, is_quantity: bool) -> None:
        self._nodes = graph.node
        self._makers = {name: node for node in graph.node for name in node.output}
        self._shapes = {
            value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
            for value in (*graph.input, *graph.value_info)
        }
        self._sources = self._descendants(value.name for value in graph.input)

        last = self._makers[output]
        while last.op_type in ("Identity", "ReduceMean"):  # An ensemble averages its softmaxes.
            last = self._makers[last.input[0]]
        self.scores = last.input[0] if last.op_type == "Softmax" else output
        self._needed = {self.scores}
        for node in reversed(graph.node):
            if self._needed.intersection(node.output):
                self._needed.update(node.input)

        found = (_ATTENTION.fullmatch(name) for name in self._makers if name in self._needed)
        self.attention = [self._attention_tap(match[1]) for match in found if match]
        self.taps = self._find_taps() if is_quantity or self.scores != output else []

    def beside(self, entries: list[str]) -> list[str]:
        """Return the other tensors of an image that the layers after `entries` read."""
        later = self._descendants(entries).keys() - entries
        nodes = (node for node in self._nodes if self._needed & later.intersection(node.output))
        read = dict.fromkeys(name for node in nodes for name in node.input if name in self._sources)
        return [name for name in read if name not in later and name not in entries]

    def _descendants(self, names: Iterable[str]) -> dict[str, str]:
        """Map `names`, and each tensor that depends on one of them, to that one."""
        origins = {name: name for name in names}
        for node in self._nodes:
            if origin := next(filter(None, map(origins.get, node.input)), None):
                origins.update(dict.fromkeys(node.output, origin))
        return origins

    def _attention_tap(self, prefix: str) -> AttentionTap:
        names = (prefix + end for end in ("map", "weights", "values", "pooled"))
        return AttentionTap(self._sources[prefix + "map"], *names)

    def _find_taps(self) -> list[Tap]:
        attended = {tap.pooled: tap.map for tap in self.attention}
        taps, upstream = [], [self.scores]
        for name in upstream:
            maker = self._makers.get(name)
            if maker is None or maker.op_type.startswith(_STEPWISE):
                return []
            inputs = [x for x in dict.fromkeys(maker.input) if x in self._sources]
            if name in attended:
                taps.append(Tap(attended[name], attended[name], self._sources[name]))
            elif maker.op_type in _POOLS and self._is_map(inputs[0]):
                taps.append(Tap(inputs[0], name, self._sources[name]))
            elif self._is_map(name) and maker.op_type not in _REARRANGING:
                _, first, middle, last = self._shapes[name]
                if first == middle != last:  # Its channels are last, inside a user's network.
                    return []
                taps.append(Tap(name, name, self._sources[name]))
            elif maker.op_type in ("MatMul", "LayerNormalization") and self._holds_tokens(name):
                return []  # A transformer that gives only a vector has no last map.
            else:
                upstream += [x for x in inputs if x not in upstream]
        return taps

    def _is_map(self, name: str) -> bool:
        shape = self._shapes.get(name, [])
        return len(shape) == 4 and shape[2] * shape[3] > 1

    def _holds_tokens(self, name: str) -> bool:
        return len(self._shapes.get(name, [])) == 3
