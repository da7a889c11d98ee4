"""`featurelab demo`: the main job, on synthetic scans."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from featurelab.cli import cohorts
from featurelab.cli.run import print_outcome

_SYNTHETIC = "These scans are synthetic phantoms; scores on them say nothing about real ones."


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Folder for the results.")] = Path("demo"),
    cohort: Annotated[
        bool, Option("--cohort", help="One row a patient, from volumes, masks and a sheet.")
    ] = False,
) -> None:
    """Draw MRI-like phantoms of 60 synthetic patients, and run the main job on them."""
    from featurelab.base.cache.locations import cache_folder, default_store
    from featurelab.datasets import load_images, make_phantoms
    from featurelab.studies.folders import check_folder
    from featurelab.studies.run.study import Study

    check_folder(out)
    if cohort:
        _demo_cohort(out)
        return
    scans, store = make_phantoms(cache_folder() / "phantoms"), default_store()
    echo(f"{_SYNTHETIC} They are in {scans}.", err=True)
    study = Study(load_images(scans, store=store), store=store, verbose=True)
    outcome = study.run(out, warning=_SYNTHETIC)
    echo(f"\n{_SYNTHETIC}")
    print_outcome(outcome, out)


def _demo_cohort(out: Path) -> None:
    from featurelab.base.cache.locations import cache_folder, default_store
    from featurelab.datasets import load_cohort, make_cohort
    from featurelab.studies import CohortStudy

    scans, store = make_cohort(cache_folder() / "cohort"), default_store()
    echo(f"{_SYNTHETIC} They are in {scans}.", err=True)
    patients = load_cohort(
        scans, positive="mutant", covariates="age,sex", site_column="site", store=store
    )
    outcome = CohortStudy(patients, store=store, verbose=True).run(out, warning=_SYNTHETIC)
    echo(f"\n{_SYNTHETIC} Their signal was planted in the lesion in flair.")
    cohorts.print_outcome(outcome, out)
