"""`featurelab run --unit patient`: its options, its loading and what it prints."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, echo

from featurelab.base.errors import InputError
from featurelab.cli.options import print_notes
from featurelab.datasets.scans.options import ScanOptions

if TYPE_CHECKING:
    from featurelab.datasets import Cohort
    from featurelab.studies import CohortOutcome


def _text(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=f"With --unit patient: {text}")


Unit = Annotated[
    str | None,
    Option(metavar="image|patient", help="What gets one answer. Default: as the recipe says."),
]
Covariates = Annotated[str | None, _text("A,B", "the sheet's columns to put beside the scans.")]
Categorical = Annotated[str | None, _text("A,B", "covariates whose numbers are categories.")]
SiteColumn = Annotated[str | None, _text("COLUMN", "the column of hospitals or scanners.")]
SitePattern = Annotated[
    str | None, _text("REGEX", "its first group, found in a patient's id, is the site.")
]
Sequences = Annotated[str | None, _text("A,B", "the sequences to use. Default: the usual ones.")]
Channels = Annotated[str | None, _text("R,G,B", "the sequences that colour pictures hold.")]
UseMasks = Annotated[
    bool | None,
    Option("--use-masks/--no-masks", help="With --unit patient. Default: if most have one."),
]
Harmonise = Annotated[
    bool, Option("--harmonise", help="With --unit patient: even out the sites' features.")
]
KeepCovariates = Annotated[
    bool, Option("--keep-covariates", help="With --unit patient: select among image features only.")
]


@dataclass(frozen=True)
class CohortOptions:
    """The arguments of `load_cohort` that `ScanOptions` lacks. None is the default."""

    covariates: str | tuple[str, ...] | None = None
    categorical: str | tuple[str, ...] | None = None
    site_column: str | None = None
    site_pattern: str | None = None
    sequences: str | tuple[str, ...] | None = None
    channels: str | tuple[str, ...] | None = None
    use_masks: bool | None = None

    def given(self) -> dict[str, Any]:
        """Return those that were given."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if value is not None}

    def for_blind_set(self, cohort: "Cohort") -> "CohortOptions":
        """Return the options that read other patients as `cohort` was read."""
        layout = cohort.layout
        return replace(
            self,
            covariates=layout.covariates,
            categorical=layout.categorical,
            sequences=layout.sequences,
            channels=layout.channels,
            use_masks=layout.masked,
        )


def refuse(options: dict[str, Any], reason: str) -> None:
    """Refuse the first of some options that was given."""
    for name, value in options.items():
        if value:
            raise InputError(f"--{name.replace('_', '-')} {reason}.")


def load(
    root: Path, scans: ScanOptions, options: CohortOptions, positive: str | None, store: Path
) -> "Cohort":
    """Load a cohort, and print the notes."""
    from featurelab.datasets import load_cohort

    reading = {k: v for k, v in vars(scans).items() if k not in ("slices", "scaling")}
    cohort = load_cohort(
        root, **reading, **options.given(), positive=positive, store=store, verbose=True
    )
    print_notes(cohort.notes)
    return cohort


def print_outcome(outcome: "CohortOutcome", out: Path) -> None:
    """Print the table, the headline and where the report is."""
    name = "R²" if outcome.classes is None else "ROC AUC"
    figure = f"{{0[{outcome.metric}]:.3f}} ({{0[low]:.3f}} to {{0[high]:.3f}})".format
    rows = outcome.results.set_index("model").to_dict("index")
    echo(f"\n{name} (95% interval) of {len(outcome.cohort):,} patients, ", nl=False)
    echo(f"by {outcome.protocol.description}:\n")
    for model, row in rows.items():
        echo(f"  {model!s:{max(len(str(each)) for each in rows)}}  {figure(row)}")
    echo(f"\nRecommended ({outcome.recommended}): {name} {figure(rows[outcome.recommended])}")
    for pair in outcome.comparisons.iloc[:1].itertuples():
        echo(f"Images add {pair.difference:+.3f} to the covariates: p = {pair.p_value:.2g}")
    if outcome.credited:
        echo(f"The images' signal is strongest in {outcome.credited}.")
    if outcome.site_auc is not None:
        echo(f"The image features tell the sites apart with a ROC AUC of {outcome.site_auc:.3f}.")
    if test := outcome.permutation:
        echo(f"Against {len(test.null_scores)} shuffles of the labels: p = {test.p_value:.2g}")
    if outcome.test:
        blind = f"{name} {figure(outcome.score(outcome.blind))}" if outcome.blind else "no figure"
        seen = outcome.test_in_train.sum()
        echo(f"Blind set: {blind}, leaving out {seen:,} patient(s) who also occur in training")
    echo(f"Report: {out / 'report.html'}")
