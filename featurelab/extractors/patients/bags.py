"""Attention over every position of every slice of a scan, which together are one bag."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from featurelab.datasets.cohorts.scans import PatientScans
from featurelab.datasets.scans.references import ImageRef
from featurelab.extractors.attention.pooling import AttentionPool

#: Joins the names of sequences that the network sees together, as the colours of one picture.
TOGETHER = "+"


def slices_of(patient: PatientScans, view: str) -> list[ImageRef]:
    """Return what the network sees of one sequence, or of a picture's three. It may be nothing."""
    whole = view == TOGETHER.join(patient.layout.channels)
    if (scan := patient.scans.get(patient.layout.channels[0] if whole else view)) is None:
        return []
    if whole or scan.channel is None:
        return list(scan.images)
    return [replace(image, channel=scan.channel) for image in scan.images]


def as_record(positions: np.ndarray) -> dict[str, np.ndarray]:
    """Present (channels, positions) as the record of one image, which is what a pool takes."""
    ones = np.ones((1, len(positions)), np.float32)
    return {"codes": positions[None], "step": ones, "mean": 0 * ones}


def stored_positions(records: np.ndarray) -> np.ndarray:
    """Decode the stored maps of a bag's slices into (channels, positions)."""
    positions = np.multiply(
        records["codes"].swapaxes(0, 1), records["step"].T[..., None], order="C"
    )
    positions += records["mean"].T[..., None]
    return positions.reshape(len(positions), -1)


def pool_bag(pools: Sequence[AttentionPool], stages: Sequence[np.ndarray] | None) -> np.ndarray:
    """Return each query's average of each standardised channel, or NaN for a missing scan."""
    if stages is None:
        return np.full(sum(pool.queries.size for pool in pools), np.nan, np.float32)
    pairs = zip(pools, map(as_record, stages), strict=True)
    return np.concatenate([pool.forward(record).pooled.ravel() for pool, record in pairs])
