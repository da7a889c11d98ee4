"""A user's ONNX file, given the input and outputs of our own networks."""

import json
import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message
from onnx import TensorProto, helper, inliner, version_converter

from featurelab.base.errors import FeaturelabWarning, InputError
from featurelab.base.graph import OPSETS, Graph
from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.extractors.onnx.transformer import channels_first
from featurelab.extractors.runtimes.onnx import open_session

_DEFAULT_SIZE = 224
_MAX_LEADING_TOKENS = 8  # A class token, and registers or a distillation token.
_PIXEL_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.UINT8)


class ImageInput(NamedTuple):
    """How a network takes its images. `side` is None where it takes any size."""

    kind: int
    channels: int
    channels_last: bool
    side: int | None


def read_network(file: Path) -> onnx.ModelProto:
    """Read a network, and no other file, in operators at least as recent as our own."""
    try:
        model = onnx.load_from_string(file.read_bytes())
    except DecodeError as error:
        raise InputError(f"{file} is damaged, or isn't an ONNX file. Export it again.") from error
    if any(tensor.data_location == TensorProto.EXTERNAL for tensor in _tensors(model)):
        raise InputError(
            f"{file} keeps its weights in another file, which is never read. Export it as one "
            "file: give torch.onnx.export the option external_data=False."
        )
    # Older files list their weights among their inputs.
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    _image_input(file, inputs)
    try:
        model = inliner.inline_local_functions(model) if model.functions else model
        if any(each.version < OPSETS[""] for each in model.opset_import if not each.domain):
            model = version_converter.convert_version(model, OPSETS[""])
    except (RuntimeError, onnx.shape_inference.InferenceError) as error:
        raise InputError(
            f"{file} has operators that can't be brought up to date ({error}). Export it with "
            f"opset {OPSETS['']} or later."
        ) from error
    for node in model.graph.node:  # PyTorch notes the user's own file paths here.
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    return model


