from .attention.estimator import AttentionExtractor as AttentionExtractor
from .backbones.models import build_backbone as build_backbone
from .backbones.records import BACKBONES as BACKBONES
from .frozen import CNNExtractor as CNNExtractor
from .store import FeatureStore as FeatureStore
from .training.estimator import FineTunedCNN as FineTunedCNN
