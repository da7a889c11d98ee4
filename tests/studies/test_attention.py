"""The default recipe's own parts: attention beside averages, heat maps, and a quantity."""

import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import softmax

from featurelab import InputError, evaluate, fit, load_images, load_model
from featurelab.base.spreadsheet import write_csv
from featurelab.studies import Study, load_recipe


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Noise, with a small square whose stripes tell the class and whose brightness is an age."""
    folder, rng, rows = tmp_path_factory.mktemp("lesions"), np.random.default_rng(0), []
    for number in range(60):
        pixels, mask = rng.integers(0, 60, (56, 56)), np.zeros((56, 56), np.uint8)
        top, left, age = *(14 * rng.integers(0, 4, 2)), int(rng.integers(40, 90))
        stripes = np.indices((14, 14))[number % 2] // 2 % 2
        pixels[top : top + 14, left : left + 14] = 70 + stripes * 2 * age
        mask[top : top + 14, left : left + 14] = 255
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
        Image.fromarray(mask).save(folder / f"{number}_mask.png")
        rows.append((f"{number}.png", "ab"[number % 2], age, f"p{number}"))
    write_csv(folder / "labels.csv", ("file", "label", "age", "patient"), rows)
    return folder


@pytest.fixture(scope="module")
def recipe():
    return load_recipe().change(
        {
            "network": {"size": 56, "layers": [2]},
            "attention": {"pooling": "attention", "n_queries": 4},
            "selection": {"max_features": 4, "max_evaluations": 40, "population": 10},
            "classifiers": {"bank": []},
            "evaluation": {"split": 2},
        }
    )


def test_attention_is_shown_beside_averages_and_checked_against_masks(
    folder, recipe, store, tmp_path
):
    data = load_images(folder)
    outcome = Study(data, recipe, store=store).run(tmp_path)
    results = outcome.results.set_index("stage")
    assert results.n_features[["averaged", "all"]].tolist() == [384, 64]
    assert outcome.grouped.accuracy > 0.9
    report = (tmp_path / "report.html").read_text("utf-8")
    hottest, centre = re.search(
        r"(?s)On 60 held-out.*?<b>(.*?)%.*?inside it on (.*?)%", report
    ).groups()
    assert float(hottest) > 80 and float(centre) < 20
    assert "attention map" in (tmp_path / "private.html").read_text("utf-8")
    twin = fit(recipe.pipeline(store), data.images, data.target)
    exported = load_model(tmp_path).answer(data.images).predictions
    assert exported.tolist() == twin.predict(data.images).tolist()


def test_best_predicts_by_the_mean_of_its_heads(folder, store, tmp_path):
    network = {"backbone": ["dinov2_small", "resnet18"], "size": 56, "layers": [2]}
    changes = {"attention": {"pooling": "attention", "n_queries": 4}, "evaluation": {"split": 2}}
    best, data = load_recipe("best").change({"network": network, **changes}), load_images(folder)
    outcome = Study(data, best, store=store).run(tmp_path)
    chosen = outcome.results.query("recommended").iloc[0]
    assert (chosen.classifier, chosen.n_features) == ("head", 128)
    assert chosen.accuracy == outcome.grouped.accuracy > 0.9
    assert "attention map" in (tmp_path / "private.html").read_text("utf-8")
    twin = fit(best.pipeline(store), data.images, data.target)
    logs = [np.log(head.predict_proba(data.images)) for _, head in twin[0].transformer_list]
    expected = softmax(np.mean(logs, axis=0), axis=1)
    np.testing.assert_allclose(twin.predict_proba(data.images), expected, atol=1e-4)
    exported = load_model(tmp_path).answer(data.images).predictions
    assert exported.tolist() == twin.predict(data.images).tolist()
    with pytest.raises(InputError, match="aren't held out"):
        twin.score(data.images, data.target)
    ages = load_images(folder, label_column="age")
    assert (
        evaluate(best.pipeline(store, task="regression"), ages.images, ages.target, cv=2).score
        > 0.5
    )


def test_a_quantity_is_predicted_from_images(folder, recipe, store, tmp_path):
    data = load_images(folder, label_column="age")
    outcome = Study(data, recipe, store=store).run(tmp_path)
    predictions = pd.read_csv(tmp_path / "predictions.csv")
    assert list(predictions) == ["file", "group", "fold", "label", "predicted"]
    (r2,) = pd.read_csv(tmp_path / "results.csv").query("recommended").r2
    assert r2 == pytest.approx(outcome.headline.score) and r2 > 0.6
    assert f"R² {r2:.3f}" in (tmp_path / "report.html").read_text("utf-8")
    assert (
        np.corrcoef(load_model(tmp_path).answer(data.images).predictions, data.target)[0, 1] > 0.8
    )
