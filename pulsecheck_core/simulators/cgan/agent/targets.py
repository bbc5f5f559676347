"""The candidates with which an event repeats a recent price or size, or cancels one particular older order.

A value that is a candidate is always chosen as that candidate. So each function returns the mask of the buckets that
remain for the next head: without those whose only value is a candidate.
"""

from pulsecheck_core.exchange.book import NONE, Book, Record, get_level, is_better_price
from pulsecheck_core.exchange.lanes import lane_range
from pulsecheck_core.exchange.state import ALL
from pulsecheck_core.jit import inline, to_int64
from pulsecheck_core.market_data.tape import Ints
from pulsecheck_core.simulators.cgan.agent.arithmetic import approximate_log2p1
from pulsecheck_core.simulators.cgan.agent.layout import (
    LAST_TAG_VALUES,
    OTHER,
    RECENT_PRICES,
    RECENT_SIZES,
    SIZE_COUNT,
    TARGET_ORDERS,
    WHOLE,
)
from pulsecheck_core.simulators.cgan.agent.queues import count_background_orders, find_background_order
from pulsecheck_core.simulators.cgan.agent.tags import (
    MAX_TAG,
    compute_age_tag,
    compute_match_tag,
    compute_size_tag,
    count_offsets,
    count_ticks,
    set_candidate,
)

_SINGLE_OFFSETS = 4  # The offsets up to this have a bucket each.


@inline
def set_price_candidates(
    candidates: Ints, flow_state: Record, symbol_stats: Record, book: Book, side: int, rank: int, offset_count: int
) -> int:
    """Set `CandidateList.PRICES` for a new level ahead of `rank`, and return the mask of OFFSET."""
    behind, mask = get_level(book, side, rank).price, (1 << offset_count) - 1
    ahead = get_level(book, side, rank - 1).price if rank else get_level(book, 1 - side, 0).price
    for recency in range(RECENT_PRICES):
        slot = flow_state.price_slots[side, recency]
        price = flow_state.price_values[side, recency]
        if is_better_price(side, price, behind) and is_better_price(side, ahead, price):
            offset = count_ticks(symbol_stats, price, behind)
            if offset and abs(price - behind) == offset * symbol_stats.tick:
                mask &= ~(1 << offset - 1) if offset <= _SINGLE_OFFSETS else -1
                is_at_ahead = count_ticks(symbol_stats, price, ahead) == 1
                action = 1 + flow_state.price_actions[side, slot] + 3 * is_at_ahead
                size = to_int64(flow_state.price_classes[side, slot])
                age = compute_age_tag(flow_state, flow_state.price_times[side, slot])
                count = int(2 * approximate_log2p1(flow_state.price_counts[side, slot]))
                set_candidate(candidates[1 + recency], 0, (action, size, age, count_offsets(offset), count))
    if mask:
        set_candidate(candidates[OTHER], 0, (0, 0, MAX_TAG, MAX_TAG, min(offset_count, LAST_TAG_VALUES - 1)))
    return mask


@inline
def set_order_candidates(candidates: Ints, flow_state: Record, symbol_stats: Record, book: Book, index: int) -> int:
    """Set `CandidateList.ORDERS` for the queue from order `index` on, and return the mask of OFFSET."""
    listed_count, newer_time = 0, flow_state.time
    while index != NONE and listed_count < TARGET_ORDERS * symbol_stats.has_targets:
        order, listed_count = book.orders[index], listed_count + 1
        index = find_background_order(book, order.older)
        relation = 8 + (index == NONE) + 2 * (order.arrival_time == newer_time)
        size = compute_size_tag(symbol_stats.size_edges, order.size)
        age, match = compute_age_tag(flow_state, order.arrival_time), compute_match_tag(flow_state, order)
        set_candidate(candidates[listed_count], 0, (relation, size, age, 0, match))
        newer_time = order.arrival_time
    if index == NONE:
        return 0
    remaining_count = count_background_orders(book, index, symbol_stats.max_queue_offset - listed_count)
    length = min(int(2.5 * approximate_log2p1(remaining_count)), MAX_TAG)
    set_candidate(candidates[OTHER], 0, (12, 1, MAX_TAG, length, LAST_TAG_VALUES - 1))
    return (1 << count_offsets(listed_count + remaining_count)) - (1 << count_offsets(listed_count))


@inline
def set_size_candidates(
    candidates: Ints,
    context: Record,
    flow_state: Record,
    symbol_stats: Record,
    book: Book,
    side: int,
    is_divisible: bool,
) -> int:
    """Set `CandidateList.SIZES` for the price and order of `context`, and return the mask of SIZE."""
    edges, limit, mask = symbol_stats.size_edges, ALL, (1 << SIZE_COUNT) - 1 - (1 << WHOLE)
    if context.order == NONE:
        set_candidate(candidates[OTHER], 0, (16, 0, MAX_TAG, MAX_TAG, 0))
    else:
        order = book.orders[context.order]
        limit, size = order.size, compute_size_tag(edges, order.size)
        mask = (1 << size - to_int64(edges[size - 2] >= limit)) - 1  # WHOLE, and each bucket that starts below `limit`.
        if order.arrival_time == -ALL and limit > symbol_stats.max_revealed_order:
            mask -= 1 << WHOLE
        age = compute_age_tag(flow_state, order.arrival_time)
        origin = 2 if order.arrival_time == -ALL else to_int64(limit % symbol_stats.lot_size == 0)
        set_candidate(candidates[OTHER], 0, (17 + origin, 0, age, min(size, 18), 0))
    if not is_divisible:
        return 1 << WHOLE
    for recency in lane_range(RECENT_SIZES):
        slot = flow_state.size_slots[recency]
        if 0 < flow_state.size_values[recency] < limit:
            own_action = flow_state.size_actions[slot, side]
            actions = own_action + 4 * flow_state.size_actions[slot, 1 - side] * (flow_state.size_sides[slot] != side)
            last_price = flow_state.size_prices[slot, side]
            distance = min(count_offsets(count_ticks(symbol_stats, context.price, last_price)), 8)
            distance = (distance + 9 * is_better_price(side, context.price, last_price)) if own_action else 18
            size, age = (
                to_int64(flow_state.size_classes[slot]),
                compute_age_tag(flow_state, flow_state.size_times[slot]),
            )
            interval = min(int(2 * flow_state.size_intervals[slot]), LAST_TAG_VALUES - 1)
            set_candidate(candidates[1 + recency], 0, (actions, size, age, distance, interval))
    for slot in range(RECENT_SIZES):
        mask &= ~flow_state.size_bits[slot]
    return mask or 1 << WHOLE
