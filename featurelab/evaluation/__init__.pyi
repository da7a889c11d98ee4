from .latency_search import LatencySearch as LatencySearch
from .timing import time_prediction as time_prediction
