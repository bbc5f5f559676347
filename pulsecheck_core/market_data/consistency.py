"""Whether a tape's book is sorted, and consistent with its events."""

from typing import Any

import numpy as np

from pulsecheck_core.market_data.tape import Ints, Kind, Mask, Side, Tape

MAX_INCONSISTENT_SHARE = 0.1
"""A tape whose book contradicts this share of its events was written wrongly, and its scores mean little."""


def get_size_at(tape: Tape, rows: Ints, side: Ints, price: Ints) -> Ints:
    """Return the size that each of these rows shows at a price."""
    total: Ints = (tape.sizes[side, :, rows] * (tape.prices[side, :, rows] == price[:, None])).sum(axis=1)
    return total


def find_visible_rows(tape: Tape) -> Ints:
    """Return the rows whose event should change the book, and that have a book before them."""
    assert tape.events is not None
    visible = tape.events.kind < Kind.HIDDEN.value
    visible[:1] = visible[tape.segment_boundaries] = False
    return np.flatnonzero(visible)


def sample_rows(rows: Ints, max_count: int = 2_000) -> Ints:
    """Return at most `max_count` of `rows`, evenly spaced."""
    return rows[:: len(rows) // max_count + 1]


def check_events(tape: Tape, rows: Ints) -> Mask:
    """Return whether the size at each event's price moved by the event's size."""
    assert tape.events is not None
    events = tape.events[rows]
    side = events.side.astype(np.int64)
    size_change = get_size_at(tape, rows, side, events.price) - get_size_at(tape, rows - 1, side, events.price)
    agrees: Mask = size_change == np.where(events.kind == Kind.ADD, events.size, -events.size)
    return agrees


def compute_inconsistency_shares(tape: Tape) -> dict[str, Any]:
    """Estimate the share of events beyond the book's depth, and the share of the rest that the book contradicts."""
    if tape.events is None or not tape.depth or not len(rows := sample_rows(find_visible_rows(tape), 400)):
        return {}
    agrees = check_events(tape, rows)
    unseen = ~tape.is_within_book(rows) & ~agrees
    checkable = ~unseen & tape.take(rows).compute_quoted_mask()  # A broken book is reported as that.
    invalid = int((checkable & ~agrees).sum()) / max(1, int(checkable.sum()))
    return {"unseen_events": float(unseen.mean()), "contradicted_events": invalid}


def find_disordered_books(tape: Tape) -> Mask:
    """Return whether each row has a level that is no worse than the one before it, or that follows an empty one."""
    invalid = np.zeros(len(tape), np.bool_)
    for side, no_worse in ((Side.BID, np.greater_equal), (Side.ASK, np.less_equal)):
        prices, sizes = tape.prices[side], tape.sizes[side]
        for level in range(1, tape.depth):
            invalid |= (sizes[level] > 0) & ((sizes[level - 1] == 0) | no_worse(prices[level], prices[level - 1]))
    return invalid
