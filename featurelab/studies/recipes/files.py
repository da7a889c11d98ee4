"""The text of recipes. Listing and printing them imports no estimator."""

from pathlib import Path

from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError

_BUILTIN = Path(__file__).with_name("builtin")
RECIPES = tuple(sorted(path.stem for path in _BUILTIN.glob("*.toml")))


def recipe_text(source: str | Path) -> str:
    """Return the TOML of a built-in recipe, or of a file whose name ends with .toml."""
    path = Path(source)
    if path.suffix.lower() != ".toml":
        check_choice("recipe", str(source), RECIPES)
        path = _BUILTIN / f"{source}.toml"
    if not path.is_file():
        raise InputError(f"{path} is not a file; give a recipe's file, or one of {RECIPES}.")
    return path.read_text(encoding="utf-8-sig")
