"""The conditions under which a model is timed: set threads, no store and no progress bar."""

from contextvars import ContextVar

#: The threads that a timed call may use, or None while nothing is being timed.
TIMED_THREADS: ContextVar[int | None] = ContextVar("timed_threads", default=None)
