"""Backbones cut into a frozen prefix and a tail that trains, and put together again."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from featurelab.base.cache.keys import hash_values
from featurelab.base.checks import check_count, require
from featurelab.base.errors import InputError
from featurelab.extractors.network import Shape, SizedBackbone
from featurelab.extractors.onnx.caching import exported
from featurelab.extractors.quiet import import_keras

SMALL_CNN = "small_cnn"
_SMALL_SIZE = 128


@dataclass(frozen=True)
class Branch:
    """One backbone, whose first `frozen` stages don't train. Without a network, the small CNN."""

    network: SizedBackbone | None
    size: int
    shapes: list[Shape]
    frozen: int

    @property
    def name(self) -> str:
        return self.network.name if self.network else SMALL_CNN

    @property
    def trains(self) -> bool:
        return self.frozen < len(self.shapes)

    @property
    def prefix(self) -> SizedBackbone:
        """The network whose last frozen stage gives the tail, or else the head, its input."""
        assert self.network
        return self.network.trunk() if self.trains else self.network

    @property
    def key(self) -> list[Any]:
        """All that decides its values before training."""
        return [self.network.key if self.network else SMALL_CNN, self.size, self.frozen]

    def tail(self, rng: np.random.Generator, dtype: str = "float32") -> Any:
        """Return a private copy of the stages that train, with one output for each."""
        keras = import_keras()
        original = self._cut() if self.network else _small_cnn(keras, self.size, rng)

        def copy(layer: Any) -> Any:
            if isinstance(layer, keras.Model):
                return keras.models.clone_model(layer)
            config = layer.get_config()
            return type(layer).from_config(config | ({"dtype": dtype} if "dtype" in config else {}))

        tail = keras.models.clone_model(original, clone_function=copy, recursive=True)
        tail.set_weights(original.get_weights())
        # The original's name is taken by the prefix, in a model that holds both.
        return keras.Model(tail.inputs[0], tail.outputs)

    def _joint(self) -> Any:
        """Return the tensor of a named network through which all later stages are reached."""
        model = self.prefix.keras_model()
        if self.prefix is self.network:
            return model.get_layer(f"stage{self.frozen}").input
        return model.outputs[self.frozen - 1]

    def frozen_stages(self, pixels: Any) -> tuple[list[Any], Any]:
        """Apply the stages that don't train, and return their maps and the tail's input."""
        if not self.network or not self.frozen:
            return [], pixels
        keras, model = import_keras(), self.network.keras_model()
        if self.prefix is self.network:
            maps = keras.tree.flatten(model(pixels))[: self.frozen]
            return maps, maps[-1]
        outputs = [*model.outputs[: self.frozen], self._joint()]
        *maps, joint = keras.Model(model.input, outputs)(pixels)
        return maps, joint

    def _cut(self) -> Any:
        assert self.network
        keras, model = import_keras(), self.network.keras_model()
        if not self.frozen:
            return model
        try:
            if not isinstance(self.network.source, keras.Model):
                return keras.Model(self._joint(), model.outputs[self.frozen :])
            stages = self.network.source.outputs
            start = keras.Input(self.shapes[self.frozen - 1])
            maps = keras.Model(stages[self.frozen - 1], stages[self.frozen :])(start)
            pairs = zip(keras.tree.flatten(maps), self.shapes[self.frozen :], strict=True)
            return keras.Model(start, [keras.layers.Reshape(shape)(x) for x, shape in pairs])
        except (ValueError, AttributeError) as error:
            raise InputError(
                f"{self.name} can't be cut after stage {self.frozen}, since later stages don't "
                'follow from that one alone. Use stages="all", 0 or another number.'
            ) from error


def resolve_branches(
    backbone: Any, size: int | None, stages: int | str, weights: str | Path | None
) -> list[Branch]:
    """Check `FineTunedCNN`'s parameters of these names, and find the weights."""
    if stages != "all":
        check_count('stages, unless it is "all",', stages, 0)
    backbones = list(backbone) if isinstance(backbone, list | tuple) else [backbone]
    valid = backbones and len(set(backbones)) == len(backbones)
    require("backbone", backbone, valid, "a backbone, or a list of different ones")
    branches = []
    for each in (each for each in backbones if each != SMALL_CNN):
        network = SizedBackbone.resolve(each, size, weights)
        require("backbone", each, network.in_keras_too, "one that can train: ONNX files can't")
        size, shapes = int(network.size), network.shapes()
        frozen = 0 if stages == "all" else max(0, len(shapes) - int(stages))
        branches.append(Branch(network, size, shapes, frozen))
    if branches and branches[0].size != size:  # A transformer has rounded it, and all share it.
        return resolve_branches(backbone, size, stages, weights)
    if SMALL_CNN in backbones:
        check_count("size", size := _SMALL_SIZE if size is None else size, 4)
        shapes = [(size // 2,) * 2 + (32,), (size // 4,) * 2 + (64,), (1, 1, 128)]
        branches.insert(backbones.index(SMALL_CNN), Branch(None, int(size), shapes, 0))
    return branches


def _small_cnn(keras: Any, size: int, rng: np.random.Generator) -> Any:
    layers = keras.layers

    def start() -> Any:
        return keras.initializers.GlorotUniform(int(rng.integers(2**31)))

    pixels = keras.Input((size, size, 3))
    x, stages = layers.Rescaling(1 / 255)(pixels), []
    for filters in (32, 64):
        x = layers.Conv2D(filters, 3, padding="same", kernel_initializer=start())(x)
        x = layers.ReLU()(layers.MaxPooling2D(2)(x))
        stages.append(x)
    x = layers.Dense(128, "relu", kernel_initializer=start())(layers.Flatten()(x))
    return keras.Model(pixels, [*stages, layers.Reshape((1, 1, 128))(x)])


@dataclass(eq=False)
class Tuned:
    """Branches and their tails' weights. The graph is kept here, out of the shared cache."""

    branches: list[Branch]
    weights: list[np.ndarray] = field(repr=False)
    graph: bytes = field(default=b"", repr=False)


@dataclass(frozen=True)
class TunedBackbone(SizedBackbone):
    """A trained network, which extracts as any other. Its stages are each branch's in turn."""

    @classmethod
    def of(cls, branches: list[Branch], weights: list[np.ndarray]) -> "TunedBackbone":
        name = "+".join(branch.name for branch in branches) + "_tuned"
        digest = hash_values([branch.key for branch in branches], *weights)
        return cls(name, branches[0].size, digest, Tuned(branches, weights))

    def shapes(self) -> list[Shape]:
        return [shape for branch in self.source.branches for shape in branch.shapes]

    def keras_model(self, mixed_precision: bool = False) -> Any:
        keras = import_keras()
        pixels, stages = keras.Input((self.size, self.size, 3)), []
        weights = iter(self.source.weights)
        for branch in self.source.branches:
            maps, joint = branch.frozen_stages(pixels)
            if branch.trains:
                tail = branch.tail(np.random.default_rng(0))
                tail.set_weights([next(weights) for _ in tail.weights])
                maps += keras.tree.flatten(tail(joint))
            stages += maps
        return keras.Model(pixels, stages)

    def graph(self, depth: int | None = None) -> bytes:
        self.source.graph = self.source.graph or exported(self.keras_model())
        return self.source.graph
