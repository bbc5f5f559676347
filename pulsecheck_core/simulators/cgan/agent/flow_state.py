"""The agent's memory of the order flow: moving averages, the last events, and the recent prices and sizes."""

import numpy as np

from pulsecheck_core.exchange.book import Record, Records, find_rank, get_level
from pulsecheck_core.exchange.state import ALL, Exchange
from pulsecheck_core.jit import inline, to_int64
from pulsecheck_core.market_data.tape import Ints, Kind, Packed
from pulsecheck_core.simulators.cgan.agent.arithmetic import approximate_log2p1, find_bucket
from pulsecheck_core.simulators.cgan.agent.layout import COMMON_SIZES, RECENT_PRICES, RECENT_SIZES, Action
from pulsecheck_core.simulators.cgan.agent.slow_state import get_size_scale, integrate_errors, stretch_wait

FLOWS = 6
"""Adds that improve the touch and other adds, cancels that move it and others, executions, and hidden ones."""
FLOW_RATES = (1 / 4, 1 / 16, 1 / 64)
PRICE_RATES = (1.0, 1 / 4, 1 / 16, 1 / 100, 1 / 1000)
SIGN_RATES = (1.0, 1 / 3, 1 / 10, 1 / 40)
UNUSED = -ALL
"""Fills the recent prices and sizes until there are enough."""
_MEAN_RATES = (1 / 8, 1 / 64, 1 / 512)
_NOVELTY_RATE, _INTERVAL_RATE = 1 / 32, 1 / 4

FLOW_STATE = np.dtype(
    [(name, np.int64) for name in ("time", "events", "last_side", "rank", "price", "size", "run_length", "swept_size")]
    + [("deleted_id", np.int64)]  # The id of the last event's order if it was deleted, or else 0.
    + [(name, np.int64, (2,)) for name in ("touch", "recent", "waits", "added", "cancelled", "vacated", "traded_at")]
    + [
        ("flows", np.float64, (2, FLOWS * len(FLOW_RATES))),
        ("moves", np.float64, (2, len(PRICE_RATES))),
        ("volumes", np.float64, (2, 2)),
        ("means", np.float64, (4, len(_MEAN_RATES))),
        ("signs", np.float64, (len(SIGN_RATES),)),  # Of market orders: +1 if the bid side was hit.
        ("novelty", np.float64, (2,)),  # The shares of events whose size, and whose price, was not a recent one.
        # `*_values` and `*_slots` start with the most recent. The other arrays are indexed by slot.
        ("size_values", np.int64, (RECENT_SIZES,)),
        ("size_bits", np.int64, (RECENT_SIZES,)),  # The bit of the SIZE choice that has no other value, or 0.
        ("size_times", np.int64, (RECENT_SIZES,)),
        ("size_events", np.int64, (RECENT_SIZES,)),
        ("size_prices", np.int64, (RECENT_SIZES, 2)),  # The last price on each side.
        ("size_intervals", np.float64, (RECENT_SIZES,)),  # The mean log number of events between uses, or 0.
        ("price_values", np.int64, (2, RECENT_PRICES)),
        ("price_times", np.int64, (2, RECENT_PRICES)),
        ("size_slots", np.int8, (RECENT_SIZES,)),
        ("size_classes", np.int8, (RECENT_SIZES,)),
        ("size_sides", np.int8, (RECENT_SIZES,)),
        ("size_actions", np.int8, (RECENT_SIZES, 2)),  # On each side: 0, or 1 + the last action, trades as one.
        ("price_slots", np.int8, (2, RECENT_PRICES)),
        ("price_actions", np.int8, (2, RECENT_PRICES)),
        ("price_classes", np.int8, (2, RECENT_PRICES)),  # Of the last size.
        ("price_counts", np.int8, (2, RECENT_PRICES)),
    ],
    align=True,
)


