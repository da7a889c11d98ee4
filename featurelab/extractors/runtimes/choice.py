"""Which runtime and which precision an extractor's options mean on this machine."""

from typing import Literal

from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError
from featurelab.extractors.runtimes import bfloat16, cuda, keras

Runtime = Literal["onnx", "cuda", "keras"]
Precision = Literal["float32", "float16", "bfloat16"]


def choose_runtime(runtime: str, keras_can: bool = True, keras_first: bool = False) -> Runtime:
    """Check an extractor's `runtime`, and resolve "auto" to a GPU's if there is one.

    `keras_first` is for a user's own Keras model, whose layers ONNX may lack.
    """
    check_choice("runtime", runtime, ("auto", "onnx", "cuda", "keras"))
    if runtime == "cuda" and not cuda.has_cuda():
        raise InputError(f'runtime is "cuda", but ONNX Runtime finds no NVIDIA GPU. {cuda.INSTALL}')
    if runtime != "auto":
        return runtime  # type: ignore[return-value]
    if keras_first and keras.has_gpu():
        return "keras"
    return "cuda" if cuda.has_cuda() else "keras" if keras_can and keras.has_gpu() else "onnx"


def choose_precision(runtime: Runtime, mixed: bool) -> Precision:
    """Return the narrowest type that the runtime is quicker in, if `mixed` allows one."""
    if mixed and runtime != "onnx":
        return "float16"
    return "bfloat16" if mixed and bfloat16.has_bfloat16() else "float32"
