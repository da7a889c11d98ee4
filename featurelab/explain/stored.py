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
    network runs, so all of a fold's held-out images take seconds. Others go through `Explainer`.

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
    stored = _StoredModel(pipeline, method)
    if stored.probe:
        jobs = zip(images, asked, stored.inputs.read(images), strict=True)
        return explain_each(stored.explain, jobs, n_jobs)
    explainer = Explainer(pipeline, method, n_jobs)
    return explain_each(explainer.explain, zip(images, asked, strict=True), n_jobs)


def reads_stored_maps(pipeline: Any) -> bool:
    """Tell whether `explain_images` needs no network for this fitted pipeline, and so is quick."""
    return _StoredModel(pipeline, "auto").probe is not None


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


class _StoredModel:
    """A pipeline's graph without its networks. `probe` is None if that can't give heat maps."""

    def __init__(self, pipeline: Any, method: str) -> None:
        self.inputs, self.probe = _StoredInputs(), None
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

    def explain(self, image: AnyImage, label: Any, inputs: Tensors) -> Explanation:
        assert self.probe
        pixels, classes = read_pixels(image), self._metadata.classes
        tensors = self.probe.halves.body(inputs)
        values, best = tensors[self._metadata.output][0].tolist(), int(tensors[DECISION].argmax())
        code = best if label is None else class_code(label, classes)
        grids = self.probe.evidence(tensors, code)
        placed = [place(grid, pixels, self.inputs.steps[source]) for source, grid in grids]
        heat, method = as_heat(np.sum(placed, axis=0)), self.probe.name
        if not classes:
            return Explanation(pixels, heat, values[0], None, None, method)
        return Explanation(pixels, heat, classes[best], classes[code], values[code], method)
