from .images import ImageSet as ImageSet
from .images import find_images as find_images
from .images import load_images as load_images
from .phantoms import make_phantoms as make_phantoms
from .pixels import image_key as image_key
from .pixels import read_pixels as read_pixels
from .preprocessing import Preprocessing as Preprocessing
from .references import ImageRef as ImageRef