def create_flow_state(prices: Packed, time: int) -> Records:
    """Return the flow state at `time`, before any event. `prices` is indexed [side, level]."""
    flow_state = np.zeros(1, FLOW_STATE)
    flow_state["time"] = flow_state["traded_at"] = time
    flow_state["touch"], flow_state["recent"] = prices[:, 0], -1
    flow_state["size_values"] = flow_state["price_values"] = UNUSED
    flow_state["size_slots"], flow_state["price_slots"] = np.arange(RECENT_SIZES), np.arange(RECENT_PRICES)
    return flow_state


@inline
def observe_row(
    flow_state: Record, slow: Record, process: Record, symbol_stats: Record, exchange: Exchange, is_own_event: bool
) -> None:
    """Update `flow_state` and the integrals of `slow` with the last log entry.

    Every row updates the prices. Only the world agent's own events update the order flow. In history a trade of one
    share predicts as large a move as a trade of hundreds, since it is part of a larger parent order. A model that
    inferred the same from a strategy's trades could be manipulated with one-share orders.
    """
    event, book, moved = exchange.log[exchange.status[0].entry_count - 1], exchange.book, 0.0
    for side in range(2):
        touch = get_level(book, side, 0).price if book.depth[side] else flow_state.touch[side]
        change = (touch - flow_state.touch[side]) * (1 - 2 * side) / symbol_stats.tick
        flow_state.touch[side], moved = touch, moved + abs(change)
        for scale in range(len(PRICE_RATES)):
            flow_state.moves[side, scale] *= 1 - is_own_event * PRICE_RATES[scale]
            flow_state.moves[side, scale] += change
    if is_own_event:
        is_trade, wait = event.kind > Kind.DELETE, min(event.time - flow_state.time, slow.max_wait)
        integrate_errors(slow, process, wait, event.size * is_trade)
        _update_trades(flow_state, event)
        _update_averages(flow_state, symbol_stats, event, stretch_wait(wait, 1 / slow.stretch), moved)
        if symbol_stats.has_targets:
            action = Action.EXECUTE.value if is_trade else to_int64(event.kind != Kind.ADD)
            size = max(1, int(event.size / get_size_scale(exchange, event.side) + 0.5))
            _remember_price(flow_state, event, action, _remember_size(flow_state, symbol_stats, event, action, size))
        flow_state.rank = min(find_rank(book, event.side, event.price), symbol_stats.depth)
        flow_state.time, flow_state.last_side = event.time, event.side
        flow_state.price, flow_state.size = event.price, event.size
        flow_state.deleted_id = event.order_id * (event.kind == Kind.DELETE)


@inline
def _update_trades(flow_state: Record, event: Record) -> None:
    """Executions with one time and side are one market order."""
    side = event.side
    for book_side in range(2):
        for scale in range(2):
            flow_state.volumes[book_side, scale] *= 1 - FLOW_RATES[2 * scale]
    if event.kind <= Kind.DELETE:
        flow_state.swept_size = 0
        return
    if event.time != flow_state.traded_at[side]:
        flow_state.swept_size = 0
        for scale in range(len(SIGN_RATES)):
            flow_state.signs[scale] += (1 - 2 * side - flow_state.signs[scale]) * SIGN_RATES[scale]
    flow_state.swept_size += event.size
    flow_state.traded_at[side] = event.time
    for scale in range(2):
        flow_state.volumes[side, scale] += event.size


