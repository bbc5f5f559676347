"""The arrays of an exchange, and its message types."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from pulsecheck_core.exchange.book import Book, Records

BACKGROUND = 0
"""The agent for the rest of the market: replayed history, the opening book or a world agent."""

ALL = 2**62
"""As a size, the whole order. As a price (negated for a sale), no limit."""


class Op(IntEnum):
    """A message's operation. `side` is the sender's: BID buys."""

    LIMIT = 0
    """Trade at `price` or better, and rest what is left as `order`."""
    TAKE = 1
    """As LIMIT, but drop the remainder. If `order` is a resting order, it has priority over background orders."""
    CANCEL = 2
    """Subtract `size` from the sender's `order`."""
    REVEAL = 3
    """Rest `order` and write no row: liquidity that becomes visible. Ignored if it would trade."""
    WITHDRAW = 4
    """Cancel and write no row: liquidity that was removed beyond the visible depth."""
    PRINT = 5
    """Write a row of this `kind` without changing the book: a hidden execution, cross or halt."""
    WAKE = 6
    """Return control to the sender."""
    FILLED = 7
    """A notice that wakes an agent: it traded `size` at `price`. `order` is NONE if that was by a TAKE."""
    DROPPED = 8
    """A notice that `size` of its `order` was cancelled, or of its TAKE found nothing to trade with."""


MESSAGE = np.dtype(
    [
        ("time", np.int64),
        ("sequence", np.int64),  # Orders messages with equal times.
        ("price", np.int64),
        ("size", np.int64),
        ("order_id", np.int64),  # The order id to write on the tape.
        ("order", np.int32),
        ("agent", np.int32),
        ("op", np.int8),
        ("side", np.int8),
        ("kind", np.int8),  # For PRINT, and for a historical cancel.
        ("is_historical", np.bool_),  # Applied as recorded, without matching, until `has_agent_orders`.
    ],
    align=True,
)
TIMER = np.dtype([("time", np.int64), ("sequence", np.int64), ("agent", np.int64)], align=True)
AGENT = np.dtype([("latency", np.int64), ("position", np.int64), ("notified", np.bool_)], align=True)
STATUS = np.dtype(
    [
        ("now", np.int64),
        ("until", np.int64),  # The loop pauses before any later message.
        ("script_index", np.int64),  # The next message of the script.
        ("queued_count", np.int64),
        ("timer_count", np.int64),
        ("sent_count", np.int64),
        ("order_count", np.int64),  # Order slots allocated.
        ("free_order", np.int64),  # The head of the free list of background order slots, or NONE.
        ("next_order_id", np.int64),  # The next order's id on the tape.
        ("arrival_count", np.int64),  # Orders that have come to rest.
        ("visible_depth", np.int64),  # Levels a side on the tape.
        ("entry_count", np.int64),  # Entries in the log.
        ("row_count", np.int64),  # Rows of the tape so far.
        ("max_rows", np.int64),
        ("volume", np.int64),  # Traded so far, visibly or not. Crosses are left out.
        ("burst", np.int64),  # Messages that an agent may send each time it wakes.
        ("scaled_agent_count", np.int64),  # `size_scales` applies to the agents with lower indices.
        ("size_scales", np.float64, (2,)),  # By side, the multiplier of an order's size when it comes to rest.
        ("is_halted", np.bool_),  # New orders are dropped.
        ("is_busy", np.bool_),  # The working message is unfinished.
        ("has_agent_orders", np.bool_),  # An agent other than BACKGROUND has sent an order.
    ],
    align=True,
)


class Exchange(NamedTuple):
    """All state of the compiled loop, so a run can be paused and resumed exactly."""

    book: Book
    status: Records
    """One STATUS."""
    agents: Records
    script: Records
    """Messages known in advance, in time order."""
    queue: Records
    """Messages in flight, as a binary heap."""
    timers: Records
    """Pending wake-ups, as a binary heap."""
    working: Records
    """The one message being applied."""
    log: Records
    """ENTRY records: all of the run's or, in a batch, those since the launch began."""
