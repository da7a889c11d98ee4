"""The keys that a recipe may have, and what each may hold."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from featurelab import extractors
from featurelab.base.checks import check_choice, check_number, require
from featurelab.base.errors import InputError
from featurelab.classifiers import CLASSIFIERS, make_classifier
from featurelab.extractors import AttentionExtractor, FineTunedCNN
from featurelab.selectors import SELECTORS
from featurelab.selectors.baselines import BASELINES

HEAD = "head"  # A trained network's, or attention's, own classifier.
L2_LOGISTIC = "l2_logistic"  # A cohort's, which keeps the weights of the blocks.

_NUMBER = (int, float)
_SET_BY_THE_RUN = ("random_state", "store", "weights", "n_jobs", "verbose", "task", "search")
_NETWORK = {
    "backbone": (str, list),
    "layers": (str, list),
    "pooling": (str,),
    "size": (int,),
    "crop": (bool,),
    "denoise": (str,),
    "normalize": (bool,),
}
_KINDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a fraction",
    str: "text in quotes",
    list: "a list",
    dict: "a table",
}


def check_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings without what `false` switches off, or refuse the first wrong one."""
    if settings.get("cohort", False) is False:
        checked = _check_table(settings, _schema(), "")
        _check_names(checked)
    else:
        checked = _check_table(settings, _cohort_schema(), "")
        _check_cohort(checked)
    _check_numbers(checked)
    return checked


@cache
def _schema() -> dict[str, Any]:
    """Map each key to its types, or to the schema of its table."""
    training, attention = _parameters(FineTunedCNN()), _parameters(AttentionExtractor())
    return {
        "cohort": (dict,),  # Only ever false here.
        "description": (str,),
        "published": (str,),
        "network": _NETWORK,
        "attention": {
            "svm_budget": _NUMBER,
            **{key: kinds for key, kinds in attention.items() if key not in _NETWORK},
            "pooling": (str,),
        },
        "training": {key: kinds for key, kinds in training.items() if key not in _NETWORK},
        "search": {"trials": (int,), "space": dict.fromkeys(training, (list, dict))},
        "selection": {
            "methods": (list,),
            "controls": (list,),
            "unique": (bool,),
            "complement": (bool,),
            **_parameters(SELECTORS["qga"]()),
        },
        "pca": {"components": _NUMBER},
        "classifiers": {
            "recommended": (str, list),
            "bank": (list,),
            **{name: _parameters(make_classifier(name)) for name in CLASSIFIERS},
        },
        "evaluation": {
            "split": (str, int, float),
            "repeats": (int,),
            "seed": (int,),
            "by_image": (bool,),
            "sensitivity": (float,),
            "permutations": (int,),
        },
        "full": (dict,),
        "tables": (dict,),
        "scans": (dict,),
        "versions": (dict,),
    }


@cache
def _cohort_schema() -> dict[str, Any]:
    """Return the same for a recipe with one row a patient."""
    common = _schema()
    weights = (f"{block}_weight" for block in ("network", "texture", "covariate"))
    return {
        **{key: common[key] for key in ("description", "published", "full", "scans", "versions")},
        "cohort": {
            "classifier": (str,),
            "harmonise": (bool,),
            **dict.fromkeys(("C", *weights), _NUMBER),
        },
        "network": {key: _NETWORK[key] for key in ("backbone", "layers", "size")},
        "lesion": _parameters(extractors.LesionExtractor()),
        "attention": _parameters(extractors.PatientAttentionExtractor()),
        "texture": {"without_masks": (bool,), **_parameters(extractors.TextureExtractor())},
        "selection": {"keep_covariates": (bool,), **_but(common["selection"], "controls")},
        "evaluation": _but(common["evaluation"], "by_image"),
    }


def attends(settings: Mapping[str, Any]) -> bool:
    """Tell whether attention pools the maps, as it does unless the recipe asks for another way."""
    return (
        "attention" in settings
        and "training" not in settings
        and "pooling" not in settings["network"]
    )


def _but(table: Mapping[str, Any], unwanted: str) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key != unwanted}


def _parameters(estimator: Any) -> dict[str, tuple[type, ...]]:
    """Take an estimator's keys and their types from its signature. It checks the values itself."""
    hints = get_type_hints(type(estimator).__init__)
    names = (name for name in estimator.get_params(deep=False) if name not in _SET_BY_THE_RUN)
    return {name: _toml_types(hints[name]) for name in names}


def _toml_types(hint: Any) -> tuple[type, ...]:
    kind = get_origin(hint) or hint
    if kind in (Union, UnionType):
        parts = (part for part in get_args(hint) if part is not NoneType)
        return tuple(dict.fromkeys(each for part in parts for each in _toml_types(part)))
    if kind is Literal:
        return tuple({type(choice) for choice in get_args(hint)})
    known = {float: _NUMBER, Sequence: (list,), tuple: (list,), Mapping: (dict,)}
    return (kind,) if kind in (bool, int, str) else known.get(kind, tuple(_KINDS))


