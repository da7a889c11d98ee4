"""Recipes: a whole study as a short TOML file, and as a scikit-learn Pipeline."""

import json
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from importlib.metadata import distributions
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import tomli_w
from sklearn.pipeline import Pipeline

from featurelab.base.errors import InputError
from featurelab.base.tasks import Task
from featurelab.studies.recipes.cohort import assemble, make_extractors
from featurelab.studies.recipes.files import recipe_text
from featurelab.studies.recipes.pipelines import NetworkOptions, make_steps
from featurelab.studies.recipes.schema import L2_LOGISTIC, as_list, attends, check_settings

if TYPE_CHECKING:
    from featurelab.datasets import Cohort

_EVALUATION = {"split": "auto", "repeats": 1, "seed": 0}
_COHORT = {"classifier": L2_LOGISTIC, "C": 1.0, "harmonise": False} | {
    f"{block}_weight": 1.0 for block in ("network", "texture", "covariate")
}
_LIBRARIES = ("featurelab", "keras", "numba", "numpy", "scikit-learn", "scipy")
_RUNTIMES = ("onnxruntime", "onnxruntime-gpu")


@dataclass(frozen=True)
class Recipe:
    """A checked recipe. `load_recipe` makes one.

    Attributes
    ----------
    name : str
        The built-in recipe's, or the file's.
    settings : dict
        Its tables, as `tomllib` reads them.
    """

    name: str
    settings: dict[str, Any]

    def __getitem__(self, table: str) -> dict[str, Any]:
        return self.settings.get(table, {})

    @property
    def backbones(self) -> list[str]:
        """The networks' names."""
        return as_list(self["network"].get("backbone", []))

    @property
    def network_names(self) -> list[str]:
        """Those names, with a file's folders left out, for what gets shared."""
        return [Path(name).name for name in self.backbones]

    @property
    def trains(self) -> bool:
        """Whether the network learns, and so must be trained inside each fold."""
        return "training" in self.settings

    @property
    def attends(self) -> bool:
        """Whether an attention head, fitted inside each fold, pools a frozen network's maps."""
        return attends(self.settings)

    @property
    def unit(self) -> str:
        """What gets one answer: "patient" with a `[cohort]` table, and otherwise "image"."""
        return "patient" if "cohort" in self.settings else "image"

    def check_unit(self, unit: str) -> None:
        """Refuse to be used for the other unit."""
        if unit == "patient" != self.unit:
            raise InputError(
                f"The recipe {self.name} answers for each image. For one row a patient, use the "
                "recipe cohort, or a file with a [cohort] table."
            )
        if unit != self.unit:
            raise InputError(
                f"The recipe {self.name} answers for each patient. Use it with --unit patient, "
                "or in Python with what load_cohort returns."
            )

    def change(self, changes: Mapping[str, Any], *more: Mapping[str, Any]) -> Self:
        """Return a copy with nested `changes`. False removes a table or an optional key."""
        settings = check_settings(reduce(_merge, (changes, *more), self.settings))
        defaults = _EVALUATION | ({} if "cohort" in settings else {"by_image": True})
        settings["evaluation"] = defaults | settings.get("evaluation", {})
        if "cohort" in settings:
            settings["cohort"] = _COHORT | settings["cohort"]
        return type(self)(self.name, settings)

    def pipeline(
        self,
        store: str | Path | None = None,
        weights: str | Path | None = None,
        task: Task = "classification",
        *,
        cohort: "Cohort | None" = None,
    ) -> Pipeline:
        """Return the recommended pipeline, unfitted.

        `store` and `weights` are as for `CNNExtractor`. For a `task` of "regression", the last
        step is ridge regression. A recipe for patients needs the `cohort`, which tells it the
        masks, the covariates and the task.
        """
        self.check_unit("image" if cohort is None else "patient")
        options = NetworkOptions(store=store, weights=weights)
        if cohort is None:
            return Pipeline(make_steps(self.settings, options, task))
        extractors = make_extractors(self.settings, cohort.layout, options)
        return assemble(self.settings, extractors, cohort.layout, cohort.task)

    def variants(self) -> dict[tuple[str, str], Self]:
        """Return the recipe for each row of each comparison table, by table and row.

        A row leaves out the recipe's search, which would undo its changes.
        """
        if not self["tables"]:
            return {}
        base, found = self.change({"tables": False, "search": False}), {}
        for table, rows in self["tables"].items():
            if not isinstance(rows, dict) or not all(isinstance(r, dict) for r in rows.values()):
                raise InputError(f'In tables.{table}, give each row as "name" = {{ changes }}.')
            for row, changes in rows.items():
                if {"evaluation", "tables"} & changes.keys():
                    raise InputError(f"tables.{table}.{row} must not change the folds or tables.")
                found[table, row] = base.change(changes)
        return found

    def to_toml(self, scans: Mapping[str, Any] | None = None) -> str:
        """Return the settings in use, as a recipe that also records `scans` and versions."""
        names = *_LIBRARIES, *_RUNTIMES
        versions = {name: lib.version for name in names for lib in distributions(name=name)}
        return tomli_w.dumps(
            self.settings | ({"scans": scans} if scans else {}) | {"versions": versions}
        )


def load_recipe(source: str | Path = "default", full: bool = False) -> Recipe:
    """Read and check a recipe.

    Parameters
    ----------
    source : str or Path, default="default"
        One of `RECIPES`, or a .toml file.
    full : bool, default=False
        Apply its `[full]` table, which holds the paper's schedule in place of the quick one.

    Returns
    -------
    Recipe

    Examples
    --------
    >>> from featurelab.studies import load_recipe
    >>> recipe = load_recipe("brainnet").change({"network": {"backbone": "resnet18"}})
    >>> list(recipe.pipeline().named_steps)
    ['network', 'selection', 'scale', 'pca', 'classifier']
    """
    try:
        settings = tomllib.loads(recipe_text(source))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{source} is not valid TOML in UTF-8: {error}.") from None
    try:
        recipe = Recipe(Path(source).stem, {}).change(settings)
        if full and not recipe["full"]:
            raise InputError("It has no [full] table, so leave out --full.")
        long = recipe.change(recipe["full"])
        recipe = (long if full else recipe).change(
            dict.fromkeys(("full", "scans", "versions"), False)
        )
        recipe.variants()
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    return recipe


def parse_change(text: str) -> dict[str, Any]:
    """Read a change such as `selection.max_features = 64`. Plain words need no quotes."""
    key, _, value = map(str.strip, text.partition("="))
    listed = value.startswith("[") and value.endswith("]")
    words = [json.dumps(word.strip()) for word in value.strip("[]").split(",") if word.strip()]
    quoted = f"[{', '.join(words)}]" if listed or len(words) > 1 else "".join(words)
    for attempt in (text, f"{key} = [{value}]" if "," in value else text, f"{key} = {quoted}"):
        with suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(attempt)
    raise InputError(f"Can't read the change {text!r}; write KEY=VALUE, as in network.layers=last.")


def _merge(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(settings)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merge(merged[key], value) if nested else value
    return merged
