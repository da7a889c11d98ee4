"""Print, as JSON, the columns that abess, ReliefF or Boruta keeps on each fold's training rows.

Arguments: an .npz file with X, y and train0, train1..., the peer's name, and the most columns.
"""

import json
import sys

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import scale


def abess(X, y, size):
    from abess import LogisticRegression, MultiTaskRegression

    if y.max() == 1:
        weights = LogisticRegression(support_size=[size]).fit(X, y).coef_
    else:  # Least squares on the class indicators, as our linear baselines use.
        weights = MultiTaskRegression(support_size=[size]).fit(X, np.eye(y.max() + 1)[y]).coef_
    return np.flatnonzero(weights.reshape(X.shape[1], -1).any(axis=1))


def relief(X, y, size):
    from fast_select import ReliefF

    model = ReliefF(n_features_to_select=size, n_neighbors=10, backend="cpu").fit(X, y)
    return np.argsort(-model.feature_importances_)[:size]


def boruta(X, y, size):
    """Boruta has no size, so take its best ranks, and break their ties by mean importance."""
    from boruta import BorutaPy

    forest = RandomForestClassifier(max_depth=7, n_jobs=-1)
    model = BorutaPy(forest, n_estimators=50, max_iter=20, random_state=0).fit(X, y)
    return np.lexsort([-np.nanmean(model.importance_history_, axis=0), model.ranking_])[:size]


data = np.load(sys.argv[1])
choose = {"abess": abess, "ReliefF": relief, "Boruta": boruta}[sys.argv[2]]
subsets = []
for rows in (data[name] for name in sorted(data) if name.startswith("train")):
    varying = np.flatnonzero(np.ptp(table := data["X"][rows].astype(float), axis=0))
    kept = choose(scale(table[:, varying]), data["y"][rows], int(sys.argv[3]))
    subsets.append(varying[kept].tolist())
print(json.dumps(subsets))
