"""What the names of files and folders say about a scan."""

import re
from fnmatch import fnmatchcase

from featurelab.datasets.scans.formats.common import Header


def _word(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W_])(?:{pattern})(?![^\W_])", re.IGNORECASE)


# In this order, since "T2 FLAIR" is a FLAIR and "T1 post" is not a plain T1.
_SEQUENCES = {
    "flair": _word("(t2[-_ ]?)?flair|t2f"),
    "t1ce": _word(r"t1w?[-_ ]?(ce|gd|c|post|\+c)|t1.*[-_ ](post|gd|gad)"),
    "t1": _word("t1[wn]?"),
    "t2": _word("t2w?"),
}
_MASK = _word("masks?|segs?|segmentations?")
_MASK_FOLDERS = {"masks", "segmentations", "labelstr", "labelsts"}
_SUBJECT = re.compile(r"(?<![^\W_])sub-[a-z\d]+|brats-[a-z]+-\d+", re.IGNORECASE)
_SUFFIX = re.compile(r"\.[a-z]{3,5}(\.gz)?$", re.IGNORECASE)
SIDES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def without_suffix(name: str) -> str:
    """Drop an extension such as .png or .nii.gz, but not the end of a UID."""
    return _SUFFIX.sub("", name)


def stem_of(header: Header) -> str:
    """Return the file's own name, with no extension."""
    return without_suffix(header.name.rpartition("/")[2])


def folders_of(header: Header) -> list[str]:
    """Return the folders between the root and the file."""
    return header.name.split("/")[:-1]


def sequence_of(header: Header) -> str:
    """Return "t1", "t1ce", "t2" or "flair", or "" if the scan's names don't say."""
    for text in (header.description, stem_of(header), *folders_of(header)[-1:]):
        for name, pattern in _SEQUENCES.items():
            if pattern.search(text):
                return name
    return ""


def is_mask(header: Header) -> bool:
    """Tell whether the file is named as a segmentation."""
    in_folder = any(folder.lower() in _MASK_FOLDERS for folder in folders_of(header)[-1:])
    return in_folder or bool(_MASK.search(stem_of(header)))


def case_of(header: Header) -> str:
    """Return what the names of one case's sequences and mask have in common."""
    stem = stem_of(header)
    for pattern in (_MASK, *_SEQUENCES.values()):
        stem = pattern.sub("", stem)
    return stem.strip("-_ .")


def subject_of(header: Header) -> str:
    """Return a BIDS or BraTS subject in the file's path, or else its case, or its folder."""
    subject = _SUBJECT.search(header.name)
    return subject[0] if subject else case_of(header) or header.path.parent.name


def has_subject(header: Header) -> bool:
    """Tell whether the path names a BIDS or BraTS subject."""
    return bool(_SUBJECT.search(header.name))


def in_series(header: Header, patterns: str) -> bool:
    """Tell whether any of the comma-separated words or wildcards picks this file's series."""
    names = [header.description, *folders_of(header)[-1:]]
    names += [] if header.format == "dicom" else [stem_of(header)]
    sequence = sequence_of(header)
    for pattern in filter(None, map(str.strip, patterns.lower().split(","))):
        if pattern in _SEQUENCES:
            found = pattern == sequence
        elif header.series_number and pattern.isdigit():
            found = pattern == header.series_number
        else:
            word = _word(re.escape(pattern))
            found = any(fnmatchcase(name.lower(), pattern) or word.search(name) for name in names)
        if found or pattern == header.series:
            return True
    return False
