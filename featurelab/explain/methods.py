"""Choosing how a model's heat maps are made."""

from collections.abc import Sequence

import onnx

from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError
from featurelab.explain.anatomy import Anatomy
from featurelab.explain.attention import AttentionHeat
from featurelab.explain.gradcam import GradCAM
from featurelab.export.metadata import Metadata

METHODS = ("auto", "attention", "gradcam", "occlusion")
Probe = AttentionHeat | GradCAM


def choose_probe(
    content: bytes, metadata: Metadata, method: str, wanted: Sequence[str] = ()
) -> Probe | None:
    """Return what looks inside the model for `method`, or None where that can't or needn't be."""
    check_choice("method", method, METHODS)
    if method == "occlusion":
        return None
    model = onnx.shape_inference.infer_shapes(content)
    anatomy = Anatomy(model.graph, metadata.output, not metadata.classes)
    if method != "gradcam" and anatomy.attention:
        return AttentionHeat(model, anatomy, list(wanted))
    return GradCAM(model, anatomy, list(wanted)) if method != "attention" and anatomy.taps else None


def refusal(name: str, method: str) -> InputError:
    """Return the error for a method that the model called `name` doesn't allow."""
    if method == "attention":
        return InputError(f"{name} pools no map by attention. Use the method auto.")
    return InputError(
        f"{name} has no gradient from its answer to a map, as trees and nearest neighbours have "
        "none. Use the method auto or occlusion."
    )
