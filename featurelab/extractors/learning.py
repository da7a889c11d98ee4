"""What the extractors that learn have in common: a head, by which they predict."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from featurelab.base.dense import Layers, dense_probabilities, dense_scores
from featurelab.base.errors import InputError
from featurelab.base.tasks import Task
from featurelab.extractors.base import ImageExtractor
from featurelab.extractors.training.rows import Targets

Part = TypeVar("Part")


def pick(kind: type[Part], parameters: Mapping[str, Any]) -> Part:
    """Make a dataclass from the estimator's parameters that share its fields' names."""
    return kind(*(parameters[field.name] for field in fields(kind)))  # type: ignore[arg-type]


def _classifies(extractor: "LearningExtractor") -> bool:
    return not extractor._regresses()


class LearningExtractor(ImageExtractor):
    """An extractor that is also a classifier or a regressor.

    Attributes
    ----------
    head_ : list of (weights, bias)
        From `transform`'s features to logits or to the quantity, with a ReLU between each two.
    task_ : {"classification", "regression"}
        What was learned. A regressor has no `classes_` and no `predict_proba`.
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    learns = True
    head_: Layers
    task: str
    task_: Task

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`'s columns."""
        if self._classes is None:
            raise AttributeError("A regressor has no classes_.")
        return self._classes

    def _record_learning(self, layers: Layers, targets: Targets, keys: Iterable[str]) -> None:
        """Keep the head, in the target's own units, and the keys of the images that taught it."""
        *hidden, (weights, bias) = layers
        self.head_ = [*hidden, (weights * targets.scale, bias * targets.scale + targets.centre)]
        self.task_ = "regression" if targets.is_quantity else "classification"
        self._classes, self.training_keys_ = targets.classes, frozenset(keys)

    def _regresses(self) -> bool:
        return getattr(self, "task_", self.task) == "regression"

    @available_if(_classifies)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return, for each image of `X`, the probability of each of `classes_`."""
        (features,) = self._extract([self], self._new_images(X))
        return dense_probabilities(self.head_, features)

    def predict(self, X: Any) -> np.ndarray:
        """Return, for each image of `X`, the likeliest class, or the quantity."""
        (features,) = self._extract([self], self._new_images(X))
        scores = dense_scores(self.head_, features)
        return scores[:, 0] if self._regresses() else self.classes_[scores.argmax(axis=1)]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy, or R², on held-out images. Training images are refused.

        Parameters
        ----------
        X : sequence of length n_images
            Image references, paths or arrays.
        y : array-like of shape (n_images,)
            The truth.
        sample_weight : array-like of shape (n_images,), optional
            Each image's weight in the score.
        """
        self.check_held_out(X)
        metric = r2_score if self._regresses() else accuracy_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def check_held_out(self, X: Any) -> None:
        """Refuse to score the images `X` if `fit` learned from any of them."""
        if seen := self.memorised(X).sum():
            raise InputError(
                f"The network was trained on {seen} of these images, so they aren't held out. "
                "Score other patients' images, or use featurelab.evaluate."
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if self._regresses():
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        else:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags
