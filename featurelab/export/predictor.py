"""Running a model file. To start quickly, this imports neither scikit-learn, onnx nor pandas."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from featurelab.base.errors import InputError
from featurelab.base.progress import progress_bar
from featurelab.base.threads import shared_pool, thread_count
from featurelab.datasets.scans.pixels import read_pixels
from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.export import metadata
from featurelab.export.metadata import OUTPUT, TABLE_INPUT, Metadata, image_input
from featurelab.extractors.runtimes.onnx import open_session

_MAX_BYTES = 2**31  # Protobuf's own limit.
_BLOCK_ROWS = 128  # An SVM's kernel for so many rows stays in a core's cache.


def load_model(path: str | Path, n_jobs: int | None = None, verbose: bool = False) -> "Predictor":
    """Open a file that `export_model` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or Path
        The file, or a run's folder that holds it as `model.onnx`.
    n_jobs : int, optional
        Threads; by default, one a core.
    verbose : bool, default=False
        Show a progress bar while predicting.

    Returns
    -------
    Predictor

    Examples
    --------
    >>> import tempfile
    >>> from sklearn.datasets import load_iris
    >>> from featurelab import export_model, load_model
    >>> from featurelab.classifiers import make_classifier
    >>> X, y = load_iris(return_X_y=True)
    >>> path = export_model(make_classifier("logistic").fit(X, y), f"{tempfile.mkdtemp()}/m.onnx")
    >>> load_model(path).predict(X[::50]).tolist()
    [0, 1, 2]
    """
    return Predictor(*read_model(path), n_jobs, verbose)


def read_model(path: str | Path) -> tuple[bytes, str]:
    """Return the content and the name of a model file, or of the one in a run's folder."""
    path = Path(path, "model.onnx") if Path(path).is_dir() else Path(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file; give the model.onnx that featurelab wrote.")
    if path.stat().st_size >= _MAX_BYTES:
        raise InputError(f"{path} is over 2 GB, which no model file is; check the path.")
    return path.read_bytes(), str(path)


class Predictor:
    """An exported model. Several threads can use one at once.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    preprocessing : list of Preprocessing
        Empty if the model takes a table.
    metadata : Metadata
    """

    def __init__(
        self, content: bytes, name: str, n_jobs: int | None = None, verbose: bool = False
    ) -> None:
        self.n_jobs, self.verbose = n_jobs, verbose
        try:
            self._session = open_session(content, batch=1)
            fields = json.loads(self._session.get_modelmeta().custom_metadata_map[metadata.KEY])
            if (version := fields.pop("format_version")) != metadata.FORMAT_VERSION:
                raise NotImplementedError(version)
            self.metadata = Metadata(**fields)
            self.classes_ = np.array(self.metadata.classes)
            self.preprocessing = [Preprocessing(**steps) for steps in self.metadata.preprocessing]
            self._columns = np.array(self.metadata.columns, dtype=np.intp)
            self._check_signature()
        except (ImportError, MemoryError):
            raise
        except NotImplementedError as version:
            raise InputError(
                f"{name} has model format {version}, and this featurelab reads format "
                f"{metadata.FORMAT_VERSION}; upgrade featurelab."
            ) from None
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise InputError(
                f"{name} is cut off, damaged or not a featurelab model; "
                "copy it again, or write it anew with export_model."
            ) from error

    def _check_signature(self) -> None:
        shapes = {image_input(i): [p.size, p.size, 3] for i, p in enumerate(self.preprocessing)}
        expected = {**(shapes or {TABLE_INPUT: [len(self._columns)]}), OUTPUT: [len(self.classes_)]}
        tensors = [*self._session.get_inputs(), *self._session.get_outputs()]
        if {tensor.name: tensor.shape[1:] for tensor in tensors} != expected:
            raise ValueError(f"The graph doesn't have the tensors {expected}.")

    def predict(self, X: Any) -> NDArray:
        """Return the most probable class of each image or row. `X` is as in `predict_proba`."""
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def predict_proba(self, X: Any) -> NDArray[np.float32]:
        """Return probabilities of shape (n_samples, n_classes), in the order of `classes_`.

        Parameters
        ----------
        X : sequence of images, or table
            Image references, paths or pixel arrays. Or a dense or sparse array with all the
            columns that the pipeline was fitted to; a DataFrame needs only those in use, by name.
        """
        if self.preprocessing:
            if isinstance(X, str) or not hasattr(X, "__len__") or _is_matrix(X):
                raise InputError(
                    "This model takes a sequence of images: references, paths or pixel arrays. "
                    "Put a single image in a list."
                )
            return self._map(self._run_image, list(X))
        table, columns = self._as_table(X)

        def run_block(start: int) -> NDArray:
            block = table[start : start + _BLOCK_ROWS].take(columns, axis=1)
            if not np.isfinite(block).all():
                self._check_gaps(block, start)
            return self._run({TABLE_INPUT: block.astype(np.float64, copy=False)})

        return self._map(run_block, range(0, len(table), _BLOCK_ROWS))

    def _check_gaps(self, block: NDArray, start: int) -> None:
        unusable = np.isinf(block) if self.metadata.imputes else ~np.isfinite(block)
        if unusable.any():
            row, column = np.argwhere(unusable)[0]
            name = (self.metadata.column_names or self.metadata.columns)[column]
            raise InputError(
                f"Row {start + row} has {block[row, column]} in column {name!r}; "
                "this model needs a finite number there."
            )

    def _map(self, job: Callable[[Any], NDArray], items: Sequence[Any]) -> NDArray[np.float32]:
        if len(items) == 1:
            return job(items[0])
        parts = [np.empty((0, len(self.classes_)), np.float32)]
        threads = thread_count(self.n_jobs)
        with progress_bar("predict", len(items), self.verbose) as advance:
            for part in (shared_pool(threads).map if threads > 1 else map)(job, items):
                parts.append(part)
                advance(1)
        return np.concatenate(parts)

    def _run(self, inputs: dict[str, NDArray]) -> NDArray:
        probabilities = self._session.run(None, inputs)[0]
        if np.isnan(probabilities).any():
            raise InputError(
                "The model overflowed on input far outside what it was fitted to; check the units."
            )
        return probabilities

    def _run_image(self, image: Any) -> NDArray:
        pixels = read_pixels(image)
        squares = (steps.apply(pixels)[None] for steps in self.preprocessing)
        return self._run({image_input(index): square for index, square in enumerate(squares)})

    def _as_table(self, X: Any) -> tuple[NDArray, NDArray]:
        """Return a numeric array, and the columns of it that the graph takes."""
        names, columns, width = self.metadata.column_names, self._columns, self.metadata.n_features
        if names and hasattr(X, "columns"):
            if absent := [name for name in names if name not in X.columns]:
                raise InputError(
                    f"The table lacks {len(absent)} of the model's columns, such as {absent[0]!r}; "
                    "give it the columns that the model was fitted to."
                )
            return _as_numbers(X[names], len(names)), np.arange(len(names))
        if hasattr(X, "tocsr") and X.shape[1] == width:
            return X.tocsr()[:, columns].toarray(), np.arange(len(columns))
        return _as_numbers(X, width), columns


def _as_numbers(X: Any, width: int) -> NDArray:
    try:
        table = np.asarray(X)
        table = table if table.dtype.kind == "f" else table.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"This model takes a table of numbers, but: {error}.") from None
    if table.shape[1:] != (width,):
        raise InputError(f"X has shape {table.shape}; this model takes (rows, {width}).")
    return table


def _is_matrix(X: Any) -> bool:
    """Tell a table, or one grey or colour picture, from a stack of pictures."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    return len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)