def _check_table(table: Mapping[str, Any], schema: Mapping[str, Any], place: str) -> dict[str, Any]:
    checked = {}
    for key, value in table.items():
        check_choice("key", place + key, [place + known for known in schema])
        nested = isinstance(schema[key], dict)
        kinds = (dict,) if nested else schema[key]
        if value is False and bool not in kinds:
            continue
        if type(value) in (str, int) and type(value) not in kinds and list in kinds:
            value = [value]  # As --set gives a list of one.
        if type(value) not in kinds:
            wanted = " or ".join(_KINDS[kind] for kind in kinds)
            raise InputError(f"{place}{key} is {value!r}; give {wanted}.")
        checked[key] = _check_table(value, schema[key], f"{place}{key}.") if nested else value
    return checked


def as_list(value: Any) -> list[Any]:
    """Return a setting that may be one name or several as a list."""
    return value if isinstance(value, list) else [value]


def _check_names(settings: dict[str, Any]) -> None:
    backbones = as_list(settings.get("network", {}).get("backbone", []))
    classifiers = settings.get("classifiers", {})
    recommended = classifiers.get("recommended", [])
    if not backbones or not recommended or not all(isinstance(name, str) for name in backbones):
        raise InputError("network.backbone and classifiers.recommended must each give a name.")
    selection = settings.get("selection", {})
    if selection and not selection.get("methods"):
        raise InputError("selection.methods is empty; name a method, or leave out [selection].")
    lists: list[tuple[str, list[Any], Collection[str]]] = [
        ("backbone", backbones, backbones),  # A table may list one that can't be had.
        ("selection method", selection.get("methods", []), SELECTORS),
        ("control", selection.get("controls", []), BASELINES),
        ("classifier", classifiers.get("bank", []), CLASSIFIERS),
        ("classifier", [] if recommended == HEAD else as_list(recommended), CLASSIFIERS),
    ]
    for what, names, choices in lists:
        for name in names:
            check_choice(what, name, choices)
            if names.count(name) > 1:
                raise InputError(f"The {what} {name!r} is listed twice; list it once.")
    has_head = "training" in settings or attends(settings)
    if recommended == HEAD and (not has_head or {"selection", "pca"} & {*settings}):
        raise InputError(
            f'classifiers.recommended = "{HEAD}" needs [training] or [attention], and no '
            "[selection] or [pca]."
        )


def _check_cohort(settings: dict[str, Any]) -> None:
    for key, value in settings["cohort"].items():
        if key == "classifier":
            check_choice("classifier", value, (L2_LOGISTIC, *CLASSIFIERS))
        elif key != "harmonise":
            require(f"cohort.{key}", value, 1e-9 <= value <= 1e9, "a number above 0")
    for table in ("network", "lesion", "attention"):
        names = as_list(settings.get(table, {}).get("backbone", ""))
        one = len(names) == 1 and isinstance(names[0], str)
        require(f"{table}.backbone", names, one, "one network's name, for a cohort")
    if "selection" in settings:
        methods = settings["selection"].get("methods", [])
        for method in methods:
            check_choice("selection method", method, (*SELECTORS, *BASELINES))
        distinct = 0 < len(methods) == len(set(methods))
        require("selection.methods", methods, distinct, "one or more, as in f_test or qga,de")


def _check_numbers(settings: dict[str, Any]) -> None:
    evaluation = settings.get("evaluation", {})
    split = evaluation.get("split", "auto")
    if split == "site" and "cohort" not in settings:
        raise InputError("Sites are left out only with one row a patient; add --unit patient.")
    if split not in ("auto", "given", "site") and not _is_share_or_count(split, 2):
        raise InputError(
            f'evaluation.split is {split!r}; give "auto", "given", "site", 2 or more folds, or a '
            "share between 0 and 1 to hold out."
        )
    if "pca" in settings and not _is_share_or_count(size := settings["pca"].get("components"), 1):
        raise InputError(
            f"pca.components is {size!r}; give a whole number, or a share between 0 and 1."
        )
    trials = settings.get("search", {}).get("trials", 0)
    if "search" in settings and (trials < 1 or "training" not in settings):
        raise InputError("[search] needs [training], and search.trials of at least 1.")
    for key, (least, most) in {
        "repeats": (1, 1000),
        "seed": (0, 2**31),
        "permutations": (0, 100_000),
    }.items():
        check_number(f"evaluation.{key}", evaluation.get(key, least), least, most)


def _is_share_or_count(value: Any, least: int) -> bool:
    return 0 < value < 1 if isinstance(value, float) else isinstance(value, int) and value >= least
