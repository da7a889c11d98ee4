import json
import multiprocessing

import numpy as np
import onnx
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import FeatureUnion, make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    RobustScaler,
    StandardScaler,
)
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from featurelab import InputError, export_model, load_model
from featurelab.classifiers import CLASSIFIERS, make_classifier
from featurelab.classifiers.training import StandardizedMember


def table(n_classes=3):
    X, y = make_classification(500, 20, n_informative=8, n_classes=n_classes, random_state=0)
    return X * np.geomspace(0.1, 10, 20) + 3, np.array(["007", "é", "=x", "d"])[y]


def assert_same(model, X, path):
    loaded = load_model(export_model(model, path))
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-3)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    return loaded


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_every_member_exports(name, n_classes, path):
    X, y = table(n_classes)
    small = {"hidden_layer_sizes": (16, 8)} if name == "dense_head" else {}
    model = make_pipeline(
        SelectKBest(k=15), StandardScaler(), PCA(10), make_classifier(name, **small)
    )
    assert_same(model.fit(X[:200], y[:200]), X[200:], path)
    onnx.checker.check_model(path, full_check=True)


@pytest.mark.parametrize("name", ["fine_tree", "bagged_trees", "boosted_trees"])
def test_tied_values_stay_on_their_side_of_a_split(name, path):
    X, y = table()
    X = np.maximum(X - 3, 0).round().astype(np.float32)
    model = make_pipeline(StandardScaler(), make_classifier(name)).fit(X, y)
    assert_same(model, X, path)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "classifier",
    [
        LogisticRegression(),
        LinearDiscriminantAnalysis(),
        DecisionTreeClassifier(random_state=0),
        RandomForestClassifier(5, random_state=0),
        ExtraTreesClassifier(5, random_state=0),
        make_classifier("fine_knn", n_neighbors=3),
        make_classifier("cubic_svm", calibrate=True, max_rows=90),
    ],
    ids=repr,
)
def test_other_classifiers_export(classifier, n_classes, path):
    X, y = table(n_classes)
    model = make_pipeline(StandardScaler(), clone(classifier))
    assert_same(model.fit(X[:200], y[:200]), X[200:], path)


@pytest.mark.parametrize(
    "steps",
    [
        [],
        ["passthrough", RobustScaler(), MaxAbsScaler()],
        [MinMaxScaler((-1, 2)), StandardScaler(with_mean=False), TruncatedSVD(5)],
        [PCA(12, whiten=True), SelectKBest(k=6), MinMaxScaler(), PCA(4)],
        [make_pipeline(StandardScaler(with_std=False), make_pipeline(SelectKBest(k=4)))],
        [make_union(SelectKBest(k=3), SelectKBest(k=6))],
        [make_union(PCA(3), make_pipeline(RobustScaler(), SelectKBest(k=4))), SelectKBest(k=5)],
        [
            FeatureUnion(
                [("a", "passthrough"), ("b", "drop"), ("c", PCA(2))], transformer_weights={"c": 9}
            ),
            PCA(5),
        ],
    ],
    ids=range(8),
)
def test_steps_compose(steps, path):
    X, y = table()
    assert_same(clone(make_pipeline(*steps, make_classifier("cubic_svm"))).fit(X, y), X, path)


class NearestMean(StandardizedMember):
    def _fit(self, data):
        self.weights_, self.bias_ = data.class_means.T, -np.square(data.class_means).sum(axis=1) / 2

    def _proba(self, Z):
        return softmax(Z @ self.weights_ + self.bias_, axis=1)

    def onnx_output(self, features):
        return features.graph.add("Softmax", features.dense(self.weights_, self.bias_))


def test_a_new_classifier_exports_itself(path):
    X, y = table()
    assert_same(make_pipeline(PCA(6), NearestMean()).fit(X, y), X, path)


def test_searches_and_frozen_steps_export(path):
    X, y = table()
    model = make_pipeline(FrozenEstimator(PCA(5).fit(X)), make_classifier("logistic"))
    assert_same(GridSearchCV(model, {"logistic__C": [1e-4, 1]}, cv=2).fit(X, y), X, path)


@pytest.mark.filterwarnings("ignore:Skipping features")
@pytest.mark.parametrize("first", ["passthrough", MinMaxScaler()], ids=repr)
def test_gaps_are_filled(first, path):
    X, y = table()
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    X[:, 4] = np.nan if first == "passthrough" else 1
    model = make_pipeline(first, SimpleImputer(), VarianceThreshold(), make_classifier("logistic"))
    assert_same(model.fit(X, y), X, path)


