import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import FeatureUnion

from featurelab.selectors import DESelector, GuideSelector, SerialFusion
from tests.selectors.planted import kept, shifted

PARTS = [("two", SelectKBest(k=2)), ("none", "drop"), ("four", SelectKBest(k=4)), ("pca", PCA(1))]


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_plain_fusion_is_a_feature_union(convert):
    (X, y), weights = shifted(), {"four": 2}
    fusion = clone(SerialFusion(PARTS[:3], unique=False, transformer_weights=weights))
    union = clone(FeatureUnion(PARTS[:3], transformer_weights=weights))
    assert abs(fusion.fit_transform(convert(X), y) - union.fit_transform(convert(X), y)).max() == 0


def test_a_column_kept_twice_appears_once():
    X, y = shifted()
    frame = pd.DataFrame(X).add_prefix("c")
    fusion = clone(SerialFusion(PARTS)).set_output(transform="pandas")
    fused = fusion.fit_transform(frame, y)
    assert sorted(name.split("__")[1] for name in fused) == ["c0", "c1", "c2", "c3", "pca0"]
    union = clone(FeatureUnion(PARTS)).set_output(transform="pandas").fit_transform(frame, y)
    pd.testing.assert_frame_equal(fused, union.iloc[:, fusion.keep_])


@pytest.mark.parametrize("unique", [True, False])
def test_selectors_alone_give_the_unions_columns(unique):
    X, y = shifted()
    fusion = clone(SerialFusion(PARTS[:3], unique=unique)).fit(X, y)
    union = clone(FeatureUnion(PARTS[:3])).fit_transform(X, y)
    assert len(fusion.keep_) == (4 if unique else 6)
    assert np.array_equal(fusion.transform(X), union[:, fusion.keep_])


@pytest.mark.parametrize("complement", [True, False])
def test_each_search_adds_what_those_before_it_lack(complement):
    X, y = shifted(400, 30, 4)
    X[:, :2] += y[:, None] == np.arange(2)
    X = np.c_[X, X[:, :2]]
    parts = [
        ("f", GuideSelector("linear", max_features=2)),
        ("none", "drop"),
        ("all", "passthrough"),
    ]
    parts.append(("de", DESelector("linear", max_features=2, max_evaluations=60)))
    fusion = SerialFusion(parts, complement=complement).fit(X, y)
    assert (
        len(fusion.get_feature_names_out()) == fusion.transform(X).shape[1] == 34 + 2 * complement
    )
    assert {column % 30 for column in kept(fusion["de"])} == ({2, 3} if complement else {0, 1})
