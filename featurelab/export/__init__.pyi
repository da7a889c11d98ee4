from .predictor import Predictor as Predictor
from .predictor import load_model as load_model
from .writer import export_model as export_model
