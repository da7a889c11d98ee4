"""Running the same ONNX graphs on an NVIDIA GPU, through ONNX Runtime's CUDA provider."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from featurelab.extractors.runtimes.batches import Batches
from featurelab.extractors.runtimes.choice import has_nvidia_driver
from featurelab.extractors.runtimes.onnx import import_runtime, open_session

INSTALL = (
    "With one, run: pip uninstall --yes onnxruntime && "
    'pip install --force-reinstall "onnxruntime-gpu[cuda,cudnn]"'
)

_PROVIDER = "CUDAExecutionProvider"
_BATCH_PIXELS = 256 * 224**2
_LANES = 2  # One batch travels while another is computed.


@cache
def has_cuda() -> bool:
    """Tell whether ONNX Runtime can use a GPU: it may be built for one, and find none."""
    if not has_nvidia_driver() or _PROVIDER not in import_runtime().get_available_providers():
        return False
    import_runtime().preload_dlls()  # NVIDIA's wheels put them where the loader doesn't look.
    try:
        import_runtime().OrtValue.ortvalue_from_numpy(np.zeros(1, np.float32), "cuda")
    except RuntimeError:
        return False
    return True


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
