from .recipes.files import RECIPES as RECIPES
from .recipes.recipe import Recipe as Recipe
from .recipes.recipe import load_recipe as load_recipe
from .run.outcome import Outcome as Outcome
from .run.study import Study as Study
from .tables.comparison import compare_selectors as compare_selectors
from .tables.selection import select_features as select_features
