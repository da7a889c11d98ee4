"""Running a network in Keras, in batches: the path for a GPU."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from featurelab.base.errors import InputError
from featurelab.base.memory import is_out_of_memory
from featurelab.extractors.columns import Block
from featurelab.extractors.poolings import pool_in_keras
from featurelab.extractors.quiet import import_keras


@cache
def has_gpu() -> bool:
    """Tell whether Keras sees a GPU. Keras loads only on a machine with NVIDIA's driver."""
    if not (Path("/proc/driver/nvidia").exists() or shutil.which("nvidia-smi")):
        return False
    keras = import_keras()
    if keras.backend.backend() == "tensorflow":
        return bool(import_module("tensorflow").config.list_physical_devices("GPU"))
    if keras.backend.backend() == "torch":
        return import_module("torch").cuda.is_available()
    return any(device.startswith("gpu") for device in keras.distribution.list_devices())


class KerasRunner:
    """Turns preprocessed images into features, and halves its batch when memory runs out."""

    def __init__(self, stages: Any, blocks: Sequence[Block], batch_size: int) -> None:
        keras = import_keras()
        ops = keras.ops
        pixels = keras.Input(stages.input_shape[1:], dtype="uint8")  # A quarter of the transfer.
        maps = keras.tree.flatten(stages(ops.cast(pixels, "float32")))
        parts = [pool_in_keras(block.pooling, maps[block.stage - 1]) for block in blocks]
        self.model = keras.Model(pixels, ops.concatenate(parts, axis=1))
        self.batch_size, self._compiled = batch_size, 0

    def __call__(self, squares: Sequence[np.ndarray]) -> np.ndarray:
        """Return one row for each uint8 image."""
        rows: list[np.ndarray] = []
        while len(rows) < len(squares):
            batch = np.stack(squares[len(rows) : len(rows) + self.batch_size])
            try:
                rows.extend(self._predict(batch))
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                if len(batch) == 1:
                    raise InputError(
                        f"One image of size {batch.shape[1]} doesn't fit in the device's memory. "
                        'Use a smaller size or backbone, or runtime="onnx".'
                    ) from error
                self.batch_size, self._compiled = len(batch) // 2, 0
        return np.stack(rows)

    def _predict(self, batch: np.ndarray) -> np.ndarray:
        """On a GPU, fill a short batch: each new size takes seconds to compile."""
        count = len(batch)
        if count < self._compiled and has_gpu():
            batch = np.resize(batch, (self._compiled, *batch.shape[1:]))
        with _full_precision():
            rows = self.model.predict_on_batch(batch)
        self._compiled = len(batch)
        return rows[:count]


@contextmanager
def _full_precision() -> Iterator[None]:
    """Keep float32 products from being rounded to ten bits, as they are on recent GPUs."""
    backend = import_keras().backend.backend()
    with ExitStack() as restore:
        if backend == "jax":
            restore.enter_context(import_module("jax").default_matmul_precision("float32"))
        elif backend == "torch":
            cudnn = import_module("torch").backends.cudnn
            restore.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
            cudnn.allow_tf32 = False
        else:
            config = import_module("tensorflow").config.experimental
            switch = config.enable_tensor_float_32_execution
            restore.callback(switch, config.tensor_float_32_execution_enabled())
            switch(False)
        yield
