"""Exporting a network's stages from Keras to ONNX."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import onnx

from featurelab.base.errors import InputError
from featurelab.base.graph import OPSETS
from featurelab.extractors.onnx.translation import UnknownLayerError, translate
from featurelab.extractors.quiet import import_keras, silenced

keras = import_keras()


def export_stages(model: Any) -> onnx.ModelProto:
    """Export a model from pixels to maps. Channels come first in the graph's input and outputs."""
    try:
        return translate(model)
    except UnknownLayerError:
        return _trace(model)


def _trace(model: Any) -> onnx.ModelProto:
    """Use Keras's export, which is slow but takes nearly any layer."""
    if keras.config.backend() != "tensorflow":
        raise InputError(
            f"{model.name} has layers that only TensorFlow can export to ONNX. "
            'Set KERAS_BACKEND=tensorflow, or use runtime="keras".'
        )
    size = model.input_shape[1]
    with silenced(), _plain_statistics(model), tempfile.TemporaryDirectory() as folder:
        # The converter cancels these transposes against its own, which leaves none.
        planes = keras.Input((3, size, size), name="planes")
        maps = keras.tree.flatten(model(keras.ops.transpose(planes, (0, 2, 3, 1))))
        outputs = [keras.ops.transpose(keras.ops.cast(x, "float32"), (0, 3, 1, 2)) for x in maps]
        path = str(Path(folder) / "stages.onnx")
        signature = [keras.InputSpec("float32", planes.shape, name="planes")]
        try:
            keras.Model(planes, outputs).export(
                path, "onnx", verbose=False, input_signature=signature, opset_version=OPSETS[""]
            )
            onnx.checker.check_model(path)  # An operation that ONNX lacks is passed on unchanged.
            exported = onnx.load(path)
            if len(exported.graph.input) > 1:
                raise ValueError("a layer holds a tensor that is not one of its weights")
        except (ValueError, onnx.checker.ValidationError) as error:
            raise InputError(
                f"{model.name} can't be exported to ONNX ({str(error).splitlines()[0]}). "
                'Use runtime="keras".'
            ) from error
    return exported


@contextmanager
def _plain_statistics(model: Any) -> Iterator[None]:
    """Hold `Normalization`'s statistics as arrays, since tensors export as inputs of the graph."""
    with ExitStack() as restore:
        layers = [model]
        for layer in layers:
            layers.extend(getattr(layer, "layers", ()))
            if not isinstance(layer, keras.layers.Normalization):
                continue
            for name in ("mean", "variance"):
                tensor = getattr(layer, name)
                restore.callback(setattr, layer, name, tensor)
                setattr(layer, name, keras.ops.convert_to_numpy(tensor))
        yield
