"""Finding a backbone's weights: in the user's folder, the download cache or the hub."""

import errno
import os
from pathlib import Path

from featurelab.base.errors import WriteError
from featurelab.extractors.backbones.records import BackboneUnavailableError, find_backbone
from featurelab.extractors.quiet import silenced

_FILE = "model.safetensors"
_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES)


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
    raise BackboneUnavailableError(
        f"{place} has no weights for {name}. Name the weights file, or a folder that holds "
        f"{' or '.join(names)}."
    )


def _download(checkpoint: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub as hub

    repository = "facebook/dinov2-base" if "vit_base" in checkpoint else f"timm/{checkpoint}"
    cached = hub.try_to_load_from_cache(repository, _FILE)
    if isinstance(cached, str):
        return Path(cached)
    try:
        with silenced():  # It logs each retry.
            # One plain request first: with no network, the download retries for half a minute.
            hub.get_hf_file_metadata(hub.hf_hub_url(repository, _FILE), token=False)
            return Path(hub.hf_hub_download(repository, _FILE, token=False))
    except Exception as error:  # The hub's client passes on the errors of several libraries.
        if isinstance(error, OSError) and error.errno in _UNWRITABLE:
            raise WriteError(
                f"Can't write the weights to {hub.constants.HF_HUB_CACHE}: {error.strerror}. Free "
                "some space, or point HF_HOME at a folder that you can write to."
            ) from error
        raise BackboneUnavailableError(
            f"Can't download the weights {repository} ({type(error).__name__}). Connect to the "
            f"network, or copy https://huggingface.co/{repository}/resolve/main/{_FILE} into a "
            f"folder as {checkpoint}.safetensors and set FEATURELAB_WEIGHTS to that folder."
        ) from error
