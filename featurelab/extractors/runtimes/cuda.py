"""Running the same ONNX graphs on an NVIDIA GPU, through ONNX Runtime's CUDA provider."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import cache
from typing import Any

import numpy as np

from featurelab.extractors.quiet import silenced
from featurelab.extractors.runtimes.batches import Batches
from featurelab.extractors.runtimes.driver import has_nvidia_driver
from featurelab.extractors.runtimes.onnx import import_runtime, open_session

INSTALL = (
    "With one, run: pip uninstall --yes onnxruntime onnxruntime-gpu && "
    'pip install "onnxruntime-gpu[cuda,cudnn]"'
)

_PROVIDER = "CUDAExecutionProvider"
_BATCH_PIXELS = 256 * 224**2
_LANES = 2  # One batch travels while another is computed.


@cache
def has_cuda() -> bool:
    """Tell whether ONNX Runtime can use a GPU: it may be built for one, and find none."""
    if not has_nvidia_driver() or _PROVIDER not in import_runtime().get_available_providers():
        return False
    try:
        # It prints what it can't load, and a command's output may be a CSV file.
        with redirect_stdout(io.StringIO()), silenced():
            import_runtime().preload_dlls()  # NVIDIA's wheels are where the loader doesn't look.
            return _convolves()
    except Exception:  # ONNX Runtime's errors share no narrower base.
        return False


def _convolves() -> bool:
    """Try one convolution, which takes the driver, a device and cuDNN."""
    from onnx import TensorProto

    from featurelab.base.graph import Graph

    graph, ones = Graph(), np.ones((1, 1, 1, 1), np.float32)
    x = graph.input("x", TensorProto.FLOAT, ["batch", 1, 1, 1])
    graph.output("y", graph.add("Conv", x, graph.constant(ones)), [1, 1, 1])
    session = open_session(graph.finish().SerializeToString(), provider=provider(False))
    session.run(None, {x: ones})
    return _PROVIDER in session.get_providers()  # Lacking a library, it quietly takes the CPU.


def open_batches(
    graph: Any, side: int, batch_size: int | None = None, half: bool = False
) -> Batches:
    """Load a graph whose inputs are images of `side` pixels at most, in float16 if `half`."""
    from featurelab.extractors.onnx.rewriting import broadcast_gates, in_float16

    graph = broadcast_gates(graph)
    content = (in_float16(graph) if half else graph).SerializeToString()
    session = open_session(content, provider=provider(half))
    names = [tensor.name for tensor in session.get_inputs()]

    def run(inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return session.run(None, dict(zip(names, inputs, strict=True)))

    return Batches(run, batch_size or max(1, min(512, _BATCH_PIXELS // side**2)), _LANES)


def provider(half: bool) -> tuple[str, dict[str, Any]]:
    """Return the provider's name and settings."""
    return _PROVIDER, {
        "cudnn_conv_algo_search": "HEURISTIC",  # Timing every algorithm takes many seconds.
        "use_tf32": int(half),  # Or float32 products are rounded to ten bits.
        "prefer_nhwc": int(half),
    }
