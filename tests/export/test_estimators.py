"""Steps beyond the bank and the affine ones, each against scikit-learn's own answers."""

import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn import ensemble, preprocessing
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier, RidgeCV
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC

from featurelab import InputError, export_model, load_model
from featurelab.classifiers import make_classifier
from tests.export.test_tables import assert_same, path, table  # noqa: F401

# ruff: noqa: F811

logistic = make_classifier("logistic")
forest = ensemble.RandomForestClassifier(10, max_depth=3, random_state=0)


def fitted(*steps, n_classes=3):
    X, y = table(n_classes)
    return clone(make_pipeline(*steps)).fit(X[:150], y[:150]), X[100:300]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "last",
    [
        GaussianNB(),
        KNeighborsClassifier(3),
        ensemble.GradientBoostingClassifier(n_estimators=3),
        ensemble.VotingClassifier(
            [("a", logistic), ("b", "drop"), ("c", forest)], voting="soft", weights=[1, 5, 2]
        ),
        CalibratedClassifierCV(SVC(), ensemble=False, cv=2),
        CalibratedClassifierCV(LinearSVC(), method="isotonic", cv=2),
        CalibratedClassifierCV(LogisticRegression(), method="temperature", cv=2),
        CalibratedClassifierCV(make_pipeline(PCA(4), make_classifier("cubic_svm")), cv=2),
        CalibratedClassifierCV(logistic, method="temperature", cv=2),
    ],
    ids=range(9),
)
def test_other_classifiers_and_their_wrappers(last, n_classes, path):
    assert_same(*fitted(StandardScaler(), last, n_classes=n_classes), path)
    onnx.checker.check_model(path, full_check=True)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("last", [SVC(), SVC(probability=True), RidgeClassifier()], ids=repr)
def test_a_label_that_probabilities_do_not_give(last, n_classes, path):
    model, X = fitted(StandardScaler(), last, n_classes=n_classes)
    np.testing.assert_array_equal(
        load_model(export_model(model, path)).predict(X), model.predict(X)
    )


@pytest.mark.parametrize(
    "last",
    [
        FixedThresholdClassifier(logistic, threshold=0.2),
        FixedThresholdClassifier(logistic, threshold=0.2, pos_label="007"),
        FixedThresholdClassifier(ensemble.ExtraTreesClassifier(10, random_state=0), threshold=0.7),
        FixedThresholdClassifier(
            LogisticRegression(), threshold=1, pos_label="007", response_method="decision_function"
        ),
        TunedThresholdClassifierCV(make_pipeline(PCA(3), logistic), cv=2, thresholds=9),
    ],
    ids=range(5),
)
def test_a_threshold_decides(last, path):
    model, X = fitted(StandardScaler(), last, n_classes=2)
    loaded = assert_same(model, X, path)
    assert (model.predict(X) != model.classes_[model.predict_proba(X).argmax(axis=1)]).any()
    _, alone = loaded.answer_patients(loaded.answer(X), range(len(X)))
    np.testing.assert_array_equal(alone.predictions, model.predict(X))


def test_a_frozen_model_is_calibrated(path):
    model, X = fitted(PCA(5), logistic)
    assert_same(CalibratedClassifierCV(FrozenEstimator(model)).fit(*table()), X, path)


@pytest.mark.parametrize(
    "steps",
    [
        [preprocessing.Normalizer(), SelectKBest(k=5)],
        [SelectKBest(k=4), preprocessing.PowerTransformer(), preprocessing.PolynomialFeatures()],
        [preprocessing.MinMaxScaler(clip=True), preprocessing.MaxAbsScaler(clip=True)],
        [make_union(PCA(2), preprocessing.Normalizer()), SelectKBest(k=3)],
        [make_column_transformer((PCA(2), slice(3, 9)), ("drop", [0]), remainder="passthrough")],
    ],
    ids=range(5),
)
def test_other_transformers(steps, path):
    assert_same(*fitted(*steps, logistic), path)


@pytest.mark.parametrize("first", ["passthrough", StandardScaler()], ids=repr)
@pytest.mark.parametrize("distribution", ["uniform", "normal"])
def test_ranks_keep_ties_gaps_and_outliers(first, distribution, path):
    X, y = table()
    X[:, :6], X[:, 6], X[:, 7] = X[:, 12:18].round(), 2.0, np.maximum(X[:, 7], 3)
    X[::17, 8], X[400, 9] = np.nan, -9999
    ranks = preprocessing.QuantileTransformer(n_quantiles=60, output_distribution=distribution)
    model = clone(make_pipeline(first, ranks, SimpleImputer(), logistic)).fit(X[:200], y[:200])
    assert_same(model, X, path)


