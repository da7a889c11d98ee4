"""What DICOM says of each frame: where it lies, and how it was acquired."""

import warnings
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

import numpy as np
from pydicom import Dataset

from featurelab.datasets.scans.formats.common import Acquisition, Frame
from featurelab.datasets.scans.geometry import LPS_TO_RAS

_LEAST, _MOST = 1e-6, 1e9
_COMPONENTS = ({"P", "PHASE"}, {"R", "REAL"}, {"I", "IMAGINARY"}, {"ADC"})


class Mosaic(NamedTuple):
    """A Siemens picture of `side` by `side` tiles, of which the first are the slices."""

    side: int
    frames: tuple[Frame, ...]


def frame_tags(data: Dataset, keyword: str, frame: int) -> Dataset:
    """Find the item that holds a frame's tags, which enhanced files nest in sequences."""
    per_frame = data.get("PerFrameFunctionalGroupsSequence") or ()
    shared = data.get("SharedFunctionalGroupsSequence") or ()
    for groups in [per_frame[frame], *shared] if frame < len(per_frame) else shared:
        if groups.get(keyword):
            return groups[keyword][0]
    return data


def text(data: Dataset, keyword: str) -> str:
    """Return a tag as text, or "" if it is absent."""
    value = data.get(keyword)
    return "" if value is None else str(value).strip()


def numbers(data: Dataset, keyword: str, count: int) -> np.ndarray | None:
    """Return a tag's values, or None unless it has `count` that could be measurements."""
    try:
        values = np.array(data.get(keyword), dtype=float).ravel()
    except (TypeError, ValueError):  # Anonymisers leave words in tags that the pixels don't need.
        return None
    return values if len(values) == count and (np.abs(values) < _MOST).all() else None


def number(data: Dataset, *keywords: str) -> float:
    """Return the first of these tags that holds one number other than 0, or else 0."""
    found = (numbers(data, keyword, 1) for keyword in keywords if keyword in data)
    return next((float(value[0]) for value in found if value is not None and value[0]), 0.0)


def terms(data: Dataset, *keywords: str) -> set[str]:
    """Return the values of tags that each hold one code or several."""
    values = (data.get(keyword) or () for keyword in keywords)
    return {str(term).upper() for v in values for term in ([v] if isinstance(v, str) else v)}


def pixel_spacing(data: Dataset, frame: int = 0) -> np.ndarray:
    """Return the distances between rows and between columns, or at least their ratio."""
    measures = frame_tags(data, "PixelMeasuresSequence", frame)
    places = (measures, "PixelSpacing"), (data, "ImagerPixelSpacing"), (data, "PixelAspectRatio")
    found = (numbers(tags, keyword, 2) for tags, keyword in places)
    return next((pair for pair in found if pair is not None and (pair > _LEAST).all()), np.ones(2))


def read_frame(data: Dataset, frame: int) -> Frame:
    """Describe one frame. A file with frames but no tags for each gives them no positions."""

    def tags(keyword: str) -> Dataset:
        return frame_tags(data, f"{keyword}Sequence", frame)

    steps, origin = (), ()
    cosines = numbers(tags("PlaneOrientation"), "ImageOrientationPatient", 6)
    if cosines is not None and np.linalg.norm(np.cross(cosines[:3], cosines[3:])) > 0.5:
        down_then_across = cosines.reshape(2, 3)[::-1] * pixel_spacing(data, frame)[:, None]
        steps = tuple((down_then_across * LPS_TO_RAS).ravel().tolist())
        if (corner := numbers(tags("PlanePosition"), "ImagePositionPatient", 3)) is not None:
            origin = tuple((corner * LPS_TO_RAS).tolist())
    gap = abs(number(tags("PixelMeasures"), "SpacingBetweenSlices", "SliceThickness"))
    thickness = gap if gap > _LEAST else 1.0

    echo = number(tags("MREcho"), "EffectiveEchoTime", "EchoTime")
    weighting = number(tags("MRDiffusion"), "DiffusionBValue")
    keywords = "FrameType", "ImageType", "AcquisitionContrast", "ComplexImageComponent"
    found = terms(tags("MRImageFrameType"), *keywords) | terms(data, "ScanningSequence")
    found |= terms(data, "EchoPulseSequence") | ({"DIFFUSION"} if weighting > 0 else set())
    found |= {"EP"} if data.get("EchoPlanarPulseSequence") == "YES" else set()
    agents = data.get("ContrastBolusAgentSequence") or ()
    acquisition = Acquisition(
        number(tags("MRTimingAndRelatedParameters"), "RepetitionTime"),
        echo,
        number(tags("MRModifier"), "InversionTimes", "InversionTime"),
        frozenset(found),
        text(data, "ContrastBolusAgent") or "".join(text(a, "CodeMeaning") for a in agents),
    )
    kind = (
        next((rank for rank, names in enumerate(_COMPONENTS, 1) if names & found), 0),
        echo,
        number(data, "EchoNumbers"),
        weighting,
        number(tags("FrameContent"), "TemporalPositionIndex", "TemporalPositionIdentifier"),
    )
    return Frame(steps, origin, thickness, acquisition, kind)


@cache
def _siemens() -> ModuleType:
    """Return nibabel's reader of Siemens's private header, which warns as it is imported."""
    with warnings.catch_warnings(action="ignore"):
        return import_module("nibabel.nicom.dicomwrappers")


def read_mosaic(data: Dataset) -> Mosaic | None:
    """Describe the tiles of a mosaic, or return None for any other file."""
    if "MOSAIC" not in terms(data, "ImageType"):
        return None
    whole, wrapper = read_frame(data, 0), _siemens().wrapper_from_data(data)
    if wrapper.is_mosaic and whole.origin and "PixelSpacing" in data:
        step = np.asarray(wrapper.slice_normal) * whole.thickness
        places = wrapper.image_position + np.outer(np.arange(wrapper.n_mosaic), step)
        origins = map(tuple, (places * LPS_TO_RAS).tolist())
        return Mosaic(wrapper.mosaic_size, tuple(whole._replace(origin=o) for o in origins))
    # Without Siemens's private header the tiles' size is known, but not where each one lies.
    matrix = numbers(data, "AcquisitionMatrix", 4)
    tile = 0 if matrix is None else int(matrix.max())
    side, rest = divmod(max(data.Rows, data.Columns), tile or 1)
    if not tile or rest or data.Rows % side or data.Columns % side:
        raise ValueError("it is a mosaic that doesn't say how many slices it holds")
    return Mosaic(side, (whole._replace(origin=()),) * side**2)
