"""One pass over the pixels, which proves them readable and leaves a signature of each slice."""

from collections.abc import Iterator
from itertools import chain, compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from featurelab.base.cache.keys import hash_file, hash_values
from featurelab.base.cache.pieces import PieceStore
from featurelab.base.errors import InputError
from featurelab.base.progress import progress_bar
from featurelab.base.threads import worker_threads
from featurelab.datasets.copies.signatures import SIGNATURE, SIGNATURE_VERSION, signature
from featurelab.datasets.scans.discovery import Log, Stack
from featurelab.datasets.scans.formats import UnreadableImageError, decode, reading
from featurelab.datasets.scans.formats.common import MASKS, Header, check_size
from featurelab.datasets.scans.intensity import find_window, to_uint8
from featurelab.datasets.scans.pixels import square_pixels
from featurelab.datasets.scans.references import ImageRef, Window, content_key, file_stamp

_ROW = np.dtype([("signature", SIGNATURE), ("shape", "i4", 3), ("window", "f8", 2), ("mask", "?")])
_FOLDER = f"survey-1-{SIGNATURE_VERSION}"
_CHUNK = 1024
_MAX_MASK_VALUE = 8


class Slice(NamedTuple):
    """One image, before it has a group. `stack` names the picture, volume or series."""

    header: Header
    stack: str
    index_in_file: int | None
    key: str
    window: Window | None
    stamp: int
    shape: tuple[int, ...]  # The height, width and channels of its pixels.

    @property
    def name(self) -> str:
        index = self.index_in_file
        return self.header.name if index is None else f"{self.header.name}#{index}"

    def reference(self, group: str) -> ImageRef:
        path, index = self.header.path, self.index_in_file
        return ImageRef(path, self.name, self.key, group, index, self.window, self.stamp)


class _Job:
    """A stack with the hashes of its files, and then a row for each of its slices."""

    def __init__(self, stack: Stack) -> None:
        self.files: list[tuple[Header, int, str]] = []
        self.failures: dict[str, str] = {}
        self.rows = np.empty(0, _ROW)
        for header in stack:
            try:
                with reading(header.path):
                    self.files.append((header, file_stamp(header.path), hash_file(header.path)))
            except UnreadableImageError as error:
                self.failures[header.name] = error.reason

    def row_keys(self) -> list[str]:
        whole = hash_values("".join(digest for *_, digest in self.files).encode())
        count = sum(header.slices for header, *_ in self.files)
        return [content_key(whole, index) for index in range(count)]

    def inspect(self) -> None:
        """Decode the files, and forget those that fail."""
        volumes = []
        for header, *_ in self.files:
            try:
                if header.shape:
                    with reading(header.path):
                        check_size(len(self.files), *header.shape)
                volumes.append(decode(header.path))
            except UnreadableImageError as error:
                self.failures[header.name] = error.reason
        self.files = [file for file in self.files if file[0].name not in self.failures]

        planes = [(plane, volume.aspect) for volume in volumes for plane in volume.values]
        self.rows, window = np.zeros(len(planes), _ROW), None
        if len(planes) > 1:
            values = np.concatenate([volume.values.ravel(order="K") for volume in volumes])
            self.rows["mask"] = _is_mask(values)
            window = None if values.dtype == np.uint8 else find_window(values)
        self.rows["window"] = window or np.nan
        for row, (plane, aspect) in zip(self.rows, planes, strict=True):
            pixels = square_pixels(to_uint8(plane, window), aspect)
            row["signature"], row["shape"] = signature(pixels), np.atleast_3d(pixels).shape

    def slices(self) -> Iterator[Slice]:
        low, high = self.rows["window"][0].tolist()
        window = None if np.isnan(low) else (low, high)
        shapes = map(tuple, self.rows["shape"].tolist())
        for header, stamp, digest in self.files:
            for index in range(header.slices) if header.slices > 1 else [None]:
                key = content_key(digest, index, window)
                yield Slice(header, self.files[0][0].name, index, key, window, stamp, next(shapes))


def survey(
    stacks: list[Stack], log: Log, keep: slice, store: str | Path | None, verbose: bool
) -> tuple[list[Slice], np.ndarray]:
    """Return the slices that are worth using, and their signatures."""
    cache = None if store is None else PieceStore(Path(store) / _FOLDER)
    total = sum(map(_length, stacks))
    slices: list[Slice] = []
    signatures = np.empty(total, SIGNATURE)
    with worker_threads() as pool, progress_bar("Checking images", total, verbose) as advance:
        for chunk in _chunks(stacks):
            jobs = [_Job(stack) for stack in chunk]
            missing = _read_cached(jobs, cache) if cache else jobs
            list(pool.map(_Job.inspect, missing))
            if cache and missing:
                rows = np.concatenate([job.rows for job in missing])
                cache.write([key for job in missing for key in job.row_keys()], _as_bytes(rows))
            for job in jobs:
                log.unreadable.update(job.failures)
                for item, row in _worth_using(job, keep, log):
                    signatures[len(slices)] = job.rows["signature"][row]
                    slices.append(item)
            advance(sum(map(_length, chunk)))
    return slices, signatures[: len(slices)]


def parse_range(text: str | slice | None) -> slice:
    """Read START:STOP[:STEP], or the number of one slice."""
    if isinstance(text, slice) or text is None:
        return text or slice(None)
    try:
        numbers = [int(part) if part.strip() else None for part in str(text).split(":")]
        chosen = slice(*numbers) if len(numbers) > 1 else slice(int(text), int(text) + 1 or None)
        chosen.indices(1)
    except (ValueError, TypeError):
        raise InputError(f"slices is {text!r}; give START:STOP[:STEP], such as 40:120.") from None
    return chosen


def _length(stack: Stack) -> int:
    return sum(header.slices for header in stack)


def _chunks(stacks: list[Stack]) -> Iterator[list[Stack]]:
    start = count = 0
    for stop, stack in enumerate(stacks, 1):
        count += _length(stack)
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
    if not job.files:
        return
    slices = list(job.slices())
    if len(slices) == 1:  # A lone picture is the user's own choice, blank or not.
        yield slices[0], 0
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
    """Tell whether a volume holds a few small whole numbers on a background of zeros."""
    if not (values.min() == 0 and 1 <= values.max() <= _MAX_MASK_VALUE):
        return False
    marked = values[values > 0]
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
