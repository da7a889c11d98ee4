"""Running a network in Keras, in batches: for layers that ONNX lacks, or Keras's own GPU."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from featurelab.datasets.scans.preprocessing import as_colour
from featurelab.extractors.columns import Block
from featurelab.extractors.poolings import pool_in_keras
from featurelab.extractors.quiet import import_keras
from featurelab.extractors.runtimes.batches import Batches
from featurelab.extractors.runtimes.driver import has_nvidia_driver

_BATCH_SIZE = 64


@cache
def has_gpu() -> bool:
    """Tell whether Keras sees a GPU. Keras loads only on a machine with NVIDIA's driver."""
    if not has_nvidia_driver():
        return False
    keras = import_keras()
    if keras.backend.backend() == "tensorflow":
        return bool(import_module("tensorflow").config.list_physical_devices("GPU"))
    if keras.backend.backend() == "torch":
        return import_module("torch").cuda.is_available()
    return any(device.startswith("gpu") for device in keras.distribution.list_devices())


def keras_batches(
    stages: Any, blocks: Sequence[Block], batch_size: int | None, mirror: bool
) -> Batches:
    """Join a model of stages to its poolings."""
    keras = import_keras()
    ops = keras.ops
    pixels = keras.Input(stages.input_shape[1:], dtype="uint8")  # A quarter of the transfer.
    values = ops.cast(pixels, "float32")
    maps = keras.tree.flatten(stages(values))
    if mirror:
        mirrored = keras.tree.flatten(stages(ops.flip(values, axis=2)))
        maps = [(a + ops.flip(b, axis=2)) / 2 for a, b in zip(maps, mirrored, strict=True)]
    parts = [pool_in_keras(block.pooling, maps[block.stage - 1]) for block in blocks]
    model = keras.Model(pixels, ops.concatenate(parts, axis=1))

    def run(inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        with _full_precision():
            return [model.predict_on_batch(as_colour(inputs[0]))]

    return Batches(run, batch_size or _BATCH_SIZE)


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
