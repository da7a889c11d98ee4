"""A named backbone as a flat Keras model with pretrained weights."""

from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from featurelab.base.errors import InputError
from featurelab.extractors.backbones.checkpoints import checkpoint_arrays
from featurelab.extractors.backbones.records import Backbone, find_backbone
from featurelab.extractors.backbones.weights import find_weights
from featurelab.extractors.quiet import import_keras, silenced

# From Keras's name for a variable to PyTorch's.
_VARIABLES = {
    "kernel": "weight",
    "bias": "bias",
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def build_backbone(name: str, size: int | None = None, weights: str | Path | None = None) -> Any:
    """Build a backbone with its pretrained weights.

    Parameters
    ----------
    name : str
        A key of `BACKBONES`.
    size : int, optional
        The side of the input; by default, `BACKBONES[name].size`. A transformer's is rounded to
        whole patches.
    weights : str or Path, optional
        A weights file or a folder of them, in place of a download.

    Returns
    -------
    model : keras.Model
        From pixels of shape (batch, size, size, 3), valued 0 to 255, to a list of maps, one a
        stage. No model is nested in it, and `model.get_layer("stage2")` is the second stage.
    """
    record, file = find_backbone(name), find_weights(name, weights)
    keras = import_keras()
    size = record.fitted_size(size)
    with silenced():
        pixels = keras.Input((size, size, 3), name="pixels")
        try:
            stages = _build_stages(keras, record, pixels, file)
            if min(min(stage.shape[1:]) for stage in stages) < 1:
                raise ValueError("a stage is left with no pixels")
        except InputError:
            raise
        except (ValueError, OSError) as error:
            source = "" if record.checkpoint else f" from {file or 'its download'}"
            raise InputError(
                f"Can't build {name} at size {size}{source}: {str(error).splitlines()[0]} "
                f"Use the weights that were published for it, and a size nearer {record.size}."
            ) from error
        outputs = [keras.layers.Identity(name=f"stage{n}")(x) for n, x in enumerate(stages, 1)]
        model = keras.Model(pixels, outputs, name=name)
    if record.checkpoint and file:
        with checkpoint_arrays(name, file, size) as arrays:
            _load_checkpoint(keras, model, arrays)
    return model


def _build_stages(keras: Any, record: Backbone, pixels: Any, file: Path | None) -> list[Any]:
    build = import_module(f"{__package__}.{record.family}").build
    if not record.checkpoint:
        return build(pixels, *record.arguments, file)
    mean, std = np.array(record.mean), np.array(record.std)
    x = keras.layers.Rescaling((1 / (255 * std)).tolist(), (-mean / std).tolist())(pixels)
    return build(x, *record.arguments)


def _load_checkpoint(keras: Any, model: Any, arrays: dict[str, NDArray]) -> None:
    from featurelab.extractors.backbones.blocks import layer_name

    keys = {layer_name(key): key for key in arrays}
    for layer in model.layers:
        depthwise = isinstance(layer, keras.layers.DepthwiseConv2D)
        for variable in layer.weights:
            kind = _VARIABLES.get(variable.name)  # Our own layers name theirs in full.
            array = arrays.pop(keys[f"{layer.name}_{kind}" if kind else variable.name])
            if array.ndim == 4:
                array = array.transpose((2, 3, 0, 1) if depthwise else (2, 3, 1, 0))
            variable.assign(array)
