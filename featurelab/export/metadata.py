"""What a model file says about itself. docs/deployment.md describes the format."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

FORMAT_VERSION = 1
KEY = "featurelab"
OUTPUT = "probabilities"
TABLE_INPUT = "features"


def image_input(index: int) -> str:
    """Name the graph's input for one entry of `Metadata.preprocessing`."""
    return f"pixels_{index}"


@dataclass(frozen=True)
class Metadata:
    """A model takes images if it lists any preprocessing, and otherwise a table.

    Attributes
    ----------
    classes : list
        The labels, in the order of the probabilities.
    preprocessing : list of dict
        The fields of a `Preprocessing` for each image input.
    n_features : int
        The width of the table that the model was fitted to.
    columns : list of int
        The columns of that table that the graph takes.
    column_names : list of str or None
        Their names, if the table had any.
    imputes : bool
        Whether the graph fills in missing values.
    """

    classes: list[Any]
    preprocessing: list[dict[str, Any]] = field(default_factory=list)
    n_features: int = 0
    columns: list[int] = field(default_factory=list)
    column_names: list[str] | None = None
    imputes: bool = False

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})
