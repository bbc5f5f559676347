"""The candidate positions that the current book allows for each action, and for a refill."""

import numpy as np

from pulsecheck_core.exchange.book import NONE, Book, Record, get_level
from pulsecheck_core.exchange.lanes import lane_range, sync_lanes
from pulsecheck_core.exchange.state import ALL
from pulsecheck_core.jit import inline, to_int64
from pulsecheck_core.market_data.tape import Ints
from pulsecheck_core.simulators.cgan.agent.layout import HIDDEN_LEVELS, LEVEL_COUNT, NO_REFILL, RECENT_PRICES
from pulsecheck_core.simulators.cgan.agent.queues import find_background_order, find_hidden_level
from pulsecheck_core.simulators.cgan.agent.tags import (
    MAX_TAG,
    compute_age_tag,
    compute_distance_tag,
    compute_match_tag,
    compute_size_tag,
    count_offsets,
    count_offsets_between,
    count_ticks,
    set_candidate,
)


@inline
def set_add_candidates(candidates: Ints, flow_state: Record, symbol_stats: Record, book: Book, side: int) -> None:
    """Set the candidates of `CandidateList.ADD`."""
    opposite, visible_depth = get_level(book, 1 - side, 0).price, min(book.depth[side], symbol_stats.depth)
    for rank in lane_range(visible_depth):
        level, ahead = get_level(book, side, rank), get_level(book, side, rank - 1).price if rank else opposite
        age = compute_age_tag(flow_state, book.orders[level.newest].arrival_time)
        distance = compute_distance_tag(symbol_stats, level.price, opposite)
        low, high, gap_recency, level_recency = min(ahead, level.price), max(ahead, level.price), 0, 0
        for recency in range(RECENT_PRICES, 0, -1):
            price = flow_state.price_values[side, recency - 1]
            gap_recency = recency if np.uint64(price - low - 1) < np.uint64(high - low - 1) else gap_recency
            level_recency = recency if price == level.price else level_recency
        offset_count = count_offsets_between(symbol_stats, ahead, level.price)
        if offset_count:
            vacated = to_int64((low < flow_state.vacated[side]) & (flow_state.vacated[side] < high))
            set_candidate(candidates[2 * rank], offset_count, (offset_count, vacated, age, distance, gap_recency))
        size = compute_size_tag(symbol_stats.level_edges, level.size)
        set_candidate(candidates[2 * rank + 1], 0, (0, size, age, distance, level_recency))
    if visible_depth < symbol_stats.depth:
        offset_count = count_offsets(symbol_stats.max_refill_ticks)
        set_candidate(candidates[2 * visible_depth], offset_count, (MAX_TAG, 0, MAX_TAG, MAX_TAG, 0))


@inline
def set_cancel_candidates(
    candidates: Ints, context: Record, flow_state: Record, symbol_stats: Record, book: Book, side: int
) -> None:
    """Set the candidates of `CandidateList.CANCEL`. The first tag is the number of levels with a newer order."""
    opposite, visible_depth = get_level(book, 1 - side, 0).price, min(book.depth[side], symbol_stats.depth)
    sequences = context.newest_sequences
    for rank in lane_range(LEVEL_COUNT):
        newest = book.orders[get_level(book, side, min(rank, visible_depth - 1)).newest]
        sequences[rank] = newest.sequence if (rank < visible_depth) & (newest.arrival_time != -ALL) else NONE
    sync_lanes()
    for rank in lane_range(visible_depth):
        level = get_level(book, side, rank)
        index = find_background_order(book, level.newest)
        distance = compute_distance_tag(symbol_stats, level.price, opposite)
        for slot in range(3):
            if index == NONE:
                break
            order, newer_count = book.orders[index], 0
            for other in range(LEVEL_COUNT):
                newer_count += sequences[other] > order.sequence
            recency = MAX_TAG if order.arrival_time == -ALL else newer_count
            # The third candidate stands for all older orders, so the size of the level says more than its own.
            is_queue = (slot == 2) & (symbol_stats.has_targets != 0)
            edges = symbol_stats.level_edges if is_queue else symbol_stats.size_edges
            size = compute_size_tag(edges, level.size if is_queue else order.size)
            age, match = compute_age_tag(flow_state, order.arrival_time), compute_match_tag(flow_state, order)
            match += 6 * ((level.oldest == level.newest) & (0 < rank < visible_depth - 1))  # It would leave a gap.
            set_candidate(candidates[3 * rank + slot], 0, (recency, size, age, distance, match))
            index = find_background_order(book, order.older)


@inline
def set_execute_candidate(candidates: Ints, flow_state: Record, symbol_stats: Record, book: Book, side: int) -> None:
    """Set the candidate of `CandidateList.EXECUTE`."""
    best = get_level(book, side, 0)
    order = book.orders[best.oldest]
    size, age = compute_size_tag(symbol_stats.size_edges, order.size), compute_age_tag(flow_state, order.arrival_time)
    distance = compute_distance_tag(symbol_stats, best.price, get_level(book, 1 - side, 0).price)
    set_candidate(candidates[0], 0, (0, size, age, distance, compute_match_tag(flow_state, order)))


@inline
def set_hidden_candidates(candidates: Ints, symbol_stats: Record, book: Book) -> None:
    """Set the candidates of `CandidateList.HIDDEN`."""
    offset_count = count_offsets_between(symbol_stats, get_level(book, 0, 0).price, get_level(book, 1, 0).price)
    for index in range(3 if offset_count else 2):
        set_candidate(candidates[index], offset_count * (index == 2), (offset_count, 0, 0, 0, 0))


@inline
def set_refill_candidates(candidates: Ints, flow_state: Record, symbol_stats: Record, book: Book, side: int) -> None:
    """Set the candidates of `CandidateList.REFILL`."""
    visible_depth, max_ticks = min(book.depth[side], symbol_stats.depth), symbol_stats.max_refill_ticks
    edge = ahead = get_level(book, side, visible_depth - 1).price
    for hidden_rank in range(HIDDEN_LEVELS + 1):
        rank = find_hidden_level(book, side, visible_depth, hidden_rank, max_ticks * symbol_stats.tick)
        if rank == NONE:
            set_candidate(candidates[3 * hidden_rank], count_offsets(max_ticks), (MAX_TAG, 0, 0, 0, 0))
            break
        level = get_level(book, side, rank)
        offset_count = count_offsets_between(symbol_stats, ahead, level.price)
        if offset_count:
            allowed_count = min(offset_count, count_offsets(max_ticks))
            set_candidate(candidates[3 * hidden_rank], allowed_count, (offset_count, 0, 0, 0, 0))
        size = compute_size_tag(symbol_stats.level_edges, level.size)
        age = compute_age_tag(flow_state, book.orders[level.newest].arrival_time)
        tags = (0, size, age, count_offsets(count_ticks(symbol_stats, level.price, edge)), 0)
        set_candidate(candidates[3 * hidden_rank + 1], 0, tags)
        set_candidate(candidates[3 * hidden_rank + 2], 0, tags)
        ahead = level.price
    if visible_depth > 1 and symbol_stats.allows_partial_depth:
        set_candidate(candidates[NO_REFILL], 0, (0, 0, 0, 0, 0))
