from .latency_search import LatencySearch as LatencySearch
from .results import Evaluation as Evaluation
from .timing import time_prediction as time_prediction
from .validation import evaluate as evaluate
