"""Heat maps for many images, from a fitted pipeline and the maps that are already in the store."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto
from sklearn.base import is_classifier

from featurelab.base.errors import InputError
from featurelab.base.graph import Graph
from featurelab.base.pipelines import pipeline_steps
from featurelab.datasets.scans.pixels import AnyImage, read_pixels
from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.explain.explainer import Explainer, explain_each
from featurelab.explain.explanation import Explanation, as_heat, class_code
from featurelab.explain.halves import Tensors
from featurelab.explain.methods import choose_probe
from featurelab.explain.placing import place
from featurelab.export.conversion.inputs import ModelInputs
from featurelab.export.conversion.models import add_model
from featurelab.export.image_input import in_layout
from featurelab.export.metadata import DECISION, Metadata
from featurelab.extractors.attention.estimator import AttentionExtractor
from featurelab.extractors.base import as_images
from featurelab.extractors.streaming import Images


def explain_images(
    pipeline: Any,
    images: Any,
    labels: Sequence[Any] | NDArray | None = None,
    method: str = "auto",
    n_jobs: int | None = None,
) -> Iterator[Explanation]:
    """Yield the heat map of each image, as `Explainer` gives it.

    Where the pipeline has an `AttentionExtractor` with a store, its maps are read from there and no
    network runs, so all of a fold's held-out images take seconds. Others run their network.

    Parameters
    ----------
    pipeline : estimator
        Fitted, and one that `export_model` takes.
    images : sequence of length n_images
        Image references, paths or arrays.
    labels : sequence of length n_images, optional
        The class to explain for each image. By default, the predicted one.
    method : {"auto", "attention", "gradcam", "occlusion"}, default="auto"
        As for `Explainer`.
    n_jobs : int, optional
        Threads; by default, one a core.

    Examples
    --------
    >>> import numpy as np
    >>> from featurelab.explain import explain_images
    >>> from featurelab.extractors import AttentionExtractor
    >>> images = np.random.default_rng(0).integers(0, 99, (24, 56, 56), dtype=np.uint8)
    >>> images[::2, 14:28, 14:28] = 255
    >>> model = AttentionExtractor(size=56, pooling="attention")
    >>> model = model.fit(images[:20], ["lesion", "clear"] * 10)
    >>> [explanation.predicted for explanation in explain_images(model, images[20:22])]
    ['lesion', 'clear']
    """
    images = as_images(images)
    asked = [None] * len(images) if labels is None else list(labels)
    if len(asked) != len(images):
        raise InputError(f"There are {len(asked)} labels for {len(images)} images; give one each.")
    stored = _StoredInputs()
    if (model := _ProbedModel(pipeline, stored, method)).probe:
        jobs = zip(images, asked, stored.read(images), strict=True)
        return explain_each(model.explain, jobs, n_jobs)
    pixels = _PixelInputs()
    if (model := _ProbedModel(pipeline, pixels, method)).probe:
        images = in_layout(images, pixels.extractors[0][0].scan_layout_)
        return explain_each(model.explain, zip(images, asked, strict=True), n_jobs)
    explainer = Explainer(pipeline, method, n_jobs)
    return explain_each(explainer.explain, zip(images, asked, strict=True), n_jobs)


def reads_stored_maps(pipeline: Any) -> bool:
    """Tell whether `explain_images` needs no network for this fitted pipeline, and so is quick."""
    return _ProbedModel(pipeline, _StoredInputs(), "auto").probe is not None


class _PixelInputs(ModelInputs):
    """The front of a graph that runs its networks. `steps` has each input's preprocessing."""

    def __init__(self) -> None:
        super().__init__(Graph())
        self.steps: dict[str, Preprocessing] = {}

    def pixels(self, steps: Preprocessing) -> str:
        self.steps[name := super().pixels(steps)] = steps
        return name


