"""The bank beside stock scikit-learn. Arguments choose parts: speed, accuracy, tall, corners."""

import sys
import tracemalloc
import warnings
from functools import partial

import numpy as np
import sklearn
from joblib import Memory
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from benchmarks.harness import figshare, print_table, seconds
from featurelab.base.cache.locations import cache_folder
from featurelab.base.groups.splits import make_splits
from featurelab.classifiers import DEFAULT_BANK, fit_bank, make_classifier

PAPER_ROWS = 114_587


def stock(name):
    """Return a member's twin in plain scikit-learn."""
    scaled = partial(make_pipeline, StandardScaler())
    mlp = partial(MLPClassifier, solver="lbfgs", max_iter=1000, random_state=0)
    stump = DecisionTreeClassifier(max_leaf_nodes=21)
    return {
        "fine_tree": DecisionTreeClassifier(max_leaf_nodes=101, random_state=0),
        "linear_discriminant": LinearDiscriminantAnalysis(),
        "cubic_svm": scaled(SVC(kernel="poly", degree=3, coef0=1)),
        "boosted_trees": AdaBoostClassifier(
            stump, n_estimators=30, learning_rate=0.1, random_state=0
        ),
        "bagged_trees": RandomForestClassifier(30, random_state=0),
        "subspace_discriminant": BaggingClassifier(
            LinearDiscriminantAnalysis(), 30, max_features=0.5, bootstrap=False, random_state=0
        ),
        "narrow_mlp": scaled(mlp((10,))),
        "medium_mlp": scaled(mlp((25,))),
        "wide_mlp": scaled(mlp((100,))),
        "fine_knn": scaled(KNeighborsClassifier(1)),
    }[name]


def fit_predict(model, X, y, train, test):
    return model.fit(X[train], y[train]).predict(X[test])


@Memory(cache_folder() / "benchmarks" / sklearn.__version__, verbose=0).cache
def stock_predictions(model, X, y, train, test):
    """Cached, since AdaBoost takes most of a minute a fold. No timing comes from here."""
    return fit_predict(model, X, y, train, test)


def speed():
    X, y, groups, folds = figshare()
    train, test = make_splits(folds, y, groups)[-1]

    def time(make):
        job = lambda: fit_predict(make(), X, y, train, test)  # noqa: E731
        first = seconds(job)
        return first if first > 5 else min(first, seconds(job), seconds(job))

    def bank():
        return [model.predict(X[test]) for model in fit_bank(X[train], y[train]).values()]

    times = {
        name: (time(partial(stock, name)), time(partial(make_classifier, name)))
        for name in DEFAULT_BANK
    }
    theirs, ours = np.sum(list(times.values()), axis=0)
    times["the nine, one by one"] = theirs, ours
    times["the nine, `fit_bank`"] = theirs, seconds(bank)
    times["fine_knn"] = time(partial(stock, "fine_knn")), time(partial(make_classifier, "fine_knn"))
    print(f"Fit {len(train)} rows and predict {len(test)}, of {X.shape[1]} features.\n")
    print_table(
        ["classifier", "stock, s", "ours, s", "ratio"],
        ([name, a, b, a / b] for name, (a, b) in times.items()),
    )


def accuracy():
    X, y, groups, folds = figshare()
    correct = {name: np.zeros(2) for name in DEFAULT_BANK}
    for train, test in make_splits(folds, y, groups):
        for name, model in fit_bank(X[train], y[train]).items():
            both = stock_predictions(stock(name), X, y, train, test), model.predict(X[test])
            correct[name] += (np.array(both) == y[test]).sum(axis=1) * 100 / len(y)
    print_table(
        ["classifier", "stock, %", "ours, %", "difference"],
        ([name, a, b, b - a] for name, (a, b) in correct.items()),
    )


def tall():
    X, y = make_classification(
        PAPER_ROWS + 10_000, 128, n_informative=16, n_classes=4, class_sep=1.5, random_state=0
    )
    X = X.astype(np.float32)

    def row(label, model, n_rows):
        taken = seconds(lambda: model.fit(X[:n_rows], y[:n_rows]))
        return label, f"{n_rows:,}", taken, 100 * model.score(X[PAPER_ROWS:], y[PAPER_ROWS:])

    svm = partial(make_classifier, "cubic_svm")
    runs = [(name, make_classifier(name), PAPER_ROWS) for name in DEFAULT_BANK] + [
        ("cubic_svm, exact", svm(), 8000),
        ("cubic_svm, exact", svm(max_rows=20_000), 20_000),
        ("cubic_svm, three parts", svm(), 20_000),
    ]
    print("Synthetic: 128 features, four classes, 10,000 held-out rows.\n")
    print_table(["classifier", "rows", "fit, s", "accuracy, %"], (row(*run) for run in runs))


def corners():
    def blobs(n_rows, n_features, n_classes):
        rng, y = np.random.default_rng(0), np.arange(n_rows) % n_classes
        centres = rng.normal(size=(n_classes, n_features))
        return (centres[y] + rng.normal(size=(n_rows, n_features))).astype(np.float32), y

    fit_bank(*blobs(24, 4, 3))
    print_table(
        ["features of 24 rows", "`fit_bank`, ms"],
        ([n, 1000 * seconds(partial(fit_bank, *blobs(24, n, 3)))] for n in (20, 256, 2000)),
    )

    def row(name):
        X, y = blobs(3000, 50, 300)
        tracemalloc.start()
        taken = seconds(lambda: make_classifier(name).fit(X, y).predict(X[:600]))
        peak = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        return name, taken, peak

    names = ("cubic_svm", "ranked_mix", "subspace_discriminant")
    print_table(["300 classes on 3,000 x 50", "fit and predict, s", "arrays, MB"], map(row, names))


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    parts = {"speed": speed, "accuracy": accuracy, "tall": tall, "corners": corners}
    for part in sys.argv[1:] or parts:
        parts[part]()
