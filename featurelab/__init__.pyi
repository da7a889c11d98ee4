from .base.errors import InputError as InputError
from .base.fitting import fit as fit
from .datasets.images import load_images as load_images
