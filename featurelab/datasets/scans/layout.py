"""How a data set's scans became images, which a model remembers and applies to new scans."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, NamedTuple, Self

from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError
from featurelab.datasets.scans.options import PLANES, parse_range

UPGRADE = (
    "is now turned, cut or scaled otherwise than by featurelab 0.1.0, which trained this model. "
    "Train it again, with `featurelab run DATA --out NEW_FOLDER`, and use the new model"
)
_WHOLE_SERIES = (
    "but the model was trained on slices that were scaled with their whole series. Give the whole "
    "series, or train with --scaling slice"
)


class Reading(NamedTuple):
    """What decides whether one image suits a layout. Text is empty where nothing is known."""

    sequence: str = ""
    plane: str = ""
    scaling: str = ""  # "volume" or "slice". 8-bit pixels aren't scaled.
    lone: bool = False
    depth: float = 0.0  # The millimetres that its series covers, if files can be taken out of it.
    gaps: bool = False  # That series' numbers or positions show that files are missing.
    changed: bool = False  # featurelab 0.1.0 made another picture of it.


@dataclass(frozen=True)
class ScanLayout:
    """How scans were chosen, cut into slices and scaled.

    `load_images` records it as `ImageSet.layout`, and a model saves it. Given to `find_images` or
    `load_images`, it reads new scans alike and leaves out those that can't be.

    Parameters
    ----------
    series, slices : str, default=""
        The options of that name, as text. Empty means all.
    plane : {"auto", "axial", "coronal", "sagittal", "stored"}, default="auto"
        The option of that name.
    scaling : {"volume", "slice"}, default="volume"
        Whether data deeper than 8 bits is stretched a volume or a slice at a time.
    sequences, planes : tuple of str, default=()
        Those of the images, where every image's is known. Empty admits any.
    span : float, default=0.0
        The least side of any volume in millimetres, by which a part of a series is noticed.
    picture_stacks : bool, default=False
        Whether the numbered pictures in a folder are the slices of one volume.
    reader : {1, 2}, default=2
        1 stands for a model of featurelab 0.1.0, which recorded none of this.
    """

    series: str = ""
    slices: str = ""
    plane: str = "auto"
    scaling: str = "volume"
    sequences: tuple[str, ...] = ()
    planes: tuple[str, ...] = ()
    span: float = 0.0
    picture_stacks: bool = False
    reader: int = 2

    def __post_init__(self) -> None:
        check_choice("plane", self.plane, PLANES)
        check_choice("scaling", self.scaling, ("volume", "slice"))
        for plane in self.planes:
            check_choice("plane", plane, PLANES[1:4])
        parse_range(self.slices)

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as values that JSON and TOML can hold."""
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Rebuild a layout.

        Parameters
        ----------
        values : mapping
            What `as_dict` returned.
        """
        kinds: dict[str, Any] = {field.name: type(field.default) for field in fields(cls)}
        kinds |= {"sequences": list, "planes": list, "span": int | float}
        if not isinstance(values, Mapping) or not all(
            isinstance(value, kinds.get(name, ()))
            and (not isinstance(value, list) or all(isinstance(item, str) for item in value))
            for name, value in values.items()
        ):
            raise InputError(
                f"The scan layout {values!r} is damaged, or comes from a later featurelab; "
                "upgrade featurelab, or train the model again."
            )
        given: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in values.items()
        }
        return cls(**given)

    def sentences(self) -> list[str]:
        """Describe the layout for a report."""
        plane = " and ".join(self.planes) or ("as given" if self.plane == "auto" else self.plane)
        return [
            f"Series: {self.series or 'all'}.",
            f"Sequences: {', '.join(self.sequences) or 'any'}.",
            f"Slices: {self.slices or 'all'}.",
            f"Plane: {plane}.",
            f"Scaling: data deeper than 8 bits is stretched one {self.scaling} at a time.",
        ]

    def check(self, images: Iterable[object]) -> None:
        """Refuse references that were read otherwise than this layout needs.

        Parameters
        ----------
        images : iterable
            References. Arrays, paths and references that were loaded with this layout all pass.
        """
        for image in images:
            reading, layout = getattr(image, "reading", None), getattr(image, "layout", None)
            if reading and layout != self and (reason := self.misfit(reading)):
                raise InputError(f"{getattr(image, 'name', image)} {reason}.")

    def misfit(self, reading: Reading) -> str:
        """Say why an image doesn't suit the layout and what to do, or return "" if it does.

        Parameters
        ----------
        reading : Reading
            From `ImageRef.reading`.
        """
        if self.reader == 1:
            return UPGRADE if reading.changed else ""
        if reading.sequence and self.sequences and reading.sequence not in self.sequences:
            return (
                f"is {reading.sequence}, but the model was trained on "
                f"{' and '.join(self.sequences)}. Give that sequence, or insist with --series"
            )
        if reading.plane and self.planes and reading.plane not in self.planes:
            return (
                f"has {reading.plane} slices, but the model was trained on "
                f"{' and '.join(self.planes)} ones. Give a scan in that plane, or a whole series "
                "of thin slices"
            )
        if reading.scaling == "slice" != self.scaling and reading.lone:
            return f"is a single slice, {_WHOLE_SERIES}"
        if reading.scaling not in ("", self.scaling):
            return (
                f"was scaled by {reading.scaling}, but the model was trained on scans scaled by "
                f"{self.scaling}. Load it with find_images(paths, layout=...), and the layout of "
                "the training images"
            )
        short = 0 < reading.depth < self.span * (0.9 if reading.gaps else 1 / 3)
        return (
            f"is part of a series, {_WHOLE_SERIES}" if short and reading.scaling == "volume" else ""
        )


FORMAT_1 = ScanLayout(reader=1)
