"""Networks from `keras.applications`: the last map at each resolution is a stage."""

from pathlib import Path

import keras

from featurelab.extractors.backbones.blocks import Tensor
from featurelab.extractors.backbones.records import BackboneUnavailableError


def build(pixels: Tensor, module: str, name: str, weights: Path | None) -> list[Tensor]:
    """Return the stages, with the network's own preprocessing and weights."""
    package = getattr(keras.applications, module)
    x = package.preprocess_input(pixels)
    try:
        model = getattr(package, name)(
            include_top=False, input_tensor=x, weights=str(weights or "imagenet")
        )
    except Exception as error:  # Keras reports a failed download as a plain Exception.
        if weights or type(error) is not Exception:
            raise
        raise BackboneUnavailableError(
            f"Can't download Keras's weights for {name}. Connect to the network, or copy its "
            f'"notop" weights file into a folder as {module}.h5 and set FEATURELAB_WEIGHTS to that '
            "folder."
        ) from error
    # Padding makes a resolution of its own, and a shortcut's convolution is only half a block.
    kinds = (keras.layers.Activation, keras.layers.ReLU, keras.layers.Add, keras.layers.Concatenate)
    maps = [
        layer.output
        for layer in model.layers
        if isinstance(layer, kinds) or getattr(layer, "activation", None) is keras.activations.relu
    ]
    return list({stage.shape[1]: stage for stage in [*maps, model.output]}.values())
