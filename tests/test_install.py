"""The wheel holds everything, a plain install serves tables, and a missing extra is named."""

import configparser
import json
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from featurelab.base import extras

ROOT = Path(__file__).parents[1]
OPTIONAL = [module for modules in extras.EXTRAS.values() for module in modules]

_ATTEMPTS = """
import json, sys
sys.modules.update(dict.fromkeys(sys.argv[1].split()))  # Importing any of these now fails.

def featurelab(line):
    from featurelab.cli.main import main
    sys.argv[1:] = line.split()
    main()

results = {}
for code in sys.argv[2:]:
    try:
        results[code] = exec(code)
    except (ModuleNotFoundError, SystemExit) as error:
        results[code] = None if str(error) == "0" else str(error)
print(json.dumps(results))
"""


def attempt(codes, folder):
    """Run statements with no optional library, and return each one's complaint, or None."""
    command = [sys.executable, "-c", _ATTEMPTS, " ".join(OPTIONAL), *codes]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEATURELAB_CACHE", str(tmp_path / "cache"))


def test_the_wheel_holds_every_file_and_the_licence(tmp_path):
    junk = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(ROOT / "featurelab", tmp_path / "featurelab", ignore=junk)
    files = {path.relative_to(tmp_path).as_posix() for path in package.rglob("*.*")}
    for name in ("LICENSE", "README.md", "pyproject.toml", "setup.cfg"):
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    names = zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))).namelist()
    assert {name for name in names if ".dist-info/" not in name} == files
    assert any(name.endswith("/LICENSE") for name in names)


def test_each_optional_module_comes_with_its_extra_and_not_before():
    setup = configparser.ConfigParser()
    setup.read_string((ROOT / "setup.cfg").read_text().lower().replace("-", "_"))
    plain = re.findall(r"^\w+", setup["options"]["install_requires"], re.MULTILINE)
    providers = packages_distributions() | {"distributed": ["dask"]}
    for extra, modules in extras.EXTRAS.items():
        listed = re.findall(r"^\w+", setup["options.extras_require"][extra], re.MULTILINE)
        for module in modules:
            assert providers[module][0].lower().replace("-", "_") in {*listed} - {*plain}, module


def test_a_plain_install_serves_tables(tmp_path):
    rows = [f"{n % 2},{n % 2 + n / 100},{n % 7},{n % 5}" for n in range(40)]
    (tmp_path / "t.csv").write_text("\n".join(["label,a,b,c", *rows]))
    small = "--max-features 2 --max-evaluations 5"
    codes = [
        "from featurelab import evaluate, fit",
        "from featurelab.selectors import *",
        "from featurelab.classifiers import *",
        "from featurelab.evaluation import *",
        "from featurelab.extractors import FeatureStore",
        f"featurelab('select t.csv --out one {small}')",
        "featurelab('predict one t.csv')",
        f"featurelab('compare t.csv --out two --methods qga --seeds 1 {small}')",
    ]
    assert attempt(codes, tmp_path) == dict.fromkeys(codes)
    assert (tmp_path / "one/selected.csv").read_text().splitlines()[1].startswith("a,")
    assert (tmp_path / "two/report.html").exists()


def test_a_missing_extra_is_named_with_its_command(tmp_path, monkeypatch):
    (tmp_path / "scans/yes").mkdir(parents=True)
    (tmp_path / "scans/yes/1.dcm").write_bytes(bytes(128) + b"DICM")
    shutil.copy(ROOT / "tests/export/images_v1.onnx", tmp_path / "model.onnx")
    needs = {
        "from featurelab import load_images; load_images('scans')": "predict",
        "from featurelab.datasets import Preprocessing": "predict",
        "from featurelab.extractors import CNNExtractor": "all",
        "from featurelab.extractors import FineTunedCNN": "all",
        "from featurelab.extractors import AttentionExtractor": "all",
        "from featurelab.studies import load_recipe": "all",
        "featurelab('audit scans')": "predict",
        "featurelab('predict model.onnx scans')": "predict",
        "featurelab('demo')": "all",
        "featurelab('run scans --out out')": "all",
        "featurelab('extract scans --out features.h5')": "all",
        "featurelab('explain model.onnx scans --out maps')": "all",
    }
    monkeypatch.setenv("PYTHONPATH", str(_install(tmp_path / "site", _WHEEL)))
    for code, complaint in attempt(needs, tmp_path).items():
        assert complaint.endswith(f' install "featurelab[{needs[code]}] @ {_WHEEL["url"]}"'), code


_WHEEL = {"url": "https://example.org/featurelab-1-py3-none-any.whl", "archive_info": {}}
_GIT = {"url": ROOT.as_uri(), "vcs_info": {"vcs": "git", "commit_id": "0abc"}}


def _install(site, origin, installer="pip"):
    """Write the records that an installer leaves."""
    records = site / "featurelab-1.dist-info"
    records.mkdir(parents=True)
    (records / "INSTALLER").write_text(installer)
    (records / "METADATA").write_text(
        "Name: featurelab\nRequires-Dist: numpy>=2\n"
        'Requires-Dist: nibabel>=5; extra == "predict"\n'
        'Requires-Dist: dask[distributed]>=1; extra == "all"\n'
        'Requires-Dist: keras>=3; extra == "all"\n'
    )
    if origin:
        (records / "direct_url.json").write_text(json.dumps(origin))
    return site


@pytest.mark.parametrize(
    ("origin", "arguments"),
    [
        (_WHEEL, [f"featurelab[all] @ {_WHEEL['url']}"]),
        (_GIT, [f"featurelab[all] @ git+file://localhost{urlsplit(_GIT['url']).path}@0abc"]),
        ({"url": ROOT.as_uri(), "dir_info": {"editable": True}}, ["--editable", f"{ROOT}[all]"]),
        ({"url": (ROOT / "deleted.whl").as_uri()}, ["dask[distributed]>=1", "keras>=3"]),
        (None, ["dask[distributed]>=1", "keras>=3"]),
    ],
)
def test_the_command_repeats_the_source_or_lists_the_libraries(
    origin, arguments, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(_install(tmp_path, origin))
    monkeypatch.setattr(sys, "executable", "/my env/python")
    pip = ["/my env/python", "-m", "pip", "install"]
    assert shlex.split(extras.install_command("all")) == pip + arguments


def test_the_command_uses_uv_where_there_is_no_pip(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(_install(tmp_path, _WHEEL, "uv"))
    monkeypatch.setitem(sys.modules, "pip", None)
    assert extras.install_command("all").startswith("uv pip install --python ")


def test_a_module_of_no_extra_keeps_its_own_error():
    with pytest.raises(ModuleNotFoundError, match=r"^No module named 'absent'$"):  # noqa: SIM117
        with extras.naming_extra():
            import absent  # noqa: F401
