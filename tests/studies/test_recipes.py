import numpy as np
import pytest
from sklearn.base import clone

from featurelab import InputError, evaluate, fit
from featurelab.extractors import BACKBONES
from featurelab.extractors.network import SizedBackbone
from featurelab.studies import RECIPES, Study, load_recipe
from featurelab.studies.recipes.files import recipe_text
from featurelab.studies.recipes.lenet import lenet5
from featurelab.studies.recipes.recipe import parse_change
from tests.export.tiny import tiny


def shrink(recipe):
    """Keep every step, and cut the sizes and budgets."""
    changes = {"network": {"size": 32}, "evaluation": {"split": 0.5, "by_image": False}}
    changes["classifiers"] = {"bank": [], "dense_head": {"hidden_layer_sizes": [32, 16]}}
    if recipe["selection"]:
        changes["selection"] = {"max_evaluations": 40, "population": 10, "objective": "linear"}
    if recipe.trains:
        changes["training"] = {"epochs": 2, "stages": 1}
    if "denoise" in recipe["network"]:
        changes["network"]["denoise"] = "tv"
    return recipe.change(changes)


@pytest.fixture
def tiny_backbones(monkeypatch, tmp_path_factory):
    """Stand a small random network in for each named one."""
    resolve, network = SizedBackbone.resolve, tiny().backbone
    monkeypatch.setenv("FEATURELAB_CACHE", str(tmp_path_factory.getbasetemp() / "tiny-cache"))
    monkeypatch.setattr("featurelab.studies.run.study.find_weights", lambda name, weights: None)
    monkeypatch.setattr(
        SizedBackbone,
        "resolve",
        lambda name, size, _: resolve(network if name in BACKBONES else name, size, None),
    )


@pytest.mark.parametrize("name", sorted(set(RECIPES) - {"fast", "cohort"}))
def test_shuffled_patients_and_copies_give_chance(name, meaningless, tiny_backbones, tmp_path):
    outcome = Study(meaningless, shrink(load_recipe(name))).run(tmp_path)
    assert outcome.results.accuracy.between(0.25, 0.75).all()
    assert outcome.results.recommended.sum() == 1
    assert (outcome.results.predict_us > 0).all()


@pytest.mark.parametrize("name", ["default", "brainnet", "efficientnet-qga", "dual-cnn"])
def test_wide_noise_gives_chance_after_the_network(name):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 600)), np.arange(150) % 2
    assert 0.37 < evaluate(shrink(load_recipe(name)).pipeline()[1:], X, y, cv=2).accuracy < 0.63


@pytest.mark.parametrize(
    ("name", "full"),
    [(name, full) for name in RECIPES for full in {False, "[full" in recipe_text(name)}],
)
def test_each_schedule_and_row_is_a_pipeline_and_survives_saving(name, full, tmp_path):
    recipe = load_recipe(name, full)
    (tmp_path / "saved.toml").write_text(recipe.to_toml(), encoding="utf-8")
    assert load_recipe(tmp_path / "saved.toml").settings == recipe.settings
    for each in [recipe, *recipe.variants().values()]:
        if each.unit == "image" and each.backbones != ["lenet5"]:
            assert clone(each.pipeline()).steps[0][0] == "network"


def test_a_search_chooses_lenets_settings(meaningless, tiny_backbones):
    recipe = load_recipe("dual-cnn").variants()["Backbones", "LeNet-5, from scratch"]
    changes = {"training": {"epochs": 1, "runtime": "keras"}}
    changes["search"] = {"trials": 1, "space": {"learning_rate": [0.02]}}
    model = fit(recipe.change(changes).pipeline(), meaningless.images, meaningless.target)
    assert model[0].best_estimator_.learning_rate == 0.02
    assert lenet5(0).count_params() == 60_856


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"netwrok": {}}, "Did you mean 'network'"),
        ({"training": {"epoch": 1}}, "Did you mean 'training.epochs'"),
        ({"classifiers": {"cubic_svm": {"c": 1}}}, "Did you mean 'classifiers.cubic_svm.C'"),
        ({"classifiers": {"bank": ["cubic-svm"]}}, "Did you mean 'cubic_svm'"),
        ({"selection": {"methods": ["de", "de"]}}, "listed twice"),
        ({"selection": {"methods": []}}, "methods is empty"),
        ({"network": {"size": "big"}}, "give a whole number"),
        ({"network": False}, "must each give a name"),
        ({"pca": {"components": 1.5}}, "share between"),
        ({"evaluation": {"seed": -1}}, "from 0 to"),
        ({"classifiers": {"recommended": "head"}}, "needs .training."),
        ({"search": {"trials": 3}}, "needs .training."),
    ],
)
def test_a_mistake_is_named(changes, words):
    with pytest.raises(InputError, match=words):
        load_recipe().change(changes)


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ("[[", "not valid TOML"),
        ("[full]\nnetwork.sise = 1", "Did you mean 'network.size'"),
        ("[tables.a]\nb.evaluation.seed = 1", "must not change the folds"),
        ("[tables]\na = 1", "give each row"),
    ],
)
def test_a_files_mistakes_show_on_loading(tmp_path, extra, words):
    (tmp_path / "mine.toml").write_text(f"{load_recipe().to_toml()}\n{extra}")
    with pytest.raises(InputError, match=f"mine.toml.*{words}"):
        load_recipe(tmp_path / "mine.toml")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("network.layers=last", "last"),
        ('network.layers = "last"', "last"),
        ("network.layers=3,5", [3, 5]),
        ("network.layers=4", [4]),
        ("network.denoise=tv+nlm", "tv+nlm"),
        ("network.backbone=nets/my net.onnx", "nets/my net.onnx"),
        ("classifiers.bank=logistic", ["logistic"]),
        ("classifiers.bank=logistic, fine_knn", ["logistic", "fine_knn"]),
        ("classifiers.bank=[logistic,fine_knn]", ["logistic", "fine_knn"]),
        ("classifiers.bank=[]", []),
    ],
)
def test_a_change_takes_plain_words(text, value):
    table, key = text.partition("=")[0].strip().split(".")
    assert load_recipe().change(parse_change(text))[table][key] == value


@pytest.mark.parametrize(
    ("changes", "kind"),
    [
        ({}, "AttentionExtractor"),
        ({"attention": False}, "CNNExtractor"),
        ({"network": {"pooling": "max"}}, "CNNExtractor"),
        ({"training": {"epochs": 1}}, "FineTunedCNN"),
    ],
)
def test_attention_gives_way_to_what_a_change_asks_for(changes, kind):
    assert type(load_recipe().change(changes).pipeline()[0]).__name__ == kind
