"""Which files are masks, and which scans their names and headers allow them to belong to."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from featurelab.datasets.scans.formats import UnreadableImageError, decode
from featurelab.datasets.scans.formats.common import MASKS, Header
from featurelab.datasets.scans.names import MASK, MASK_WORDS, SEQUENCE_WORDS, stem_of

Key = tuple[str, ...]

_DRAWN = "labels?|labelmap|rois?|voi|gt|ground.?truth|truth|annotations?|contours?|gtv"
_LESION = "lesions?|tumou?rs?"
_MASK_FOLDER = re.compile("masks|segmentations|labelst[rs]", re.IGNORECASE)
# Scans have these names too, so such a file is a mask only if its values look drawn.
_PERHAPS = re.compile(rf"(?<![a-z])({_DRAWN}|{_LESION}|[a-z]*mask|seg)(?![a-z])", re.IGNORECASE)
_PERHAPS_FOLDER = re.compile(f"{_DRAWN}|{MASK_WORDS}", re.IGNORECASE)
_ROLE = re.compile(
    rf"(?<![a-z])({MASK_WORDS}|{_DRAWN}|{_LESION}|brain(mask)?|images?|imgs?|scans?|volume|desc|anat"
    r"|(images|labels)t[rs]|(rater|reader)[-_ ]?\d*)(?![a-z])"
)
_BRAIN = re.compile(r"(?<![a-z])(brain|bet|skull|head|icv)(?=mask|[^a-z]|$)", re.IGNORECASE)
_NAMES_LESION = re.compile(rf"(?<![a-z])(d?segs?|segmentations?|{_DRAWN}|{_LESION})", re.I)
_CHANNEL = re.compile(r"(?<=\d)_000\d$")  # nnU-Net's, as in case_017_0001.
_WORD = re.compile(r"[^\W_]+")


class Match(NamedTuple):
    """A mask that may be a scan's. Of several, the highest `rank` is the closest."""

    mask: Header
    rank: tuple[int, ...]
    rival: str = ""  # Another scan that the mask fits as well.


def split_masks(headers: Sequence[Header]) -> tuple[list[Header], list[Header]]:
    """Return the scans, and the masks."""
    sure = {header.name for header in headers if _is_named_mask(header)}
    perhaps = {h.name: h for h in headers if h.name not in sure and may_be_mask(h.path)}
    if perhaps:
        plain = (h for h in headers if h.name not in sure and h.name not in perhaps)
        partners = {key for header in plain for key in _scan_keys(header)}
        sure |= {name for name, h in perhaps.items() if _key(h) in partners and _looks_drawn(h)}
    return [h for h in headers if h.name not in sure], [h for h in headers if h.name in sure]


def may_be_mask(path: Path) -> bool:
    """Tell whether a file's name or folder has any word that masks are given."""
    named = MASK.search(path.name) or _PERHAPS.search(path.name)
    return bool(named or _PERHAPS_FOLDER.fullmatch(path.parent.name))


def names_brain(mask: Header, scan: Header) -> bool:
    """Tell whether a mask's name, and not its case's, calls it a mask of the whole brain."""
    more = len(_BRAIN.findall(stem_of(mask))) > len(_BRAIN.findall(stem_of(scan)))
    return more and not names_lesion(mask)


def names_lesion(mask: Header) -> bool:
    """Tell whether a mask's name says more than "mask", which skull-strippers write too."""
    folder = mask.path.parent.name
    return bool(mask.segments or _NAMES_LESION.search(stem_of(mask)) or _NAMES_LESION.match(folder))


