from .contract.assessment import Assessment as Assessment
from .contract.assessment import assess_validation as assess_validation
from .predictor import Answers as Answers
from .predictor import Predictor as Predictor
from .predictor import load_model as load_model
from .writer import export_model as export_model
