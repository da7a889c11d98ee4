"""`select`'s defaults on 21 radiomics tables, beside the best simple rivals on the same folds.

`python -m benchmarks radiomics [FOLDER]` takes any folder of tables that have a binary `Target`.
The figure is the ROC area x 100, averaged over two repeats of five folds and then over the tables.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, lars_path
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from benchmarks.harness import DATA, print_table
from featurelab.base.groups.splits import make_splits
from featurelab.classifiers import make_classifier
from featurelab.datasets import load_table
from featurelab.evaluation.statistics import wilcoxon
from featurelab.selectors import QGASelector

DEFAULT = "`QGASelector()`", "`ranked_mix`"
_SEEDS = (0, 1)
_SIZE = 16


def ranked(train: NDArray, test: NDArray) -> tuple[NDArray, NDArray]:
    """Give both sides their standardised ranks among the training rows."""
    ranks, order = rankdata(train, axis=0), train.argsort(axis=0)
    ranks = scale(ranks)
    curves = zip(test.T, *(np.take_along_axis(a, order, 0).T for a in (train, ranks)), strict=True)
    return ranks, np.column_stack([np.interp(*curve) for curve in curves])


def greedy_ridge(Z: NDArray, y: NDArray, penalty: float = 3) -> list[int]:
    """Add the column that most lowers a ridge regression's loss, until there are enough."""
    chosen, penalty = [], penalty * len(Z)
    for _ in range(_SIZE):
        kept = Z[:, chosen]
        left = Z - kept @ np.linalg.solve(kept.T @ kept + penalty * np.eye(len(chosen)), kept.T @ Z)
        gains = ((y - y.mean()) @ left) ** 2 / (np.einsum("ij,ij->j", Z, left) + penalty)
        gains[chosen] = -1
        chosen.append(gains.argmax())
    return chosen


def lasso(X: NDArray, y: NDArray) -> list[int]:
    """Return the first columns to enter the lasso's path."""
    path = lars_path(scale(X), y - y.mean(), method="lasso", max_iter=3 * _SIZE)[2] != 0
    return np.flatnonzero(path[:, np.flatnonzero(path.sum(axis=0) <= _SIZE)[-1]]).tolist()


def fold_scores(train: NDArray, y: NDArray, test: NDArray) -> Iterator[tuple[str, str, NDArray]]:
    """Yield each subset and classifier, with its scores for the test rows."""
    ranks, test_ranks = ranked(train, test)
    subsets = {
        f"Lasso, {_SIZE}": lasso(train, y),
        f"Greedy ridge on ranks, {_SIZE}": greedy_ridge(ranks, y),
        DEFAULT[0]: QGASelector().fit(train, y).get_support(indices=True),
    }
    for subset, kept in subsets.items():
        for name in ("cubic_svm", "ranked_mix")[: 1 + (subset == DEFAULT[0])]:
            model = make_classifier(name).fit(train[:, kept], y)
            yield subset, f"`{name}`", model.predict_proba(test[:, kept])[:, 1]
        Z, new = ranks[:, kept], test_ranks[:, kept]
        trees = ExtraTreesClassifier(random_state=0).fit(Z, y).predict_proba(new)[:, 1]
        yield subset, "Extra trees", trees
        margins = [m.fit(Z, y).decision_function(new) for m in (LogisticRegression(C=0.05), SVC())]
        yield subset, "Mean rank of three", rankdata([trees, *margins], axis=1).mean(axis=0)


def table_scores(path: Path) -> Iterator[tuple[str, str, str, float]]:
    table = load_table(path, target="Target")
    y = np.unique(table.target, return_inverse=True)[1]
    for seed in _SEEDS:
        for train, test in make_splits(5, y, table.groups, seed):
            fill = SimpleImputer(strategy="median").fit(table.X[train])
            sides = [fill.transform(table.X[rows]).astype(float) for rows in (train, test)]
            for subset, model, scores in fold_scores(sides[0], y[train], sides[1]):
                yield path.name, subset, model, 100 * roc_auc_score(y[test], scores)


def main(folder: str | Path = DATA / "radiomics") -> None:
    rows = [row for path in sorted(Path(folder).glob("*.csv*")) for row in table_scores(path)]
    scores = pd.DataFrame(rows, columns=["table", "subset", "model", "auc"])
    by_table = scores.pivot_table("auc", "table", ["subset", "model"], sort=False)
    grid = by_table.mean().unstack(sort=False).astype(object).fillna("")
    print_table(["Subset", *grid.columns], grid.itertuples())
    rivals = by_table.drop(columns=DEFAULT[0], level=0)
    best = rivals.mean().idxmax()
    print(f"The default against {best}, by table: {wilcoxon(by_table[DEFAULT], rivals[best])}")


if __name__ == "__main__":
    main(*sys.argv[1:])
