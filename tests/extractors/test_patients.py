import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from onnx import TensorProto
from scipy.special import softmax
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import f_classif
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from featurelab import InputError
from featurelab.base.cache.keys import identity
from featurelab.base.graph import Graph
from featurelab.datasets import find_patients, load_cohort, make_cohort, read_pixels
from featurelab.datasets.cohorts.regions import Region
from featurelab.extractors import (
    AttentionExtractor,
    LesionExtractor,
    PatientAttentionExtractor,
    TextureExtractor,
)
from featurelab.extractors.patients import rows
from featurelab.extractors.patients.bags import slices_of
from featurelab.extractors.patients.crops import Cropping, LesionPooling
from featurelab.extractors.patients.restoring import restore_features
from tests.datasets.scans import picture, save

pytestmark = pytest.mark.filterwarnings("ignore::featurelab.FeaturelabWarning")


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """Two stages of random filters, which need no Keras."""
    graph, rng = Graph(), np.random.default_rng(0)
    x = graph.input("pixels", TensorProto.FLOAT, ["batch", 3, 24, 24])
    x = graph.add("Sub", graph.add("Div", x, graph.constant(128)), graph.constant(1))
    for stage, (before, after, side) in enumerate([(3, 12, 12), (12, 8, 6)]):
        filters = graph.constant(rng.normal(0, 0.4, (after, before, 2, 2)))
        x = graph.add("Relu", graph.add("Conv", x, filters, strides=[2, 2]))
        graph.output(f"stage{stage}", x, [after, side, side])
    path = tmp_path_factory.mktemp("network") / "filters.onnx"
    path.write_bytes(graph.finish().SerializeToString())
    return str(path)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = make_cohort(tmp_path_factory.mktemp("cohort"), 30, size=40, slices=6, signal="t1ce")
    (folder / "P002/P002_t1.nii.gz").unlink()
    return folder


@pytest.fixture(scope="module")
def cohort(folder):
    return load_cohort(folder, covariates="age")


