"""Run the peers' searches with 1-NN for some seconds each, and print what they scored as JSON.

Arguments: an .npz file with X and y, the seconds, and the mask sizes. No peer keeps its masks to a
size, so each is given the repair that featurelab uses: surplus features are dropped at random.
"""

import json
import sys
import time
import warnings
from contextlib import suppress

import numpy as np
from mafese import MhaSelector
from mafese.utils.mealpy_util import FeatureSelectionProblem
from pyswarms.discrete import BinaryPSO
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn_genetic import GAFeatureSelectionCV

warnings.filterwarnings("ignore", "A class named")  # DEAP, on every search after the first.
data = np.load(sys.argv[1])
X, y, limit = data["X"], data["y"], float(sys.argv[2])
rng = np.random.default_rng(0)


class TimeIsUp(Exception):
    pass


class Log:
    def __init__(self, size):
        self.size, self.seen, self.bests, self.best = size, set(), [], -np.inf
        self.start = time.perf_counter()

    def repair(self, mask):
        kept = np.flatnonzero(mask)
        return np.isin(np.arange(len(mask)), rng.permutation(kept)[: self.size])

    def note(self, mask, score):
        self.seen.add(mask.tobytes())
        self.seconds = time.perf_counter() - self.start
        if score > self.best:
            self.best = score
            self.bests.append((self.seconds, np.flatnonzero(mask).tolist()))
        if self.seconds > limit:
            raise TimeIsUp


def genetic(log):
    class Search(GAFeatureSelectionCV):
        def evaluate(self, individual):
            mask = log.repair(individual)
            individual[:] = mask.astype(int).tolist()
            fitness = super().evaluate(individual)
            log.note(mask, fitness[0])
            return fitness

    model = KNeighborsClassifier(1)
    Search(model, cv=5, generations=10**4, max_features=log.size, verbose=False).fit(X, y)


def swarm(log):
    def cost(positions):
        costs = []
        for position in positions:
            position[:] = mask = log.repair(position)
            score = cross_val_score(KNeighborsClassifier(1), X[:, mask], y, cv=5).mean()
            log.note(mask, score)
            costs.append(1 - score)
        return np.array(costs)

    options = {"c1": 2, "c2": 2, "w": 0.9, "k": 50, "p": 2}
    BinaryPSO(50, X.shape[1], options).optimize(cost, 10**4, verbose=False)


def mafese(log):
    class Problem(FeatureSelectionProblem):
        def decode_solution(self, solution):
            self.mask = log.repair(super().decode_solution(solution)["my_var"])
            return {"my_var": self.mask}

        def obj_func(self, solution):
            result = super().obj_func(solution)
            log.note(self.mask, result[0])
            return result

    MhaSelector(
        estimator=KNeighborsClassifier(1),
        optimizer="OriginalPSO",
        optimizer_paras={"epoch": 10**4, "pop_size": 50},
        verbose=False,
    ).fit(X, y, fs_problem=Problem)


KNeighborsClassifier(1).fit(X, y).predict(X[:500])  # Starts the thread pools, as ours are.
results = {}
for name, run in {"sklearn-genetic-opt": genetic, "pyswarms": swarm, "MAFESE": mafese}.items():
    for size in sys.argv[3:]:
        log = Log(int(size))
        with suppress(TimeIsUp):
            run(log)
        found = {"rate": len(log.seen) / log.seconds, "bests": log.bests}
        results.setdefault(name, {})[size] = found
print(json.dumps(results))
