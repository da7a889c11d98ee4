"""Which runtime and which precision an extractor's options mean on this machine."""

import shutil
from functools import cache
from pathlib import Path
from typing import Literal

from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError

Runtime = Literal["onnx", "cuda", "keras"]
Precision = Literal["float32", "float16", "bfloat16"]


@cache
def has_nvidia_driver() -> bool:
    """Tell, without loading any library, whether there may be a GPU."""
    return Path("/proc/driver/nvidia").exists() or bool(shutil.which("nvidia-smi"))


def choose_runtime(runtime: str, keras_can: bool = True, keras_first: bool = False) -> Runtime:
    """Check an extractor's `runtime`, and resolve "auto" to a GPU's if there is one.

    `keras_first` is for a user's own Keras model, whose layers ONNX may lack.
    """
    from featurelab.extractors.runtimes.cuda import INSTALL, has_cuda
    from featurelab.extractors.runtimes.keras import has_gpu

    check_choice("runtime", runtime, ("auto", "onnx", "cuda", "keras"))
    if runtime == "cuda" and not has_cuda():
        raise InputError(f'runtime is "cuda", but ONNX Runtime finds no NVIDIA GPU. {INSTALL}')
    if runtime != "auto":
        return runtime  # type: ignore[return-value]
    if keras_first and has_gpu():
        return "keras"
    return "cuda" if has_cuda() else "keras" if keras_can and has_gpu() else "onnx"


def choose_precision(runtime: Runtime, mixed: bool) -> Precision:
    """Return the narrowest type that the runtime is quicker in, if `mixed` allows one."""
    from featurelab.extractors.runtimes.bfloat16 import has_bfloat16

    if mixed and runtime != "onnx":
        return "float16"
    return "bfloat16" if mixed and has_bfloat16() else "float32"