@pytest.fixture(scope="module")
def spotted(tmp_path_factory):
    """Colour pictures, with a small green spot in one slice of half of the patients."""
    root, rng = tmp_path_factory.mktemp("spotted"), np.random.default_rng(0)
    for number in range(48):
        place, (row, column) = rng.integers(3), 4 * rng.integers(1, 5, 2)
        for index in range(3):
            pixels = np.dstack([picture(9 * number + 3 * index + c, 24) // 2 for c in range(3)])
            if number % 2 and index == place:
                pixels[row : row + 4, column : column + 4, 1] = 255
            save(root / f"p{number}" / f"{index}.png", pixels)
    sheet = pd.DataFrame({"patient": [f"p{n}" for n in range(48)], "label": ["a", "b"] * 24})
    return load_cohort(root, sheet)


def classifier():
    return make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression(C=0.1))


def auc(model, X, y):
    return cross_val_score(model, X, y, cv=3, scoring="roc_auc").mean()


def test_a_planted_signal_is_found_and_credited_to_its_sequence(cohort):
    extractor = TextureExtractor()
    features = np.asarray(extractor.fit_transform(cohort.X))
    scores = {
        name: auc(classifier(), features[:, extractor.feature_sequences_ == name], cohort.target)
        for name in cohort.layout.sequences
    }
    assert scores["t1ce"] > 0.9 > max(scores["t1"], scores["flair"])
    strongest = np.nanargmax(f_classif(SimpleImputer().fit_transform(features), cohort.target)[0])
    assert extractor.get_feature_names_out()[strongest].startswith("t1ce_")


def test_a_grid_search_finds_that_sequence_and_reads_each_lesion_once(
    cohort, network, monkeypatch, tmp_path
):
    read, real = [], rows.read_regions
    monkeypatch.setattr(
        rows, "read_regions", lambda p, s, m: read.extend((p.name, n) for n in s) or real(p, s, m)
    )
    columns = make_column_transformer(
        (LesionExtractor(network, size=None, store=tmp_path), "scans"), ("passthrough", ["age"])
    )
    grid = {"columntransformer__lesionextractor__sequences": ["t1", "t1ce", "flair"]}
    search = GridSearchCV(make_pipeline(columns, classifier()), grid, scoring="roc_auc", cv=3)
    assert list(search.fit(cohort.X, cohort.target).best_params_.values()) == ["t1ce"]
    assert len(read) == len(set(read)) == 3 * len(cohort) - 1


def test_only_what_lies_inside_the_mask_is_pooled():
    values, lesion = np.full((4, 40, 40), 100.0), np.zeros((4, 40, 40), bool)
    values[:, ::2], lesion[:, 12:28, 12:28] = 120, True
    values[lesion] = np.repeat([110, 130, 150, 170], 256)
    region = Region(values, lesion)
    pooling = LesionPooling(Cropping(24, 0.25, 4), [(24, 24, 1)], lambda p: p[..., 0].ravel(), "a")
    median, deviation = region.tissue
    wanted = 255 * ((values[lesion].mean() - median) / deviation + 4) / 10
    assert pooling.describe(region) == pytest.approx([wanted], abs=0.5)


def test_attention_finds_a_spot_from_the_patients_labels(spotted, network):
    extractor = PatientAttentionExtractor(network, [2])
    averages = extractor._averaging().fit()
    bags = (slices_of(patient, "red+green+blue") for patient in spotted.X["scans"])
    plain = [averages.transform(bag).mean(axis=0).tolist() for bag in bags]
    score = auc(make_pipeline(extractor, classifier()), spotted.X, spotted.target)
    assert score > 0.1 + auc(classifier(), plain, spotted.target)


def test_attention_is_one_softmax_over_all_slices(spotted, network):
    extractor = PatientAttentionExtractor(network, [2], sequences="green")
    features = extractor.fit_transform(spotted.X[:6], spotted.target[:6])
    patient, (pool,) = spotted.X["scans"].iloc[0], extractor.pools_["green"]
    green = [read_pixels(image)[..., 1] for image in slices_of(patient, "red+green+blue")]
    slicewise = AttentionExtractor(network, [2], pooling="avg").fit(green, [0, 1, 0])
    (maps,) = slicewise.maps(green)
    positions = (maps[2].transpose(0, 2, 3, 1).reshape(-1, 8) - pool.centre) * pool.scale
    wanted = softmax(pool.queries @ positions.T, axis=1) @ positions
    np.testing.assert_allclose(features[0], wanted.ravel(), atol=1e-4)
    assert extractor.memorised(spotted.X[5:7]).tolist() == [True, False]


@pytest.mark.parametrize("kind", [TextureExtractor, LesionExtractor, PatientAttentionExtractor])
def test_saved_settings_give_a_new_patient_the_same_features(kind, cohort, folder, network):
    extractor = kind() if kind is TextureExtractor else kind(network, "all", None)
    wanted = extractor.fit(cohort.X[2:8], cohort.target[2:8]).transform(cohort.X[:2])
    assert np.isnan(wanted[1]).tolist() == (extractor.feature_sequences_ == "t1").tolist()
    assert len(set(extractor.get_feature_names_out())) == wanted.shape[1]
    settings, graph = extractor.saved()
    settings = json.loads(json.dumps(settings))
    new = find_patients([folder / "P001", folder / "P002"], cohort.layout)
    found = restore_features(settings, graph)(list(new.X["scans"]))
    np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-3)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(extractor)).transform(new.X), wanted)
    with pytest.raises(InputError, match="damaged"):
        restore_features({"kind": settings["kind"]}, graph)


def test_a_key_covers_the_mask_and_the_settings_but_not_the_store(cohort, network):
    scan, other = (patient.scans["flair"] for patient in cohort.X["scans"][:2])
    assert replace(scan, lesion=other.lesion).key != scan.key
    key = identity(LesionExtractor(network, size=None))
    assert key == identity(LesionExtractor(network, size=None, store="elsewhere"))
    assert key != identity(LesionExtractor(network, size=None, margin=0))


def test_the_wrong_input_is_refused(cohort, spotted, network):
    with pytest.raises(InputError, match="needs masks"):
        LesionExtractor(network).fit(spotted.X)
    with pytest.raises(InputError, match="holds no patients"):
        LesionExtractor(network).fit(np.zeros((3, 2)))
    with pytest.raises(InputError, match="choose from 't1'"):
        TextureExtractor(sequences="t2").fit(cohort.X)
    with pytest.raises(InputError, match="find_patients"):
        TextureExtractor().fit(cohort.X).transform(spotted.X)
