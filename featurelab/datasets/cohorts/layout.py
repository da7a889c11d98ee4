"""What a cohort's patients consist of, which a model remembers and asks of new ones."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from featurelab.base.errors import InputError
from featurelab.datasets.scans.layout import ScanLayout


@dataclass(frozen=True)
class CohortLayout:
    """The sequences, mask and covariates that each patient should have.

    `load_cohort` records it as `Cohort.layout`, a model saves it, and `find_patients` applies it.

    Parameters
    ----------
    scans : ScanLayout, default=ScanLayout()
        How the scans were cut into slices and scaled.
    sequences : tuple of str, default=()
        The sequences in use, in order.
    channels : tuple of str, default=()
        The sequences that the red, green and blue of a picture are. Empty for grey scans.
    masked : bool, default=False
        Whether each patient has a lesion's mask.
    numeric, categorical : tuple of str, default=()
        The covariates of each kind.
    bounds : tuple of (float, float), default=()
        For each numeric covariate, the values beyond which a code such as -999 is a gap.
    id_column : str, default=""
        The sheet's column that named the scans.
    site_column, site_pattern : str, default=""
        What gave the sites, if anything did.
    """

    scans: ScanLayout = field(default_factory=ScanLayout)
    sequences: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    masked: bool = False
    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    bounds: tuple[tuple[float, float], ...] = ()
    id_column: str = ""
    site_column: str = ""
    site_pattern: str = ""

    @property
    def covariates(self) -> tuple[str, ...]:
        """All the covariates, in the order of their columns."""
        return self.numeric + self.categorical

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as values that JSON can hold."""
        plain = {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}
        return plain | {"scans": self.scans.as_dict(), "bounds": list(map(list, self.bounds))}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Rebuild a layout.

        Parameters
        ----------
        values : mapping
            What `as_dict` returned.
        """
        try:
            texts = ("sequences", "channels", "numeric", "categorical")
            given: dict[str, Any] = {name: tuple(map(str, values[name])) for name in texts}
            pairs = zip(given["numeric"], values["bounds"], strict=True)
            given["bounds"] = tuple((float(low), float(high)) for _, (low, high) in pairs)
            for name in ("id_column", "site_column", "site_pattern"):
                given[name] = str(values[name])
            given["scans"] = ScanLayout.from_dict(values["scans"])
            return cls(**{**values, **given})
        except (KeyError, TypeError, ValueError):
            raise InputError(
                "The cohort's layout is damaged, or comes from a later featurelab; upgrade "
                "featurelab, or train the model again."
            ) from None

    def sentences(self) -> list[str]:
        """Describe the layout for a report."""
        source = ", from the colour channels" if self.channels else ""
        return [
            f"Sequences: {', '.join(self.sequences)}{source}.",
            f"Masks: {'one lesion mask a patient' if self.masked else 'none used'}.",
            f"Covariates: {', '.join(self.covariates) or 'none'}.",
        ]
