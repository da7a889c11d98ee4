"""One pass over the pixels, which proves them readable and leaves a signature of each slice."""

from collections.abc import Iterator
from itertools import chain, compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from featurelab.base.cache.keys import hash_values
from featurelab.base.cache.pieces import PieceStore
from featurelab.base.progress import progress_bar
from featurelab.base.threads import worker_threads
from featurelab.datasets.copies.signatures import SIGNATURE, SIGNATURE_VERSION, signature
from featurelab.datasets.scans.assembly import Assembly, File, read_part
from featurelab.datasets.scans.discovery import Log
from featurelab.datasets.scans.formats import UnreadableImageError, reading
from featurelab.datasets.scans.formats.common import MASKS, Header
from featurelab.datasets.scans.intensity import find_window, to_uint8
from featurelab.datasets.scans.pixels import square_pixels
from featurelab.datasets.scans.references import Window, content_key
from featurelab.datasets.scans.stacks import Stack

_FACTS = [("shape", "i4", 3), ("window", "f8", 2), ("deep", "?"), ("padded", "?"), ("mask", "?")]
_ROW = np.dtype([("signature", SIGNATURE), *_FACTS])
_FOLDER = f"survey-3-{SIGNATURE_VERSION}"
_CHUNK = 1024
_MAX_MASK_VALUE = 8


class Slice(NamedTuple):
    """One image, before it has a group."""

    header: Header
    index_in_file: int | None
    assembly: Assembly
    place: int  # In the assembly's values.
    volume: Stack
    window: Window | None
    deep: bool  # It has more than 8 bits, and so is scaled.
    padded: bool  # Its volume has pixels with DICOM's padding value.
    shape: tuple[int, ...]  # The height, width and channels of its pixels.

    @property
    def name(self) -> str:
        index = self.index_in_file
        return self.header.name if index is None else f"{self.header.name}#{index}"

    @property
    def key(self) -> str:
        return content_key(self.assembly.digest, self.index_in_file, self.window)

    @property
    def stack(self) -> str:
        """The name of its picture, file of volumes or series."""
        return self.volume.name

    @property
    def sequence(self) -> str:
        return self.volume.sequence


class _Job:
    """A stack with the hashes of its files, and then a row for each of its slices."""

    def __init__(self, stack: Stack, files: dict[Path, File]) -> None:
        self.stack, self.files = stack, files
        self.failures: dict[str, str] = {}
        self.rows = np.empty(0, _ROW)
        for header in stack.headers:
            try:
                files[header.path] = files.get(header.path) or File.at(header.path)
            except UnreadableImageError as error:
                self.failures[header.name] = error.reason
        self._list_slices()

    def _list_slices(self) -> None:
        rest = self.stack.without(self.failures) if self.failures else self.stack
        self.stack, self.slices = rest or self.stack, rest.slices(self.files) if rest else []

    def row_keys(self) -> list[str]:
        sources = "".join(f"{assembly.digest} {index} " for _, index, assembly, _ in self.slices)
        whole = hash_values(sources.encode())
        return [content_key(whole, row) for row in range(len(self.slices))]

    def inspect(self) -> None:
        """Decode the files, and forget those that fail."""
        decoded = self._decode()
        self._list_slices()
        assemblies = dict.fromkeys(assembly for _, _, assembly, _ in self.slices)
        volumes = {a: a.build(lambda part: decoded[part.file.path]) for a in assemblies}
        self.rows, window = np.zeros(len(self.slices), _ROW), None
        if len(self.slices) > 1:
            values = np.concatenate([volume.ravel(order="K") for volume in volumes.values()])
            self.rows["mask"] = _is_mask(values)
            window = None if values.dtype == np.uint8 else find_window(values)
        self.rows["window"] = window or np.nan
        if any(header.padded for header in self.stack.headers):
            self.rows["padded"] = any(np.isnan(volume).any() for volume in volumes.values())
        for row, (_, _, assembly, place) in zip(self.rows, self.slices, strict=True):
            plane = volumes[assembly][place]
            pixels = square_pixels(to_uint8(plane, window), assembly.aspect)
            row["signature"], row["shape"] = signature(pixels), np.atleast_3d(pixels).shape
            row["deep"] = window is not None or plane.dtype != np.uint8

    def _decode(self) -> dict[Path, np.ndarray]:
        decoded, names = {}, {header.path: header.name for header in self.stack.headers}
        for assembly in dict.fromkeys(assembly for _, _, assembly, _ in self.slices):
            for part in assembly.parts:
                path = part.file.path
                if path in decoded or names[path] in self.failures:
                    continue
                try:
                    with reading(path):
                        self.stack.check_size()
                    decoded[path] = read_part(part)
                except UnreadableImageError as error:
                    self.failures[names[path]] = error.reason
        return decoded

    def surveyed(self) -> list[Slice]:
        low, high = self.rows["window"][0].tolist()
        window = None if np.isnan(low) else (low, high)
        deep, padded, shapes = (self.rows[name].tolist() for name in ("deep", "padded", "shape"))
        return [
            Slice(*found, self.stack, window, deep[row], padded[row], tuple(shapes[row]))
            for row, found in enumerate(self.slices)
        ]


