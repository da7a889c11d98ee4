from .base.errors import FeaturelabWarning as FeaturelabWarning
from .base.errors import InputError as InputError
from .base.groups.fitting import fit as fit
from .datasets.cohorts.loading import load_cohort as load_cohort
from .datasets.scans.images import load_images as load_images
from .evaluation.validation import evaluate as evaluate
from .export.predictor import load_model as load_model
from .export.writer import export_model as export_model
