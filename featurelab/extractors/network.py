"""One network at one size, with what is cached about it so that Keras is seldom needed."""

import json
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from featurelab.base.cache.keys import hash_values
from featurelab.base.errors import InputError
from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.extractors.backbones.checkpoints import checkpoint_arrays
from featurelab.extractors.backbones.models import build_backbone
from featurelab.extractors.backbones.records import BACKBONES, find_backbone
from featurelab.extractors.backbones.weights import find_weights, is_onnx, weights_digest
from featurelab.extractors.onnx.caching import cached_bytes, exported
from featurelab.extractors.quiet import import_keras

# Raise this whenever a builder or the export changes, so that no cache serves the old results.
_VERSION = 1

Shape = tuple[int, int, int]


@dataclass(frozen=True)
class SizedBackbone:
    """A backbone's name, weights and size.

    Attributes
    ----------
    name : str
    size : int
    digest : str
        The hash of the weights.
    source : Path, keras.Model or None
        The weights file, the user's model, or None for weights that Keras fetches.
    behaviour : str
        For the user's model, a hash that stands in for the architecture.
    in_keras_too : bool
        Whether Keras can run it, and train it.
    """

    name: str
    size: int
    digest: str
    source: Any
    behaviour: str = ""
    in_keras_too: ClassVar[bool] = True

    @staticmethod
    def resolve(backbone: Any, size: int | None, weights: str | Path | None) -> "SizedBackbone":
        """Find the weights of a named backbone, or check a user's model or ONNX file."""
        if is_onnx(backbone):
            return OnnxBackbone.read(backbone, size)
        if isinstance(backbone, str):
            record, file = find_backbone(backbone), find_weights(backbone, weights)
            kind = TransformerBackbone if record.patch > 1 else SizedBackbone
            digest = weights_digest(file) if file else "keras"
            return kind(backbone, record.fitted_size(size), digest, file)
        if not isinstance(backbone, import_keras().Model) or weights is not None:
            raise InputError(
                f"backbone is a {type(backbone).__name__}, with weights={weights!r}. Give a "
                "backbone's name, an .onnx file, or a keras.Model that already holds its weights."
            )
        size = _input_size(backbone, size)
        digest = hash_values(*backbone.get_weights())
        return SizedBackbone(backbone.name, size, digest, backbone, _hash_behaviour(backbone, size))

    def check_unchanged(self) -> None:
        """Refuse a model that has trained on, whose features would be cached under the old key."""
        if self.behaviour:
            self._check_digest(hash_values(*self.source.get_weights()))

    def weights_file(self) -> Path | None:
        """Return the file of these very weights. On another machine, it is sought afresh."""
        file = self.source
        if file and not file.is_file():
            file = find_weights(file if is_onnx(file) else self.name)
        if file:
            self._check_digest(weights_digest(file))
        return file

    def _check_digest(self, digest: str) -> None:
        if digest != self.digest:
            raise InputError(f"The weights of {self.name} have changed; fit the extractor again.")

    @property
    def key(self) -> str:
        """A hash of all that decides the stages' values."""
        record = BACKBONES.get(self.name)
        design = self.behaviour or (record and asdict(record))
        return hash_values(_VERSION, self.name, int(self.size), self.digest, design)

    def keras_model(self, mixed_precision: bool = False) -> Any:
        """Return a model from pixels to one map a stage, with channels last."""
        self.check_unchanged()
        return _keras_model(self, mixed_precision)

    def shapes(self) -> list[Shape]:
        """Return the rows, columns and channels of each stage."""
        content = cached_bytes(self.key, ".json", lambda: json.dumps(self._measure()).encode())
        return [tuple(shape) for shape in json.loads(content)]

    def _measure(self) -> list[Shape]:
        return [stage.shape[1:] for stage in self.keras_model().outputs]

    def graph(self, depth: int | None = None) -> bytes:
        """Return the ONNX graph from float "planes" to the stages, all with channels first.

        The stages after the first `depth` may be left out.
        """
        return cached_bytes(self.key, ".onnx", lambda: exported(self.keras_model()))

    def trunk(self) -> "SizedBackbone":
        """Return the network whose each stage holds all that the later stages need."""
        return self