@inline
def _update_averages(flow_state: Record, symbol_stats: Record, event: Record, wait: int, moved: float) -> None:
    side = event.side
    for book_side in range(2):
        for flow in range(FLOWS):
            for scale in range(len(FLOW_RATES)):
                flow_state.flows[book_side, flow * len(FLOW_RATES) + scale] *= 1 - FLOW_RATES[scale]
    if event.kind == Kind.ADD:
        flow, flow_state.added[side] = int(moved == 0), event.size
    elif event.kind <= Kind.DELETE:
        flow, flow_state.cancelled[side], flow_state.vacated[side] = 2 + (moved == 0), event.size, event.price
    else:
        flow = 4 + (event.kind != Kind.EXECUTE)
    for scale in range(len(FLOW_RATES)):
        flow_state.flows[side, flow * len(FLOW_RATES) + scale] += 1
    flow_state.events += 1
    spread = (flow_state.touch[1] - flow_state.touch[0]) / symbol_stats.tick
    values = (wait * 1e-3, approximate_log2p1(wait * 1e-3), max(spread, 0.0), moved)
    for scale in range(len(_MEAN_RATES)):
        rate = max(_MEAN_RATES[scale], 1 / flow_state.events)
        for index in range(len(values)):
            flow_state.means[index, scale] += (values[index] - flow_state.means[index, scale]) * rate
    flow_state.run_length = (flow_state.run_length + 1) * (flow_state.recent[0] == 2 * flow + side)
    flow_state.recent[1], flow_state.recent[0] = flow_state.recent[0], 2 * flow + side
    flow_state.waits[1], flow_state.waits[0] = flow_state.waits[0], wait


@inline
def _remember_size(flow_state: Record, symbol_stats: Record, event: Record, action: int, size: int) -> int:
    """Make `size`, which is that of `event` before any scenario scaled it, the most recent, and return its class."""
    is_new = _promote_value(flow_state.size_values, flow_state.size_slots, size)
    side, slot = event.side, flow_state.size_slots[0]
    flow_state.novelty[0] += (is_new - flow_state.novelty[0]) * _NOVELTY_RATE
    if is_new:
        edges, bucket = symbol_stats.size_edges, find_bucket(symbol_stats.size_edges, size)
        is_whole_bucket = bucket + 1 < len(edges) and edges[bucket] == size and edges[bucket + 1] == size + 1
        flow_state.size_intervals[slot], flow_state.size_bits[slot] = 0.0, is_whole_bucket * 2 << bucket
        flow_state.size_classes[slot] = _classify_size(symbol_stats, size)
        flow_state.size_actions[slot, 1 - side] = 0
    else:
        mean = flow_state.size_intervals[slot]
        interval = approximate_log2p1(flow_state.events - flow_state.size_events[slot])
        flow_state.size_intervals[slot] = mean + (interval - mean) * _INTERVAL_RATE if mean else interval
    flow_state.size_times[slot], flow_state.size_events[slot] = event.time, flow_state.events
    flow_state.size_sides[slot], flow_state.size_prices[slot, side] = side, event.price
    flow_state.size_actions[slot, side] = 1 + action
    return int(to_int64(flow_state.size_classes[slot]))


@inline
def _classify_size(symbol_stats: Record, size: int) -> int:
    """Return a class from 1: one for each common size, and for the others by magnitude and by being whole lots."""
    for index in range(COMMON_SIZES):
        if symbol_stats.common_sizes[index] == size:
            return 1 + index
    magnitude = (
        (size > symbol_stats.mean_size / 4) + (size > symbol_stats.mean_size) + (size > 3 * symbol_stats.mean_size)
    )
    return int(1 + COMMON_SIZES + 2 * magnitude + (size % symbol_stats.lot_size == 0))


@inline
def _remember_price(flow_state: Record, event: Record, action: int, size_class: int) -> None:
    side = event.side
    is_new = _promote_value(flow_state.price_values[side], flow_state.price_slots[side], event.price)
    slot = flow_state.price_slots[side, 0]
    flow_state.novelty[1] += (is_new - flow_state.novelty[1]) * _NOVELTY_RATE
    flow_state.price_counts[side, slot] = 1 if is_new else min(flow_state.price_counts[side, slot] + 1, 100)
    flow_state.price_times[side, slot] = event.time
    flow_state.price_actions[side, slot], flow_state.price_classes[side, slot] = action, size_class


@inline
def _promote_value(values: Ints, slots: Ints, value: int) -> bool:
    """Move `value` and its slot to the front. Return whether it is new, and so has taken the last value's slot."""
    displaced, slot = values[0], slots[0]
    for rank in range(1, len(slots)):
        if displaced == value:
            break
        displaced, values[rank], slot, slots[rank] = values[rank], displaced, slots[rank], slot
    values[0], slots[0] = value, slot
    return bool(displaced != value)
