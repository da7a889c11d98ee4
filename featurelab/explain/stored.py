"""Heat maps for many images, from a fitted pipeline and its networks' maps."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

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
from featurelab.extractors.attention.maps import MapExtraction
from featurelab.extractors.base import ImageExtractor, as_images
from featurelab.extractors.onnx.graphs import add_columns, blocks_of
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
    if (model := _ProbedModel(pipeline, method)).probe:
        images = in_layout(images, model.inputs.extractors[0][0].scan_layout_)
        jobs = zip(images, asked, model.inputs.read(images), strict=True)
        return explain_each(model.explain, jobs, n_jobs)
    explainer = Explainer(pipeline, method, n_jobs)
    return explain_each(explainer.explain, zip(images, asked, strict=True), n_jobs)


def reads_stored_maps(pipeline: Any) -> bool:
    """Tell whether `explain_images` needs no network for this fitted pipeline, and so is quick."""
    model = _ProbedModel(pipeline, "auto")
    sources = (source.extractor.extraction_ for source in model.inputs.sources if source.maps)
    return bool(model.probe) and all(isinstance(each, MapExtraction) for each in sources)


class _Source(NamedTuple):
    """An extractor, with the graph's input for each stage's `maps`, or else for its `columns`."""

    extractor: ImageExtractor
    maps: dict[int, str]
    columns: dict[str, NDArray]

    def read(self, images: Images) -> Iterator[Tensors]:
        """Yield those inputs for each image."""
        if not self.maps:
            for row in np.asarray(self.extractor.transform(images)):
                yield {name: row[None, columns] for name, columns in self.columns.items()}
            return
        for batch in self.extractor.maps(images):
            for maps in zip(*(batch[stage] for stage in self.maps), strict=True):
                yield {name: x[None] for name, x in zip(self.maps.values(), maps, strict=True)}


class _MapInputs(ModelInputs):
    """The front of a graph that starts after its networks. `steps` has each map's preprocessing.

    Attention's heat needs no other extractor's maps, so beside it their features are taken.
    """

    def __init__(self, method: str) -> None:
        super().__init__(Graph())
        self.steps: dict[str, Preprocessing] = {}
        self.sources: list[_Source] = []
        self._method = method

    def network(self, extractor: Any, columns: NDArray) -> str:
        graph, name = self.graph, f"network{len(self.sources)}"
        attends = any(
            isinstance(each, AttentionExtractor) and each.pooling_ == "attention"
            for each, _ in self.networks_in_use()
        )
        if attends and self._method != "gradcam" and not isinstance(extractor, AttentionExtractor):
            self.sources.append(_Source(extractor, {}, {name: columns}))
            return graph.input(name, TensorProto.FLOAT, ["batch", len(columns)])
        pools, maps = Graph(), {}
        for stage, _, (*sides, channels) in blocks_of(extractor.extraction_, columns).values():
            maps[stage] = f"{name}_stage{stage}"
            self.steps[maps[stage]] = extractor.preprocessing_
            for each in (pools, graph):
                each.input(maps[stage], TensorProto.FLOAT, ["batch", channels, *sides])
        add_columns(pools, extractor.extraction_, columns, maps)
        self.sources.append(_Source(extractor, maps, {}))
        return graph.embed(pools.finish(), *maps.values())

    def read(self, images: Images) -> Iterator[Tensors]:
        """Yield the graph's inputs for each image."""
        for parts in zip(*(source.read(images) for source in self.sources), strict=True):
            yield {name: values for part in parts for name, values in part.items()}


class _ProbedModel:
    """A pipeline's graph, whose one pass gives both an answer and its evidence.

    `probe` is None if the graph can't give heat maps from the networks' stages.
    """

    def __init__(self, pipeline: Any, method: str) -> None:
        self.inputs, self.probe = _MapInputs(method), None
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
