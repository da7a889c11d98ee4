"""Dense ReLU networks, and logistic regression as the network with no hidden layer."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.utils import check_random_state

from featurelab.base.checks import check_count, check_number, require
from featurelab.base.dense import Layers, dense_probabilities
from featurelab.classifiers.adam import AdamNetwork
from featurelab.classifiers.training import ClassWeight, Seed, StandardizedMember, TrainingSet


def as_layers(weights: list[NDArray], biases: list[NDArray]) -> Layers:
    """Pair weights with biases, giving the last layer one output a class."""
    if weights[-1].shape[1] == 1:  # A sigmoid is a softmax whose first score is zero.
        weights = [*weights[:-1], np.pad(weights[-1], [(0, 0), (1, 0)])]
        biases = [*biases[:-1], np.pad(biases[-1], (1, 0))]
    return [(w.astype("f4"), b.astype("f4")) for w, b in zip(weights, biases, strict=True)]


class DenseLayers(StandardizedMember):
    """Fitted `layers_`, a list of (weights, bias), with ReLU between them and softmax after."""

    layers_: Layers

    def _proba(self, X: NDArray) -> NDArray:
        return dense_probabilities(self.layers_, X)


@dataclass(eq=False, repr=False)
class Network(DenseLayers):
    """A ReLU network, trained with Adam on standardised float32 features.

    Training stops when the training loss stalls. No rows are held out for that, since such a
    split would ignore groups.

    Parameters
    ----------
    hidden_layer_sizes : tuple of int, default=(25,)
        The units of each hidden layer.
    alpha : float, default=0.0001
        The L2 penalty.
    learning_rate_init : float, default=0.003
        Adam's step size.
    batch_size : int, default=None
        Rows a step. None is an eighth of the rows, between 16 and 256.
    max_iter : int, default=1000
        The most epochs.
    tol : float, default=0.002
        The smallest fall in loss that counts as progress.
    class_weight : dict or "balanced", default=None
        Each label's weight. "balanced" gives every class the same total.
    random_state : int, RandomState or None, default=0
        Draws the first weights, and shuffles the rows.
    scaling : {"auto", "each", "shared"}, default="auto"
        "each" divides each column by its own standard deviation. "shared" divides all by one
        number, which suits PCA's scores. "auto" is "each", unless `featurelab.fit` finds a PCA
        before the classifier.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    mean_, scale_ : ndarray of shape (n_features,)
        What is taken from each column, and what it is then divided by.
    layers_ : list of (weights, bias)
        From standardised rows to each class's score, with a ReLU between each two layers.
    n_iter_ : int
        The epochs that were run.

    See Also
    --------
    Logistic : The same with no hidden layer.

    References
    ----------
    .. [1] D. Kingma and J. Ba, "Adam: a method for stochastic optimization", ICLR, 2015.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.classifiers import Network
    >>> X, y = load_wine(return_X_y=True)
    >>> model = Network(hidden_layer_sizes=(10,)).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    hidden_layer_sizes: tuple[int, ...] = (25,)
    alpha: float = 1e-4
    learning_rate_init: float = 3e-3
    batch_size: int | None = None
    max_iter: int = 1000
    tol: float = 2e-3
    class_weight: ClassWeight = None
    random_state: Seed = 0
    scaling: str = "auto"

    def _fit(self, data: TrainingSet) -> None:
        n_rows, n_classes = len(data.X), len(data.classes)
        hidden = np.atleast_1d(self.hidden_layer_sizes).tolist()
        batch = self.batch_size or int(np.clip(-(-n_rows // 8), 16, 256))
        for units in hidden:
            check_count("Each of hidden_layer_sizes", units, 1)
        check_count("batch_size", batch, 1)
        check_count("max_iter", self.max_iter, 1)
        for name in ("alpha", "learning_rate_init", "tol"):
            check_number(name, getattr(self, name), 0, np.inf)

        sizes = [data.X.shape[1], *hidden, n_classes if n_classes > 2 else 1]
        network = AdamNetwork(sizes, check_random_state(self.random_state))
        weights = data.each_weight(self.class_weight).astype(np.float32)
        epochs = network.epochs(
            data.standardized, data.codes, weights, batch, self.learning_rate_init, self.alpha
        )
        # Patience is about 30 steps, however few of them an epoch has.
        patience, best, stalled = max(2, 30 * min(batch, n_rows) // n_rows), np.inf, 0
        self.n_iter_ = 0
        while self.n_iter_ < self.max_iter and stalled <= patience:
            loss = next(epochs)
            require("learning_rate_init", self.learning_rate_init, np.isfinite(loss), "a lower one")
            stalled, best = stalled + 1 if loss > best - self.tol else 0, min(best, loss)
            self.n_iter_ += 1
        self.layers_ = as_layers(*map(list, zip(*network.layers, strict=True)))


@dataclass(eq=False, repr=False)
class Logistic(DenseLayers):
    """scikit-learn's `LogisticRegression` on standardised float32 features.

    Parameters
    ----------
    C : float, default=1.0
        One over the strength of the L2 penalty.
    max_iter : int, default=1000
        The most steps of the solver.
    class_weight : dict or "balanced", default=None
        Each label's weight. "balanced" gives every class the same total.
    scaling : {"auto", "each", "shared"}, default="auto"
        "each" divides each column by its own standard deviation. "shared" divides all by one
        number, which suits PCA's scores. "auto" is "each", unless `featurelab.fit` finds a PCA
        before the classifier.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    mean_, scale_ : ndarray of shape (n_features,)
        What is taken from each column, and what it is then divided by.
    layers_ : list of one (weights, bias)
        From standardised rows to each class's score.
    n_iter_ : int
        The steps that were taken.

    See Also
    --------
    Network : The same with hidden layers.

    References
    ----------
    .. [1] D. R. Cox, "The regression analysis of binary sequences", Journal of the Royal
       Statistical Society B 20(2), 1958.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.classifiers import Logistic
    >>> X, y = load_wine(return_X_y=True)
    >>> model = Logistic(C=0.1).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    C: float = 1.0
    max_iter: int = 1000
    class_weight: ClassWeight = None
    scaling: str = "auto"

    def _fit(self, data: TrainingSet) -> None:
        solver = LogisticRegression(C=self.C, max_iter=self.max_iter)
        solver.fit(data.standardized, data.codes, data.row_weights(self.class_weight))
        self.n_iter_ = int(solver.n_iter_[0])
        self.layers_ = as_layers([solver.coef_.T], [solver.intercept_])
