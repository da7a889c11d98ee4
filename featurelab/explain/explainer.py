"""Heat maps for an exported model."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError
from featurelab.base.threads import thread_count, worker_threads
from featurelab.datasets.scans.pixels import AnyImage, read_pixels
from featurelab.explain.explanation import Explanation, as_heat, class_code
from featurelab.explain.methods import METHODS, choose_probe, refusal
from featurelab.explain.occlusion import occlusion_map
from featurelab.explain.placing import place
from featurelab.export.image_input import in_layout
from featurelab.export.metadata import image_input
from featurelab.export.model_file import read_model
from featurelab.export.predictor import OK, Predictor

_AHEAD = 4  # Images for each thread that are explained before their turn.


class Explainer:
    """Explains the answers of a model that takes images.

    Parameters
    ----------
    model : str, Path or fitted pipeline
        A model file, a run's folder that holds `model.onnx`, or anything that `export_model` takes.
    method : {"auto", "attention", "gradcam", "occlusion"}, default="auto"
        "auto" is the first of the other three that the model allows.
    n_jobs : int, optional
        Threads; by default, one a core.

    Attributes
    ----------
    method : {"attention", "gradcam", "occlusion"}
        The one in use.
    predictor : Predictor
        The model, loaded.

    See Also
    --------
    explain_images : A fitted pipeline's heat maps from the store, without running its network.

    Examples
    --------
    >>> import numpy as np
    >>> from featurelab.explain import Explainer
    >>> from featurelab.extractors import AttentionExtractor
    >>> images = np.random.default_rng(0).integers(0, 99, (24, 56, 56), dtype=np.uint8)
    >>> images[::2, 14:28, 14:28] = 255
    >>> model = AttentionExtractor(size=56, pooling="attention")
    >>> explainer = Explainer(model.fit(images[:20], ["lesion", "clear"] * 10))
    >>> explanation = explainer.explain(images[20])
    >>> explanation.predicted, explanation.method, explanation.heat.shape
    ('lesion', 'attention', (56, 56))
    """

    def __init__(self, model: Any, method: str = "auto", n_jobs: int | None = None) -> None:
        check_choice("method", method, METHODS)
        content, name = _content(model)
        self.predictor = Predictor(content, name, n_jobs)
        if not self.predictor.preprocessing:
            raise InputError(f"{name} was fitted to a table; only a model of images has heat maps.")
        self._probe = choose_probe(content, self.predictor.metadata, method)
        self.method = self._probe.name if self._probe else "occlusion"
        if method not in ("auto", self.method):
            raise refusal(name, method)

    def explain(self, image: AnyImage, label: Any = None) -> Explanation:
        """Map the evidence in one image.

        Parameters
        ----------
        image : image reference, path or pixel array
            One scan or slice.
        label : class label, optional
            By default, the predicted class. An image that gets none then has a flat map.
        """
        (image,) = in_layout([image], self.predictor.layout)
        pixels, classes = read_pixels(image), self.predictor.classes_.tolist()
        answers = self.predictor.answer([pixels])
        status = str(answers.status[0])
        predicted = answers.predictions.tolist()[0] if status == OK else None
        label = predicted if label is None and classes else label
        if label is None and predicted is None:
            nothing = np.zeros(pixels.shape[:2], np.float32)
            return Explanation(pixels, nothing, None, None, None, self.method, status)
        code, probability = 0, None
        if label is not None:
            code = class_code(label, classes)
            label = classes[code]
        if answers.probabilities is not None and status == OK:
            probability = float(answers.probabilities[0, code])
        heat = as_heat(self._evidence(pixels, code))
        return Explanation(pixels, heat, predicted, label, probability, self.method, status)

    def _evidence(self, pixels: NDArray, code: int) -> NDArray:
        if not self._probe:
            return occlusion_map(self.predictor, pixels, code)
        inputs = {image_input(i): steps for i, steps in enumerate(self.predictor.preprocessing)}
        squares = {name: steps.apply(pixels)[None] for name, steps in inputs.items()}
        grids = self._probe.evidence(self._probe.halves.body(squares), code)
        return np.sum([place(grid, pixels, inputs[source]) for source, grid in grids], axis=0)


def explain_each(
    explain: Callable[..., Explanation], jobs: Iterable[tuple], n_jobs: int | None
) -> Iterator[Explanation]:
    """Call `explain` with each job's arguments, on a thread a core, holding few maps at a time."""
    waiting = iter(jobs)
    with worker_threads(n_jobs) as pool:
        while some := list(islice(waiting, _AHEAD * thread_count(n_jobs))):
            yield from pool.map(lambda job: explain(*job), some)


def _content(model: Any) -> tuple[bytes, str]:
    """Return a model's bytes, and its name for messages."""
    if isinstance(model, Predictor):
        raise InputError("model is already loaded; give its file's path, or the fitted pipeline.")
    if not isinstance(model, str | Path):
        from featurelab.export.writer import model_content

        return model_content(model, refuse_unfamiliar=False), "The pipeline"
    return read_model(model)
