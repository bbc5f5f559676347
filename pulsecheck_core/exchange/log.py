"""A run's log of events and of changes to the visible book, from which its tape is rebuilt."""

import datetime as dt
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pulsecheck_core.exchange.book import Record, Records
from pulsecheck_core.jit import inline, kernel
from pulsecheck_core.market_data.tape import Events, Instrument, Ints, Packed, Side, Tape

SILENT = 0
"""The `kind` of an entry that changes the book and is no row of the tape."""

ENTRY = np.dtype(
    [
        ("time", np.int64),
        ("order_id", np.int64),
        ("price", np.int64),
        ("size", np.int64),
        ("last_price", np.int64),  # If the entry removes a level: the level that comes into view, or zeros.
        ("last_size", np.int64),
        ("rank", np.int32),  # The number of better levels on its side.
        ("kind", np.int8),
        ("side", np.int8),
        ("sign", np.int16),  # The level's size changes by sign × size.
    ],
    align=True,
)


@dataclass(frozen=True, eq=False)
class TapeHeader:
    """The metadata of a simulated tape. `provenance` holds further fields of Tape."""

    instrument: Instrument
    date: dt.date | None
    depth: int
    provenance: dict[str, Any]

    def build_tape(self, log: Records) -> Tape:
        """Return the tape of `log`, an array of ENTRY that starts from an empty book."""
        row_count = np.count_nonzero(log["kind"])
        time, order_id, price, size = (np.empty(row_count, np.int64) for _ in range(4))
        kind, side = (np.empty(row_count, np.int8) for _ in range(2))
        dtypes, required = list[Any](), list[Any]([np.int32, np.int32])
        while dtypes != required:  # The book is 32 bits wide by the rule of `pack`, or else it is decoded again.
            dtypes = required
            prices, sizes = (np.empty((len(Side), self.depth, row_count), dtype) for dtype in dtypes)
            top = np.zeros((2, len(Side), self.depth), np.int64)
            peaks = _decode_log(log, top, time, kind, side, order_id, price, size, prices, sizes)
            required = [np.int32 if peak < 2**30 else np.int64 for peak in peaks]
        events = Events(kind, side, order_id, price, size)
        return Tape(self.instrument, self.date, time, events, prices, sizes, synthetic=True, **self.provenance)


def serialise_log(log: Records) -> memoryview:
    """Return `log` as a Zstandard stream, for another process of this same release."""
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, "zstd") as stream:
        stream.write(log.view(np.uint8))
    return memoryview(sink.getvalue())


def deserialise_log(data: bytes) -> Records:
    """Return the log that `serialise_log` was given."""
    return np.frombuffer(bytearray(pa.CompressedInputStream(pa.BufferReader(data), "zstd").read()), ENTRY)


@kernel(allocates=False)
def _decode_log(
    log: Records,
    top: Ints,
    time: Ints,
    kind: Packed,
    side: Packed,
    order_id: Ints,
    price: Ints,
    size: Ints,
    prices: Packed,
    sizes: Packed,
) -> tuple[int, int]:
    """Fill in the columns, and return the book's largest absolute price and its largest size."""
    row = peak_price = peak_size = 0
    for index in range(len(log)):
        entry = log[index]
        if entry.sign:
            level_size = _update_levels(top[0, entry.side], top[1, entry.side], entry)
            peak_price = max(peak_price, abs(entry.price), abs(entry.last_price))
            peak_size = max(peak_size, level_size, entry.last_size)
        if entry.kind != SILENT:
            time[row], kind[row], side[row] = entry.time, entry.kind, entry.side
            order_id[row], price[row], size[row] = entry.order_id, entry.price, entry.size
            for book_side in range(2):
                for rank in range(top.shape[2]):
                    prices[book_side, rank, row] = top[0, book_side, rank]
                    sizes[book_side, rank, row] = top[1, book_side, rank]
            row += 1
    return peak_price, peak_size


@inline
def _update_levels(prices: Ints, sizes: Ints, entry: Record) -> int:
    """Apply `entry` to one side's visible levels, best first. Return the size that it leaves at its price."""
    rank, last = entry.rank, len(prices) - 1
    if sizes[rank] == 0 or prices[rank] != entry.price:
        for index in range(last, rank, -1):
            prices[index], sizes[index] = prices[index - 1], sizes[index - 1]
        prices[rank], sizes[rank] = entry.price, 0
    level_size: int = sizes[rank] + entry.sign * entry.size
    sizes[rank] = level_size
    if level_size == 0:
        for index in range(rank, last):
            prices[index], sizes[index] = prices[index + 1], sizes[index + 1]
        prices[last], sizes[last] = entry.last_price, entry.last_size
    return level_size
