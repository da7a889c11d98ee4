"""How far an image is from those of training, and the limit past which it gets no label.

Two views are measured. A network's features tell a photograph from a scan, but deep ones see
little in a flat or noisy picture; the picture's own layout and texture tell those.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from featurelab.base.graph import Graph
from featurelab.base.threads import worker_threads
from featurelab.datasets.scans.pixels import read_pixels
from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.datasets.scans.references import ImageRef
from featurelab.export.contract.assessment import held_out_parts
from featurelab.export.conversion.features import PendingFeatures, cast
from featurelab.export.conversion.inputs import ModelInputs
from featurelab.export.metadata import Familiarity, is_blank
from featurelab.extractors.runtimes.onnx import open_session, run_image

_MOST_IMAGES = 600
_FEWEST_IMAGES = 10
_MOST_COLUMNS = 512
_MOST_AXES = 32
_QUANTILE = 0.99
_FEATURE_MARGIN = 1.1
_PICTURE_MARGIN = 1.2  # That view is the backstop, and scanners differ more in it.
_RARE = 0.02
_SIDE = 64
_N_STATISTICS = 36
_PICTURE_NOISE = 0.02  # A statistic that never varied in training may still vary by this.


@dataclass(frozen=True)
class Cloud:
    """A Gaussian with a few principal axes, and one variance for all other directions.

    It holds no training row, and its distance costs one small product.
    """

    mean: NDArray
    scale: NDArray
    axes: NDArray
    variances: NDArray
    rest: float

    @classmethod
    def fit(cls, rows: NDArray, noise: float | None) -> Self:
        """Standardise the columns, unless they share a unit in which `noise` is given."""
        mean, deviation = rows.mean(axis=0), rows.std(axis=0)
        scale = np.ones_like(mean) if noise else deviation + 0.1 * deviation.mean() + 1e-12
        scaled = (rows - mean) / scale
        n_axes = min(_MOST_AXES, len(rows) // 6, len(mean) - 1)
        variances, axes = _principal_axes(scaled, n_axes)
        rest = (np.square(scaled).mean(axis=0).sum() - variances.sum()) / (len(mean) - n_axes)
        floor = (noise or 0.05) ** 2
        return cls(mean, scale, axes, variances + floor, rest + floor)

    def distance(self, rows: NDArray) -> NDArray:
        """Return each row's Mahalanobis distance."""
        scaled = (rows - self.mean) / self.scale
        along = scaled @ self.axes
        across = np.square(scaled - along @ self.axes.T).sum(axis=1)
        return np.sqrt((along**2 / self.variances).sum(axis=1) + across / self.rest)

    def add_distance(self, features: PendingFeatures) -> str:
        """Add the nodes of `distance`."""
        graph, scaled = features.graph, features.rescale(self.mean, 1 / self.scale).values()
        along = graph.add("MatMul", scaled, graph.constant(self.axes))
        across = graph.add("Sub", scaled, graph.add("MatMul", along, graph.constant(self.axes.T)))
        variances = np.r_[self.variances, np.full(len(self.mean), self.rest)]
        both = graph.add("Concat", along, across, axis=1)
        whitened = graph.add("Mul", both, graph.constant(variances**-0.5))
        return graph.add("ReduceL2", whitened, axes=[1])


def _principal_axes(centred: NDArray, count: int) -> tuple[NDArray, NDArray]:
    """Return the largest variances, and their axes as columns, by way of the shorter side."""
    n_rows, n_columns = centred.shape
    if 2 * n_rows < n_columns:
        _, lengths, axes = np.linalg.svd(centred, full_matrices=False)
        return lengths[:count] ** 2 / n_rows, axes[:count].T
    variances, axes = np.linalg.eigh(centred.T @ centred / n_rows)
    return variances[n_columns - count :], axes[:, n_columns - count :]


@dataclass(frozen=True)
class View:
    """One way to look at an image: some columns, the training images' cloud in them, a limit."""

    columns: NDArray[np.intp]
    cloud: Cloud
    limit: float

    @classmethod
    def of_pictures(cls, statistics: NDArray, groups: NDArray) -> Self:
        """Learn from what `measure_pictures` gave."""
        return cls._fit(
            statistics, np.arange(_N_STATISTICS), groups, _PICTURE_MARGIN, _PICTURE_NOISE
        )

    @classmethod
    def of_features(cls, features: NDArray, used: NDArray, groups: NDArray) -> Self:
        """Learn from an extractor's features, however few of them the classifier has `used`."""
        # Columns run from shallow stages to deep, so these cost no further layer.
        return cls._fit(
            features, _evenly(used.max() + 1, _MOST_COLUMNS), groups, _FEATURE_MARGIN, None
        )

    @classmethod
    def _fit(
        cls, rows: NDArray, columns: NDArray, groups: NDArray, margin: float, noise: float | None
    ) -> Self:
        """Set the limit by how far patients are from a cloud that was fitted without them."""
        rows, parts = np.asarray(rows)[:, columns].astype(np.float64), held_out_parts(groups)
        distances = [Cloud.fit(rows[~test], noise).distance(rows[test]) for test in parts]
        # The fewer the patients, the less of their variety has been seen.
        margin += 1 / len(np.unique(groups))
        limit = margin * float(np.quantile(np.concatenate(distances), _QUANTILE))
        return cls(columns, Cloud.fit(rows, noise), max(limit, 1.0))

    def novelty(self, rows: NDArray) -> NDArray:
        """Return each row's distance over the limit."""
        return self.cloud.distance(np.asarray(rows)[:, self.columns]) / self.limit

    def add_novelty(self, features: PendingFeatures) -> str:
        """Add the nodes of `novelty`."""
        distance = self.cloud.add_distance(features.take(self.columns))
        return features.graph.add("Div", distance, features.graph.constant(self.limit))


