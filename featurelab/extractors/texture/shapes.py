"""Features of a mask: its shape, by IBSI's definitions, and where in the head it lies."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist
from skimage.measure import marching_cubes, mesh_surface_area

from featurelab.datasets.cohorts.regions import Region
from featurelab.datasets.cohorts.scans import bounding_box
from featurelab.extractors.texture.measures import Measures


def shape(mask: np.ndarray, spacing: Sequence[float]) -> Measures:
    """Describe a mask by the mesh of its surface, and by the axes of its voxels."""
    mask = mask[bounding_box(mask)]
    points, faces, *_ = marching_cubes(np.pad(mask, 1), 0.5, spacing=tuple(spacing))
    points = points.astype(float)
    first, second, third = points[faces].swapaxes(0, 1)
    volume = abs((first * np.cross(second, third)).sum()) / 6
    area, hull = mesh_surface_area(points, faces), ConvexHull(points)
    centres = np.argwhere(mask) * spacing
    least, minor, major = np.linalg.eigvalsh(np.cov(centres.T, bias=True)).clip(0)
    return {
        "volume": volume,
        "voxel_volume": len(centres) * float(np.prod(spacing)),
        "surface_area": area,
        "surface_to_volume": area / volume,
        "sphericity": (36 * np.pi * volume**2) ** (1 / 3) / area,
        "maximum_diameter": pdist(points[hull.vertices]).max(),
        "major_axis": 4 * np.sqrt(major),
        "minor_axis": 4 * np.sqrt(minor),
        "least_axis": 4 * np.sqrt(least),
        "elongation": np.sqrt(minor / major) if major else 1.0,
        "flatness": np.sqrt(least / major) if major else 1.0,
        "solidity": volume / hull.volume,
    }


def position(region: Region) -> Measures:
    """Place the lesion's centre in the box of the head, from -1 to 1 along each axis."""
    assert region.lesion is not None
    head = region.head()
    centre = np.argwhere(region.lesion).mean(axis=0) + 0.5
    first, count = region.depth
    sides = (slice(-first, count - first), *bounding_box(head)[1:])
    along, down, across = (
        2 * (c - s.start) / (s.stop - s.start) - 1 for c, s in zip(centre, sides, strict=True)
    )
    return {
        "slice": along,
        "row": down,
        "column": across,
        "off_midline": abs(across),
        "share_of_head": region.lesion.sum() / (head | region.lesion).sum(),
    }
