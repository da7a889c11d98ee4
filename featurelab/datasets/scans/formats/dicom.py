"""DICOM files: single frames, multi-frame files, mosaics and segmentations."""

import re
import struct
import zlib
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pydicom
from pydicom import uid
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels import apply_color_lut, apply_modality_lut, pixel_array

from featurelab.datasets.scans.formats.common import (
    MASKS,
    MAX_BYTES,
    SCREENSHOTS,
    Header,
    check_size,
)
from featurelab.datasets.scans.formats.dicom_frames import (
    frame_tags,
    number,
    pixel_spacing,
    read_frame,
    read_mosaic,
    terms,
    text,
)
from featurelab.datasets.scans.formats.dicom_segments import (
    join_segments,
    segmentation_grid,
    whole_organs,
)

_LOCALISER = re.compile(r"locali[sz]er|scout|survey|topogram|3.?pl(ane)?.?loc", re.IGNORECASE)
_REPORT = re.compile(r"report|patient.?protocol", re.IGNORECASE)
_SCREENSHOT = re.compile(r"screen.?(save|shot|capture)", re.IGNORECASE)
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
    """Read the tags that say whose scan this is, and where its frames lie."""
    data = _read(path, stop_before_pixels=True)
    kind = data.get("SOPClassUID") or data.file_meta.get("MediaStorageSOPClassUID") or uid.UID("")
    header = Header(
        path,
        "dicom",
        patient=text(data, "PatientID"),
        issuer=_issuer(data),
        accession=text(data, "AccessionNumber"),
        series=text(data, "SeriesInstanceUID"),
        series_number=text(data, "SeriesNumber"),
        instance=int(number(data, "InstanceNumber")),
        description=text(data, "SeriesDescription") or text(data, "ProtocolName"),
        scanner=" ".join(text(data, keyword) for keyword in _SCANNER).strip(),
        space=text(data, "FrameOfReferenceUID"),
        skipped_as=_skipped_as(data, kind),
    )
    if header.skipped_as == MASKS:
        sources = data.get("ReferencedSeriesSequence") or [data]
        header.segments = tuple(text(series, "SeriesInstanceUID") for series in sources)
        with suppress(ValueError):  # It is a fault only if its mask is wanted, and decoded.
            header.grid = segmentation_grid(data, _count_frames(data))[0]
            header.slices = header.grid.shape[0]
    if header.skipped_as:
        return header
    count, mosaic = _count_frames(data), read_mosaic(data)
    header.frames = mosaic.frames if mosaic else tuple(read_frame(data, i) for i in range(count))
    side, header.slices = mosaic.side if mosaic else 1, len(header.frames)
    grey = text(data, "PhotometricInterpretation").startswith("MONOCHROME")
    header.shape = data.Rows // side, data.Columns // side, 1 if grey else 3
    header.aspect = float(np.divide(*pixel_spacing(data)))
    header.capture = "Secondary Capture" in kind.name and not header.frames[0].steps
    header.padded = bool(_padding(data))
    header.unpacked = bool(mosaic) or (header.padded and data.get("BitsAllocated") == 8)
    return header


def decode(path: Path) -> np.ndarray:
    """Return the frames in the modality's units, with high values bright and padding NaN."""
    data = _read(path)
    count = _count_frames(data)
    if "TransferSyntaxUID" not in data.file_meta:
        implicit = data.original_encoding[0]
        data.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        )
    plugin = _DECODERS.get(data.file_meta.TransferSyntaxUID, "")
    values = pixel_array(data, decoding_plugin=plugin, allow_excess_frames=False)
    values = values if count > 1 else values[None]
    if data.get("Modality") == "SEG":
        return join_segments(data, values)
    if mosaic := read_mosaic(data):
        _, height, width, *channels = values.shape
        tile = height // mosaic.side, width // mosaic.side
        tiles = values.reshape(mosaic.side, tile[0], mosaic.side, tile[1], *channels).swapaxes(1, 2)
        values = tiles.reshape(-1, *tile, *channels)[: len(mosaic.frames)]
    if data.PhotometricInterpretation == "PALETTE COLOR":
        return apply_color_lut(values, data)[..., :3]
    return _intensities(values, data) if values.ndim == 3 else values


