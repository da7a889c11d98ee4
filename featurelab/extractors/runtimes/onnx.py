"""ONNX Runtime sessions, and running them on one image a core.

A small network spreads badly over threads, so each thread decodes and runs an image of its own.
This module imports neither scikit-learn, onnx nor TensorFlow, to keep `predict` quick to start.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np


def import_runtime() -> Any:
    """Import ONNX Runtime, with telemetry off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read when the library loads.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def open_session(
    model: bytes | str | Path,
    threads: int = 1,
    batch: int | None = None,
    quick_start: bool = False,
    provider: tuple[str, dict[str, Any]] = ("CPUExecutionProvider", {}),
) -> Any:
    """Open an ONNX graph.

    Parameters
    ----------
    model : bytes, str or Path
    threads : int
        Threads within one run. Several threads can each run the session at once.
    batch : int, optional
        Fix the dimension named "batch", which lets the runtime plan its memory once.
    quick_start : bool
        Leave the weights unpacked. A transformer then opens in half the time, and runs a few per
        cent slower.
    provider : (name, settings)
        What runs it; by default, the CPU.
    """
    onnxruntime = import_runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # Its errors are raised as well as logged.
    # Otherwise it also opens its own format, which no check of ours has looked into.
    options.add_session_config_entry("session.load_model_format", "ONNX")
    options.add_session_config_entry("session.disable_prepacking", str(int(quick_start)))
    if batch:
        options.add_free_dimension_override_by_name("batch", batch)
    return onnxruntime.InferenceSession(model, options, providers=[provider], enable_fallback=False)


def run_image(session: Any, square: np.ndarray) -> list[np.ndarray]:
    """Return a session's outputs for one preprocessed image, without their batch axis."""
    outputs = session.run(None, {session.get_inputs()[0].name: square[None]})
    return [output[0] for output in outputs]
