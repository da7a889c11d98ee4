"""DICOM files, single-frame or multi-frame."""

import re
import struct
import zlib
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pydicom
from pydicom import uid
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels import apply_color_lut, apply_modality_lut, pixel_array

from featurelab.datasets.scans.formats.common import MASKS, MAX_BYTES, Header, Volume, check_size

_LOCALISER = re.compile(r"locali[sz]er|scout|survey|topogram|3.?pl(ane)?.?loc", re.IGNORECASE)
_REPORT = re.compile(r"report|screen.?save|patient.?protocol", re.IGNORECASE)
_SCANNER = ("Manufacturer", "ManufacturerModelName", "MagneticFieldStrength")
_ROWS_AND_COLUMNS = 0x00280011
_DEFLATED = uid.DeflatedExplicitVRLittleEndian.encode()
_BLOCK_BYTES = 1 << 16  # Deflate unpacks to at most about a thousand times its size.
# pydicom would try GDCM first, which prints its complaints itself. Lossless JPEG needs it.
_DECODERS = {
    uid.JPEGBaseline8Bit: "pillow",
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "pylibjpeg"),
}


def describe(path: Path) -> Header:
    """Read the tags that say whose scan this is, and where it lies in its series."""
    data = _read(path, stop_before_pixels=True)
    header = Header(
        path,
        "dicom",
        patient=_text(data, "PatientID"),
        accession=_text(data, "AccessionNumber"),
        series=_text(data, "SeriesInstanceUID"),
        series_number=_text(data, "SeriesNumber"),
        description=_text(data, "SeriesDescription") or _text(data, "ProtocolName"),
        scanner=" ".join(_text(data, keyword) for keyword in _SCANNER).strip(),
        skipped_as=_skipped_as(data),
    )
    if not header.skipped_as:
        header.slices, header.shape = _frames(data), (data.Rows, data.Columns)
        header.position = (_depth(data), float(data.get("InstanceNumber") or 0))
    return header


def decode(path: Path) -> Volume:
    """Return the frames in the modality's units, with high values bright."""
    data = _read(path)
    frames = _frames(data)
    if "TransferSyntaxUID" not in data.file_meta:
        implicit = data.original_encoding[0]
        data.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        )
    plugin = _DECODERS.get(data.file_meta.TransferSyntaxUID, "")
    values = pixel_array(data, decoding_plugin=plugin, allow_excess_frames=False)
    values = values if frames > 1 else values[None]
    if data.PhotometricInterpretation == "PALETTE COLOR":
        values = apply_color_lut(values, data)[..., :3]
    elif values.ndim == 3:
        values = np.stack([_rescale(frame, data, index) for index, frame in enumerate(values)])
    if data.PhotometricInterpretation == "MONOCHROME1":
        values = 255 - values if values.dtype == np.uint8 else -values.astype(np.float32)
    return Volume(values, _aspect(data))


def _read(path: Path, stop_before_pixels: bool = False) -> pydicom.FileDataset:
    with path.open("rb") as file:
        if _DEFLATED in file.read(_BLOCK_BYTES):
            _check_deflated(file)
        file.seek(0)
        return pydicom.dcmread(file, stop_before_pixels=stop_before_pixels, force=True)


def _check_deflated(file: BinaryIO) -> None:
    """Measure a file a block at a time, since pydicom unpacks all of it even for its header."""
    file.seek(0)
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
        return
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    while not inflater.eof and (packed := file.read(_BLOCK_BYTES)):
        block = inflater.decompress(packed)
        if not size:
            with suppress(EOFError, OSError, struct.error):  # The tags may outrun the block.
                tags = read_dataset(BytesIO(block), False, True, stop_when=_past_size)
                if tags.get("Columns"):
                    _frames(tags)
        size += len(block)
        if size > MAX_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES:,} bytes")


def _past_size(tag: int, *_: object) -> bool:
    return tag > _ROWS_AND_COLUMNS


def _text(data: pydicom.Dataset, keyword: str) -> str:
    value = data.get(keyword)
    return "" if value is None else str(value).strip()


def _skipped_as(data: pydicom.Dataset) -> str:
    kind = data.get("SOPClassUID") or data.file_meta.get("MediaStorageSOPClassUID")
    modality, description = _text(data, "Modality"), _text(data, "SeriesDescription")
    if modality in ("SEG", "RTSTRUCT"):
        return MASKS
    # An image with no size is a damaged file, which mustn't pass for a report.
    whole = kind and (kind.type or "SOPInstanceUID" in data)
    no_image = "Rows" not in data and whole and "Image Storage" not in kind.name
    if no_image or modality in ("SR", "PR", "KO", "DOC", "RTDOSE") or _REPORT.search(description):
        return "report(s) or other DICOM object(s) with no scan"
    if _LOCALISER.search(f"{_text(data, 'ImageType')} {description}"):
        return "localiser(s)"
    return ""


def _frames(data: pydicom.Dataset) -> int:
    if "Rows" not in data:
        raise ValueError("it is cut short, or holds no DICOM image")
    frames = int(data.get("NumberOfFrames") or 1)
    check_size(frames, data.Rows, data.Columns)
    return frames


def _depth(data: pydicom.Dataset) -> float:
    """Return the slice's place along its normal, counted from feet to head where axial."""
    axes, corner = data.get("ImageOrientationPatient"), data.get("ImagePositionPatient")
    if not axes or not corner:
        return 0.0
    return round(float(np.dot(np.cross(axes[:3], axes[3:]), list(corner))), 3)


def _group(data: pydicom.Dataset, keyword: str, frame: int) -> Any:
    """Find the item that holds a frame's tags, which enhanced files nest in sequences."""
    per_frame = data.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1]
    for groups in (*per_frame, *data.get("SharedFunctionalGroupsSequence", [])):
        if groups.get(keyword):
            return groups[keyword][0]
    return data


def _rescale(values: np.ndarray, data: pydicom.Dataset, frame: int) -> np.ndarray:
    tags = _group(data, "PixelValueTransformationSequence", frame)
    if tags.get("ModalityLUTSequence"):
        return apply_modality_lut(values, tags)
    slope = float(tags.get("RescaleSlope") or 1)
    intercept = float(tags.get("RescaleIntercept") or 0)
    return values if (slope, intercept) == (1, 0) else values.astype(np.float32) * slope + intercept


def _aspect(data: pydicom.Dataset) -> float:
    spacing = (
        _group(data, "PixelMeasuresSequence", 0).get("PixelSpacing")
        or data.get("ImagerPixelSpacing")
        or data.get("PixelAspectRatio")
    )
    return float(spacing[0] / spacing[1]) if np.size(spacing) == 2 and all(spacing) else 1.0
