"""Optional libraries: which extra brings each, and the command that installs it here."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import lazy_loader

# The modules of setup.cfg's extras, each under the smallest extra that has it.
EXTRAS = {
    "predict": (
        "imagecodecs",
        "nibabel",
        "pydicom",
        "SimpleITK",
        "simplejpeg",
        "skimage",
        "tifffile",
    ),
    "bfloat16": ("openvino",),
    "dask": ("dask", "distributed"),
    "all": ("huggingface_hub", "keras", "safetensors", "tensorflow", "tf2onnx"),
}

# These public names import their libraries only deep in a job, so they are checked beforehand.
_NETWORK = ("keras", "huggingface_hub", "safetensors")
_IMPORTED_LATE = {
    **dict.fromkeys(["AttentionExtractor", "CNNExtractor", "FineTunedCNN"], _NETWORK),
    **dict.fromkeys(["LesionExtractor", "PatientAttentionExtractor"], _NETWORK),
    **dict.fromkeys(["CohortStudy", "Study", "build_backbone"], _NETWORK),
    "Preprocessing": ("skimage",),
    "make_cohort": ("nibabel",),
}


def attach(package: str, file: str) -> tuple[Callable[[str], Any], Callable[[], Any], list[str]]:
    """Return a package's `__getattr__`, `__dir__` and `__all__`, for the names in its stub."""
    load, listing, names = lazy_loader.attach_stub(package, file)

    def load_or_advise(name: str) -> Any:
        with naming_extra():
            for module in _IMPORTED_LATE.get(name, ()):
                if name in names and not find_spec(module):
                    raise ModuleNotFoundError(name=module)
            return load(name)

    return load_or_advise, listing, names


@contextmanager
def naming_extra() -> Iterator[None]:
    """Add the install command to the error of an optional library that the block lacks."""
    try:
        yield
    except ModuleNotFoundError as error:
        error.msg = advice(error)
        error.args = (error.msg,)
        raise


def advice(error: ModuleNotFoundError, extra: str | None = None) -> str:
    """Say how to get a missing module: by `extra`, or else by the smallest extra that has it."""
    module = (error.name or "").partition(".")[0]
    smallest = next((name for name, modules in EXTRAS.items() if module in modules), None)
    if smallest is None:
        return str(error)
    return f"This needs {module}, which is not installed. Run: {install_command(extra or smallest)}"


def install_command(extra: str) -> str:
    """Return the command that adds an extra to this environment.

    It never asks an index for featurelab, since the package of that name there is not ours.
    """
    from importlib.metadata import distributions  # Slow to import, and seldom needed.

    installed = next(iter(distributions(name="featurelab")), None)
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    installer = f"{python} -m pip install"
    if installed is None:  # A checkout on the path.
        return f'{installer} "{Path(__file__).parents[2]}[{extra}]"'
    if installed.read_text("INSTALLER") == "uv" and not find_spec("pip"):
        installer = f"uv pip install --python {python}"
    if source := _source(json.loads(installed.read_text("direct_url.json") or "{}"), extra):
        return f"{installer} {source}"
    requirements = (line.partition(";") for line in installed.requires or ())
    libraries = [f'"{name.strip()}"' for name, _, marker in requirements if f'"{extra}"' in marker]
    return " ".join([installer, *libraries])


def _source(origin: dict[str, Any], extra: str) -> str | None:
    """Turn the installer's record of its source (PEP 610) into arguments, unless that is gone."""
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    url = origin.get("url", "")
    path = url2pathname(urlsplit(url).path)
    if not url or (url.startswith("file:") and not Path(path).exists()):
        return None
    if origin.get("dir_info", {}).get("editable"):
        return f'--editable "{path}[{extra}]"'
    if vcs := origin.get("vcs_info"):
        url = url.replace("file:///", "file://localhost/")  # Older pips insist on a host here.
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if folder := origin.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return f'"featurelab[{extra}] @ {url}"'
