"""Running a graph in bfloat16 on a CPU. ONNX Runtime has no such kernels, and OpenVINO does."""

import sys
import threading
import warnings
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from featurelab.base.errors import FeaturelabWarning
from featurelab.base.extras import install_command
from featurelab.base.threads import thread_count

_CONVERTER = "openvino.tools.ovc"


@cache
def has_bfloat16() -> bool:
    """Tell whether the processor computes in bfloat16, and OpenVINO is there to use that."""
    from llvmlite.binding import get_host_cpu_features

    features = get_host_cpu_features()
    if not (features.get("avx512bf16") or features.get("amx-bf16")):
        return False
    if not find_spec("openvino"):
        advice = (
            f"This processor can use bfloat16, but needs openvino: {install_command('bfloat16')}"
        )
        warnings.warn(advice, FeaturelabWarning, stacklevel=2)
        return False
    return True


class Bfloat16Runner:
    """Turns one preprocessed image into features. Each thread runs an image of its own."""

    def __init__(self, graph: bytes, size: int) -> None:
        core = _import_openvino().Core()
        model = core.read_model(graph)
        model.reshape([1, size, size, 3])
        options = {"INFERENCE_PRECISION_HINT": "bf16", "NUM_STREAMS": thread_count()}
        options |= {"INFERENCE_NUM_THREADS": thread_count(), "ENABLE_CPU_PINNING": False}
        self._model, self._thread = core.compile_model(model, "CPU", options), threading.local()
        # Its bindings set themselves up on first use, and deadlock if two threads do so at once.
        self(np.zeros((size, size, 3), np.uint8))

    def __call__(self, square: np.ndarray) -> np.ndarray:
        if not hasattr(self._thread, "request"):
            self._thread.request = self._model.create_infer_request()
        return self._thread.request.infer([square[None]])[0][0]


def _import_openvino() -> Any:
    """Import it without its model converter, whose import alone sends telemetry."""
    if "openvino" not in sys.modules:
        sys.modules[_CONVERTER] = None  # type: ignore[assignment]
        try:
            import openvino  # noqa: F401
        finally:
            del sys.modules[_CONVERTER]
    return sys.modules["openvino"]
