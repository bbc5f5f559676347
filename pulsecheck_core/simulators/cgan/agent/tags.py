"""The fields of a candidate: its offset buckets, and the tags by which the network knows it."""

import numpy as np

from pulsecheck_core.exchange.book import Record
from pulsecheck_core.exchange.state import ALL
from pulsecheck_core.jit import inline, to_int64
from pulsecheck_core.market_data.tape import Ints
from pulsecheck_core.simulators.cgan.agent.arithmetic import approximate_log2p1, find_bucket
from pulsecheck_core.simulators.cgan.agent.layout import OFFSET_EDGES, TAG_VALUES

MAX_TAG = TAG_VALUES - 1
_OFFSET_COUNTS = np.searchsorted(OFFSET_EDGES, np.arange(OFFSET_EDGES[-2] + 1), "right").astype(np.uint8)


@inline
def set_candidate(candidate: Ints, offset_count: int, tags: tuple[int, int, int, int, int]) -> None:
    """Mark `candidate` as valid, and set its other fields."""
    candidate[0], candidate[1] = 1, offset_count
    candidate[2], candidate[3], candidate[4], candidate[5], candidate[6] = tags


@inline
def count_offsets(max_offset: int) -> int:
    """Return the number of offset buckets that start at or below `max_offset`, which is not negative."""
    return int(to_int64(_OFFSET_COUNTS[np.uint64(min(max_offset, len(_OFFSET_COUNTS) - 1))]))


@inline
def count_ticks(symbol_stats: Record, price: int, other_price: int) -> int:
    """Return the number of whole ticks between two prices. It multiplies, since an integer division is slow."""
    return int(abs(price - other_price) * (1 / symbol_stats.tick) + 1e-6)


@inline
def count_offsets_between(symbol_stats: Record, price: int, other_price: int) -> int:
    """Return the number of offset buckets with a price strictly between `price` and `other_price`."""
    return count_offsets(count_ticks(symbol_stats, max(abs(price - other_price) - 1, 0), 0))


@inline
def compute_size_tag(edges: Ints, size: int) -> int:
    """Return the tag of `size` among the buckets with these `edges`."""
    return 2 + find_bucket(edges, size)


@inline
def compute_age_tag(flow_state: Record, time: int) -> int:
    """Return the tag of the age of an event at `time`. The arrival of a revealed order has a separate value."""
    tag = int(approximate_log2p1(max(flow_state.time - time, 0) * 5e-5) * 0.7)
    return min(tag, MAX_TAG - 1) + int(time == -ALL)


@inline
def compute_distance_tag(symbol_stats: Record, price: int, opposite: int) -> int:
    """Return the tag of the distance from `price` to the `opposite` best price."""
    spreads = abs(price - opposite) * (1 / (symbol_stats.tick * symbol_stats.median_spread))
    return min(int(7 * approximate_log2p1(spreads)), MAX_TAG)


@inline
def compute_match_tag(flow_state: Record, order: Record) -> int:
    """Return the tag of whether `order` has a last event's size and price."""
    size = 1 if order.size == flow_state.size else 2 * (order.size == flow_state.size_values[1])
    return int(size + 3 * (order.price == flow_state.price))
