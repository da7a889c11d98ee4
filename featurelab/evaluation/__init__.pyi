from .timing import time_prediction as time_prediction
from .latency_search import LatencySearch as LatencySearch
