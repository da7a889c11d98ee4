import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.utils.estimator_checks import check_estimator

from featurelab import InputError
from featurelab.base.threads import limit_threads
from featurelab.classifiers import CLASSIFIERS, DEFAULT_BANK, fit_bank, make_classifier

SMALL = {"dense_head": {"hidden_layer_sizes": (32, 16), "learning_rate_init": 0.01}}
# These differ from another member only in a width or a degree.
VARIANTS = {"narrow_mlp", "wide_mlp", "dense_head", "quadratic_svm"}


def planted(n_rows=400, n_classes=3, **options):
    return make_classification(
        n_rows,
        12,
        n_informative=5,
        n_classes=n_classes,
        n_clusters_per_class=1,
        **{"class_sep": 2, "random_state": 0, **options},
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in CLASSIFIERS if name not in VARIANTS])
def test_passes_the_estimator_checks(name):
    model = make_classifier(name)
    if name.endswith(("trees", "mix")):
        model.set_params(n_estimators=5)
    # As for scikit-learn's own SVC and forests: float32 and random draws rule out seven digits.
    inexact = {"check_sample_weight_equivalence_on_dense_data": "tested below, more loosely"}
    check_estimator(model, expected_failed_checks=inexact, on_skip=None)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_finds_a_signal_and_predicts_the_most_probable_class(name, n_classes):
    X, codes = planted(n_classes=n_classes)
    y = np.array(["007", "b", "=c", "1.0"])[codes]
    model = make_classifier(name, **SMALL.get(name, {})).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.8
    best = model.classes_[model.predict_proba(X).argmax(axis=1)]
    np.testing.assert_array_equal(model.predict(X), best)


def test_sharing_work_changes_no_result():
    X, y = planted(1400)  # Enough for the members to be fitted side by side.
    frame = pd.DataFrame(X).add_prefix("f")
    bank = fit_bank(frame, y, random_state=3)
    assert tuple(bank) == DEFAULT_BANK
    assert len(bank) == 9
    for name, shared in bank.items():
        with limit_threads(1, "blas"):  # As in the bank, so that the rounding is the same.
            alone = make_classifier(name, random_state=3).fit(frame, y)
        np.testing.assert_array_equal(shared.predict_proba(frame), alone.predict_proba(frame))


@pytest.mark.parametrize("name", [name for name in CLASSIFIERS if name != "fine_knn"])
def test_class_weights_go_by_label(name):
    rng = np.random.default_rng(0)
    # Four distinct rows, so that even a full tree has to weigh the classes in its leaves.
    X, y = rng.integers(2, size=(300, 2)), rng.choice(["common", "rare"], 300, p=[0.8, 0.2])
    plain = make_classifier(name, **SMALL.get(name, {})).fit(X, y)
    assert set(plain.predict(X)) == {"common"}
    plain.set_params(class_weight={"common": 1, "rare": 30})
    assert set(plain.fit(X, y).predict(X)) == {"rare"}


@pytest.mark.parametrize("name", ["linear_discriminant", "cubic_svm", "medium_mlp", "fine_knn"])
def test_offsets_and_constant_columns_cost_nothing(name):
    X, y = planted()
    X = np.column_stack([X + 1e10, np.full(len(X), 0.1)])
    assert make_classifier(name).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.8


def test_mistakes_are_named():
    with pytest.raises(InputError, match=r"'cubic'.*cubic_svm"):
        make_classifier("cubic")
    with pytest.raises(InputError, match=r"'depth'.*max_splits"):
        make_classifier("fine_tree", depth=3)
    with pytest.raises(InputError, match="only one class, 'a'"):
        fit_bank(np.eye(3), ["a"] * 3)
    with pytest.raises(InputError, match="contains NaN"):
        make_classifier("logistic").fit(np.eye(2), [0, 1]).predict(np.full((1, 2), np.nan))


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_every_bad_parameter_is_the_users_mistake(name):
    for parameter in make_classifier(name).get_params().keys() - {"calibrate", "cv", "n_jobs"}:
        with pytest.raises(InputError):
            make_classifier(name, **{parameter: "many"}).fit(*planted(30))


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_rows_count_as_they_are_weighted(name):
    X, y = np.tile([[0.0], [1.0]], (30, 1)), np.repeat([0, 1], [40, 20])
    model = make_classifier(name, **({"n_neighbors": 25} if "knn" in name else SMALL.get(name, {})))
    assert set(model.fit(X, y).predict(X)) == {0}
    assert set(model.fit(X, y, sample_weight=1 + 19 * y).predict(X)) == {1}


@pytest.mark.parametrize("name", ["subspace_discriminant", "cubic_svm", "logistic", "fine_knn"])
def test_a_weight_is_a_number_of_copies(name):
    (X, y), copies = planted(90, class_sep=0.7), np.arange(90) % 4
    weighted = fit_bank(X, y, [name], sample_weight=copies)[name]
    repeated = make_classifier(name).fit(X.repeat(copies, axis=0), y.repeat(copies))
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=0.01)


def test_calibration_takes_given_folds_beside_rows_that_weigh_nothing():
    (X, y), folds = planted(90, class_sep=0.7), np.arange(90) % 3
    kept = np.arange(90) % 5 > 0
    weighted = make_classifier("cubic_svm", calibrate=True, cv=folds).fit(X, y, None, kept)
    dropped = make_classifier("cubic_svm", calibrate=True, cv=folds[kept]).fit(X[kept], y[kept])
    assert weighted.temperature_ == pytest.approx(dropped.temperature_, rel=1e-3)


@pytest.mark.parametrize("name", ["cubic_svm", "linear_svm"])
def test_many_classes_take_little_memory(name):
    rng, y = np.random.default_rng(0), np.arange(1500) % 300
    X = 3 * rng.normal(size=(300, 20))[y] + rng.normal(size=(1500, 20))
    tracemalloc.start()
    assert make_classifier(name).fit(X, y).score(X[:300], y[:300]) > 0.9
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6


@pytest.mark.parametrize("small_rows", [1000, 0])
def test_the_mix_shrugs_off_skew_and_a_code_for_missing(small_rows):
    X, y = planted(200, 2, class_sep=1)
    model = make_classifier("ranked_mix", n_estimators=20, small_rows=small_rows)
    clean = model.fit(X[:120], y[:120]).predict(X[120:])
    X = np.exp(2 * X)
    X[np.arange(12) * 9, np.arange(12)] = -9999
    assert np.mean(model.fit(X[:120], y[:120]).predict(X[120:]) == clean) >= 0.95
    assert len(model.estimators_) == (3 if small_rows else 2)