def test_the_ranked_mix_of_a_skewed_table(path):
    X, y = table(2)
    X[:, :4], X[:, 4], X[:, 5:9] = X[:, 12:16].round(), 2.0, np.exp(X[:, 12:16])
    X[::17, 8], X[400, 9] = np.nan, -9999
    mix = make_classifier("ranked_mix", n_estimators=10)
    assert_same(make_pipeline(SimpleImputer(), mix).fit(X[:90], y[:90]), X, path)


@pytest.mark.parametrize("code", [np.nan, -99])
def test_gaps_with_a_code_and_an_indicator(code, path):
    X, y = table()
    X[y == "é", 3] = code
    imputer = SimpleImputer(missing_values=code, add_indicator=True)
    assert_same(clone(make_pipeline(imputer, logistic)).fit(X, y), X, path)


def clinic():
    X, y = table(2)
    frame = pd.DataFrame({"age": X[:, 0], "size": X[:, 1], "grade": (X[:, 9] > 3) + 1})
    frame["sex"] = np.where((y == "é") ^ (X[:, 5] > 3.5), "M", "F")
    frame["site"] = np.resize(["Oslo", "Zürich", "Oslo", "Lima", "Oslo"], len(y))
    frame.loc[::9, "age"], frame.loc[::7, "site"] = np.nan, np.nan
    return frame, y


@pytest.mark.filterwarnings("ignore:Found unknown")
@pytest.mark.parametrize(
    "encoder",
    [
        OneHotEncoder(handle_unknown="ignore"),
        OneHotEncoder(handle_unknown="infrequent_if_exist", drop="first", max_categories=3),
        make_pipeline(
            SimpleImputer(strategy="most_frequent"),
            OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        ),
    ],
    ids=range(3),
)
def test_a_clinical_sheet_with_text_and_gaps(encoder, path):
    frame, y = clinic()
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    parts = [("n", numbers, make_column_selector("age")), ("c", encoder, ["site", "sex", "grade"])]
    model = clone(make_pipeline(ColumnTransformer(parts, remainder="passthrough"), logistic))
    model.fit(frame, y)
    frame.loc[1, "site"], frame.loc[2, "grade"] = "Paris", 7
    loaded = assert_same(model, frame, path)
    np.testing.assert_array_equal(loaded.predict(frame.iloc[:, ::-1]), model.predict(frame))
    frame.loc[5, "size"] = np.nan
    with pytest.raises(InputError, match="Row 5 has nan in column 'size'"):
        loaded.predict(frame)


def test_a_new_category_is_refused_where_the_encoder_refuses_it(path):
    frame, y = clinic()
    model = make_pipeline(make_column_transformer((OneHotEncoder(), ["sex"])), clone(logistic))
    loaded = assert_same(model.fit(frame, y), frame, path)
    with pytest.raises(InputError, match=r"Row 1 has a new category in column 'sex'.*'F', 'M'"):
        loaded.predict(pd.DataFrame({"sex": ["F", "male"]}))


@pytest.mark.parametrize(
    "last",
    [
        RidgeCV(),
        SVR(),
        ensemble.VotingRegressor([("a", Ridge()), ("b", ensemble.ExtraTreesRegressor(3))]),
    ],
    ids=range(3),
)
def test_a_regression(last, path):
    X, _ = table()
    model = make_pipeline(StandardScaler(), PCA(6), clone(last)).fit(X[:200], X[:200, 15] + 50)
    loaded = load_model(export_model(model, path))
    np.testing.assert_allclose(loaded.predict(X), model.predict(X), atol=1e-3)
    with pytest.raises(InputError, match="quantity"):
        loaded.predict_proba(X)


def test_several_targets_are_refused(path):
    X, _ = table()
    with pytest.raises(InputError, match="2 targets"):
        export_model(Ridge().fit(X, X[:, :2]), path)


def test_a_conversion_that_gives_other_answers_is_refused(path):
    model, _ = fitted(StandardScaler(), GaussianNB())
    model[-1].predict_proba = lambda X: np.full((len(X), 3), 1 / 3)
    with pytest.raises(InputError, match=r"'gaussiannb'.*other answers"):
        export_model(model, path)
