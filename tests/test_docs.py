"""The manual's examples run, its commands parse, its names exist and its links lead somewhere."""

import doctest
import inspect
import re
import shlex
import shutil
import tomllib
from functools import cache, partialmethod
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from typer.main import get_command

from featurelab import export_model, fit, load_images
from featurelab.classifiers import make_classifier
from featurelab.cli.main import app
from featurelab.datasets import make_phantoms, read_pixels
from featurelab.extractors import CNNExtractor
from featurelab.extractors.network import SizedBackbone
from featurelab.extractors.quiet import import_keras
from featurelab.studies import RECIPES, load_recipe
from featurelab.studies.recipes import recipe as recipes
from tests.datasets.scans import dicom, save, write
from tests.studies.inputs import brief_timing  # noqa: F401

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
COMMANDS = get_command(app).commands
PACKAGES = [".".join(s.parent.relative_to(ROOT).parts) for s in ROOT.glob("featurelab/**/*.pyi")]
PUBLIC = {
    name: public
    for package in map(import_module, PACKAGES)
    for name in package.__all__
    if callable(public := getattr(package, name))
}

# Only these differ from what a reader runs, along with the network: a pattern, and its stand-in.
SMALLER = {
    r"(evaluate\(.*data\.target|ablate\(.*data\.target)(, cv=5)?\)": r"\1, cv=2)",
    r"n_trials=\d+": "n_trials=1",
    r"FineTunedCNN\((.*)\)": r"FineTunedCNN(\1, epochs=1, views=1)",
    r"budget_ms=\d+": "budget_ms=1e6, cv=2",
    r'Client\("tcp://HOST:8786"\)': "Client(processes=False, dashboard_address=None)",
}
SMALLER_RECIPE = {
    "selection": {"max_features": 4, "max_evaluations": 20, "population": 5},
    "classifiers": {"bank": ["cubic_svm"]},
    "evaluation": {"split": 2},
}


