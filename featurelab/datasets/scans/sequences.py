"""Which MRI sequence a scan is: by its header or sidecar, else by its names, else unknown."""

import json
import re
from fnmatch import fnmatchcase
from pathlib import Path

from featurelab.datasets.scans.formats import reading
from featurelab.datasets.scans.formats.common import VOLUME_FORMATS, Acquisition, Header
from featurelab.datasets.scans.names import (
    SEQUENCE_CLASSES,
    folders_of,
    named_contrast,
    named_sequence,
    stem_of,
    without_suffix,
    word,
)
from featurelab.datasets.scans.stacks import Stack

_NO_AGENT = re.compile(r"\W*|0+|n|no|none|n/?a|nein|ohne|sans|false|(no|without) contrast", re.I)
_TERMS = {
    "ADC": "adc",
    "DIFFUSION": "dwi",
    "PERFUSION": "perfusion",
    "FMRI": "bold",
    "FLUID_ATTENUATED": "flair",
    "T2_STAR": "t2star",
    "PROTON_DENSITY": "pd",
    "STIR": "stir",
    "T1": "t1",
    "T2": "t2",
}
_DERIVED = ("adc", "dwi", "swi", "map", "perfusion", "bold")
_VOLUME = re.compile(r"@\d{1,9}$")
_CHANNEL = re.compile(r"_(\d{4})$")


def find_sequence(stack: Stack) -> str:
    """Return one of `names.SEQUENCES`, or "" where nothing says which or the signs conflict."""
    header, acquisition = stack.header, stack.members[0].frame.acquisition
    described = header.description
    if header.format in VOLUME_FORMATS:
        acquisition, described = _read_sidecar(header.path)
        described = described or channel_name(header, stack.number)
    texts = [described, stem_of(header), *folders_of(header)[-1:]]
    named, place = next(
        ((found, i) for i, t in enumerate(texts) if (found := named_sequence(t))), ("", 1)
    )
    measured = _measured(acquisition)
    # Timings can't tell a map from its source, nor FLAIR from T2 once the inversion time is lost.
    unsure = named == "flair" and measured == "t2" and not 0 < acquisition.repetition < 4500
    sequence = named if unsure or (place < 2 and named in _DERIVED) else measured or named
    if sequence != "t1":
        return sequence
    after, before = named_contrast(texts[: max(place, 1) + 1])
    after = after or not _NO_AGENT.fullmatch(acquisition.agent)
    return "" if after and before else "t1ce" if after else "t1"


def in_series(stack: Stack, patterns: str) -> bool:
    """Tell whether any of the comma-separated words or wildcards picks this volume."""
    header = stack.header
    names = [header.description, *folders_of(header)[-1:]]
    names += [] if header.format == "dicom" else [stem_of(header)]
    for pattern in filter(None, map(str.strip, patterns.lower().split(","))):
        pattern, _, number = (
            pattern.rpartition("@") if _VOLUME.search(pattern) else (pattern, "", "")
        )
        if pattern in SEQUENCE_CLASSES or pattern == stack.sequence:
            found = pattern == stack.sequence
        elif header.series_number and pattern.isdigit():
            found = pattern == header.series_number
        else:
            whole = word(re.escape(pattern))
            found = any(fnmatchcase(name.lower(), pattern) or whole.search(name) for name in names)
        if (found or pattern in ("", header.series)) and int(
            number or stack.number
        ) == stack.number:
            return True
    return False


def _measured(acquisition: Acquisition) -> str:
    """Tell the weighting from the timings, or else from what the scanner calls it."""
    repetition, echo, inversion, terms, _ = acquisition
    called = next((name for term, name in _TERMS.items() if term in terms), "")
    if called in ("adc", "dwi", "perfusion", "bold") or not echo or "EP" in terms:
        return called
    if inversion >= 400:
        return "t1" if echo < 40 else "flair" if inversion >= 1400 and echo >= 70 else called
    if terms & {"GR", "GRADIENT"}:
        return "t2star" if echo >= 15 else called
    if inversion or "IR" in terms:
        return "stir" if 50 <= inversion < 300 else called
    if 0 < repetition < 1000 and echo < 35:
        return "t1" if terms & {"SE", "SPIN"} else called
    if repetition >= 1800 and echo >= 70:
        return "flair" if called == "flair" else "t2"
    return "pd" if repetition >= 1800 and echo < 40 and terms & {"SE", "SPIN"} else called


def _read_json(path: Path) -> dict:
    if not path.is_file():
        return {}
    with reading(path):
        fields = json.loads(path.read_bytes())
    return fields if isinstance(fields, dict) else {}


def _read_sidecar(path: Path) -> tuple[Acquisition, str]:
    """Read the BIDS file beside a volume, whose times are in seconds."""
    fields = _read_json(path.with_name(f"{without_suffix(path.name)}.json"))
    times = (fields.get(f"{name}Time") for name in ("Repetition", "Echo", "Inversion"))
    repetition, echo, inversion = (1000.0 * t if isinstance(t, int | float) else 0.0 for t in times)
    codes = f"{fields.get('ScanningSequence')} {fields.get('ImageType')}".upper()
    terms = re.findall(r"[A-Z\d]+(?:_(?:STAR|ATTENUATED|DENSITY))?", codes)
    agent = fields.get("ContrastBolusAgent") or fields.get("ContrastBolusIngredient") or ""
    described = fields.get("SeriesDescription") or fields.get("ProtocolName") or ""
    return Acquisition(repetition, echo, inversion, frozenset(terms), str(agent)), str(described)


def channel_name(header: Header, number: int) -> str:
    """Look a volume up in the dataset.json of nnU-Net or the Medical Segmentation Decathlon."""
    if not header.path.parent.name.startswith("imagesT"):
        return ""
    fields = _read_json(header.path.parents[1] / "dataset.json")
    names = fields.get("channel_names") or fields.get("modality")
    suffix = _CHANNEL.search(stem_of(header))
    channel = int(suffix[1]) if suffix else number - 1
    return str(names.get(str(channel), "")) if isinstance(names, dict) else ""
