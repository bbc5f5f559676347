"""The scheduling of a world agent's decisions and actions, and the divergence checks. Both models share it.

After each of its events the agent decides on the next, and on the wait until then. If another agent writes a row first,
it keeps that time and its random draws, and decides again from the new market state. So a run's n-th event has the same
draws with a strategy as without, and an agent that sends no orders changes nothing.
"""

import numpy as np

from pulsecheck_core.exchange.book import Record, get_level
from pulsecheck_core.exchange.loop import (
    EMPTY_BOOK,
    FULL,
    PAUSED,
    RUNAWAY_PRICE,
    RUNNING,
    has_capacity,
    process_next_message,
)
from pulsecheck_core.exchange.state import ALL, Exchange
from pulsecheck_core.jit import inline

ACT, DELIVER = -100, -101
"""Distinct from the results of `process_next_message`."""

SCHEDULER = np.dtype(
    [
        ("due_time", np.int64),
        ("break_start", np.int64),  # The venue's midday break, if it has one.
        ("break_end", np.int64),
        ("min_price", np.int64),  # A best quote outside these bounds is a runaway price.
        ("max_price", np.int64),
        ("last_quoted_time", np.int64),  # When both sides last had orders.
        ("empty_book_timeout", np.int64),  # In nanoseconds.
        ("has_decision", np.bool_),
        ("is_invalidated", np.bool_),  # Another agent has written a row since the decision.
        ("is_acting", np.bool_),  # The next row is the agent's own.
    ],
    align=True,
)


@inline
def select_next_step(exchange: Exchange, scheduler: Record) -> int:
    """Return DELIVER for a message, ACT for the agent's action or RUNNING for a decision; or else PAUSED or FULL."""
    status = exchange.status[0]
    message_time = get_next_message_time(exchange)
    is_warming_up = status.script_index < len(exchange.script)
    if is_warming_up or message_time <= status.now or (scheduler.has_decision and message_time <= scheduler.due_time):
        return DELIVER if message_time <= status.until else PAUSED
    if not scheduler.has_decision:
        return RUNNING
    if scheduler.due_time > status.until:
        return PAUSED
    if not has_capacity(exchange):
        return FULL
    status.now = max(status.now, scheduler.due_time)  # An action that was due during a halt is late.
    scheduler.has_decision, scheduler.is_invalidated, scheduler.is_acting = False, False, True
    return ACT


@inline
def get_next_message_time(exchange: Exchange) -> int:
    """Return the time of the exchange's next message or timer."""
    status = exchange.status[0]
    time = status.now if status.is_busy else ALL
    if status.queued_count:
        time = min(time, exchange.queue[0].time)
    if status.timer_count:
        time = min(time, exchange.timers[0].time)
    if status.script_index < len(exchange.script):
        time = min(time, exchange.script[status.script_index].time)
    return int(max(time, status.now))


@inline
def deliver_message(exchange: Exchange, scheduler: Record) -> int:
    """Return the result of `process_next_message`, or an error code if its row shows that the run has diverged."""
    status, book = exchange.status[0], exchange.book
    row_count = status.row_count
    result = process_next_message(exchange)
    if status.row_count > row_count:
        scheduler.is_invalidated |= scheduler.has_decision
        scheduler.has_decision = scheduler.is_acting = False
        is_checked = status.script_index >= len(exchange.script)  # Skip the checks until the warm-up is replayed.
        if book.depth[0] and book.depth[1]:
            scheduler.last_quoted_time = status.now
            if is_checked and (
                get_level(book, 1, 0).price > scheduler.max_price or get_level(book, 0, 0).price < scheduler.min_price
            ):
                return RUNAWAY_PRICE
        elif is_checked and status.now - scheduler.last_quoted_time >= scheduler.empty_book_timeout:
            return EMPTY_BOOK
    return result


@inline
def schedule_action(scheduler: Record, now: int, wait: int) -> None:
    """Record a decision, which is due after `wait` nanoseconds of trading time from `now`."""
    scheduler.has_decision = True
    if scheduler.is_invalidated:
        return
    scheduler.due_time = now + wait
    if now < scheduler.break_end and scheduler.due_time >= scheduler.break_start:
        scheduler.due_time += scheduler.break_end - max(now, scheduler.break_start)