def test_a_sparse_table(path):
    X, y = table()
    X = csr_array(np.maximum(X - 3, 0))
    model = make_pipeline(SelectKBest(k=9), TruncatedSVD(4), make_classifier("logistic"))
    assert_same(model.fit(X, y), X, path)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_can_predict(path):
    X, y = table()
    loaded = load_model(export_model(make_classifier("logistic").fit(X, y), path), n_jobs=2)
    loaded.predict(X)  # The threads that this starts are not copied by a fork.
    worker = multiprocessing.get_context("fork").Process(target=loaded.predict, args=(X,))
    worker.start()
    worker.join(20)
    worker.kill()
    assert worker.exitcode == 0


def test_a_large_offset_costs_no_digits(path):
    X, y = table()
    assert_same(make_classifier("cubic_svm").fit(X + 1e9, y), X + 1e9, path)


@pytest.mark.parametrize(("name", "products"), [("logistic", 1), ("wide_mlp", 3)])
def test_pca_is_folded_only_where_that_is_cheaper(name, products, path):
    model = make_pipeline(StandardScaler(), PCA(5), make_classifier(name)).fit(*table())
    operators = [node.op_type for node in onnx.load(export_model(model, path)).graph.node]
    assert operators.count("Gemm") == products
    assert "Mul" not in operators


@pytest.mark.parametrize("labels", [[3, 10, -1], [True, False, False], ["1", "01", "1.0"]])
def test_labels_keep_their_type(labels, path):
    X, y = table()
    y = np.array(labels)[np.unique(y, return_inverse=True)[1]]
    loaded = assert_same(make_classifier("logistic").fit(X, y), X, path)
    assert loaded.classes_.dtype == y.dtype


def test_a_frame_needs_only_the_columns_in_use(path):
    X, y = table()
    frame = pd.DataFrame(X).add_prefix("f")
    model = make_pipeline(SelectKBest(k=4), make_classifier("logistic")).fit(frame, y)
    loaded, kept = assert_same(model, frame, path), list(model[0].get_feature_names_out())
    np.testing.assert_array_equal(loaded.predict(frame[kept[::-1]]), model.predict(frame))
    assert loaded.predict(frame[:0]).shape == (0,)
    with pytest.raises(InputError, match=repr(kept[0])):
        loaded.predict(frame[kept[1:]])
    with pytest.raises(InputError, match=r"\(500, 4\).*\(rows, 20\)"):
        loaded.predict(X[:, :4])
    with pytest.raises(InputError, match="numbers"):
        loaded.predict(["scan.png"])
    frame.loc[300, kept[2]] = np.nan
    with pytest.raises(InputError, match=f"Row 300 has nan in column {kept[2]!r}"):
        loaded.predict(frame)


class Unknown(LogisticRegression):
    """A subclass may compute something else."""


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        ([FunctionTransformer(np.abs), LogisticRegression()], "'functiontransformer'"),
        ([make_union(PCA(2), FunctionTransformer(np.abs)), SVC()], "'featureunion__function"),
        ([StandardScaler(), Unknown()], r"'unknown' \(Unknown\)"),
        ([StandardScaler(), PCA()], "'pca'.*classifier"),
    ],
)
def test_a_step_that_cannot_be_exported_is_named(steps, named, path):
    path.write_text("the old model")
    with pytest.raises(InputError, match=named):
        export_model(make_pipeline(*steps).fit(*table()), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["the old model"]


def test_an_unfitted_pipeline_is_refused(path):
    with pytest.raises(InputError, match=r"'pca'.*fitted"):
        export_model(make_pipeline(PCA(), make_classifier("logistic")), path)


def test_a_file_cut_anywhere_is_refused(path):
    content = export_model(make_classifier("logistic").fit(*table()), path).read_bytes()
    for length in [*range(0, len(content), 7), len(content) - 1]:
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"model\.onnx is cut off"):
            load_model(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "format 3.*upgrade"),
        ({"classes": ["one"]}, "damaged"),
        ({"calibration": {"temperature": -1}}, "damaged"),
        (None, "not a featurelab model"),
    ],
)
def test_a_foreign_file_is_refused(change, message, path):
    model = onnx.load(export_model(make_classifier("logistic").fit(*table()), path))
    fields = json.loads(model.metadata_props[0].value)
    onnx.helper.set_model_props(
        model, {"featurelab": json.dumps(fields | change)} if change else {}
    )
    onnx.save(model, path)
    with pytest.raises(InputError, match=message):
        load_model(path)
    with pytest.raises(InputError, match="not a file"):
        load_model(path.with_name("gone.onnx"))
