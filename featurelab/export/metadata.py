"""What a model file says about itself. docs/deployment.md describes the format."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from numpy.typing import NDArray

from featurelab.datasets.scans.layout import FORMAT_1
from featurelab.export.contract.calibration import Calibration
from featurelab.export.contract.patients import PatientRule

FORMAT_VERSION = 2
KEY = "featurelab"
TABLE_INPUT = "features"
OUTPUT = "probabilities"
VALUE = "value"
DECISION = "decision"
NOVELTY = "novelty"
#: The column beside a cohort's covariates from which a harmonised model reads the site.
SITE = "(site)"


def image_input(index: int) -> str:
    """Name the graph's input for one entry of `Metadata.preprocessing`."""
    return f"pixels_{index}"


def network_key(index: int) -> str:
    """Name the entry that holds, in base64, the network of one of `CohortFacts.extractors`."""
    return f"{KEY}.network.{index}"


def is_blank(pixels: NDArray) -> bool:
    """Tell whether a picture is all one colour."""
    return bool((pixels[len(pixels) // 2] == pixels[0, 0]).all() and (pixels == pixels[0, 0]).all())


@dataclass(frozen=True)
class Familiarity:
    """How a model tells an image unlike those that it was trained on.

    Attributes
    ----------
    n_images : int
        The training images that the limits were learned from.
    n_views : int
        The columns of the graph's output `novelty`. With none, it has no such output.
    refuses_blank : bool
        Whether a picture of one colour gets no label. It does get one if training had many.
    """

    n_images: int = 0
    n_views: int = 0
    refuses_blank: bool = True


@dataclass(frozen=True)
class CohortFacts:
    """How a model for patients makes its graph's input: covariates, and then features.

    Attributes
    ----------
    layout : dict
        The fields of the training cohort's `CohortLayout`.
    covariates : list of str
        The columns of `Cohort.X` that the graph takes.
    extractors : list of dict
        Each one's `settings`, and the `columns` of its features that the graph takes.
    positive : label or None
    threshold : float or None
        Of two classes, the one that is looked for, and the probability from which it is the answer.
    """

    layout: dict[str, Any]
    covariates: list[str]
    extractors: list[dict[str, Any]]
    positive: Any = None
    threshold: float | None = None


@dataclass(frozen=True)
class Metadata:
    """A model takes images if it lists any preprocessing, patients if a cohort, or else a table.

    Attributes
    ----------
    classes : list
        The labels, in the order of the probabilities. Empty for a regression.
    preprocessing : list of dict
        The fields of a `Preprocessing` for each image input.
    n_features : int
        The width of the table that the model was fitted to.
    columns : list of int
        The columns of that table that the graph takes.
    column_names : list of str or None
        Their names, if the table had any.
    imputed : list of int
        Those of `columns` whose gaps the graph fills.
    texts, allowed : dict
        By column: the texts whose positions the graph takes, and the only values that it accepts.
    encoding : dict or None
        How `load_table` turned the file's cells into those columns.
    layout : dict or None
        The fields of the `ScanLayout` of the training images.
    extractors : list of dict
        Each network's provenance.
    decides : bool
        Whether the output `decision` gives the class, rather than the largest probability.
    calibration : Calibration
    patient_rule : PatientRule
    familiarity : Familiarity or None
    cohort : CohortFacts or None
    format_version : int
    """

    classes: list[Any]
    preprocessing: list[dict[str, Any]] = field(default_factory=list)
    n_features: int = 0
    columns: list[int] = field(default_factory=list)
    column_names: list[str] | None = None
    imputed: list[int] = field(default_factory=list)
    texts: dict[int, list[str]] = field(default_factory=dict)
    allowed: dict[int, list[float]] = field(default_factory=dict)
    encoding: dict[str, Any] | None = None
    layout: dict[str, Any] | None = None
    extractors: list[dict[str, Any]] = field(default_factory=list)
    decides: bool = False
    calibration: Calibration = field(default_factory=Calibration)
    patient_rule: PatientRule = field(default_factory=PatientRule)
    familiarity: Familiarity | None = None
    cohort: CohortFacts | None = None
    format_version: int = FORMAT_VERSION

    @property
    def output(self) -> str:
        """The name of the graph's main output."""
        return OUTPUT if self.classes else VALUE

    def shapes(self) -> dict[str, list[int]]:
        """Return the shape, for one image or row, of each of the graph's inputs and outputs."""
        sizes = [steps["size"] for steps in self.preprocessing]
        shapes = {image_input(index): [size, size, 3] for index, size in enumerate(sizes)}
        shapes = shapes or {TABLE_INPUT: [len(self.columns)]}
        shapes[self.output] = [len(self.classes) or 1]
        if self.decides:
            shapes[DECISION] = [len(self.classes)]
        if self.familiarity and self.familiarity.n_views:
            shapes[NOVELTY] = [self.familiarity.n_views]
        return shapes

    def to_json(self) -> str:
        """Return the text that a model file holds."""
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read that text. Raise NotImplementedError for a format that came later."""
        fields = json.loads(text)
        if (version := fields["format_version"]) not in (1, FORMAT_VERSION):
            raise NotImplementedError(version)
        if version == 1:
            imputed = fields["columns"] if fields.pop("imputes") else []
            return cls(**fields, imputed=imputed, layout=FORMAT_1.as_dict())
        for name in "texts", "allowed":  # JSON's keys are text.
            fields[name] = {int(column): values for column, values in fields[name].items()}
        fields["calibration"] = Calibration(**fields["calibration"])
        fields["patient_rule"] = PatientRule(**fields["patient_rule"])
        fields["familiarity"] = fields["familiarity"] and Familiarity(**fields["familiarity"])
        fields["cohort"] = fields.get("cohort") and CohortFacts(**fields["cohort"])
        return cls(**fields)
