"""Every cache key: 32 hexadecimal characters of SHA-256, over all that decides a result."""

import dis
import hashlib
import json
import sys
import sysconfig
import uuid
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, Protocol, runtime_checkable

import numpy as np

_LENGTH = 32
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
# What Python and scikit-learn write into a class by themselves, and its text for readers.
_NOT_BEHAVIOUR = {"__dict__", "__weakref__", "__doc__", "__slotnames__", "__firstlineno__"}
_NOT_BEHAVIOUR |= {"__annotations__", "__dataclass_fields__", "_abc_impl"}


@runtime_checkable
class Keyed(Protocol):
    """A value that knows better than its attributes what decides its results."""

    def cache_identity(self) -> object:
        """Return what stands for this value in a key, such as weights in place of their path."""


def hash_file(path: str | Path) -> str:
    """Hash a file's bytes, in constant memory."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_LENGTH]


def hash_content(content: bytes) -> str:
    """Hash a file that is already read, as `hash_file` would."""
    return hashlib.sha256(content).hexdigest()[:_LENGTH]


def hash_values(*values: object) -> str:
    """Hash bytes, numeric arrays and anything that JSON can hold."""
    digest = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray):
            digest.update(f"{value.dtype.str}{value.shape}".encode())
            digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        else:
            data = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
            digest.update(f"{len(data)}:".encode())
            digest.update(data)
    return digest.hexdigest()[:_LENGTH]


def identity(*values: object) -> str:
    """Hash any values: data, estimators, and a callable's code, closure and bound arguments.

    A researcher who edits their algorithm and runs a study again must not get the old results.
    What can't be spelt out, such as an open file, gives a key that never comes again, so nothing
    is ever served for it.
    """
    try:
        return hash_values(_spell(values, {}))
    except (TypeError, ValueError, RecursionError):
        return uuid.uuid4().hex


def _spell(value: Any, enclosing: dict[int, int]) -> Any:
    """Spell a value out for JSON, alike in every process. `enclosing` breaks cycles."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, bytes) or (isinstance(value, np.ndarray) and value.dtype.kind in "biufc"):
        return hash_values(value)
    if id(value) in enclosing:
        return {"enclosing": enclosing[id(value)]}
    enclosing = enclosing | {id(value): len(enclosing)}
    parts = [_spell(part, enclosing) for part in _parts(value)]
    if isinstance(value, set | frozenset):
        parts.sort(key=json.dumps)
    return [type(value).__name__, parts]


def _parts(value: Any) -> Any:
    if type(value) in (list, tuple, set, frozenset):
        return value
    if type(value) is dict:
        return value.items()
    if isinstance(value, np.ndarray):
        return [value.tolist()]
    if isinstance(value, ModuleType):
        return _library(value.__name__) or [hash_file(str(value.__file__))]
    if isinstance(value, type):
        members = [item for item in vars(value).items() if item[0] not in _NOT_BEHAVIOUR]
        return [value.__qualname__, _library(value.__module__) or [value.__bases__, members]]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, Keyed):
        return [type(value), value.cache_identity()]
    if hasattr(value, "__wrapped__"):  # Numba's kernels and other decorators' objects.
        return [value.__wrapped__]
    # Pickle's protocol yields the state of all else, a partial's arguments among it.
    state = value.__reduce_ex__(4)
    if isinstance(state, str):
        return [state]
    return [*state[:3], *(list(items or ()) for items in state[3:5])]


def _function_parts(function: FunctionType) -> list[Any]:
    library = _library(function.__globals__.get("__name__", ""))
    if library and "<locals>" not in function.__code__.co_qualname:
        return [function.__qualname__, library]
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    names = (
        [] if library else sorted(_global_names(function.__code__) & function.__globals__.keys())
    )
    used = [function.__globals__[name] for name in names]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, closure, used]


def _global_names(code: CodeType) -> set[str]:
    names = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    nested = (_global_names(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    return names.union(*nested)


def _library(module: str) -> list[str] | None:
    """Return an installed module's name and version, or None for the user's own code."""
    package = module.partition(".")[0]
    loaded = sys.modules.get(package)
    file = getattr(loaded, "__file__", None) or ""
    if package in ("featurelab", *sys.stdlib_module_names) or file.startswith(_INSTALLED):
        return [module, str(getattr(loaded, "__version__", ""))]
    return None
