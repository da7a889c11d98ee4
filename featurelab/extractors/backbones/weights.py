"""Finding a backbone's weights: in the user's folder, the download cache or the hub."""

import os
from pathlib import Path

from featurelab.base.errors import InputError
from featurelab.extractors.backbones.records import find_backbone
from featurelab.extractors.quiet import silenced

_FILE = "model.safetensors"


def find_weights(name: str, weights: str | Path | None = None) -> Path | None:
    """Return the weights file of a named backbone, or None where Keras fetches its own.

    A connection is opened only when no folder is named and the file was never downloaded.
    """
    checkpoint = find_backbone(name).checkpoint
    weights = weights or os.environ.get("FEATURELAB_WEIGHTS")
    if not weights:
        return _download(checkpoint) if checkpoint else None

    place = Path(weights).expanduser().absolute()
    names = (
        [f"{checkpoint}.safetensors", f"{checkpoint}/{_FILE}"]
        if checkpoint
        else [f"{name}.weights.h5", f"{name}.h5"]
    )
    for path in (place, *(place / file for file in names)):
        if path.is_file():
            return path
    raise InputError(
        f"{place} has no weights for {name}. Name the weights file, or a folder that holds "
        f"{' or '.join(names)}."
    )


def _download(checkpoint: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository = f"timm/{checkpoint}"
    cached = try_to_load_from_cache(repository, _FILE)
    if isinstance(cached, str):
        return Path(cached)
    try:
        with silenced():  # It logs each retry.
            return Path(hf_hub_download(repository, _FILE, token=False))
    except Exception as error:  # The hub's client passes on the errors of several libraries.
        raise InputError(
            f"Can't download the weights {repository} ({type(error).__name__}). Connect to the "
            f"network, or copy https://huggingface.co/{repository}/resolve/main/{_FILE} into a "
            f"folder as {checkpoint}.safetensors and set FEATURELAB_WEIGHTS to that folder."
        ) from error
