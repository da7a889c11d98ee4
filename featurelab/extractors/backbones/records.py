"""What ties each backbone to its weights, input size, normalisation and licence."""

from dataclasses import dataclass

from featurelab.base.checks import check_choice, require
from featurelab.base.errors import InputError
from featurelab.datasets.scans.preprocessing import Preprocessing

_MAX_PATCHES = 74  # A side. Attention's memory grows with its fourth power, and here nears 1 GB.


class BackboneUnavailableError(InputError):
    """There is no such network, or its weights don't download or aren't where they should be."""


@dataclass(frozen=True)
class Backbone:
    """A named architecture and the checkpoint that it is built for.

    Attributes
    ----------
    family : str
        The module of this package whose `build` makes the stages.
    arguments : tuple
        What that function takes after the images.
    checkpoint : str or None
        timm's name for the weights, or None where they are Keras's own.
    size : int
        The default side of the images: for a CNN, the one that it was trained on.
    licence : str
        That of the weights, as their publisher gives it.
    mean, std : tuple of float
        Of red, green and blue, on a scale from 0 to 1. Only timm's checkpoints use them.
    patch : int
        The side of a transformer's patches, to a multiple of which every size is rounded.
    """

    family: str
    arguments: tuple
    checkpoint: str | None
    size: int = 224
    licence: str = "apache-2.0"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    patch: int = 1

    def fitted_size(self, size: int | None) -> int:
        """Return the default size, or the nearest to `size` that holds whole patches."""
        size = self.size if size is None else Preprocessing(size).size
        valid = self.patch == 1 or size <= _MAX_PATCHES * self.patch
        require("size", size, valid, f"this transformer at most {_MAX_PATCHES * self.patch}")
        return self.patch * max(1, (size + self.patch // 2) // self.patch)


def _efficientnet(checkpoint: str, size: int, width: float, depth: float) -> Backbone:
    # timm has B6 and B7 only as ports from TensorFlow, with its padding and epsilon.
    return Backbone("efficientnet", (width, depth, checkpoint.startswith("tf_")), checkpoint, size)


def _application(module: str, name: str, size: int = 224) -> Backbone:
    return Backbone("applications", (module, name), None, size, "see keras.applications")


BACKBONES = {
    "efficientnet_b0": _efficientnet("efficientnet_b0.ra_in1k", 224, 1.0, 1.0),
    "efficientnet_b1": _efficientnet("efficientnet_b1.ft_in1k", 224, 1.0, 1.1),
    "efficientnet_b2": _efficientnet("efficientnet_b2.ra_in1k", 256, 1.1, 1.2),
    "efficientnet_b3": _efficientnet("efficientnet_b3.ra2_in1k", 288, 1.2, 1.4),
    "efficientnet_b4": _efficientnet("efficientnet_b4.ra2_in1k", 320, 1.4, 1.8),
    "efficientnet_b5": _efficientnet("efficientnet_b5.sw_in12k_ft_in1k", 448, 1.6, 2.2),
    "efficientnet_b6": _efficientnet("tf_efficientnet_b6.aa_in1k", 528, 1.8, 2.6),
    "efficientnet_b7": _efficientnet("tf_efficientnet_b7.ra_in1k", 600, 2.0, 3.1),
    "resnet18": Backbone("resnet", ((2, 2, 2, 2), False), "resnet18.a1_in1k"),
    "resnet34": Backbone("resnet", ((3, 4, 6, 3), False), "resnet34.a1_in1k"),
    "resnet50": Backbone("resnet", ((3, 4, 6, 3), True), "resnet50.a1_in1k"),
    "resnet101": Backbone("resnet", ((3, 4, 23, 3), True), "resnet101.a1_in1k"),
    "densenet121": Backbone("densenet", ((6, 12, 24, 16),), "densenet121.tv_in1k"),
    "densenet201": Backbone("densenet", ((6, 12, 48, 32),), "densenet201.tv_in1k"),
    "inception_v3": Backbone(
        "inception", (), "inception_v3.tv_in1k", 299, mean=(0.5,) * 3, std=(0.5,) * 3
    ),
    "convnext_tiny": Backbone("convnext", (96, (3, 3, 9, 3)), "convnext_tiny.fb_in22k"),
    "dinov2_small": Backbone("dinov2", (384, 12, 6), "vit_small_patch14_dinov2.lvd142m", patch=14),
    "dinov2_base": Backbone("dinov2", (768, 12, 12), "vit_base_patch14_dinov2.lvd142m", patch=14),
    "vgg16": _application("vgg16", "VGG16"),
    "vgg19": _application("vgg19", "VGG19"),
    "mobilenet_v2": _application("mobilenet_v2", "MobileNetV2"),
    "xception": _application("xception", "Xception", 299),
    "inception_resnet_v2": _application("inception_resnet_v2", "InceptionResNetV2", 299),
}


def find_backbone(name: str) -> Backbone:
    """Return the record of a named backbone."""
    try:
        check_choice("backbone", name, BACKBONES)
    except InputError as error:
        raise BackboneUnavailableError(*error.args) from None
    return BACKBONES[name]
