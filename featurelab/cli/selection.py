"""`featurelab select` and `featurelab compare`: feature-selection studies on tables."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from featurelab.base.checks import check_choice

_KINDS = "CSV, TSV, Excel, Parquet, .mat, .npz or HDF5"
Out = Annotated[Path, Option(metavar="DIR", help="Folder for the results.")]
Target = Annotated[str | None, Option(help="Column to predict. Default: label, class, Y...")]
Groups = Annotated[str | None, Option(help="Column of patients, whose rows stay together.")]
IdColumn = Annotated[str | None, Option(help="Column that names the rows.")]
Transpose = Annotated[bool, Option("--transpose", help="Features, such as genes, are in rows.")]
Sheet = Annotated[str | None, Option(help="Worksheet of an Excel file.")]
Evaluations = Annotated[int, Option(min=1, help="Masks that a search may score.")]
Objective = Annotated[str, Option(help="auto, linear or knn.")]
Plain = Annotated[bool, Option("--plain", help="The papers' algorithm: no aids, 1-NN error.")]
Classifier = Annotated[str | None, Option(help="Default: cubic_svm, or ridge for a quantity.")]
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
    method: Annotated[str, Option(help="qga, de, pso, sfe or random_search.")] = "qga",
    max_features: Annotated[int | None, Option(min=1, help="Ceiling on the subset.")] = None,
    max_evaluations: Evaluations = 5000,
    objective: Objective = "auto",
    plain: Plain = False,
    classifier: Classifier = None,
    folds: Folds = 5,
    seed: Annotated[int, Option(min=0, help="Seeds the folds and the search.")] = 0,
) -> None:
    """Select features from a table, and measure the gain on held-out rows."""
    from featurelab.datasets.tables.loading import load_table
    from featurelab.studies.folders import check_folder
    from featurelab.studies.tables.selection import select_features

    check_folder(out)
    selector = _selector(method, objective, plain).set_params(
        max_features=max_features, max_evaluations=max_evaluations, random_state=seed
    )
    data = load_table(table, target, groups, id_column, labels, transpose, sheet)
    found = select_features(
        data, selector, out, classifier=classifier, cv=folds, seed=seed, verbose=True
    )
    for note in found.notes:
        echo(note, err=True)
    _print(found.results)
    echo(f"\nKept {len(found.selected):,} features, with a stability of {found.stability:.2f}:")
    _print(found.selected.head(10))
    echo(f"\nSubset: {out / 'selected.csv'}\nReport: {found.report}")


def compare(
    tables: Annotated[list[Path], Argument(help=f"{_KINDS} files.")],
    out: Out,
    target: Target = None,
    groups: Groups = None,
    id_column: IdColumn = None,
    transpose: Transpose = False,
    sheet: Sheet = None,
    methods: Annotated[str, Option(help="From qga, de, pso, sfe, random_search.")] = "qga,de,pso",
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
    jobs: Annotated[int | None, Option(help="Trials to run at once.")] = None,
) -> None:
    """Compare selectors with baselines on one or more tables. Run it again to resume."""
    from featurelab.datasets.tables.loading import load_table
    from featurelab.studies.folders import check_folder
    from featurelab.studies.tables.comparison import compare_selectors

    check_folder(out)
    selectors = {name: _selector(name, objective, plain) for name in _names(methods)}
    stems = [path.stem for path in tables]
    loaded = {}
    for number, (stem, path) in enumerate(zip(stems, tables, strict=True), 1):
        name = stem if stems.count(stem) == 1 else f"{stem} ({number})"
        loaded[name] = load_table(path, target, groups, id_column, None, transpose, sheet)
        for note in loaded[name].notes:
            echo(f"{name}: {note}", err=True)
    found = compare_selectors(
        loaded,
        selectors,
        out,
        baselines=_names(baselines),
        max_features=max_features,
        max_evaluations=max_evaluations,
        seeds=range(seeds),
        cv=folds,
        classifier=classifier,
        n_jobs=jobs,
        verbose=True,
    )
    _print(found.summary)
    if found.ranks is not None:
        echo(f"\nFriedman's test: p = {found.friedman_p:.2g}")
        _print(found.ranks)
    echo(f"\nReport: {out / 'report.html'}")


def _names(listed: str) -> list[str]:
    return [name.strip().lower() for name in listed.split(",") if name.strip()]


def _selector(method: str, objective: str, plain: bool) -> Any:
    from featurelab.selectors import SELECTORS

    check_choice("method", method.lower(), SELECTORS)
    return SELECTORS[method.lower()](objective, aids=not plain, size_weight=0.01 * plain)


def _print(frame: Any) -> None:
    echo(frame.to_string(index=False, na_rep="", float_format="{:.3f}".format))
