"""Recognising that memory has run out, whichever library says so."""

import re

# Python, ONNX Runtime, the Keras backends, threads and the loader each have their own type for it.
_NO_MEMORY = re.compile(
    r"MemoryError|resource_?exhausted|bad_alloc|failed to allocate|cannot allocate memory"
    r"|out of memory|OOM when allocating|can't start new thread|failed to map segment",
    re.IGNORECASE,
)


def is_out_of_memory(error: BaseException | None) -> bool:
    """Tell whether an error, or one that led to it, is for want of memory on the host or a GPU."""
    if error is None:
        return False
    said = _NO_MEMORY.search(f"{type(error).__name__}: {error}")
    return bool(said) or is_out_of_memory(error.__cause__ or error.__context__)