@dataclass(frozen=True)
class TransformerBackbone(SizedBackbone):
    """A named transformer, which extracts on a CPU without ever loading Keras.

    Attributes
    ----------
    as_tokens : bool
        Whether a stage is one row of all its block's tokens, and not a map of the patches.
    """

    as_tokens: bool = False

    @property
    def key(self) -> str:
        return hash_values(super().key, "tokens") if self.as_tokens else super().key

    def keras_model(self, mixed_precision: bool = False) -> Any:
        model = _keras_model(replace(self, as_tokens=False), mixed_precision)
        if not self.as_tokens:
            return model
        blocks = [model.get_layer(f"tokens{n + 1}").output for n in range(len(model.outputs))]
        return import_keras().Model(model.input, blocks)

    def shapes(self) -> list[Shape]:
        record = find_backbone(self.name)
        (width, depth, _), side = record.arguments, self.size // record.patch
        return [(1, 1 + side * side, width) if self.as_tokens else (side, side, width)] * depth

    def graph(self, depth: int | None = None) -> bytes:
        """Build the graph, which takes no longer than checking a cached one would."""
        from featurelab.extractors.onnx.transformer import transformer_graph

        record, depth = find_backbone(self.name), depth or len(self.shapes())
        file = self.weights_file()
        assert file
        with checkpoint_arrays(self.name, file, self.size) as arrays:
            model = transformer_graph(record, arrays, self.size, depth, self.as_tokens)
        return model.SerializeToString()

    def trunk(self) -> SizedBackbone:
        return replace(self, as_tokens=True)


@dataclass(frozen=True)
class OnnxBackbone(SizedBackbone):
    """A user's ONNX file. Each of its outputs is a stage."""

    in_keras_too = False

    @classmethod
    def read(cls, path: str | Path, size: int | None) -> "OnnxBackbone":
        """Check the file, and name the network after it."""
        from featurelab.extractors.onnx.importing import input_size

        file = find_weights(path)
        assert file
        return cls(file.stem, input_size(file, size), weights_digest(file), file)

    @property
    def key(self) -> str:
        return hash_values(_VERSION, "onnx", self.size, self.digest)

    def keras_model(self, mixed_precision: bool = False) -> Any:
        raise InputError(
            f"{self.source} is an ONNX file, which Keras can neither run nor train. Use it frozen, "
            'with runtime="onnx", or give a named backbone or a keras.Model.'
        )

    def _measure(self) -> list[Shape]:
        outputs = self._import().graph.output
        shapes = ([dim.dim_value for dim in x.type.tensor_type.shape.dim] for x in outputs)
        return [(rows, columns, channels) for _, channels, rows, columns in shapes]

    def graph(self, depth: int | None = None) -> bytes:
        return self._import().SerializeToString()

    def _import(self) -> Any:
        from featurelab.extractors.onnx.importing import import_stages

        file = self.weights_file()
        assert file
        return import_stages(file, self.size)


@lru_cache(maxsize=2)
def _keras_model(network: SizedBackbone, mixed_precision: bool) -> Any:
    keras = import_keras()
    if isinstance(network.source, keras.Model):
        return _wrap(keras, network.source, network.size)
    policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy("mixed_float16" if mixed_precision else "float32")
    try:
        return build_backbone(network.name, network.size, network.weights_file())
    finally:
        keras.config.set_dtype_policy(policy)


def _wrap(keras: Any, model: Any, size: int) -> Any:
    """Give a user's model the inputs and outputs of our own."""
    pixels = keras.Input((size, size, 3))
    grey = _input_shape(model)[-1] == 1
    x = keras.ops.mean(pixels, axis=-1, keepdims=True) if grey else pixels
    stages = keras.tree.flatten(model(x))
    for stage in stages:
        if len(stage.shape) not in (2, 4) or None in stage.shape[1:]:
            raise InputError(
                f"{model.name} has an output of shape {stage.shape}. Each output must be (batch, "
                "features) or (batch, rows, columns, channels)."
            )
    maps = [x if len(x.shape) == 4 else keras.layers.Reshape((1, 1, -1))(x) for x in stages]
    return keras.Model(pixels, maps)


def _input_shape(model: Any) -> Any:
    return getattr(model, "input_shape", (None, None, None, 3))  # A subclassed model has none.


def _input_size(model: Any, size: int | None) -> int:
    shape = _input_shape(model)
    if model.built and isinstance(shape, tuple) and len(shape) == 4 and shape[3] in (1, 3):
        sides = {side for side in (shape[1], shape[2], size) if side is not None}
        if len(sides) == 1:
            return Preprocessing(sides.pop()).size
    raise InputError(
        f"{model.name} takes {shape if model.built else 'nothing yet'}, and size is {size}. Give a "
        "built model with one square input of 1 or 3 channels, and a size if it leaves that open."
    )


def _hash_behaviour(model: Any, size: int) -> str:
    """Hash the outputs for fixed images. A configuration would miss a custom layer's code."""
    keras = import_keras()
    images = np.random.default_rng(0).uniform(0, 255, (2, size, size, 3)).astype(np.float32)
    outputs = keras.tree.flatten(_wrap(keras, model, size)(images, training=False))
    return hash_values(*map(keras.ops.convert_to_numpy, outputs))
