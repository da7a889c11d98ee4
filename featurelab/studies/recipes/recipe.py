"""Recipes: a whole study as a short TOML file, and as a scikit-learn Pipeline."""

import json
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, Self

import tomli_w
from sklearn.pipeline import Pipeline

from featurelab.base.errors import InputError
from featurelab.base.tasks import Task
from featurelab.studies.recipes.files import recipe_text
from featurelab.studies.recipes.pipelines import attends, make_steps
from featurelab.studies.recipes.schema import as_list, check_settings

_EVALUATION = {"split": "auto", "repeats": 1, "seed": 0, "by_image": True}
_LIBRARIES = ("featurelab", "keras", "numba", "numpy", "onnxruntime", "scikit-learn", "scipy")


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
        return as_list(self["network"]["backbone"])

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

    def change(self, changes: Mapping[str, Any], *more: Mapping[str, Any]) -> Self:
        """Return a copy with nested `changes`. False removes a table or an optional key."""
        settings = check_settings(reduce(_merge, (changes, *more), self.settings))
        settings["evaluation"] = _EVALUATION | settings.get("evaluation", {})
        return type(self)(self.name, settings)

    def pipeline(
        self,
        store: str | Path | None = None,
        weights: str | Path | None = None,
        task: Task = "classification",
    ) -> Pipeline:
        """Return the recommended pipeline, unfitted.

        `store` and `weights` are as for `CNNExtractor`. For a `task` of "regression", the last
        step is ridge regression.
        """
        return Pipeline(make_steps(self.settings, {"store": store, "weights": weights}, task))

    def variants(self) -> dict[tuple[str, str], Self]:
        """Return the recipe for each row of each comparison table, by table and row.

        A row leaves out the recipe's search, which would undo its changes.
        """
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
        versions = {name: lib.version for name in _LIBRARIES for lib in distributions(name=name)}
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
