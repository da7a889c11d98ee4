"""`featurelab run` and `featurelab recipe`: a folder of scans to results, a model and a report."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, echo

from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError
from featurelab.cli import cohorts, options
from featurelab.cli.selection import Permutations, Sensitivity
from featurelab.datasets.scans.options import ScanOptions

if TYPE_CHECKING:
    from featurelab.studies.run.outcome import Outcome


@options.scan_options()
def run(
    data: options.Data,
    out: Annotated[Path, Option(metavar="DIR", help="New folder, or this study's to resume it.")],
    recipe: Annotated[
        str | None,
        Option(metavar="NAME|FILE.toml", help="See `recipe`. Default: default, or cohort."),
    ] = None,
    full: Annotated[bool, Option("--full", help="The paper's schedule, not the quick.")] = False,
    tables: Annotated[bool, Option("--tables", help="Also run the recipe's tables.")] = False,
    backbone: Annotated[str | None, Option(help="Other network(s), with commas between.")] = None,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change the recipe, as in network.layers=last."),
    ] = None,
    test: Annotated[Path | None, Option(metavar="DATA", help="Blind set of scans.")] = None,
    test_labels: options.TestLabels = None,
    positive: Annotated[str | None, Option(metavar="CLASS", help="The positive class.")] = None,
    sensitivity: Sensitivity = None,
    permutations: Permutations = None,
    folds: Annotated[
        str | None, Option(metavar="N|given|site", help="Folds to validate on.")
    ] = None,
    holdout: Annotated[float | None, Option(help="Hold out this share, as in 0.2.")] = None,
    repeats: Annotated[int | None, Option(help="Repeat with this many seeds.")] = None,
    seed: Annotated[int | None, Option(help="The first seed.")] = None,
    by_image: Annotated[
        bool | None, Option(help="Also score a split by image. Default: yes.")
    ] = None,
    pictures: Annotated[bool, Option(help="Write private.html, which shows scans.")] = True,
    estimate: Annotated[bool, Option("--estimate", help="Only forecast the time.")] = False,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Dask scheduler.")] = None,
    weights: Annotated[Path | None, Option(help="Weights file or folder; no download.")] = None,
    store: options.Store = None,
    unit: cohorts.Unit = None,
    covariates: cohorts.Covariates = None,
    categorical: cohorts.Categorical = None,
    site_column: cohorts.SiteColumn = None,
    site_pattern: cohorts.SitePattern = None,
    sequences: cohorts.Sequences = None,
    channels: cohorts.Channels = None,
    use_masks: cohorts.UseMasks = None,
    harmonise: cohorts.Harmonise = False,
    keep_covariates: cohorts.KeepCovariates = False,
    *,
    scans: ScanOptions,
) -> None:
    """Extract, select, classify and report, with patients kept together. Run again to resume."""
    from featurelab.base.cache.locations import default_store
    from featurelab.evaluation.parallel import cluster
    from featurelab.studies.folders import check_folder
    from featurelab.studies.recipes.recipe import load_recipe, parse_change
    from featurelab.studies.run.estimate import in_words
    from featurelab.studies.run.study import Study, check_networks

    check_folder(out)
    if folds is not None and holdout is not None:
        raise InputError("--folds and --holdout are two ways to split; give only one.")
    if test_labels and not test:
        raise InputError("--test-labels needs the blind set's folder; add --test.")
    split = int(folds) if folds and folds.isdecimal() else folds or holdout
    asked: dict[str, dict[str, Any]] = {
        "network": {"backbone": backbone and [name.strip() for name in backbone.split(",")]},
        "evaluation": {
            "split": split,
            "repeats": repeats,
            "seed": seed,
            "by_image": by_image,
            "sensitivity": sensitivity,
            "permutations": permutations,
        },
    }
    check_choice("unit", unit or "image", ("image", "patient"))
    plan = load_recipe(recipe or ("cohort" if unit == "patient" else "default"), full)
    plan.check_unit(unit or plan.unit)
    patients = cohorts.CohortOptions(
        covariates, categorical, site_column, site_pattern, sequences, channels, use_masks
    )
    if plan.unit == "patient":
        unwanted = {"tables": tables, "estimate": estimate, "by_image": by_image}
        unwanted |= {"slices": bool(scans.slices), "scaling": scans.scaling != "auto"}
        cohorts.refuse(unwanted, "doesn't apply with one row a patient; leave it out")
        if folds in ("site", "given") and repeats not in (None, 1):
            raise InputError(f"--folds {folds} splits in one way only; leave out --repeats.")
        del asked["evaluation"]["by_image"]
        asked["cohort"] = {"harmonise": harmonise or None}
    else:
        flags = {"harmonise": harmonise, "keep_covariates": keep_covariates}
        given = dict.fromkeys(patients.given(), True) | flags
        cohorts.refuse(given, "is for studies with one row a patient; add --unit patient")
    for table, values in asked.items():
        if changed := {key: value for key, value in values.items() if value is not None}:
            plan = plan.change({table: changed})
    plan = plan.change({}, *map(parse_change, changes or ()))
    if keep_covariates and plan["selection"]:
        plan = plan.change({"selection": {"keep_covariates": True}})
    if plan["network"].get("backbone"):
        check_networks(plan, weights)  # Before the images, which may take minutes to load.

    # Workers have other working folders.
    store, weights = (store or default_store()).absolute(), weights and weights.absolute()
    with cluster(scheduler):
        if plan.unit == "patient":
            from featurelab.studies.cohorts.study import CohortStudy

            cohort, others = cohorts.load(data, scans, patients, positive, store), None
            if test:
                reading = replace(scans.for_blind_set(test, test_labels), task=cohort.task)
                others = cohorts.load(
                    test, reading, patients.for_blind_set(cohort), positive, store
                )
            job = CohortStudy(cohort, plan, test=others, store=store, weights=weights, verbose=True)
            cohorts.print_outcome(job.run(out), out)
            return
        found, blind = options.load(data, scans, store, verbose=True), None
        if test:
            blind = options.load(
                test,
                replace(scans.for_blind_set(test, test_labels), task=found.task),
                store,
                True,
                found.layout,
            )
        study = Study(
            found,
            plan,
            test=blind,
            positive=positive,
            tables=tables,
            store=store,
            weights=weights,
            verbose=True,
        )
        if estimate:
            echo(f"This should take {in_words(study.estimate())} on this machine's CPU.")
            return
        outcome = study.run(out, pictures)
    print_outcome(outcome, out)


def print_outcome(outcome: "Outcome", out: Path) -> None:
    """Print the table, the headline and where the report is."""
    results, regression = outcome.results, outcome.classes is None
    table = results.pivot_table(outcome.metric, "classifier", "stage", sort=False) * 100
    chosen = results[results["recommended"]].iloc[0]
    same = results[results["classifier"] == chosen["classifier"]].set_index("stage")
    cells = table.map("{:.1f}".format, na_action="ignore").rename_axis(index=None, columns=None)
    cells.loc["features"] = results.groupby("stage")["n_features"].first().astype(str)
    cells.loc[f"{chosen['classifier']}, us an image"] = same["predict_us"].map("{:.1f}".format)
    title, score = ("R² x 100", "R² {:.3f}") if regression else ("Accuracy (%)", "{:.1%}")
    echo(f"\n{title} by {outcome.protocol.description}, with groups kept together:\n")
    echo(cells.to_string(na_rep=""))
    pipeline = f"{chosen['stage']}, {chosen['classifier']}"
    echo(f"\nRecommended ({pipeline}): {score.format(outcome.grouped.score)}")
    if doubt := {"inferred": "inferred from the images", "paths": "guessed from the paths"}.get(
        outcome.audit.group_source
    ):
        echo(f"The groups were {doubt}, so that figure may still be inflated.")
    if test := outcome.permutation:
        echo(f"Against {len(test.null_scores)} shuffles of the labels: p = {test.p_value:.2g}")
    if outcome.by_image:
        echo(f"Split by image, which lets groups leak: {score.format(outcome.by_image.score)}")
    if outcome.whole_test:
        blind = score.format(outcome.blind.score) if outcome.blind else "no figure"
        seen = outcome.audit.n_test_in_train
        echo(f"Blind set: {blind}, leaving out {seen:,} image(s) that also occur in training")
        echo(f"All test images, as papers quote: {score.format(outcome.whole_test.score)}")
    echo(f"From file to label: {outcome.deployed.exported_us / 1000:.1f} ms an image")
    echo(f"Report: {out / 'report.html'}")


def recipe(
    name: Annotated[str | None, Argument(help="A built-in recipe. Default: list them.")] = None,
) -> None:
    """Print a recipe, to copy and edit."""
    import tomllib

    from featurelab.studies.recipes.files import RECIPES, recipe_text

    if name:
        echo(recipe_text(name), nl=False)
        return
    for each in RECIPES:
        echo(f"{each:18}{tomllib.loads(recipe_text(each))['description']}")
