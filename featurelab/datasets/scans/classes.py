"""Each image's class, from the sheet, its header, its mask or its folder."""

from collections.abc import Sequence

from featurelab.base.errors import InputError
from featurelab.datasets.scans.formats import decode
from featurelab.datasets.scans.formats.common import Header
from featurelab.datasets.scans.labels import SheetRow
from featurelab.datasets.scans.names import case_of, sequence_of, subject_of
from featurelab.datasets.scans.places import Place
from featurelab.datasets.scans.survey import Slice


def find_classes(
    source: str,
    slices: Sequence[Slice],
    places: Sequence[Place],
    rows: Sequence[SheetRow],
    masks: Sequence[Header],
    notes: list[str],
) -> list[str]:
    """Return each image's class, or "" where it has none."""
    headers = [item.header for item in slices]
    if source == "none":
        return [""] * len(slices)
    if source == "tumour":
        return _tumour_presence(slices, masks)
    if source == "auto":
        if rows and rows[0].label is not None:
            return [row.label or "" for row in rows]
        if all(header.label for header in headers):
            return [header.label for header in headers]
        if _are_cases(headers, places):
            notes.append("The classes are the MRI sequences; --classes tumour uses the masks.")
            source = "sequence"
    if source == "sequence":
        return [sequence_of(header) for header in headers]
    return [place.folders[0] if place.folders else "" for place in places]


def _are_cases(headers: Sequence[Header], places: Sequence[Place]) -> bool:
    """Tell whether the top folders are cases, as in BraTS, and so can't be classes."""
    files = {h.name: (h, place) for h, place in zip(headers, places, strict=True)}.values()
    return any(sequence_of(header) for header, _ in files) and all(
        header.format == "nifti" and all(subject_of(header) in top for top in place.folders[:1])
        for header, place in files
    )


def _tumour_presence(slices: Sequence[Slice], masks: Sequence[Header]) -> list[str]:
    by_case = {(mask.path.parent, case_of(mask)): mask for mask in masks}
    marked: dict[str, list[bool]] = {}
    classes = []
    for item in slices:
        mask = by_case.get((item.header.path.parent, case_of(item.header)))
        if mask is None:
            classes.append("")
            continue
        if mask.slices != item.header.slices:
            raise InputError(
                f"{mask.name} has {mask.slices} slices and {item.header.name} has "
                f"{item.header.slices}; resample the mask to the scan."
            )
        if mask.name not in marked:
            marked[mask.name] = [bool((plane > 0).any()) for plane in decode(mask.path).values]
        classes.append("tumour" if marked[mask.name][item.index_in_file or 0] else "no_tumour")
    if not marked:
        raise InputError(
            "No scan has a mask to tell tumour presence by; put CASE_seg beside CASE or CASE_t1."
        )
    return classes