def _tensors(message: Message) -> Iterator[TensorProto]:
    """Yield every tensor, however deep in a function, an attribute or a branch it lies."""
    if isinstance(message, TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if isinstance(value, Message) else value:
                yield from _tensors(part)


def _image_input(file: Path, inputs: Any) -> ImageInput:
    shapes = [[dim.dim_value or None for dim in x.type.tensor_type.shape.dim] for x in inputs]
    if [len(shape) for shape in shapes] == [4] and shapes[0][0] in (None, 1):
        shape, kind = shapes[0][1:], inputs[0].type.tensor_type.elem_type
        last = shape[0] not in (1, 3)
        channels = shape.pop(-1 if last else 0)
        sides = set(shape) - {None}
        if channels in (1, 3) and len(sides) < 2 and kind in _PIXEL_TYPES:
            return ImageInput(kind, channels, last, max(filter(None, sides), default=None))
    raise InputError(
        f"{file} has inputs of shape {shapes}. A backbone has one, of floats or bytes: a square "
        "image with 1 or 3 channels, first or last, in a batch of 1 or of any length."
    )


def input_size(file: Path, size: int | None) -> int:
    """Return the side of the images for a network, which may fix it."""
    model = read_network(file)
    side = _image_input(file, model.graph.input).side
    if side and size not in (None, side):
        raise InputError(
            f"size is {size!r}, but {file} takes only {side} pixels a side. Leave size out, or "
            "export the network at that size."
        )
    first = {node.op_type for node in model.graph.node if model.graph.input[0].name in node.input}
    if model.producer_name == "pytorch" and "Conv" in first and not _statistics(file, model):
        warnings.warn(
            f"{file.name} gets pixels from 0 to 255, and seems not to normalise them. Put the "
            'normalisation inside it, or give it the metadata "mean" and "std".',
            FeaturelabWarning,
            stacklevel=2,
        )
    return Preprocessing(side or (_DEFAULT_SIZE if size is None else size)).size


def _statistics(file: Path, model: onnx.ModelProto) -> list[np.ndarray]:
    """Return the mean and deviation that the file's metadata asks for, or nothing."""
    given = {entry.key: entry.value for entry in model.metadata_props}
    if not given.keys() & {"mean", "std"}:
        return []
    shape = (_image_input(file, model.graph.input).channels,)
    try:
        pair = [np.array(json.loads(given[key]), float) for key in ("mean", "std")]
        if not np.isfinite(pair[0] + pair[1]).all() or (pair[1] <= 0).any():
            raise ValueError
        return [255 * np.broadcast_to(values, shape)[:, None, None] for values in pair]
    except (KeyError, ValueError, TypeError) as error:
        raise InputError(
            f"The metadata of {file} has mean {given.get('mean')!r} and std {given.get('std')!r}. "
            'Give both, on a scale from 0 to 1, with a number a channel: "[0.5, 0.5, 0.5]".'
        ) from error


def import_stages(file: Path, size: int) -> onnx.ModelProto:
    """Return a graph from "planes" to one map for each of the file's outputs, channels first."""
    model, graph = read_network(file), Graph()
    takes = _image_input(file, model.graph.input)
    shapes = _output_shapes(file, model, takes, size)
    x = graph.input("planes", TensorProto.FLOAT, ["batch", 3, size, size])
    if takes.channels == 1:
        x = graph.add("ReduceMean", x, axes=[1])
    if statistics := _statistics(file, model):
        mean, deviation = map(graph.constant, statistics)
        x = graph.add("Div", graph.add("Sub", x, mean), deviation)
    if takes.channels_last:
        x = graph.add("Transpose", x, perm=[0, 2, 3, 1])
    graph.embed(model, graph.add("Cast", x, to=takes.kind))
    for number, (output, shape) in enumerate(zip(model.graph.output, shapes, strict=True), 1):
        x = graph.add("Cast", output.name, to=TensorProto.FLOAT)
        if not (stage := _as_map(graph, x, shape, takes.channels_last)):
            raise InputError(
                f"Output {number} of {file} has shape {shape} for one image. Each must be a batch "
                "of vectors, of maps, or of tokens that end with a square of patches."
            )
        graph.output(f"stage{number}", *stage)
    return graph.finish()


def _output_shapes(file: Path, model: onnx.ModelProto, takes: ImageInput, size: int) -> list[tuple]:
    """Run the network once, since a file needn't declare its shapes."""
    shape = (size, size, takes.channels) if takes.channels_last else (takes.channels, size, size)
    image = np.zeros((1, *shape), helper.tensor_dtype_to_np_dtype(takes.kind))
    try:
        session = open_session(model.SerializeToString())
        return [x.shape for x in session.run(None, {model.graph.input[0].name: image})]
    except Exception as error:  # ONNX Runtime's errors share no class of their own.
        raise InputError(
            f"{file} doesn't run on an image of {size} pixels a side ({str(error).strip()}). Give "
            "the size that it was exported for, and use only ONNX's own operators."
        ) from error


def _as_map(graph: Graph, x: str, shape: tuple, came_last: bool) -> tuple[str, tuple] | None:
    if len(shape) not in (2, 3, 4) or shape[0] != 1 or 0 in shape:
        return None
    if len(shape) == 2:
        return graph.add("Unsqueeze", x, graph.constant([2, 3], np.int64)), (shape[1], 1, 1)
    if len(shape) == 3:
        _, count, width = shape
        side = math.isqrt(count)
        if count - side * side > _MAX_LEADING_TOKENS:
            return None
        bounds = (graph.constant([value], np.int64) for value in (count - side * side, count, 1))
        layout = graph.constant([0, side, side, width], np.int64)
        x = graph.add("Reshape", graph.add("Slice", x, *bounds), layout)
        return channels_first(graph, x), (width, side, side)
    # The two equal sides are the rows and columns. Where that settles nothing, the input does.
    _, first, middle, last = shape
    is_last = came_last if (first == middle) == (middle == last) else first == middle
    return (channels_first(graph, x), (last, first, middle)) if is_last else (x, shape[1:])