def blocks(page, languages):
    return re.findall(rf"```(?:{languages})\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL)


def pages_with(languages):
    return [page for page in PAGES if blocks(page, languages)]


@cache
def tiny_model():
    keras = import_keras()
    pixels = keras.Input((None, None, 3))
    stages = [keras.layers.Rescaling(1 / 255)(pixels)]
    for seed in range(4):
        initializer = keras.initializers.HeNormal(seed)
        layer = keras.layers.Conv2D(6, 2, 2, activation="tanh", kernel_initializer=initializer)
        stages.append(layer(stages[-1]))
    return keras.Model(pixels, stages[1:], name="tiny")


@pytest.fixture(scope="module")
def shrunk(tmp_path_factory):
    """Put a tiny network in place of every named one, and cut the default recipe down."""
    tiny = cache(
        lambda size, resolve=SizedBackbone.resolve: resolve(tiny_model(), size or 32, None)
    )
    default = tmp_path_factory.mktemp("recipe") / "default.toml"
    default.write_text(load_recipe().change(SMALLER_RECIPE).to_toml())
    text, model = recipes.recipe_text, import_keras().Model
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEATURELAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(SizedBackbone, "resolve", lambda backbone, size, weights: tiny(size))
        patch.setattr(recipes, "recipe_text", lambda x: text(default if x == "default" else x))
        # A fit of two steps would spend nearly all of its time on tracing them.
        patch.setattr(model, "compile", partialmethod(model.compile, run_eagerly=True))
        yield


@pytest.fixture(scope="module")
def files(tmp_path_factory, shrunk):
    """A folder with every file that the examples name."""
    folder = tmp_path_factory.mktemp("manual")
    data = load_images(make_phantoms(folder / "scans", 18, 2, size=48))
    pixels = read_pixels(data.images[0])
    write(folder / "scan.dcm", dicom(pixels))
    for name in ("slice.png", "new_scans/1.png", "mask.png"):
        save(folder / name, pixels)

    ids = [f"p{number}" for number in range(6)]
    for patient, image in zip(ids, data.images[::6], strict=True):
        scan = dicom(read_pixels(image), PatientID=patient, SeriesDescription="t1ce")
        write(folder / f"export/{patient}.dcm", scan)
    for name, column in (("cohort.xlsx", "patient"), ("samples.xlsx", "id")):
        pd.DataFrame({column: ids, "label": ["a", "b"] * 3}).to_excel(folder / name, index=False)
    genes = pd.DataFrame(np.eye(3, 6), pd.Index(["x", "y", "z"], name="gene"), ids)
    genes.to_csv(folder / "expression.tsv", sep="\t")

    shutil.copy(ROOT / "tests/extractors/features_v1.h5", folder / "features.h5")
    return folder


@pytest.mark.parametrize("page", pages_with("python"))
def test_examples_run(page, files, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    # Importing pyswarms would reconfigure logging, which closes the streams that pytest captures.
    monkeypatch.setattr("logging.config.dictConfig", lambda config: None)
    code = "\n".join(blocks(page, "python"))
    if 'Explainer("out/")' in code:
        data = load_images("scans")
        model = make_pipeline(CNNExtractor(), make_classifier("logistic"))
        Path("out").mkdir()
        export_model(fit(model, data.images, data.target), "out/model.onnx")
    for pattern, smaller in SMALLER.items():
        code = re.sub(pattern, smaller, code)
    exec(compile(code, page, "exec"), {"model": tiny_model()} if page == "extraction.md" else {})
    assert bool(capsys.readouterr().out) == ("print(" in code)


@pytest.mark.parametrize("page", pages_with("toml"))
def test_recipe_examples_load(page):
    for text in blocks(page, "toml"):
        changes = tomllib.loads(text)
        recipe = load_recipe().change(changes)
        assert len(recipe.variants()) == sum(map(len, changes.get("tables", {}).values()))


@pytest.mark.parametrize("page", pages_with("sh|console"))
def test_command_lines_parse(page):
    text = "".join(blocks(page, "sh|console")).replace("\\\n", " ")
    for line in re.findall(r"^(?:\$ )?(?:\S+/)?featurelab ([^>|\n]*)", text, re.MULTILINE):
        name, *arguments = shlex.split(line, comments=True)
        assert name in COMMANDS, line
        if recipe := COMMANDS[name].make_context(name, arguments).params.get("recipe"):
            assert recipe in RECIPES or recipe.endswith(".toml"), line


@pytest.mark.parametrize("page", PAGES)
def test_options_and_targets_in_the_text_exist(page):
    text = PAGES[page].read_text("utf-8")
    parameters = [each for command in COMMANDS.values() for each in command.params]
    options = {option for each in parameters for option in each.opts + each.secondary_opts}
    spans = re.findall(r"(?<!`)`((?:featurelab |--)[^`]*)`", text)
    assert set(re.findall(r"--[\w-]+", " ".join(spans))) <= options | {"--help"}
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:`|^\$ |sh\n)make ([\w-]+)", text, re.MULTILINE)) <= set(targets)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_explains_each_parameter(name):
    public = PUBLIC[name]
    text = inspect.getdoc(public)
    headings = set(re.findall(r"^(.+)\n---+$", text, re.MULTILINE))
    if inspect.isclass(public) and issubclass(public, BaseEstimator):
        assert {"Attributes", "Examples"} <= headings
    elif inspect.isclass(public) and "Parameters" not in headings:
        return  # A result or an error, which users never make themselves.
    explained = re.findall(r"^\**(\w[\w, ]*)(?: : .*)?\n    \S", text, re.MULTILINE)
    assert set(inspect.signature(public).parameters) <= set(", ".join(explained).split(", "))


@pytest.mark.parametrize("name", [name for name in PUBLIC if ">>>" in PUBLIC[name].__doc__])
def test_a_docstrings_example_runs(name, shrunk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for example in doctest.DocTestFinder().find(PUBLIC[name], name, globs={}):
        runner.run(example)
    assert runner.tries and not runner.failures


@pytest.mark.parametrize("package", PACKAGES)
def test_the_reference_has_every_public_name_and_true_signatures(package):
    module = import_module(package)
    section = PAGES["api.md"].read_text("utf-8").split(f"## `{package}`\n")[1].split("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    listed = dict(re.findall(r"`(\w+)(?:\((.*?)\))?`", first_cells))
    assert sorted(listed) == sorted(module.__all__)
    for name, parameters in listed.items():
        if leading := re.findall(r"\w+", parameters):
            actual = list(inspect.signature(getattr(module, name)).parameters)
            assert leading == (actual[: len(leading)] if "..." in parameters else actual), name


def test_links_lead_to_files_and_headings():
    for page in PAGES.values():
        links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
        for name, anchor in links:
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w\- ]", "", title).replace(" ", "-") for title in titles]
                assert anchor in slugs, f"{page.name} links to {name}#{anchor}"
