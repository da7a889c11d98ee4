"""Recipes: a whole study as a short TOML file, and as a scikit-learn Pipeline."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, Self

import tomli_w
from sklearn.pipeline import Pipeline

from featurelab.base.errors import InputError
from featurelab.studies.recipes.files import recipe_text
from featurelab.studies.recipes.pipelines import make_steps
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
    def trains(self) -> bool:
        """Whether the network learns, and so must be trained inside each fold."""
        return "training" in self.settings

    def change(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with nested `changes`. False removes a table or an optional key."""
        settings = check_settings(_merge(self.settings, changes))
        settings["evaluation"] = _EVALUATION | settings.get("evaluation", {})
        return type(self)(self.name, settings)

    def pipeline(
        self, store: str | Path | None = None, weights: str | Path | None = None
    ) -> Pipeline:
        """Return the recommended pipeline, unfitted. The options are those of `CNNExtractor`."""
        return Pipeline(make_steps(self.settings, {"store": store, "weights": weights}))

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

    def to_toml(self) -> str:
        """Return the settings in use, with the libraries' versions. It loads as a recipe."""
        versions = {name: lib.version for name in _LIBRARIES for lib in distributions(name=name)}
        return tomli_w.dumps(self.settings | {"versions": versions})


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
        recipe = (long if full else recipe).change({"full": False, "versions": False})
        recipe.variants()
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    return recipe


def parse_change(text: str) -> dict[str, Any]:
    """Read a change such as `selection.max_features = 64`."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        raise InputError(
            f"Can't read the change {text!r}; write it as TOML, as in 'network.layers=\"last\"'."
        ) from None


def _merge(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(settings)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merge(merged[key], value) if nested else value
    return merged
