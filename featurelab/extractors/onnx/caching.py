"""Exported graphs kept on disk, so that Keras loads only on a network's first use."""

from collections.abc import Callable
from typing import Any

from featurelab.base.atomic import atomic_file
from featurelab.base.cache.keys import hash_values
from featurelab.base.cache.locations import cache_folder


def cached_bytes(key: str, suffix: str, make: Callable[[], bytes]) -> bytes:
    """Return what `make` gives, unless an intact copy is cached under `key`."""
    # Each is named by its own hash, since a graph with a flipped bit in its weights would load.
    folder = cache_folder() / "graphs" / key
    for path in folder.glob(f"*{suffix}"):
        content = path.read_bytes()
        if hash_values(content) == path.stem:
            return content
        path.unlink(missing_ok=True)
    content = make()
    with atomic_file(folder / f"{hash_values(content)}{suffix}") as temporary:
        temporary.write_bytes(content)
    return content


def exported(model: Any) -> bytes:
    """Return the ONNX graph of a Keras model's stages."""
    from featurelab.extractors.onnx.exporting import export_stages

    return export_stages(model).SerializeToString()