def add_novelty(inputs: ModelInputs, images: Sequence[Any]) -> tuple[str | None, Familiarity]:
    """Add each view's novelty, as learned from a sample of the training images.

    Too few images teach nothing, and then there is no tensor.
    """
    if len(images) < _FEWEST_IMAGES:
        return None, Familiarity()
    chosen = [images[row] for row in sample_rows(len(images))]
    graph, networks, groups = inputs.graph, inputs.networks_in_use(), _groups(chosen)
    steps = networks[0][0].preprocessing_
    statistics, blank = measure_pictures(chosen, steps)
    x = _add_statistics(graph, inputs.pixels(steps), steps.size)
    pictures = PendingFeatures.of_tensor(graph, x, _N_STATISTICS)
    ratios = [View.of_pictures(statistics, groups).add_novelty(pictures)]
    for extractor, used in networks:
        view = View.of_features(extractor.transform(chosen), used, groups)
        ratios.append(view.add_novelty(inputs.extracted(extractor)))
    familiarity = Familiarity(len(chosen), len(ratios), bool(blank.mean() < _RARE))
    return graph.add("Concat", *ratios, axis=1), familiarity


def sample_rows(n_images: int) -> NDArray[np.intp]:
    """Return the training images that the views learn from."""
    return _evenly(n_images, _MOST_IMAGES)


def _evenly(count: int, most: int) -> NDArray[np.intp]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def _groups(images: Sequence[Any]) -> NDArray:
    """Return the images' groups. Failing those, neighbours in the list may be one patient's."""
    groups = np.array([image.group if isinstance(image, ImageRef) else "" for image in images])
    return groups if len(set(groups)) > 1 else np.arange(len(images)) * 10 // len(images)


def measure_pictures(images: Sequence[Any], steps: Preprocessing) -> tuple[NDArray, NDArray]:
    """Return each image's statistics, by the nodes that the model gets, and whether it is blank."""
    graph = Graph()
    pixels = graph.input("pixels", TensorProto.UINT8, ["batch", steps.size, steps.size, 3])
    graph.output("statistics", _add_statistics(graph, pixels, steps.size), [_N_STATISTICS])
    session = open_session(graph.finish().SerializeToString(), batch=1)

    def measure(image: Any) -> tuple[NDArray, bool]:
        picture = read_pixels(image)
        return run_image(session, steps.apply(picture))[0], is_blank(picture)

    with worker_threads() as pool:
        statistics, blank = zip(*pool.map(measure, images), strict=True)
    return np.array(statistics, dtype=np.float64), np.array(blank)


def _add_statistics(graph: Graph, pixels: str, size: int) -> str:
    """Add brightness and fine detail on a 4 x 4 grid, three coarser bands of detail, and colour.

    All are relative to the brightest spot, so that a dimmer scan is as familiar.
    """

    def shrink(x: str, factor: int) -> str:
        return graph.add("AveragePool", x, kernel_shape=[factor] * 2, strides=[factor] * 2)

    def resize(x: str, old: int, new: int, mode: str) -> str:
        # Half a pixel more, since the new side is the product rounded down.
        factor = new / old if new % old == 0 else (new + 0.5) / old
        return graph.add("Resize", x, "", graph.constant([1, 1, factor, factor]), mode=mode)

    def gap(x: str, y: str) -> str:
        return graph.add("Abs", graph.add("Sub", x, y))

    factor = max(1, size // _SIDE)
    planes = cast(graph, graph.add("Transpose", pixels, perm=[0, 3, 1, 2]), np.float32)
    planes = resize(shrink(planes, factor), size // factor, _SIDE, "linear")
    grey = graph.add("ReduceMean", planes, axes=[1])
    top = graph.add("Add", graph.add("GlobalMaxPool", grey), graph.constant(0.25))
    parts = [shrink(grey, _SIDE // 4), graph.add("ReduceMean", gap(planes, grey), axes=[1, 2, 3])]
    for level, cells in enumerate([4, 1, 1, 1]):
        side, coarser = _SIDE >> level, shrink(grey, 2)
        parts.append(shrink(gap(grey, resize(coarser, side // 2, side, "nearest")), side // cells))
        grey = coarser
    joined = graph.add("Concat", *(graph.add("Flatten", part) for part in parts), axis=1)
    return graph.add("Sqrt", graph.add("Div", joined, graph.add("Flatten", top)))