class _StoredInputs(ModelInputs):
    """The front of a graph that takes attention's stored maps, and other extractors' features."""

    def __init__(self) -> None:
        super().__init__(Graph())
        self.steps: dict[str, Preprocessing] = {}
        self._networks: list[tuple[Any, NDArray]] = []

    def network(self, extractor: Any, columns: NDArray) -> str:
        graph, name = self.graph, f"network{len(self._networks)}"
        self._networks.append((extractor, columns))
        if not isinstance(extractor, AttentionExtractor):
            return graph.input(name, TensorProto.FLOAT, ["batch", len(columns)])
        extraction, parts = extractor.extraction_, []
        for index, block in enumerate(extraction.blocks):
            shape: list[int | str] = ["batch", block.shape[2], *block.shape[:2]]
            pool = Graph()
            pool.input("maps", TensorProto.FLOAT, shape)
            features = extraction.add_features(pool, "maps", index)
            pool.output("features", features, [extraction.widths[index]])
            maps = graph.input(f"{name}_stage{block.stage}", TensorProto.FLOAT, shape)
            parts.append(graph.embed(pool.finish(), maps))
            self.steps[maps] = extractor.preprocessing_
        joined = graph.add("Concat", *parts, axis=1)
        return graph.add("Gather", joined, graph.constant(columns, np.int64), axis=1)

    def read(self, images: Images) -> Iterator[Tensors]:
        """Yield the graph's inputs for each image."""
        streams = [_rows(f"network{n}", *pair, images) for n, pair in enumerate(self._networks)]
        for parts in zip(*streams, strict=True):
            yield {name: values for part in parts for name, values in part.items()}


def _rows(name: str, extractor: Any, columns: NDArray, images: Images) -> Iterator[Tensors]:
    if not isinstance(extractor, AttentionExtractor):
        yield from ({name: row[None, columns]} for row in np.asarray(extractor.transform(images)))
        return
    for batch in extractor.stored_maps(images):
        for maps in zip(*batch.values(), strict=True):
            yield {f"{name}_stage{n}": x[None] for n, x in zip(batch, maps, strict=True)}


class _ProbedModel:
    """A pipeline's graph, whose one pass gives both an answer and its evidence.

    `probe` is None if the graph can't give heat maps from these `inputs`.
    """

    def __init__(self, pipeline: Any, inputs: _StoredInputs | _PixelInputs, method: str) -> None:
        self.inputs, self.probe = inputs, None
        graph, output = self.inputs.graph, add_model(pipeline, self.inputs)
        self.inputs.finish()
        last = pipeline_steps(pipeline)[-1][1]
        self._metadata = Metadata(np.asarray(last.classes_).tolist() if is_classifier(last) else [])
        if self.inputs.steps:
            decision = output.decision or output.values
            outputs = {self._metadata.output: output.values, DECISION: decision}
            for name, tensor in outputs.items():
                graph.output(name, tensor, [len(self._metadata.classes) or 1])
            content = graph.finish().SerializeToString()
            self.probe = choose_probe(content, self._metadata, method, list(outputs))

    def explain(self, image: AnyImage, label: Any, stored: Tensors | None = None) -> Explanation:
        assert self.probe
        pixels, classes = read_pixels(image), self._metadata.classes
        steps = self.inputs.steps
        inputs = stored or {name: each.apply(pixels)[None] for name, each in steps.items()}
        tensors = self.probe.halves.body(inputs)
        values, best = tensors[self._metadata.output][0].tolist(), int(tensors[DECISION].argmax())
        code = best if label is None else class_code(label, classes)
        grids = self.probe.evidence(tensors, code)
        placed = [place(grid, pixels, steps[source]) for source, grid in grids]
        heat, method = as_heat(np.sum(placed, axis=0)), self.probe.name
        if not classes:
            return Explanation(pixels, heat, values[0], None, None, method)
        return Explanation(pixels, heat, classes[best], classes[code], values[code], method)
