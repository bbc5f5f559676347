"""Single-threaded BLAS, for code whose matrix products are too small to gain from more threads."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

import numpy as np  # noqa: F401  # Loads the BLAS library that the controller must find.
from threadpoolctl import ThreadpoolController

_lock, _active_limit = Lock(), ExitStack()
_caller_count = 0


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit NumPy's BLAS to one thread: idle BLAS threads spin, and their count changes how sums are rounded.

    The limit is process-wide, so the last of several concurrent callers restores it. OpenMP, which torch uses, is
    not affected.
    """
    global _caller_count
    with _lock:
        if not _caller_count:
            _active_limit.enter_context(_find_libraries().limit(limits=1))
        _caller_count += 1
    try:
        yield
    finally:
        with _lock:
            _caller_count -= 1
            if not _caller_count:
                _active_limit.close()


@cache
def _find_libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
