"""Finding a backbone's weights: in the user's folder, the download cache or the hub."""

import errno
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from featurelab.base.cache.keys import hash_file
from featurelab.base.errors import InputError, WriteError
from featurelab.extractors.backbones.pins import PINS, repository_of
from featurelab.extractors.backbones.records import BackboneUnavailableError, find_backbone
from featurelab.extractors.quiet import silenced

_FILE = "model.safetensors"
_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES)


def is_onnx(backbone: object) -> bool:
    """Tell the path of an ONNX file from a backbone's name or a Keras model."""
    return isinstance(backbone, str | Path) and Path(backbone).suffix.lower() == ".onnx"


def find_weights(name: str | Path, weights: str | Path | None = None) -> Path | None:
    """Return the file that holds a backbone's weights, or None where Keras fetches its own.

    A connection is opened only when no folder is named and the file was never downloaded. This
    loads no framework, so a command can call it before anything slow.
    """
    if is_onnx(name):
        file = Path(name).expanduser().absolute()
        if not file.is_file():
            raise BackboneUnavailableError(f"There is no file {file}. Give the network's path.")
        return file
    checkpoint = find_backbone(str(name)).checkpoint
    weights = weights or os.environ.get("FEATURELAB_WEIGHTS")
    if not weights:
        return _published(checkpoint) if checkpoint else None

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


def weights_digest(file: Path) -> str:
    """Hash a weights file, once for all the folds that ask while it stays as it is."""
    status = file.stat()
    return _digest(file, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=32)
def _digest(file: Path, *status: int) -> str:
    return hash_file(file)


def _published(checkpoint: str) -> Path:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub as hub
    import huggingface_hub.constants

    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True  # It reads the variable only once.
    repository = repository_of(checkpoint)
    pin = PINS.get(repository)
    cached = hub.try_to_load_from_cache(repository, _FILE, revision=pin and pin.revision)
    file = Path(cached) if isinstance(cached, str) else _download(hub, checkpoint)
    if pin and not pin.sha256.startswith(weights_digest(file)):
        raise InputError(
            f"{file} is not the published file of {repository}, whose SHA-256 is {pin.sha256}. "
            f"Delete {file.parents[2]} to download it again, or name other weights with "
            "FEATURELAB_WEIGHTS."
        )
    return file


def _download(hub: Any, checkpoint: str) -> Path:
    repository = repository_of(checkpoint)
    revision = PINS[repository].revision if repository in PINS else "main"
    try:
        with silenced():  # It logs each retry.
            # One plain request first: with no network, the download retries for half a minute.
            url = hub.hf_hub_url(repository, _FILE, revision=revision)
            hub.get_hf_file_metadata(url, token=False)
            return Path(hub.hf_hub_download(repository, _FILE, revision=revision, token=False))
    except Exception as error:  # The hub's client passes on the errors of several libraries.
        if isinstance(error, OSError) and error.errno in _UNWRITABLE:
            raise WriteError(
                f"Can't write the weights to {hub.constants.HF_HUB_CACHE}: {error.strerror}. Free "
                "some space, or point HF_HOME at a folder that you can write to."
            ) from error
        raise BackboneUnavailableError(
            f"Can't download the weights {repository} ({type(error).__name__}). Connect to the "
            f"network, or copy https://huggingface.co/{repository}/resolve/{revision}/{_FILE} into "
            f"a folder as {checkpoint}.safetensors and set FEATURELAB_WEIGHTS to that folder."
        ) from error
