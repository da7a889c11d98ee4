from .explainer import Explainer as Explainer
from .explanation import Explanation as Explanation
from .masks import heat_in_mask as heat_in_mask
from .overlays import draw_overlay as draw_overlay
from .overlays import write_explanations as write_explanations
from .stored import explain_images as explain_images
