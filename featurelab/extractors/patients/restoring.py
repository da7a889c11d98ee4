"""Computing a saved model's features for new patients, with no scikit-learn and no pickle."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from featurelab.base.checks import check_count, require
from featurelab.base.errors import InputError
from featurelab.base.threads import worker_threads
from featurelab.datasets.cohorts.scans import PatientScans
from featurelab.datasets.scans.formats.common import MAX_SLICES
from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.extractors.attention.pooling import AttentionPool
from featurelab.extractors.patients.bags import pool_bag, slices_of
from featurelab.extractors.patients.crops import Cropping, LesionPooling, Network, split_maps
from featurelab.extractors.patients.rows import Part, Patient, describe_all
from featurelab.extractors.runtimes.decoders import read_square
from featurelab.extractors.runtimes.onnx import open_session, run_image

Features = Callable[[Sequence[PatientScans]], np.ndarray]


def restore_features(settings: Mapping[str, Any], network: bytes | None) -> Features:
    """Return the function that an extractor's `transform` was, from what its `saved` returned."""
    try:
        return _KINDS[settings["kind"]](settings, network)
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise InputError(
            f"The model's settings for its features are damaged ({error}), or come from a later "
            "featurelab; upgrade featurelab, or train the model again."
        ) from None


def _described(parts: Sequence[Part], masked: bool) -> Features:
    return lambda patients: describe_all(parts, [Patient(p, masked) for p in patients], keep=False)


def _texture(settings: Mapping[str, Any], network: bytes | None) -> Features:
    from featurelab.extractors.texture.families import texture_parts

    options = (settings[name] for name in ("sequences", "families", "bins", "normalize"))
    return _described(texture_parts(*options), bool(settings["masked"]))


def _lesion(settings: Mapping[str, Any], network: bytes | None) -> Features:
    cropping = Cropping(**settings["cropping"])
    require("n_slices", cropping.n_slices, cropping.n_slices <= MAX_SLICES, f"at most {MAX_SLICES}")
    run, shapes = _open(network, cropping.size, settings["shapes"]), settings["shapes"]
    pooling = LesionPooling(cropping, shapes, run, [""] * sum(shape[2] for shape in shapes))
    return _described([Part(str(name), pooling) for name in settings["sequences"]], masked=True)


def _attention(settings: Mapping[str, Any], network: bytes | None) -> Features:
    steps, shapes = Preprocessing(settings["size"]), settings["shapes"]
    run = _open(network, steps.size, shapes)
    views = {
        str(view): [_pool(arrays, shape[2]) for arrays, shape in zip(pools, shapes, strict=True)]
        for view, pools in settings["views"]
    }

    def describe(patient: PatientScans, view: str) -> np.ndarray:
        with worker_threads() as pool:
            outputs = pool.map(
                lambda image: run(read_square(image, steps)), slices_of(patient, view)
            )
            maps = [split_maps(output, shapes) for output in outputs]
        return pool_bag(views[view], list(map(np.hstack, zip(*maps, strict=True))) or None)

    return lambda patients: np.array([np.hstack([describe(p, v) for v in views]) for p in patients])


def _pool(arrays: Sequence[Any], channels: int) -> AttentionPool:
    centre, scale, queries = (np.array(each, np.float32) for each in arrays)
    queries = queries.reshape(-1, channels)
    unused = np.zeros((*queries.shape, 1), np.float32)
    return AttentionPool(centre.reshape(channels), scale.reshape(channels), queries, unused)


def _open(network: bytes | None, size: int, shapes: Sequence[Sequence[int]]) -> Network:
    """Open the network, and check that it is the one that the settings describe."""
    if network is None:
        raise ValueError("the network is missing")
    session, width = open_session(network, batch=1), 0
    for rows, columns, channels in shapes:
        for count in (rows, columns, channels):
            check_count("a map's side", count, 1)
        width += rows * columns * channels
    found = session.get_inputs()[0].shape[1:], session.get_outputs()[0].shape[1:]
    if found != ([Preprocessing(size).size, size, 3], [width]):
        raise ValueError("the network has another shape")
    return lambda pixels: run_image(session, pixels)[0]


_KINDS = {"texture": _texture, "lesion": _lesion, "attention": _attention}
