"""Heat maps as pictures, and a folder of them with a table."""

import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from featurelab.base.atomic import writing
from featurelab.base.errors import InputError
from featurelab.base.progress import progress_bar
from featurelab.base.spreadsheet import write_csv
from featurelab.datasets.scans.images import ImageSet
from featurelab.datasets.scans.names import without_suffix
from featurelab.datasets.scans.references import ImageRef
from featurelab.explain.explainer import Explainer, explain_each
from featurelab.explain.explanation import Explanation
from featurelab.explain.masks import Overlap, heat_in_mask
from featurelab.export.predictor import OK

TABLE = "explanations.csv"
_HEADER = (
    *("file", "overlay", "predicted", "explained", "probability", "method", "flat"),
    *("peak_row", "peak_column", "heat_in_mask", "blob_in_mask", "mask_area"),
    *("peak_in_mask", "status"),
)
_OPACITY = 0.65
_OUTLINE = (0, 255, 255)


def draw_overlay(explanation: Explanation, mask: NDArray | None = None) -> Image.Image:
    """Return the image at its own size, tinted where it is hot, with a mask outlined in cyan.

    Parameters
    ----------
    explanation : Explanation
        From `Explainer.explain`.
    mask : ndarray of shape (height, width), optional
        Above zero inside the lesion. By default nothing is outlined.

    Returns
    -------
    PIL.Image.Image
    """
    picture, heat = Image.fromarray(explanation.pixels).convert("RGB"), explanation.heat
    colours = Image.fromarray(colormaps["autumn"](heat, bytes=True)).convert("RGB")
    picture.paste(colours, mask=Image.fromarray((255 * _OPACITY * heat).astype(np.uint8)))
    if mask is not None:
        region = Image.fromarray(np.asarray(mask) > 0).convert("L")
        picture.paste(_OUTLINE, mask=region.filter(ImageFilter.FIND_EDGES))
    return picture


@dataclass
class Summary:
    """What `write_explanations` wrote: its table, and the overlap of each image with a mask."""

    table: Path
    images: int = 0
    flat: int = 0
    overlaps: list[Overlap] = field(default_factory=list)
    hits: int = 0
    unanswered: int = 0

    def sentences(self) -> list[str]:
        """Return the findings as sentences for the user."""
        lines = [f"Wrote {self.images:,} overlay(s) and {self.table}."]
        if self.unanswered:
            lines.append(f"{self.unanswered:,} image(s) get no answer; the status column says why.")
        if self.flat:
            lines.append(f"{self.flat:,} map(s) are flat: no region stands out for the class.")
        if self.overlaps:
            heat, blob, area = np.mean(self.overlaps, axis=0)
            wins = sum(overlap.heat > overlap.blob for overlap in self.overlaps)
            lines.append(
                f"On average {heat:.1%} of the heat is inside the mask, against {blob:.1%} for a "
                f"centred blob and {area:.1%} for even heat. The map beats the blob on {wins:,} of "
                f"the {len(self.overlaps):,} image(s) measured, and its hottest point is inside on "
                f"{self.hits:,}."
            )
        return lines


def write_explanations(
    explainer: Explainer,
    found: ImageSet,
    out: str | Path,
    *,
    label: Any = None,
    masks: str | Path | None = None,
    verbose: bool = False,
) -> Summary:
    """Write a PNG overlay for each image, and `explanations.csv`. After an error, nothing is new.

    Parameters
    ----------
    explainer : Explainer
        The model, and the method of its maps.
    found : ImageSet
        From `find_images` or `load_images`.
    out : str or Path
        A folder.
    label : class label, optional
        By default, each image's predicted class.
    masks : str or Path, optional
        A folder of masks named like the images. By default, they are sought in and beside each.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    Summary
    """
    out, found = Path(out), found.with_masks(masks)
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; give a folder for the overlays.")
    summary, rows = Summary(out / TABLE, len(found)), []
    nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    with (
        writing(out),
        tempfile.TemporaryDirectory(".part", ".", nearest) as staging,
        progress_bar("explain", len(found), verbose) as advance,
    ):
        jobs = ((image, label) for image in found.images)
        explanations = explain_each(explainer.explain, jobs, explainer.predictor.n_jobs)
        for row, (image, explanation) in enumerate(zip(found.images, explanations, strict=True)):
            mask = found.mask(row)
            overlap = None if mask is None else heat_in_mask(explanation.heat, mask)
            name = _overlay_name(row + 1, image)
            draw_overlay(explanation, mask).save(Path(staging, name), compress_level=1)
            hit = bool(mask[explanation.peak]) if mask is not None and overlap else None
            rows.append([image.name, name, *_cells(explanation, overlap, hit)])
            summary.hits += bool(hit)
            summary.unanswered += explanation.status != OK
            summary.flat += explanation.flat
            summary.overlaps += [overlap] if overlap else []
            advance(1)
        write_csv(Path(staging, TABLE), _HEADER, rows)
        out.mkdir(parents=True, exist_ok=True)
        for file in sorted(Path(staging).iterdir()):
            file.replace(out / file.name)
    return summary


def _overlay_name(number: int, image: ImageRef) -> str:
    """Number each name, since files in different folders may share theirs."""
    stem = re.sub(r"[^\w.-]+", "_", without_suffix(image.path.name))[:50]
    part = "" if image.index is None else f"_slice{image.index}"
    return f"{number:04}_{stem}{part}_heat.png"


def _cells(explanation: Explanation, overlap: Overlap | None, hit: bool | None) -> list[Any]:
    return [
        *("" if each is None else each for each in (explanation.predicted, explanation.label)),
        "" if explanation.probability is None else f"{explanation.probability:.6f}",
        explanation.method,
        str(explanation.flat).lower(),
        *(explanation.peak or [""] * 2),
        *([f"{share:.6f}" for share in overlap] if overlap else [""] * 3),
        "" if hit is None else str(hit).lower(),
        explanation.status,
    ]
