"""The options that each head has, given the choices before it. Training and rollouts call the same function."""

from pulsecheck_core.exchange.book import NONE, Book, Record, get_level
from pulsecheck_core.exchange.lanes import lane_range, sync_lanes
from pulsecheck_core.exchange.state import ALL
from pulsecheck_core.jit import inline, to_int64
from pulsecheck_core.simulators.cgan.agent import positions, targets
from pulsecheck_core.simulators.cgan.agent.layout import (
    CANDIDATE_ROWS,
    KIND_COUNT,
    LIST_LENGTHS,
    OTHER,
    SIZE_COUNT,
    WAIT_COUNT,
    WHOLE,
    Action,
    CandidateList,
    Field,
    Head,
)
from pulsecheck_core.simulators.cgan.agent.queues import can_cancel, skip_background_orders


@inline
def _count_candidate_offsets(context: Record, head: int) -> int:
    """Return the number of offset buckets of the candidate that `head` has chosen."""
    return int(to_int64(context.candidates[CANDIDATE_ROWS[head] + context.choices[head], Field.OFFSETS.value]))


@inline
def get_list_index(head: int, action: int) -> int:
    """Return the CandidateList that `head` chooses from for `action`, or NONE if it chooses a bucket."""
    if head == Head.POSITION:
        return action
    if head == Head.TARGET:
        return CandidateList.ORDERS.value if action == Action.CANCEL else CandidateList.PRICES.value
    if head == Head.REPEAT:
        return CandidateList.SIZES.value
    return CandidateList.REFILL.value if head == Head.REFILL else NONE


@inline
def set_options(context: Record, flow_state: Record, symbol_stats: Record, book: Book, head: int) -> int:
    """Set any candidates of `head`, and return the mask of its options. With 0 there is nothing to choose."""
    choices = context.choices
    if head == Head.WAIT:
        return (1 << WAIT_COUNT) - 1
    if head == Head.KIND:
        mask = (1 << KIND_COUNT) - 1
        for side in range(2):
            mask ^= (not can_cancel(book, side, symbol_stats.depth)) << 2 * Action.CANCEL.value + side
        return mask
    if head == Head.OFFSET or head == Head.SIZE:  # The head before has set its mask.
        return to_int64(context.masks[head]) if choices[head - 1] <= OTHER else 0
    if head > Head.REFILL:
        refill = choices[Head.REFILL.value]
        if refill == NONE or refill % 3 == 1:  # NO_REFILL is one of those.
            return 0
        if head == Head.REFILL_SIZE:
            return (1 << SIZE_COUNT) - 1 - (1 << WHOLE)
        return (1 << _count_candidate_offsets(context, Head.REFILL.value)) - 1
    return _set_candidates(context, flow_state, symbol_stats, book, head)


@inline
def _set_candidates(context: Record, flow_state: Record, symbol_stats: Record, book: Book, head: int) -> int:
    choices, candidates = context.choices, context.candidates[CANDIDATE_ROWS[head] : CANDIDATE_ROWS[head + 1]]
    action, side = choices[Head.KIND.value] >> 1, choices[Head.KIND.value] & 1
    position, count = choices[Head.POSITION.value], LIST_LENGTHS[get_list_index(head, action)]
    rank = position // 2 if action == Action.ADD else 0
    if head == Head.REFILL:  # Only an event that takes all of a level's one order can bring another level into view.
        if choices[Head.SIZE.value] != WHOLE:
            return 0
        level = get_level(book, side, position // 3)
        if level.oldest != level.newest:
            return 0
    if head == Head.TARGET:
        offset_count = _count_candidate_offsets(context, Head.POSITION.value)
        has_prices = offset_count > 0 and rank < min(book.depth[side], symbol_stats.depth)
        if not (has_prices or (action == Action.CANCEL and position % 3 == 2)):
            context.masks[Head.OFFSET.value] = (1 << offset_count) - 1
            return 0
    for index in lane_range(len(candidates)):
        candidates[index, Field.IS_VALID.value] = 0
    sync_lanes()
    if head == Head.REFILL:
        positions.set_refill_candidates(candidates, flow_state, symbol_stats, book, side)
    elif head == Head.REPEAT:
        # A revealed order stands for several, so a cancel can always take a part of it.
        is_divisible = action != Action.CANCEL or symbol_stats.has_partial_cancels != 0
        is_divisible = is_divisible or book.orders[context.order].arrival_time == -ALL
        context.masks[Head.SIZE.value] = targets.set_size_candidates(
            candidates, context, flow_state, symbol_stats, book, side, is_divisible
        )
    elif head == Head.TARGET and action != Action.CANCEL:
        offset_count = _count_candidate_offsets(context, Head.POSITION.value)
        context.masks[Head.OFFSET.value] = targets.set_price_candidates(
            candidates, flow_state, symbol_stats, book, side, rank, offset_count
        )
    elif head == Head.TARGET:
        third = skip_background_orders(book, get_level(book, side, position // 3).newest, 2)
        context.masks[Head.OFFSET.value] = targets.set_order_candidates(
            candidates, flow_state, symbol_stats, book, third
        )
    elif action == Action.ADD:
        positions.set_add_candidates(candidates, flow_state, symbol_stats, book, side)
    elif action == Action.CANCEL:
        positions.set_cancel_candidates(candidates, context, flow_state, symbol_stats, book, side)
    elif action == Action.EXECUTE:
        positions.set_execute_candidate(candidates, flow_state, symbol_stats, book, side)
    else:
        positions.set_hidden_candidates(candidates, symbol_stats, book)
    sync_lanes()
    mask = 0
    for index in range(count):
        mask |= to_int64(candidates[index, Field.IS_VALID.value]) << index
    return mask
