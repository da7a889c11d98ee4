"""Heat maps for an exported model."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError
from featurelab.datasets.scans.pixels import AnyImage, read_pixels
from featurelab.explain.anatomy import Anatomy
from featurelab.explain.gradcam import GradCAM
from featurelab.explain.occlusion import occlusion_map
from featurelab.explain.placing import place
from featurelab.export.metadata import image_input
from featurelab.export.predictor import Predictor, read_model

_METHODS = ("auto", "gradcam", "occlusion")
_FLAT = 1e-4  # Scaling a map that varies by less than this share would only show its rounding.


@dataclass(frozen=True, eq=False)
class Explanation:
    """Where one image speaks for one class.

    Attributes
    ----------
    pixels : uint8 ndarray of shape (height, width) or (height, width, 3)
        The image, upright and at its own size.
    heat : float32 ndarray of shape (height, width)
        From 0 to 1. All zero if the map is flat.
    predicted, label : class labels
        The model's answer, and the class that the map is for.
    probability : float
        Of `label`.
    method : {"gradcam", "occlusion"}
    """

    pixels: NDArray[np.uint8] = field(repr=False)
    heat: NDArray[np.float32] = field(repr=False)
    predicted: Any
    label: Any
    probability: float
    method: str

    @property
    def flat(self) -> bool:
        """Whether no region speaks for the class, or all do so equally."""
        return not self.heat.any()

    @property
    def peak(self) -> tuple[int, int] | None:
        """The row and column of the hottest pixel, or None if the map is flat."""
        return None if self.flat else divmod(int(self.heat.argmax()), self.heat.shape[1])


class Explainer:
    """Explains the answers of a model that takes images.

    Parameters
    ----------
    model : str, Path or fitted pipeline
        A model file, a run's folder that holds `model.onnx`, or anything that `export_model` takes.
    method : {"auto", "gradcam", "occlusion"}
        "auto" is Grad-CAM where the classifier has a gradient, and otherwise occlusion.
    n_jobs : int, optional
        Threads; by default, one a core.

    Attributes
    ----------
    method : {"gradcam", "occlusion"}
        The one in use.
    predictor : Predictor
    """

    def __init__(self, model: Any, method: str = "auto", n_jobs: int | None = None) -> None:
        check_choice("method", method, _METHODS)
        content, name = _content(model)
        self.predictor = Predictor(content, name, n_jobs)
        if not self.predictor.preprocessing:
            raise InputError(f"{name} was fitted to a table; only a model of images has heat maps.")
        self._gradcam = None
        if method != "occlusion":
            inferred = onnx.shape_inference.infer_shapes(content)
            anatomy = Anatomy(inferred.graph)
            self._gradcam = GradCAM(inferred, anatomy, n_jobs) if anatomy.taps else None
        if method == "gradcam" and not self._gradcam:
            raise InputError(
                f"{name} has no gradient from a class to a convolutional map, as trees and nearest "
                "neighbours have none. Use the method occlusion."
            )
        self.method = "gradcam" if self._gradcam else "occlusion"

    def explain(self, image: AnyImage, label: Any = None) -> Explanation:
        """Map the evidence in one image.

        Parameters
        ----------
        image : image reference, path or pixel array
        label : class label, optional
            By default, the predicted class.
        """
        pixels, classes = read_pixels(image), self.predictor.classes_.tolist()
        shares = self.predictor.predict_proba([pixels])[0]
        best = int(shares.argmax())
        code = best if label is None else _position(label, classes)
        heat = _scale(self._evidence(pixels, code))
        probability = float(shares[code])
        return Explanation(pixels, heat, classes[best], classes[code], probability, self.method)

    def _evidence(self, pixels: NDArray, code: int) -> NDArray:
        if not self._gradcam:
            return occlusion_map(self.predictor, pixels, code)
        inputs = {image_input(i): steps for i, steps in enumerate(self.predictor.preprocessing)}
        squares = {name: steps.apply(pixels)[None] for name, steps in inputs.items()}
        total = np.zeros(pixels.shape[:2], np.float32)
        for tap, grid in self._gradcam.evidence(squares, code):
            total += place(grid, pixels, inputs[tap.pixels])
        return total


def _content(model: Any) -> tuple[bytes, str]:
    """Return a model's bytes, and its name for messages."""
    if isinstance(model, Predictor):
        raise InputError("model is already loaded; give its file's path, or the fitted pipeline.")
    if not isinstance(model, str | Path):
        from featurelab.export.writer import model_content

        return model_content(model), "The pipeline"
    return read_model(model)


def _position(label: Any, classes: list[Any]) -> int:
    names = list(map(str, classes))
    if str(label) not in names:
        raise InputError(f"The model has no class {label!r}; choose from: {', '.join(names)}.")
    return names.index(str(label))


def _scale(evidence: NDArray) -> NDArray[np.float32]:
    """Keep what speaks for the class, and stretch it from 0 to 1."""
    heat = np.maximum(evidence, 0)
    if not np.ptp(heat) > _FLAT * heat.max():
        return np.zeros_like(heat)
    return (heat - heat.min()) / np.ptp(heat)
