"""Faults that are no bug, as one line each, and Ctrl-C as a quiet stop."""

import _thread
import errno
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from featurelab.base.errors import InputError
from featurelab.base.memory import is_out_of_memory

_INTERRUPTED = 130
_RETRY_SECONDS = 0.05
_DEAD_WORKERS = ("BrokenExecutor", "KilledWorker")  # By name, since Dask may not be installed.
_SMALLER = "Close other programs, or use fewer jobs, a smaller network or less data"


def describe_fault(error: BaseException) -> str | None:
    """Return the line that tells a user what to do, or None for a bug, which needs its trace."""
    if is_out_of_memory(error):
        return f"Out of memory. {_SMALLER}, then run again; finished work is kept."
    if any(kind.__name__ in _DEAD_WORKERS for kind in type(error).__mro__):
        return f"A worker was killed, most likely for its memory. {_SMALLER}, then run again."
    if isinstance(error, OSError) and error.strerror:
        place = f": {error.filename}" if error.filename else ""
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        return f"{error.strerror}{place}." + " Free some space, then run again." * full
    # scikit-learn's own check of a parameter, which a recipe or an option has set.
    mendable = (
        isinstance(error, InputError | OSError) or type(error).__name__ == "InvalidParameterError"
    )
    return str(error) if mendable else None


@contextmanager
def quiet_interrupts() -> Iterator[None]:
    """Stop on Ctrl-C with no trace, wherever it lands. A second one kills the process at once."""

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        raise KeyboardInterrupt

    def raise_again(report: Any) -> None:
        """Python prints and drops what a callback raises, and Numba compiles through callbacks."""
        if report.exc_type is not KeyboardInterrupt:
            return sys.__unraisablehook__(report)
        signal.signal(signal.SIGINT, interrupt)
        threading.Timer(_RETRY_SECONDS, _thread.interrupt_main).start()

    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:  # A background job.
        yield
        return
    signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = raise_again
    try:
        yield
    except BaseException:  # A library that is interrupted as it loads raises errors of its own.
        if signal.getsignal(signal.SIGINT) is signal.SIG_DFL:
            sys.exit(_INTERRUPTED)
        raise
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
