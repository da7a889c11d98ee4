import os
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge

from featurelab.base.cache.keys import identity
from featurelab.selectors import PSO, SearchSelector


def score(mask, sign=1):
    return sign * mask.sum()


def enclosing(sign):
    return lambda mask: sign * mask.sum()


def typed(source):
    """Run code as at a prompt, where no file holds it."""
    names = {"__name__": "__prompt__"}
    exec(source, names)
    return names["it"]


CLASS = "class Base:\n def ask(self): return {}\nclass Mine(Base): pass\nit = Mine()"
MAKERS = {
    "partial": lambda n: partial(score, sign=n),
    "closure": enclosing,
    "default": lambda n: lambda mask, sign=n: sign,
    "code": lambda n: typed(f"it = lambda mask: {n}"),
    "global": lambda n: typed(f"SIGN = {n}\ndef helper(): return SIGN\nit = lambda: helper()"),
    "inherited": lambda n: typed(CLASS.format(n)),
    "bound": lambda n: PSO(inertia=n / 4).ask,
    "nested": lambda n: SearchSelector(PSO(), partial(score, sign=n)),
    "fitted": lambda n: FrozenEstimator(Ridge().fit([[0], [1]], [0, n])),
    "frame": lambda n: pd.DataFrame({"a": [0, n], "b": ["x", "y"]}),
    "array": lambda n: np.r_[np.zeros(5000), n, np.zeros(5000)],
    "generator": np.random.RandomState,
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_a_key_changes_with_what_decides_the_result_and_with_nothing_else(make):
    assert identity(make(1)) == identity(make(1)) != identity(make(2))


def test_what_cannot_be_keyed_never_matches():
    held = partial(score, sign=threading.Lock())
    assert identity(held) != identity(held)


def test_a_key_is_the_same_in_every_process():
    code = "from featurelab.base.cache.keys import identity\n"
    code += "def f(x): return f(x) in {'a', 'b', 'c'}\nprint(identity(f, {'p', 'q', 'r'}))"
    keys = {
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": n}
        )
        for n in "12"
    }
    assert len(keys) == 1
