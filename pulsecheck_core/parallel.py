"""Thread-level parallelism within one process. Compiled kernels and NumPy release the GIL."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import ContextVar
from queue import Queue
from threading import Event

import numba

_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


def get_thread_count() -> int:
    """Return the limit that `limit_threads` set, or else NUMBA_NUM_THREADS, which defaults to the usable cores."""
    return _thread_limit.get() or int(numba.config.NUMBA_NUM_THREADS)


@contextmanager
def limit_threads(thread_count: int | None) -> Iterator[None]:
    """Make `get_thread_count` return `thread_count` in the calling thread. None restores the default."""
    token = _thread_limit.set(thread_count)
    try:
        yield
    finally:
        _thread_limit.reset(token)


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Generator[R]:
    """Yield `function(item)` for each of `items`, in order, with at most two pending calls per thread."""
    return _map_in_threads(function, items, get_thread_count())


def _map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T], thread_count: int) -> Generator[R]:
    if thread_count == 1:
        yield from map(function, items)
        return
    executor, pending = _create_executor(thread_count), deque[Future[R]]()
    try:
        for item in items:
            pending.append(executor.submit(function, item))
            while pending and (len(pending) >= 2 * thread_count or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        executor.shutdown(cancel_futures=True)


def merge_in_threads[T](generators: Sequence[Generator[T]], buffer_size: int) -> Generator[T]:
    """Advance each of `generators` in its own thread, and yield their items as they arrive.

    The threads block while `buffer_size` items are unread. When the result is closed, or a generator raises, each
    thread stops at its next item.
    """
    if len(generators) == 1:
        yield from generators[0]
        return
    queue, stop = Queue[tuple[T] | None](buffer_size), Event()

    def forward_items(generator: Generator[T]) -> None:
        try:
            with closing(generator):
                for item in generator:
                    queue.put((item,))
                    if stop.is_set():
                        break
        except BaseException:
            stop.set()
            raise
        finally:
            queue.put(None)

    with _create_executor(len(generators)) as executor:
        futures = [executor.submit(forward_items, generator) for generator in generators]
        running_count = len(futures)
        try:
            while running_count:
                if entry := queue.get():
                    yield entry[0]
                else:
                    running_count -= 1
        finally:
            stop.set()
            while running_count:
                running_count -= queue.get() is None
    for future in futures:
        future.result()


def _create_executor(thread_count: int) -> ThreadPoolExecutor:
    """Return a pool whose threads each have a thread count of 1, so that nested calls start no further threads."""
    return ThreadPoolExecutor(thread_count, "pulsecheck", _thread_limit.set, (1,))