def _intensities(stored: np.ndarray, data: pydicom.Dataset) -> np.ndarray:
    values = np.stack([_rescale(frame, data, index) for index, frame in enumerate(stored)])
    if data.PhotometricInterpretation == "MONOCHROME1":
        values = 255 - values if values.dtype == np.uint8 else -values.astype(np.float32)
    if padding := _padding(data):
        black = np.uint8(0) if values.dtype == np.uint8 else np.float32("nan")
        return np.where((stored >= min(padding)) & (stored <= max(padding)), black, values)
    return values


def _padding(data: pydicom.Dataset) -> tuple[int, ...]:
    """Return the ends of the stored values that mean "outside the image", unless that is black."""
    given = (data.get(keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit"))
    ends = np.array([value for value in given if isinstance(value, int)], dtype=int)
    if not ends.any() and (not ends.size or data.PhotometricInterpretation != "MONOCHROME1"):
        return ()
    # Scanners often give the tag the other sign than the pixels have.
    return tuple(ends.astype(np.int16 if data.get("PixelRepresentation") else np.uint16).tolist())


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
                    _count_frames(tags)
        size += len(block)
        if size > MAX_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES:,} bytes")


def _past_size(tag: int, *_: object) -> bool:
    return tag > _ROWS_AND_COLUMNS


def _issuer(data: pydicom.Dataset) -> str:
    qualifiers = data.get("IssuerOfPatientIDQualifiersSequence") or [data]
    return text(data, "IssuerOfPatientID") or text(qualifiers[0], "UniversalEntityID")


def _skipped_as(data: pydicom.Dataset, kind: uid.UID) -> str:
    modality, description = text(data, "Modality"), text(data, "SeriesDescription")
    image_type = terms(data, "ImageType")
    if modality == "SEG":
        only_organs = 0 < len(whole_organs(data)) == len(data.SegmentSequence)
        return "brain mask(s)" if only_organs else MASKS
    if modality == "RTSTRUCT":
        return "radiotherapy outline(s), which aren't read"
    if kind == uid.MRSpectroscopyStorage or "SPECTROSCOPY" in image_type:
        return "spectroscopy file(s)"
    if _SCREENSHOT.search(" ".join([*image_type, description])):
        return SCREENSHOTS
    # An image with no size is a damaged file, which mustn't pass for a report.
    whole = kind and (kind.type or "SOPInstanceUID" in data)
    no_image = "Rows" not in data and whole and "Image Storage" not in kind.name
    if no_image or modality in ("SR", "PR", "KO", "DOC", "RTDOSE") or _REPORT.search(description):
        return "report(s) or other DICOM object(s) with no scan"
    if _LOCALISER.search(" ".join([*image_type, description])):
        return "localiser(s)"
    return ""


def _count_frames(data: pydicom.Dataset) -> int:
    if "Rows" not in data:
        raise ValueError("it is cut short, or holds no DICOM image")
    frames = int(data.get("NumberOfFrames") or 1)
    check_size(frames, data.Rows, data.Columns)
    return frames


def _rescale(values: np.ndarray, data: pydicom.Dataset, frame: int) -> np.ndarray:
    tags = frame_tags(data, "PixelValueTransformationSequence", frame)
    if tags.get("ModalityLUTSequence"):
        return apply_modality_lut(values, tags)
    slope = float(tags.get("RescaleSlope") or 1)
    intercept = float(tags.get("RescaleIntercept") or 0)
    return values if (slope, intercept) == (1, 0) else values.astype(np.float32) * slope + intercept