def match_masks(
    scans: Sequence[Header], masks: Sequence[Header], apart: bool
) -> dict[str, list[Match]]:
    """List the masks that may belong to each scan's file, by its name.

    A mask must have the scan's name, less words such as "seg" and "t1", or for a volume the start
    of it, its folder's name or its patient's id. It may not lie in another case's folder. Masks
    that are `apart` have a folder of their own, above which no name counts.
    """
    folders = {scan.name: _folder_keys(scan.path.parent) for scan in scans}
    known_folders = {key for keys in folders.values() for key in keys}
    known_words = {text for scan in scans for text in _words(stem_of(scan))}
    index: defaultdict[object, list[tuple[Header, tuple[Key, ...]]]] = defaultdict(list)
    for mask in masks:
        above = _folder_keys(PurePosixPath(mask.name).parent if apart else mask.path.parent)
        telling = tuple(key for key in above if key in known_folders or _numbered(key))
        for link in _links(mask) if mask.segments else [(_key(mask), telling[-1:])]:
            index[link].append((mask, telling))

    matches: defaultdict[str, list[Match]] = defaultdict(list)
    claims: defaultdict[str, dict[str, tuple[object, bool]]] = defaultdict(dict)
    for scan in scans if index else ():
        for rank, link in enumerate(_links(scan)):
            matches[scan.name] += [Match(mask, (99 - rank,)) for mask, _ in index.get(link, ())]
        keys, words = _scan_keys(scan), {*_words(scan.path.as_posix())}
        places = {*folders[scan.name], *keys} - {()}
        links = ((key, place) for key in keys for place in [(), *((p,) for p in places)])
        for mask, telling in (found for link in links for found in index.get(link, ())):
            key = _key(mask)
            if _is_flat(mask) and key != _words(stem_of(scan)):
                continue
            if places.issuperset(telling) and known_words & {*_words(stem_of(mask))} <= words:
                shared = {*_WORD.findall(stem_of(mask))} & {*_WORD.findall(stem_of(scan))}
                matches[scan.name].append(Match(mask, (len(key), len(telling), len(shared))))
                case = scan.patient or (folders[scan.name], key or _numbered(_key(scan)))
                claims[mask.name][scan.name] = case, telling == folders[scan.name]
    return _settle_claims(matches, claims)


def _settle_claims(
    matches: dict[str, list[Match]], claims: dict[str, dict[str, tuple[object, bool]]]
) -> dict[str, list[Match]]:
    """Give a mask that fits several cases to the one beside it, or else mark the rivalry."""
    for mask, claimers in claims.items():
        beside = {case: name for name, (case, near) in claimers.items() if near}
        cases = beside or {case: name for name, (case, _) in claimers.items()}
        for name, (case, _) in claimers.items():
            rival = next((other for key, other in cases.items() if key != case), "")
            matches[name] = [
                match._replace(rival=rival) if match.mask.name == mask else match
                for match in matches[name]
                if match.mask.name != mask or case in cases
            ]
    return matches


def _is_named_mask(header: Header) -> bool:
    folder = header.name.rpartition("/")[0].rpartition("/")[2]
    named = _MASK_FOLDER.fullmatch(folder) or MASK.search(stem_of(header))
    return bool(named) or header.skipped_as == MASKS


def _looks_drawn(header: Header) -> bool:
    """Tell whether next to nothing is marked, or most of it with a few values."""
    with suppress(UnreadableImageError):  # It stays a scan, and is reported as one.
        values = np.nan_to_num(decode(header.path))
        marked = values[values > values.max() / 10]
        counts = np.sort(np.unique(marked, return_counts=True)[1])
        return len(marked) < values.size / 100 or counts[-4:].sum() >= len(marked) / 2
    return False


def _is_flat(header: Header) -> bool:
    return not (header.grid or header.frames)


def _links(header: Header) -> Iterator[tuple[str, ...]]:
    """Yield what ties a DICOM segmentation to a scan: its series, and then its coordinates."""
    yield from (("series", uid) for uid in header.segments or [header.series])
    if header.space:
        yield "space", header.issuer, header.patient, header.space


@lru_cache(maxsize=4096)
def _words(name: str) -> Key:
    plain = SEQUENCE_WORDS.sub("", _CHANNEL.sub("", name)).casefold()
    return tuple(_WORD.findall(_ROLE.sub(" ", plain)))


def _numbered(words: Key) -> Key:
    """Return words up to the last that has a digit: the id, without remarks such as "manual"."""
    ends = [place for place, text in enumerate(words, 1) if any(map(str.isdigit, text))]
    return words[: max(ends, default=0)]


def _key(header: Header) -> Key:
    if header.frames and header.slices == 1:  # The files of a series are named by their folder.
        return ()
    words = _words(stem_of(header))
    return words if _is_flat(header) else _numbered(words) or words


def _folder_keys(folder: Path | PurePosixPath) -> tuple[Key, ...]:
    return tuple(filter(None, map(_words, folder.parts)))


def _scan_keys(scan: Header) -> set[Key]:
    """Return every key that a mask of this scan may have."""
    words = _words(stem_of(scan))
    if _is_flat(scan) and scan.slices == 1:
        return {words}
    starts = {words[:count] for count in range(len(words) + 1)}
    return {*starts, *_folder_keys(scan.path.parent)[-3:], _words(scan.patient)}
