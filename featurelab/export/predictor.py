"""Running a model file. To start quickly, this imports neither scikit-learn, onnx nor pandas."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from featurelab.base.errors import FeaturelabWarning, InputError
from featurelab.base.progress import progress_bar
from featurelab.base.threads import shared_pool, thread_count
from featurelab.datasets.scans.layout import ScanLayout
from featurelab.datasets.scans.pixels import read_pixels
from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.export.contract.patients import members
from featurelab.export.image_input import in_layout
from featurelab.export.metadata import DECISION, NOVELTY, TABLE_INPUT, image_input, is_blank
from featurelab.export.model_file import damaged, inner_networks, open_model, read_model
from featurelab.export.table_input import TableInput
from featurelab.extractors.runtimes.cuda import has_cuda
from featurelab.extractors.runtimes.driver import has_nvidia_driver

if TYPE_CHECKING:
    from pandas import DataFrame

    from featurelab.export.cohort_input import CohortInput
    from featurelab.export.image_batches import ImageBatches, Prepared

OK = "ok"
BLANK = "blank image"
UNFAMILIAR = "unlike the training images"
NO_FEATURES = "no usable scan or mask"

_BLOCK_ROWS = 128  # An SVM's kernel for so many rows stays in a core's cache.
_MANY_IMAGES = 256  # Enough to repay the seconds that a GPU takes to start.

# For some images or rows: the graph's main output, the position of each class, and the status.
_Part = tuple[NDArray, NDArray, NDArray]


@dataclass(frozen=True, eq=False)
class Answers:
    """What a model says of each image, row or patient, and whether that can be relied on.

    Attributes
    ----------
    predictions : ndarray of shape (n_samples,)
        Classes, or a regression's values. They are filled in whatever the status.
    probabilities : ndarray of shape (n_samples, n_classes), or None for a regression
    status : ndarray of str
        "ok", "blank image", "unlike the training images" or "no usable scan or mask".
    """

    predictions: NDArray
    probabilities: NDArray | None
    status: NDArray[np.str_]

    @property
    def accepted(self) -> NDArray[np.bool_]:
        """Where the status is "ok"."""
        return self.status == OK


def load_model(
    path: str | Path,
    n_jobs: int | None = None,
    verbose: bool = False,
    *,
    refuse_unfamiliar: bool = True,
) -> "Predictor":
    """Open a file that `export_model` wrote. No code in it is run, and no other is read.

    Parameters
    ----------
    path : str or Path
        The file, or a run's folder that holds it as `model.onnx`.
    n_jobs : int, optional
        Threads; by default, one a core.
    verbose : bool, default=False
        Show a progress bar while predicting.
    refuse_unfamiliar : bool, default=True
        Give no label to an image unlike those of training. False labels every image.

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
    return Predictor(*read_model(path), n_jobs, verbose, refuse_unfamiliar=refuse_unfamiliar)


