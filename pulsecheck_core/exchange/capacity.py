"""Allocation and growth of the arrays of an exchange, or of a batch of exchanges."""

import math
from typing import Any

import numpy as np

from pulsecheck_core.exchange.book import Book, Records
from pulsecheck_core.exchange.matching import MAX_NOTICES
from pulsecheck_core.exchange.state import Exchange

_CACHE_LINE = 64


def create_aligned_dtype(fields: list[Any]) -> np.dtype[Any]:
    """Return a record dtype of whole cache lines. Put vector operands first in `fields`, so that they are aligned."""
    natural = np.dtype(fields, align=True)
    names = natural.names or ()
    itemsize = math.ceil(natural.itemsize / _CACHE_LINE) * _CACHE_LINE
    return np.dtype({"names": names, "formats": [natural[name] for name in names], "itemsize": itemsize}, align=True)


def allocate_aligned(count: int, dtype: np.dtype[Any]) -> Records:
    """Return `count` zeroed records that start on a cache line."""
    buffer = np.zeros(count * dtype.itemsize + _CACHE_LINE, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE
    return buffer[start : start + count * dtype.itemsize].view(dtype)


def copy_prefix(destination: Records, source: Records) -> None:
    """Copy `source` to the start of `destination`'s last axis. Copying bytes is several times faster than fields."""
    source = source.view(np.uint8)
    destination.view(np.uint8)[..., : source.shape[-1]] = source


def grow_array(array: Records, length: int) -> Records:
    """Return a copy of `array` whose last axis is padded with zeros to `length`."""
    grown = np.zeros((*array.shape[:-1], length), array.dtype)
    copy_prefix(grown, array)
    return grown


def ensure_capacity(array: Records, length: int) -> Records:
    """Return `array`, or a copy with spare capacity if its last axis is shorter than `length`."""
    return array if length <= array.shape[-1] else grow_array(array, 2 * length)


def grow_exchange(exchange: Exchange) -> Exchange:
    """Return `exchange` with each array large enough that `has_capacity` holds for all of its runs."""
    status, (orders, levels, depth) = exchange.status, exchange.book
    burst = int(status["burst"].max())
    return exchange._replace(
        book=Book(
            ensure_capacity(orders, int(status["order_count"].max()) + burst),
            ensure_capacity(levels, int(depth.max()) + 1),
            depth,
        ),
        queue=ensure_capacity(exchange.queue, status["queued_count"].max() + burst + MAX_NOTICES),
        timers=ensure_capacity(exchange.timers, status["timer_count"].max() + burst),
        log=ensure_capacity(exchange.log, status["entry_count"].max() + 1),
    )
