"""`featurelab select` and `featurelab compare`: feature-selection studies on tables."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from featurelab.cli.options import print_notes

_KINDS = "CSV, Excel, Parquet, ARFF, GEO, .mat, .npz or HDF5"
_METHODS = "qga, de, pso, sfe, ga, grey_wolf, whale, random_search, guide and FILE.py:CLASS"

Out = Annotated[Path, Option(metavar="DIR", help="Folder for the results.")]
Target = Annotated[str | None, Option(help="Column to predict. Default: label, class, Y...")]
Groups = Annotated[str | None, Option(help="Column of patients, whose rows stay together.")]
IdColumn = Annotated[str | None, Option(help="Column that names the rows.")]
Transpose = Annotated[bool, Option("--transpose", help="Features, such as genes, are in rows.")]
Sheet = Annotated[str | None, Option(help="Worksheet of an Excel file.")]
Evaluations = Annotated[int, Option(min=1, help="Masks that a search may score.")]
Objective = Annotated[str, Option(help="auto, linear, knn or cubic.")]
Plain = Annotated[bool, Option("--plain", help="The papers' algorithm: no aids, 1-NN error.")]
Classifier = Annotated[str | None, Option(help="What follows selection, as in logistic.")]
Task = Annotated[str, Option(help="auto, classification or regression.")]
Keep = Annotated[
    str, Option(metavar="A,B", help="Columns to use as features, whatever they look like.")
]
Include = Annotated[str, Option(metavar="A,B", help="Columns that every subset must have.")]
Sensitivity = Annotated[
    float | None, Option(help="Set a threshold that finds this share of the positive class.")
]
Permutations = Annotated[
    int | None, Option(min=0, help="Test against so many shuffles of the labels.")
]
Jobs = Annotated[int | None, Option(help="Trials to run at once.")]
Folds = Annotated[int, Option(min=2, help="Outer folds.")]


def select(
    table: Annotated[Path, Argument(help=f"{_KINDS} file.")],
    out: Out,
    target: Target = None,
    groups: Groups = None,
    id_column: IdColumn = None,
    labels: Annotated[Path | None, Option(help="A second file that holds the target.")] = None,
    transpose: Transpose = False,
    sheet: Sheet = None,
    task: Task = "auto",
    keep: Keep = "",
    include: Include = "",
    method: Annotated[str, Option(help=f"One of {_METHODS}.")] = "qga",
    max_features: Annotated[int | None, Option(min=1, help="Ceiling on the subset.")] = None,
    max_evaluations: Evaluations = 5000,
    objective: Objective = "auto",
    plain: Plain = False,
    classifier: Classifier = None,
    folds: Folds = 5,
    seed: Annotated[int, Option(min=0, help="Seeds the folds and the search.")] = 0,
    positive: Annotated[str | None, Option(metavar="CLASS", help="The positive class.")] = None,
    sensitivity: Sensitivity = None,
    permutations: Permutations = None,
    resamples: Annotated[int, Option(min=0, help="Halves on which to count selections.")] = 20,
    jobs: Jobs = None,
) -> None:
    """Select features from a table, measure the gain on held-out rows, and save a model."""
    from featurelab.datasets.tables.loading import load_table
    from featurelab.studies.folders import check_folder
    from featurelab.studies.tables.selection import select_features

    check_folder(out)
    selector = _selector(method, objective, plain, include)
    limits = {"max_features": max_features, "max_evaluations": max_evaluations}
    selector = _set(selector, **limits, random_state=seed)
    kept = _names(keep) + _names(include)
    data = load_table(
        table, target, groups, id_column, labels, transpose, sheet, task=task, keep=kept
    )
    found = select_features(
        data,
        selector,
        out,
        classifier=classifier,
        cv=folds,
        seed=seed,
        positive=positive,
        sensitivity=sensitivity,
        permutations=permutations or 0,
        resamples=resamples,
        n_jobs=jobs,
        verbose=True,
    )
    print_notes(found.notes)
    _print(found.results)
    echo(f"\nKept {len(found.selected):,} features, with a stability of {found.stability:.2f}:")
    _print(found.selected.head(10))
    if test := found.permutation:
        echo(f"\nAgainst {len(test.null_scores)} shuffles of the labels: p = {test.p_value:.2g}")
    if found.frequencies:
        echo(f"\n{found.frequencies.summary()}")
    echo(f"\nSubset: {out / 'selected.csv'}\nReport: {found.report}")


def compare(
    tables: Annotated[list[Path], Argument(help=f"{_KINDS} files.")],
    out: Out,
    target: Target = None,
    groups: Groups = None,
    id_column: IdColumn = None,
    transpose: Transpose = False,
    sheet: Sheet = None,
    task: Task = "auto",
    keep: Keep = "",
    include: Include = "",
    methods: Annotated[str, Option(help=f"From {_METHODS}.")] = "qga,de,pso",
    baselines: Annotated[
        str, Option(help="These, rfe and greedy_ridge.")
    ] = "random,f_test,mrmr,l1,trees",
    max_features: Annotated[int, Option(min=1, help="Ceiling on every subset.")] = 32,
    max_evaluations: Evaluations = 5000,
    objective: Objective = "auto",
    plain: Plain = False,
    classifier: Classifier = None,
    folds: Folds = 5,
    seeds: Annotated[int, Option(min=1, help="Repeats, each with new folds.")] = 3,
    against: Annotated[
        str | None, Option(help="Method whose wins to count. Default: the first.")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Compare selectors with baselines on one or more tables. Run it again to resume."""
    from featurelab.datasets.tables.loading import load_table
    from featurelab.studies.folders import check_folder
    from featurelab.studies.tables.comparison import compare_selectors
    from featurelab.studies.tables.methods import method_name

    check_folder(out)
    selectors = {method_name(m): _selector(m, objective, plain, include) for m in _names(methods)}
    kept = _names(keep) + _names(include)
    stems = [path.stem for path in tables]
    loaded = {}
    for number, (stem, path) in enumerate(zip(stems, tables, strict=True), 1):
        name = stem if stems.count(stem) == 1 else f"{stem} ({number})"
        columns = target, groups, id_column, None, transpose, sheet
        loaded[name] = load_table(path, *columns, task=task, keep=kept)
        echo(f"{name}:", err=True)
        print_notes(loaded[name].notes)
    found = compare_selectors(
        loaded,
        selectors,
        out,
        baselines=_names(baselines.lower()),
        against=against,
        max_features=max_features,
        max_evaluations=max_evaluations,
        seeds=range(seeds),
        cv=folds,
        classifier=classifier,
        n_jobs=jobs,
        verbose=True,
    )
    _print(found.settings)
    echo()
    _print(found.summary)
    if found.ranks is not None:
        echo(f"\n{found.against} against each other method, in tables:")
        _print(found.versus)
        echo(f"\nFriedman's test, over all rows: p = {found.friedman_p:.2g}")
        _print(found.ranks)
    echo("\nBeside the guide alone and random search:")
    for row in found.credit.itertuples():
        echo(f"  {row.method} {row.verdict} ({100 * row.adds:+.1f} points, p = {row.p_value:.2g})")
    echo(f"\nReport: {out / 'report.html'}")


def _names(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",") if name.strip()]


def _selector(method: str, objective: str, plain: bool, include: str) -> Any:
    from featurelab.studies.tables.methods import make_selector

    options = {"aids": False, "size_weight": 0.01} if plain else {}
    return _set(
        make_selector(method), objective=objective, include=_names(include) or None, **options
    )


def _set(selector: Any, **options: Any) -> Any:
    """Set what the user asked for, and leave the rest as a selector from their file has it."""
    asked = {name: value for name, value in options.items() if value not in (None, "auto")}
    return selector.set_params(**{k: v for k, v in asked.items() if k in selector.get_params()})


def _print(frame: Any) -> None:
    echo(frame.to_string(index=False, na_rep="", float_format="{:.3f}".format))