class Predictor:
    """An exported model, as `load_model` returns it. Several threads can use one at once.

    Parameters
    ----------
    content : bytes
        Of a model file.
    name : str
        What messages call it.
    n_jobs, verbose, refuse_unfamiliar
        As for `load_model`.
    quick_start : bool, default=False
        Open sooner and run a little slower, which pays for a few images.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Empty for a regression.
    preprocessing : list of Preprocessing
        Empty if the model takes a table.
    layout : ScanLayout or None
        The series, slices, plane and scaling of the training scans, if they are known.
    cohort_layout : CohortLayout or None
        The sequences, mask and covariates that it asks of a patient, if it takes patients.
    metadata : Metadata
    """

    def __init__(
        self,
        content: bytes,
        name: str,
        n_jobs: int | None = None,
        verbose: bool = False,
        *,
        refuse_unfamiliar: bool = True,
        quick_start: bool = False,
    ) -> None:
        self.n_jobs, self.verbose = n_jobs, verbose
        self._session, self.metadata = open_model(content, name, quick_start)
        self._content = content if self.metadata.preprocessing and has_nvidia_driver() else None
        self._outputs = [tensor.name for tensor in self._session.get_outputs()]
        self._familiarity = self.metadata.familiarity if refuse_unfamiliar else None
        self.classes_ = np.array(self.metadata.classes)
        try:
            self.preprocessing = [Preprocessing(**steps) for steps in self.metadata.preprocessing]
            self.layout = (
                None if (saved := self.metadata.layout) is None else ScanLayout.from_dict(saved)
            )
        except (TypeError, ValueError) as error:
            raise damaged(name) from error
        self._refuses, self._cohort = refuse_unfamiliar, self._open_cohort(name)
        self.cohort_layout = self._cohort.layout if self._cohort else None

    def _open_cohort(self, name: str) -> "CohortInput | None":
        if not (facts := self.metadata.cohort):
            return None
        from featurelab.export.cohort_input import CohortInput

        try:
            return CohortInput(facts, inner_networks(self._session, len(facts.extractors), name))
        except (InputError, ImportError, MemoryError):
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise damaged(name) from error

    def predict(self, X: Any) -> NDArray:
        """Return each image's or row's class, or its value in a regression.

        An image unlike those of training gets none, with a `FeaturelabWarning`: "" among classes
        that are text, None among others, and NaN in a regression.

        Parameters
        ----------
        X : sequence of images, or table
            As for `answer`.
        """
        answers = self.answer(X)
        if not _warn_of_refusals(answers):
            return answers.predictions
        is_text = self.classes_.dtype.kind == "U"
        nothing: Any = np.nan if answers.probabilities is None else "" if is_text else None
        return np.where(answers.accepted, answers.predictions, nothing)

    def predict_proba(self, X: Any) -> NDArray[np.float32]:
        """Return probabilities of shape (n_samples, n_classes), in the order of `classes_`.

        For an image unlike those of training all classes are equally likely, with a
        `FeaturelabWarning`.

        Parameters
        ----------
        X : sequence of images, or table
            As for `answer`.
        """
        answers = self.answer(X)
        if answers.probabilities is None:
            raise InputError("This model predicts a quantity, not probabilities; use predict.")
        if _warn_of_refusals(answers):
            answers.probabilities[~answers.accepted] = 1 / len(self.classes_)
        return answers.probabilities

    def answer(self, X: Any) -> Answers:
        """Return the predictions, the probabilities and each one's status, from one pass.

        Parameters
        ----------
        X : sequence of images, or table
            Image references, paths or pixel arrays. Or a dense or sparse array with all the
            columns that the pipeline was fitted to; a DataFrame needs only those in use, by name.
            A model for patients takes a `Cohort`, its `X`, or folders.
        """
        usable = None
        if self._cohort:
            X, usable = self._cohort.table(X)
        if self.preprocessing:
            values, codes, status = self._of_images(in_layout(X, self.layout))
        else:
            table = TableInput(X, self.metadata)
            values, codes, status = self._map(
                lambda start: self._run({TABLE_INPUT: table.block(start, _BLOCK_ROWS)}),
                range(0, len(table), _BLOCK_ROWS),
            )
        if usable is not None and self._refuses:
            status = np.where(usable, status, NO_FEATURES)
        if not self.metadata.classes:
            return Answers(values[:, 0], None, status)
        return Answers(self.classes_[codes], self.metadata.calibration.apply(values), status)

    def predict_cohort(self, paths: Any, labels: Any = None, **reading: Any) -> "DataFrame":
        """Return one row for each new patient, from a model that was fitted to a cohort.

        Parameters
        ----------
        paths : str, Path, list of them, or Cohort
            A patient's folder, or a folder of patients.
        labels : str, Path or DataFrame, optional
            The sheet of their covariates.
        **reading
            Further arguments of `find_patients`.

        Returns
        -------
        DataFrame
            `patient`, `predicted`, a `p_CLASS` for each class, and for two classes the `positive`
            one and its `threshold`. Then `missing`, which names each absent sequence, mask and
            covariate, and `status`. A patient without a usable scan or mask gets no answer.
        """
        from featurelab.export.cohort_answers import cohort_frame

        if not self._cohort:
            raise InputError("This model wasn't fitted to a cohort; use predict.")
        cohort = self._cohort.find(paths, labels, **reading)
        return cohort_frame(self.metadata, cohort, self.answer(cohort))

    def answer_patients(self, answers: Answers, patients: ArrayLike) -> tuple[list[Any], Answers]:
        """Join each patient's images by the model's rule.

        Images that get no label are left out. If most get none, nor does the patient.

        Parameters
        ----------
        answers : Answers
            What `answer` returned.
        patients : array-like of shape (n_samples,)

        Returns
        -------
        patients : list
            In order of first appearance.
        answers : Answers
        """
        if np.shape(patients) != answers.status.shape:
            raise InputError(
                f"patients has shape {np.shape(patients)}; give one for each of the "
                f"{len(answers.status)} answers."
            )
        accepted, rule, images = answers.accepted, self.metadata.patient_rule, members(patients)
        kept, status = [], []
        for rows in images.values():
            usable = accepted[rows].mean() >= 0.5
            kept.append(rows[accepted[rows]] if usable else rows)
            status.append(OK if usable else answers.status[rows[~accepted[rows]][0]])
        if answers.probabilities is None:
            means = np.array([answers.predictions[rows].mean() for rows in kept])
            return list(images), Answers(means, None, np.array(status))
        codes = (answers.predictions[:, None] == self.classes_).argmax(axis=1)
        joined = [rule.answer(answers.probabilities[rows], codes[rows]) for rows in kept]
        classes = self.classes_[[code for code, _ in joined]]
        return list(images), Answers(classes, np.array([p for _, p in joined]), np.array(status))

    def _map(self, job: Callable[[Any], _Part], items: Sequence[Any]) -> _Part:
        if len(items) == 1:
            return job(items[0])
        width = len(self.classes_) or 1
        parts = [(np.empty((0, width), np.float32), np.empty(0, np.intp), np.empty(0, str))]
        threads = thread_count(self.n_jobs)
        with progress_bar("predict", len(items), self.verbose) as advance:
            for part in (shared_pool(threads).map if threads > 1 else map)(job, items):
                parts.append(part)
                advance(1)
        return _joined(parts)

    def _of_images(self, images: Sequence[Any]) -> _Part:
        if not (self._content and len(images) >= _MANY_IMAGES and has_cuda()):
            return self._map(lambda image: self._run(*self._prepare(image)), images)
        parts = []
        with progress_bar("predict", len(images), self.verbose) as advance:
            for results, blank in self._on_gpu.run(images, self._prepare, self.n_jobs):
                parts.append(self._read(results, blank))
                advance(len(blank))
        return _joined(parts)

    @cached_property
    def _on_gpu(self) -> "ImageBatches":
        from featurelab.export.image_batches import ImageBatches

        assert self._content
        return ImageBatches(self._content, max(steps.size for steps in self.preprocessing))

    def _prepare(self, image: Any) -> "Prepared":
        pixels = read_pixels(image)
        squares = {image_input(i): p.apply(pixels)[None] for i, p in enumerate(self.preprocessing)}
        refuses_blank = bool(self._familiarity and self._familiarity.refuses_blank)
        return squares, refuses_blank and is_blank(pixels)

    def _run(self, inputs: dict[str, NDArray], blank: bool = False) -> _Part:
        return self._read(self._session.run(None, inputs), blank)

    def _read(self, results: Sequence[NDArray], blank: bool | list[bool]) -> _Part:
        outputs = dict(zip(self._outputs, results, strict=True))
        values, novelty = outputs[self.metadata.output], outputs.get(NOVELTY)
        status = np.full(len(values), OK)
        if self._familiarity:
            if novelty is not None:
                status = np.where((novelty <= 1).all(axis=1), status, UNFAMILIAR)
            status = np.where(blank, BLANK, status)
        if not np.isfinite(values).all() and not np.isfinite(values[status == OK]).all():
            raise InputError(
                "The model overflowed on input far outside what it was fitted to; check the units."
            )
        # Before calibration, whose rounding could make a tie.
        codes = (outputs[DECISION] if self.metadata.decides else values).argmax(axis=1)
        return values, codes, status


def _joined(parts: Sequence[_Part]) -> _Part:
    values, codes, status = map(np.concatenate, zip(*parts, strict=True))
    return values, codes, status


def _warn_of_refusals(answers: Answers) -> bool:
    if (count := int((~answers.accepted).sum())) and NO_FEATURES in answers.status:
        message = f"{count:,} patient(s) have {NO_FEATURES}, and get no label."
        warnings.warn(message, FeaturelabWarning, stacklevel=3)
    elif count:
        warnings.warn(
            f"{count:,} of {len(answers.status):,} image(s) are blank or unlike the training "
            "images, and get no label. The model's `answer` tells which; to label them all the "
            "same, load it with refuse_unfamiliar=False.",
            FeaturelabWarning,
            stacklevel=3,
        )
    return bool(count)
