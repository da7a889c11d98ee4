"""A checkpoint's arrays under timm's names, fitted to a size. Keras is not needed for this."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from featurelab.base.errors import InputError
from featurelab.extractors.backbones.records import find_backbone

NORM_EPSILON = 1e-6
_HEADS = ("classifier.", "fc.", "head.", "AuxLogits.", "embeddings.mask_token")

# From the transformers library's names for DINOv2 to timm's.
_RENAMED = {
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^embeddings\.": "",
    r"^encoder\.layer": "blocks",
    r"^layernorm": "norm",
    r"attention\.attention": "attn",
    r"attention\.output\.dense": "attn.proj",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
}


def residual_keys(prefix: str, norm: str, first: str, second: str, scale: str) -> list[str]:
    """Name the seven arrays of a branch that normalises, projects twice and scales."""
    pairs = [f"{part}.{kind}" for part in (norm, first, second) for kind in ("weight", "bias")]
    return [f"{prefix}.{key}" for key in (*pairs, scale)]


def residual_shapes(width: int, widened: int, mixed: int) -> list[tuple[int, ...]]:
    """Return their shapes. The first projection gives `widened`, and the second takes `mixed`."""
    return [(width,), (width,), (widened, width), (widened,), (width, mixed), (width,), (width,)]


def block_keys(index: int) -> tuple[list[str], list[str]]:
    """Name the arrays of a transformer block's attention, and those of its perceptron."""
    return (
        residual_keys(f"blocks.{index}", "norm1", "attn.qkv", "attn.proj", "ls1.gamma"),
        residual_keys(f"blocks.{index}", "norm2", "mlp.fc1", "mlp.fc2", "ls2.gamma"),
    )


@contextmanager
def checkpoint_arrays(name: str, file: Path, size: int) -> Iterator[dict[str, NDArray]]:
    """Yield a backbone's arrays for the block to take out. One that is left or lacking is refused.

    A deeper network of the same family holds every array of a shallower one.
    """
    from safetensors import SafetensorError, safe_open

    record = find_backbone(name)
    try:
        with safe_open(file, "numpy") as stored:
            keys = [key for key in stored.offset_keys() if not key.startswith(_HEADS)]
            arrays = {key: array for key in keys if (array := stored.get_tensor(key)).ndim}
        if record.patch > 1:
            arrays = _in_timms_names(arrays)
            arrays["pos_embed"] = resample_positions(arrays["pos_embed"], size // record.patch)
        yield arrays
        if arrays:
            raise KeyError(next(iter(arrays)))
    except (SafetensorError, KeyError, ValueError, TypeError) as error:
        raise InputError(
            f"{file} is damaged or doesn't fit {name} ({str(error).splitlines()[0]}). "
            f"Replace it with the published model.safetensors of {record.checkpoint}."
        ) from error


def _in_timms_names(arrays: dict[str, NDArray]) -> dict[str, NDArray]:
    for pattern, replacement in _RENAMED.items():
        arrays = {re.sub(pattern, replacement, key): array for key, array in arrays.items()}
    for key in [key for key in arrays if ".query." in key]:
        parts = [arrays.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        arrays[key.replace("query", "qkv")] = np.concatenate(parts)
    return arrays


def resample_positions(positions: NDArray, side: int) -> NDArray:
    """Resize position embeddings of shape (1, 1 + patches, width) to `side` patches a side.

    Pillow's bicubic filter is the antialiased one that timm uses. The class token's is kept.
    """
    old = math.isqrt(positions.shape[1] - 1)
    identity = Image.fromarray(np.eye(old, dtype=np.float32))
    blend = np.asarray(identity.resize((old, side), Image.Resampling.BICUBIC))
    grid = blend @ positions[0, 1:].reshape(old, old, -1)
    grid = blend @ grid.reshape(old, -1)
    return np.concatenate([positions[0, :1], grid.reshape(side * side, -1)])[None]
