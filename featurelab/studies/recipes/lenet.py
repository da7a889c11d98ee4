"""LeNet-5, the one comparison network that has no pretrained weights."""

from typing import Any

from featurelab.extractors.quiet import import_keras

LENET = "lenet5"


def lenet5(seed: int) -> Any:
    """Return its layers up to the 84 features, with random weights, for 32-pixel grey images."""
    keras = import_keras()
    layers = keras.layers

    def start(layer: int) -> dict[str, Any]:
        return {
            "activation": "tanh",
            "kernel_initializer": keras.initializers.GlorotUniform(seed + layer),
        }

    pixels = keras.Input((32, 32, 1))
    x = layers.Rescaling(1 / 255)(pixels)
    for number, filters in enumerate((6, 16)):
        x = layers.AveragePooling2D(2)(layers.Conv2D(filters, 5, **start(number))(x))
    for number, (filters, side) in enumerate([(120, 5), (84, 1)], 2):
        x = layers.Conv2D(filters, side, **start(number))(x)
    return keras.Model(pixels, x, name=LENET)
