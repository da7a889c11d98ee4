"""What is timed: a row for each command, and for each public class or function that does work."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from benchmarks.interfaces import inputs
from benchmarks.interfaces.inputs import Inputs
from featurelab import evaluate, export_model, fit, load_cohort, load_images, load_model
from featurelab.classifiers import CLASSIFIERS, DEFAULT_BANK, fit_bank, make_classifier
from featurelab.datasets import (
    Preprocessing,
    find_images,
    find_patients,
    load_table,
    make_cohort,
    make_phantoms,
    read_features,
    read_pixels,
)
from featurelab.evaluation import (
    BaselineSelector,
    BayesianSearch,
    LatencySearch,
    ablate,
    by_patient,
    metrics_table,
    paired_difference,
    permutation_test,
    time_prediction,
)
from featurelab.explain import explain_images
from featurelab.export import assess_validation
from featurelab.extractors import (
    AttentionExtractor,
    CNNExtractor,
    FeatureStore,
    FineTunedCNN,
    LesionExtractor,
    PatientAttentionExtractor,
    TextureExtractor,
)
from featurelab.selectors import (
    SELECTORS,
    ConvergenceDisplay,
    CubicObjective,
    DESelector,
    FrontDisplay,
    GuideSelector,
    KNNObjective,
    LinearObjective,
    PSOSelector,
    QGASelector,
    SerialFusion,
    feature_frequencies,
)
from featurelab.selectors.baselines import BASELINES
from featurelab.studies import BlockScaler, SiteHarmoniser

# At 224 pixels, DINOv2 alone would take longer than the whole table does. A network's time is
# linear in the images, and has benchmarks of its own.
DINO_SIDE, B0_SIDE = 56, 64

Job = Callable[[], object]


@dataclass(frozen=True)
class Row:
    """One interface. `prepare` is not timed, and returns a command's arguments or else a job.

    A row that reads what another wrote `needs` that one.
    """

    name: str
    title: str
    prepare: Callable[[Inputs], list[object] | Job]
    needs: str | None = None

    @property
    def is_command(self) -> bool:
        return self.title.startswith("`featurelab ")


@dataclass(frozen=True)
class Section:
    """Rows that share an input: its three sizes in words, and its names in `Inputs`."""

    name: str
    sizes: list[str]
    inputs: list[str]
    rows: list[Row]


def warm_up() -> None:
    """Export the networks and compile the kernels, which a user waits for only once."""
    rng = np.random.default_rng(0)
    images, y = rng.integers(0, 255, (6, 64, 64), dtype=np.uint8), np.arange(600) % 3
    for size in (48, B0_SIDE):
        CNNExtractor(layers="all", size=size).fit_transform(images)
    AttentionExtractor(size=DINO_SIDE, pooling="attention").fit_transform(images, y[:6])
    X = rng.normal(size=(600, 60)) + y[:, None]
    for objective in ("auto", "knn", "cubic"):
        QGASelector(objective, max_evaluations=100).fit(X, y)
    fit_bank(X, y)


def _extract(given: Inputs, again: bool = False) -> list[object]:
    store = given.work / "extracted" if again else given.emptied("extracted")
    options = ["--layers", "all", "--size", B0_SIDE, "--store", store]
    return ["extract", given.many_scans, "--out", given.work / "features.h5", *options]


def _run(recipe: str, side: int, given: Inputs, again: bool = False) -> list[object]:
    out, store = (
        given.work / n if again else given.emptied(n) for n in (recipe, f"{recipe}-store")
    )
    options = ["--recipe", recipe, "--set", f"network.size={side}", "--store", store]
    return ["run", given.scans, "--out", out, *options]


def _run_patients(given: Inputs) -> list[object]:
    options = [f"--{k.replace('_', '-')}={v}" for k, v in inputs.COHORT_OPTIONS.items()]
    folders = ["--out", given.emptied("cohort"), "--store", given.emptied("cohort-store")]
    return [
        "run",
        given.patients,
        "--unit",
        "patient",
        *options,
        *folders,
        f"--set=network.size={B0_SIDE}",
    ]


def _on_images(model: Any, method: str = "transform") -> Callable[[Inputs], Job]:
    def prepare(given: Inputs) -> Job:
        data = given.images
        return lambda: getattr(fit(model, data.images, data.target), method)(data.images)

    return prepare


def _attention(given: Inputs) -> Job:
    model = AttentionExtractor(size=DINO_SIDE, store=given.work / "default-store")
    return _on_images(model)(given)


def _explain_images(given: Inputs) -> Job:
    model = AttentionExtractor(size=DINO_SIDE, store=given.work / "default-store")
    model.set_params(pooling="attention").fit(given.images.images, given.images.target)
    return lambda: deque(explain_images(model, given.images.images), maxlen=0)


def _preprocess(given: Inputs) -> Job:
    steps, images = Preprocessing(crop=True, normalize=True), given.images.images
    return lambda: deque(map(steps.apply, map(read_pixels, images)), maxlen=0)


def _on_patients(model: Any) -> Callable[[Inputs], Job]:
    return lambda given: partial(model.fit_transform, given.cohort.X, given.cohort.target)


def _on_table(function: Callable[..., object], *leading: Any, **options: Any) -> Any:
    return lambda given: partial(function, *leading, given.X, given.y, **options)


def _fit_predict(name: str, X: np.ndarray, y: np.ndarray) -> None:
    make_classifier(name).fit(X, y).predict(X)


def _score_masks(objective: Any, X: np.ndarray, y: np.ndarray) -> None:
    masks = np.random.default_rng(0).permuted(np.tile(np.arange(X.shape[1]) < 8, (100, 1)), axis=1)
    objective.fit(X, y)(masks)


def _draw(given: Inputs) -> Job:
    selector = QGASelector(max_features=8, max_evaluations=1000).fit(given.X, given.y)
    displays = ConvergenceDisplay, FrontDisplay
    return lambda: [each.from_estimator(selector).ax_.figure.canvas.draw() for each in displays]


def _read_features(given: Inputs) -> Job:
    names = [f"x{column}" for column in range(0, given.X.shape[1], 5)]
    return partial(read_features, given.table, names)


def _validation(given: Inputs) -> Any:
    return evaluate(make_classifier("linear_discriminant"), given.X[:, :50], given.y)


def _statistics(given: Inputs) -> Job:
    result, patients = _validation(given), given.y + 4 * (np.arange(len(given.y)) // 20)
    return lambda: (
        metrics_table(result),
        paired_difference(result, result),
        by_patient(result, patients),
    )


def _time_prediction(given: Inputs) -> Job:
    return partial(time_prediction, _svm().fit(given.X[:2000], given.y[:2000]), given.X)


def _export(given: Inputs) -> Job:
    model = make_pipeline(BaselineSelector(), _svm()).fit(given.X, given.y)
    return lambda: load_model(export_model(model, given.work / "table.onnx")).predict(given.X)


def _harmonise(given: Inputs) -> Job:
    X = np.column_stack([given.X, np.arange(len(given.X)) % 3])
    return partial(make_pipeline(SiteHarmoniser(), BlockScaler()).fit_transform, X)


def _svm() -> Any:
    return make_classifier("cubic_svm")


def _f_test() -> Any:
    return make_pipeline(BaselineSelector(max_features=8), _svm())


def _grid(n_jobs: int | None) -> Any:
    choices = {"qgaselector__max_features": [4, 8]}
    return GridSearchCV(make_pipeline(QGASelector(), _svm()), choices, cv=3, n_jobs=n_jobs)


def _call(name: str, prepare: Any, note: str = "", needs: str | None = None) -> Row:
    return Row(name, f"`{name}`{note}", prepare, needs)


_B0, _DINO = f", B0 at {B0_SIDE} px", f", DINOv2 at {DINO_SIDE} px"
_default_run = partial(_run, "default", DINO_SIDE)

_MANY_SCANS = [
    Row(
        "audit",
        "`featurelab audit`",
        lambda g: ["audit", g.many_scans, "--store", g.emptied("audit")],
    ),
    Row("extract", f"`featurelab extract`, all stages{_B0}", _extract),
    Row("extract-again", "`featurelab extract`, again", partial(_extract, again=True), "extract"),
    _call("load_images", lambda g: partial(load_images, g.many_scans)),
    _call("find_images", lambda g: partial(find_images, g.many_scans)),
    _call(
        "FeatureStore", lambda g: FeatureStore(g.work / "features.h5").read, ", reading", "extract"
    ),
]
_SCANS = [
    Row("run", f"`featurelab run`{_DINO}", _default_run),
    Row("run-again", "`featurelab run`, again", partial(_default_run, again=True), "run"),
    Row("run-fast", f"`featurelab run --recipe fast`{_B0}", partial(_run, "fast", B0_SIDE)),
    Row(
        "predict",
        "`featurelab predict`, with `run`'s model",
        lambda g: ["predict", g.work / "default", g.scans],
        "run",
    ),
    Row(
        "explain",
        "`featurelab explain`, a tenth of the scans",
        lambda g: ["explain", g.work / "default", g.some_scans, "--out", g.emptied("maps")],
        "run",
    ),
    _call("Preprocessing", _preprocess, ", with `read_pixels`"),
    _call("CNNExtractor", _on_images(CNNExtractor(size=B0_SIDE)), _B0),
    _call("AttentionExtractor", _attention, ", from `run`'s stored maps", "run"),
    _call("explain_images", _explain_images, ", from the same", "run"),
    _call("TextureExtractor", _on_images(TextureExtractor())),
    _call(
        "FineTunedCNN",
        _on_images(FineTunedCNN(size=B0_SIDE, epochs=1), "predict"),
        f", one epoch{_B0}",
    ),
    _call(
        "LatencySearch",
        _on_images(
            LatencySearch(
                make_pipeline(CNNExtractor(), _svm()), sizes=[48, B0_SIDE], depths=[4, 6]
            ),
            "predict",
        ),
        f", two depths of B0 at 48 and {B0_SIDE} px",
    ),
    _call(
        "make_phantoms",
        lambda g: partial(make_phantoms, g.emptied("drawn"), *g.scan_counts, size=64),
        ", 64 px",
    ),
]
_PATIENTS = [
    Row("run-patients", f"`featurelab run --unit patient`{_B0}", _run_patients),
    Row(
        "predict-patients",
        "`featurelab predict`, with its model",
        lambda g: ["predict", g.work / "cohort", g.patients],
        "run-patients",
    ),
    _call("load_cohort", lambda g: partial(load_cohort, g.patients, **inputs.COHORT_OPTIONS)),
    _call(
        "find_patients",
        lambda g: partial(find_patients, g.patients, g.cohort.layout, g.patients / "labels.csv"),
    ),
    _call(
        "LesionExtractor",
        _on_patients(LesionExtractor(size=B0_SIDE, sequences="flair")),
        f", one sequence{_B0}",
    ),
    _call(
        "PatientAttentionExtractor",
        _on_patients(PatientAttentionExtractor(size=DINO_SIDE, sequences="flair")),
        f", one sequence{_DINO}",
    ),
    Row(
        "texture-patients",
        "`TextureExtractor`, one sequence",
        _on_patients(TextureExtractor(sequences="flair")),
    ),
    _call("make_cohort", lambda g: partial(make_cohort, g.emptied("drawn"), g.n_patients)),
]
_TABLES = [
    Row(
        "select", "`featurelab select`", lambda g: ["select", g.table, "--out", g.emptied("select")]
    ),
    Row(
        "predict-table",
        "`featurelab predict`, with its model",
        lambda g: ["predict", g.work / "select", g.table],
        "select",
    ),
    Row(
        "compare",
        "`featurelab compare`, one seed",
        lambda g: ["compare", g.table, "--out", g.emptied("compare"), "--seeds", 1],
    ),
    _call("load_table", lambda g: partial(load_table, g.table)),
    _call("read_features", _read_features, ", a fifth of the columns"),
    *(_call(kind.__name__, _on_table(kind().fit)) for kind in SELECTORS.values()),
    *(
        _call(kind.__name__, _on_table(_score_masks, kind()), ", 100 masks of eight")
        for kind in (LinearObjective, KNNObjective, CubicObjective)
    ),
    _call(
        "SerialFusion",
        _on_table(SerialFusion([("de", DESelector()), ("pso", PSOSelector())]).fit),
        ", of DE and PSO",
    ),
    _call(
        "feature_frequencies",
        _on_table(feature_frequencies, GuideSelector("linear", max_features=8)),
        ", of the linear guide",
    ),
    Row("displays", "`ConvergenceDisplay` and `FrontDisplay`", _draw),
    *(
        Row(name, f"`BaselineSelector`, `{name}`", _on_table(BaselineSelector(name).fit))
        for name in BASELINES
    ),
    _call("GridSearchCV", _on_table(_grid(None).fit), ", two sizes of a QGA subset on three folds"),
    Row(
        "GridSearchCV-2",
        "The same with `n_jobs=2`, less its workers' memory",
        _on_table(_grid(2).fit),
    ),
    _call("fit_bank", _on_table(fit_bank), ", the default nine"),
    *(
        _call(name, _on_table(_fit_predict, name), ", fit and predict")
        for name in CLASSIFIERS
        if name not in (*DEFAULT_BANK, "dense_head")
    ),
    _call("evaluate", _on_table(evaluate, _f_test()), ", an F test and an SVM"),
    _call(
        "permutation_test",
        _on_table(
            permutation_test,
            make_pipeline(BaselineSelector(max_features=8), make_classifier("linear_discriminant")),
            n_permutations=19,
        ),
        ", 19 shuffles of an F test and a discriminant",
    ),
    _call(
        "BayesianSearch",
        _on_table(
            BayesianSearch(_f_test(), {"kernelsvm__C": {"low": 0.1, "high": 10.0}}, 5, cv=3).fit
        ),
        ", five trials",
    ),
    _call("ablate", _on_table(ablate, _f_test(), {"kernelsvm__C": [10]}), ", one factor"),
    _call("metrics_table", _statistics, ", `paired_difference` and `by_patient`"),
    _call("assess_validation", lambda g: partial(assess_validation, _validation(g))),
    _call("time_prediction", _time_prediction),
    _call("export_model", _export, ", `load_model` and `predict`"),
    _call("SiteHarmoniser", _harmonise, " and `BlockScaler`"),
]
_CLASSES = [
    Row(
        "select-classes",
        "`featurelab select`",
        lambda g: ["select", g.many_classes, "--out", g.emptied("classes")],
    ),
]

SECTIONS = [
    Section(
        "many-scans",
        [f"{a * b:,} scans" for a, b in inputs.MANY_SCANS],
        ["many_scans"],
        _MANY_SCANS,
    ),
    Section("scans", [f"{a * b:,} scans" for a, b in inputs.SCANS], ["some_scans"], _SCANS),
    Section(
        "patients", [f"{count} patients" for count in inputs.PATIENTS], ["patients"], _PATIENTS
    ),
    Section("tables", [f"{a:,} x {b:,}" for a, b in inputs.TABLES], ["table"], _TABLES),
    Section(
        "classes",
        [f"{n} classes, {10 * n:,} x 50" for n in inputs.CLASSES],
        ["many_classes"],
        _CLASSES,
    ),
]
ROWS = {row.name: row for section in SECTIONS for row in section.rows}
