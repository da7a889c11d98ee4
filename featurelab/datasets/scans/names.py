"""What the names of files and folders say about a scan."""

import re
from collections.abc import Iterable
from functools import lru_cache

from featurelab.datasets.scans.formats.common import Header


def word(pattern: str) -> re.Pattern[str]:
    """Compile a pattern that matches in any letter case, with no letter or digit on either side."""
    return re.compile(rf"(?<![^\W_])(?:{pattern})(?![^\W_])", re.IGNORECASE)


SEQUENCE_CLASSES = ("t1", "t1ce", "t2", "flair")  # What `classes="sequence"` tells apart.
_BEFORE = r"(?:[se](?=t[12]w)|ax|sag|cor|tra|[23]d)?"  # As in Philips's sT1W, or AxT1.
_AGENT = r"gad(o|olinium|ovist|avist|obutrol|oterate)?|gd|dotarem|magnevist|prohance|multihance"
_T1 = word(
    rf"{_BEFORE}t1(wi?|n)?(c|ce|gd|gado?|post|pre|flair|t?se|[23]d)?|mp2?.?rage|f?spgr|bravo"
)
_T2 = word(rf"{_BEFORE}t2(wi?)?(f?r?[ft]?se|[23]d)?")
_FLAIR = word(rf"{_BEFORE}(t2w?)?flair([23]d)?|t2f|dark.?fluid|da.?fl")
# Each of these is named before a T1 or T2 in the same name, as in "t2_swi".
_OTHERS = {
    "adc": word("[de]?adc"),
    "dwi": word("dwi|dti|diff(usion)?|trace|tracew"),
    "swi": word("swi|swip|swan|venobold"),
    "t2star": word(r"t2w?[-_ ]?(\*w?|starw?)|t2w?[-_ ](.*[-_ ])?(gre|ffe|fl2d|hemo)"),
    "stir": word("stir"),
    "pd": word("pdw|pd[-_ +/]+(t2|[tf]?se)"),
    "bold": word("bold|fmri"),
    "perfusion": word("perf(usion)?|pwi|dsc|dce|p?c?asl|r?cb[vf]"),
    "map": word("t[12][-_ ]?(map|mapping|rho)"),
}
SEQUENCES = (*SEQUENCE_CLASSES, *_OTHERS)
_AFTER_T1 = word(r"t1w?[-_ ]?(ce|gd|c|post|pre|\+c)")
SEQUENCE_WORDS = re.compile(
    "|".join(pattern.pattern for pattern in (_AFTER_T1, _FLAIR, _T1, _T2, *_OTHERS.values())), re.I
)

_TREATMENT = r"(?![-_ ]?(op|surg|treat|tx|rt|rad|chemo|biops|foss|proc))"
_CONTRAST = rf"c|ce|km|cm|contraste?|enh(anced)?|{_AGENT}"
_WITH = re.compile(
    word(
        rf"(t1w?)?(ce|km|post{_TREATMENT}(con(trast)?|gd|gad)?|contraste?|enhanced|{_AGENT})"
    ).pattern
    + r"|\+ ?c(?![a-z])|(?<![a-z])c ?\+|t1w?[-_ ]?c(?![^\W_])",
    re.IGNORECASE,
)
_WITHOUT = word(
    rf"(t1w?)?pre{_TREATMENT}([-_ ]?({_CONTRAST}))?|t1n|nativ|native|unenhanced|ce-(no|none)"
    rf"|(no|non|w/?o|without|sans|sin|ohne)[-_ ]?({_CONTRAST})"
)
# BIDS labels that say nothing of the sequence, and the target of a registration.
_BESIDE = re.compile(
    r"(?<![^\W_])((sub|ses|task)-|space-(?=t[12]w_))[^\W_]+|[-_](to|reg)[-_].*", re.I
)
MASK_WORDS = "masks?|d?segs?|segmentations?"
MASK = word(MASK_WORDS)
SUBJECT = re.compile(r"(?<![^\W_])sub-[a-z\d]+|brats-[a-z]+-\d+", re.IGNORECASE)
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


@lru_cache(maxsize=1024)
def named_sequence(text: str) -> str:
    """Return the weighting that a name gives, whatever it says of contrast."""
    if not SEQUENCE_WORDS.search(text := _BESIDE.sub("", text)):
        return ""
    t1, t2, flair = (bool(pattern.search(text)) for pattern in (_T1, _T2, _FLAIR))
    other = next((name for name, pattern in _OTHERS.items() if pattern.search(text)), "")
    if other == "pd" and t2:  # Dual echoes, which only their timings tell apart.
        return ""
    if other or (t1 and t2):
        return other
    return "t1" if t1 else "flair" if flair else "t2" if t2 else ""  # "T1 FLAIR" is T1-weighted.


def named_contrast(texts: Iterable[str]) -> tuple[bool, bool]:
    """Tell whether names say that a scan was made after a contrast agent, and whether before."""
    words = " | ".join(_BESIDE.sub("", text) for text in texts)
    return bool(_WITH.search(_WITHOUT.sub("", words))), bool(_WITHOUT.search(words))


def case_of(header: Header) -> str:
    """Return what the names of one case's sequences and mask have in common."""
    return MASK.sub("", SEQUENCE_WORDS.sub("", stem_of(header))).strip("-_ .")


def subject_of(header: Header) -> str:
    """Return a BIDS or BraTS subject in the file's path, or else its case, or its folder."""
    subject = SUBJECT.search(header.name)
    return subject[0] if subject else case_of(header) or header.path.parent.name
