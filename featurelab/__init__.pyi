from .base.errors import InputError as InputError
from .base.fitting import fit as fit