def survey(
    stacks: list[Stack], log: Log, keep: slice, store: str | Path | None, verbose: bool
) -> tuple[list[Slice], np.ndarray]:
    """Return the slices that are worth using, and their signatures."""
    cache = None if store is None else PieceStore(Path(store) / _FOLDER)
    total = sum(map(len, stacks))
    slices: list[Slice] = []
    signatures = bytearray()  # It grows in place, where joining arrays would hold all twice.
    jobs_at_once = 1 if len(stacks) < 2 else None  # Counting the cores takes a slow import.
    with (
        worker_threads(jobs_at_once) as pool,
        progress_bar("Checking images", total, verbose) as advance,
    ):
        for chunk in _chunks(stacks):
            files: dict[Path, File] = {}
            jobs = [_Job(stack, files) for stack in chunk]
            missing = _read_cached(jobs, cache) if cache else jobs
            list(pool.map(_Job.inspect, missing))
            if cache and missing:
                rows = np.concatenate([job.rows for job in missing])
                cache.write([key for job in missing for key in job.row_keys()], _as_bytes(rows))
            for job in jobs:
                log.unreadable.update(job.failures)
                for item, row in _worth_using(job, keep, log):
                    signatures += job.rows["signature"][row].tobytes()
                    slices.append(item)
            advance(sum(map(len, chunk)))
    return slices, np.frombuffer(signatures, SIGNATURE)


def _chunks(stacks: list[Stack]) -> Iterator[list[Stack]]:
    start = count = 0
    for stop, stack in enumerate(stacks, 1):
        count += len(stack)
        if count >= _CHUNK or stop == len(stacks):
            yield stacks[start:stop]
            start, count = stop, 0


def _as_bytes(rows: np.ndarray) -> np.ndarray:
    return rows.view(np.uint8).reshape(-1, _ROW.itemsize)


def _read_cached(jobs: list[_Job], cache: PieceStore) -> list[_Job]:
    """Give each job its stored rows, and return the jobs that lack any."""
    keys = [job.row_keys() for job in jobs]
    ends = np.cumsum([len(job_keys) for job_keys in keys])
    rows = np.zeros(ends[-1], _ROW)
    found = cache.read(list(chain.from_iterable(keys)), _as_bytes(rows))
    for job, stored in zip(jobs, np.split(rows, ends[:-1]), strict=True):
        job.rows = stored
    return list(compress(jobs, (not stored.all() for stored in np.split(found, ends[:-1]))))


def _worth_using(job: _Job, keep: slice, log: Log) -> Iterator[tuple[Slice, int]]:
    if not job.slices:
        return
    slices, header = job.surveyed(), job.stack.header
    if len(slices) == 1 or (header.format == "pictures" and header.slices == 1):
        # A picture in a file of its own is the user's choice, blank or not.
        yield from zip(slices, range(len(slices)), strict=True)
    elif job.rows["mask"][0]:
        log.skipped[MASKS].append(slices[0].stack)
    else:
        blank = _are_blank(job.rows["signature"]["thumbnail"])
        for index in range(len(slices))[keep]:
            if blank[index]:
                log.skipped["blank slice(s)"].append(slices[index].name)
            else:
                yield slices[index], index


def _is_mask(values: np.ndarray) -> bool:
    """Tell whether a volume holds only 0 and 1 or 255, or a few small labels among zeros."""
    top = values.max()
    if not (values.min() == 0 and (1 <= top <= _MAX_MASK_VALUE or top == 255)):
        return False
    marked = values[values > 0]
    if marked.min() == top or top == 255:
        return bool(marked.min() == top)
    return len(marked) < len(values) / 2 and bool((marked % 1 == 0).all())


def _are_blank(thumbnails: np.ndarray) -> np.ndarray:
    """Find the slices of a volume in which next to nothing rises above its background.

    Thumbnails have averaged most noise away; what is left is measured on the quietest slice.
    """
    values = thumbnails.astype(np.int16)
    background, top = np.percentile(values, (5, 99.9))
    noise = np.median(np.abs(np.diff(values)), axis=(1, 2)).min()
    content = (values > background + max(0.1 * (top - background), 8 * noise)).mean(axis=(1, 2))
    blank = content < 0.005
    # With no slice to stand out there is no background to judge by, so only flat ones go.
    return np.ptp(values, axis=(1, 2)) == 0 if blank.all() else blank
