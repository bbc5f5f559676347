"""Converts the network's choices to orders. The value within a bucket is drawn from history's values."""

from pulsecheck_core.exchange.book import NONE, Book, Record, get_level, is_better_price
from pulsecheck_core.exchange.log import SILENT
from pulsecheck_core.exchange.loop import allocate_order, has_capacity, submit_background
from pulsecheck_core.exchange.matching import add_order, log_entry, reduce_order, scale_resting_size
from pulsecheck_core.exchange.state import ALL, BACKGROUND, Exchange, Op
from pulsecheck_core.exchange.streams import Streams, draw_uniform
from pulsecheck_core.jit import inline
from pulsecheck_core.market_data.tape import Floats, Ints, Kind
from pulsecheck_core.simulators.cgan.agent.arithmetic import find_bucket
from pulsecheck_core.simulators.cgan.agent.layout import (
    NO_REFILL,
    OFFSET_EDGES,
    OTHER,
    POOL_SIZE,
    REFILL_POOLS,
    WHOLE,
    Action,
    Head,
)
from pulsecheck_core.simulators.cgan.agent.queues import (
    count_background_orders,
    find_background_order,
    find_hidden_level,
    skip_background_orders,
)
from pulsecheck_core.simulators.cgan.agent.slow_state import stretch_wait

MAX_GENERATED_LEVELS = 1000
"""The maximum number of levels generated for one sweep. An order that takes them all empties the book."""


@inline
def decode_wait(symbol_stats: Record, choice: int, draw: float, stretch: float) -> int:
    """Return a wait in nanoseconds, interpolated at `draw` in bucket `choice`, at history's time resolution."""
    pool, position, resolution = symbol_stats.wait_pools[choice], draw * (POOL_SIZE - 1), symbol_stats.time_resolution
    low = int(position)
    wait = stretch_wait(pool[low] + int((position - low) * (pool[low + 1] - pool[low])), stretch)
    return int((wait + resolution // 2) // resolution * resolution)


@inline
def decode_position(context: Record, flow_state: Record, symbol_stats: Record, book: Book, draw: float) -> None:
    """Set the price and the order of `context`, from its choices up to OFFSET."""
    choices, tick = context.choices, symbol_stats.tick
    action, side = choices[Head.KIND.value] >> 1, choices[Head.KIND.value] & 1
    position, target, offset = choices[Head.POSITION.value], choices[Head.TARGET.value], choices[Head.OFFSET.value]
    best, opposite = get_level(book, side, 0), get_level(book, 1 - side, 0).price
    visible_depth, inward, price, index = min(book.depth[side], symbol_stats.depth), 1 - 2 * side, best.price, NONE
    if target > OTHER and action != Action.CANCEL:
        price = flow_state.price_values[side, target - 1]
    elif action == Action.ADD:
        rank, last_price = position // 2, get_level(book, side, visible_depth - 1).price
        if rank == visible_depth:
            price = last_price - inward * tick * _decode_offset(offset, symbol_stats.max_refill_ticks, draw)
        else:
            price, ahead = (
                get_level(book, side, rank).price,
                get_level(book, side, rank - 1).price if rank else opposite,
            )
            if position % 2 == 0:
                price += inward * tick * _decode_offset(offset, (abs(ahead - price) - 1) // tick, draw)
        if price <= 0 < best.price:
            price = last_price
    elif action == Action.CANCEL:
        level = get_level(book, side, position // 3)
        price, index = level.price, skip_background_orders(book, level.newest, position % 3)
        if target == OTHER:
            count = count_background_orders(book, index, ALL)
            target = _decode_offset(offset, count, draw)
            if OFFSET_EDGES[offset] == symbol_stats.max_queue_offset:
                target = OFFSET_EDGES[offset] + int(draw * (count + 1 - OFFSET_EDGES[offset]))
        index = skip_background_orders(book, index, target - 1)
    elif action == Action.EXECUTE:
        index = best.oldest
    elif position == 1:
        price += inward * (abs(opposite - price) // 2)
    elif position == 2:
        price += inward * tick * _decode_offset(offset, (abs(opposite - price) - 1) // tick, draw)
    context.price, context.order = price, index


@inline
def submit_event(exchange: Exchange, context: Record, flow_state: Record, symbol_stats: Record, draws: Floats) -> None:
    """Submit the event of `context`, after preparing any level that it makes visible."""
    book, choices, index = exchange.book, context.choices, context.order
    action, side, repeat = choices[Head.KIND.value] >> 1, choices[Head.KIND.value] & 1, choices[Head.REPEAT.value]
    if repeat > OTHER:
        size = flow_state.size_values[repeat - 1]
    else:
        limit = ALL if index == NONE else book.orders[index].size
        size = _decode_size(symbol_stats, action, choices[Head.SIZE.value], draws[Head.SIZE.value], limit)
    op, kind, is_split = Op.PRINT.value if action == Action.HIDDEN else Op.LIMIT.value, Kind.HIDDEN.value, False
    if index != NONE:
        order, visible_depth = book.orders[index], min(book.depth[side], symbol_stats.depth)
        if choices[Head.SIZE.value] == WHOLE:
            # From another agent's order, take at most history's largest fill.
            size = order.size if order.owner == BACKGROUND else min(order.size, symbol_stats.max_fill_size)
        is_refilled = choices[Head.REFILL.value] != NONE and (visible_depth == symbol_stats.depth or visible_depth == 1)
        if is_refilled and size == order.size:
            _refill_level(exchange, symbol_stats, side, visible_depth, choices, draws)
        if action == Action.EXECUTE:
            op, side, index = Op.TAKE.value, 1 - side, NONE
        else:
            op, kind, is_split = Op.CANCEL.value, Kind.DELETE.value, size < order.size and order.arrival_time == -ALL
    submit_background(exchange, op, side, context.price, size, index, kind)
    status, message = exchange.status[0], exchange.working[0]
    is_replacement = op == Op.LIMIT and (flow_state.time, flow_state.last_side) == (status.now, side)
    if is_replacement and flow_state.deleted_id and draws[Head.KIND.value] < symbol_stats.amendment_share:
        message.order_id = flow_state.deleted_id
    if is_split:  # A revealed order stands for several, so a part of it is deleted as an order of its own.
        message.is_historical, message.order_id = True, status.next_order_id
        status.next_order_id += 1


@inline
def extend_hidden_levels(exchange: Exchange, symbol_stats: Record, streams: Streams, stream: int, time: int) -> bool:
    """Generate hidden levels, so that the visible book stays full after other agents' messages due by `time`.

    Return False if the exchange's arrays must grow first.
    """
    book = exchange.book
    for side in range(2):
        swept_size, limit, has_messages = 0, ALL * (1 - 2 * side), False
        for queue_index in range(exchange.status[0].queued_count):
            message = exchange.queue[queue_index]
            if message.time <= time and message.agent != BACKGROUND and message.op <= Op.CANCEL:
                has_messages = True
                if message.op != Op.CANCEL and message.side != side:
                    swept_size += min(message.size, ALL - 1 - swept_size)
                    limit = message.price if is_better_price(side, limit, message.price) else limit
        if not has_messages or book.depth[side] == 0:
            continue
        rank, remaining_levels, price = 0, 0, get_level(book, side, 0).price
        # A thin book has no hidden level.
        required_levels = symbol_stats.depth if book.depth[side] >= symbol_stats.depth else 1
        while remaining_levels < required_levels and rank < MAX_GENERATED_LEVELS:
            gap = ALL if rank == book.depth[side] else abs(get_level(book, side, rank).price - price)
            if gap > symbol_stats.max_refill_ticks * symbol_stats.tick and rank >= min(
                symbol_stats.depth, book.depth[side]
            ):
                if not has_capacity(exchange):
                    return False
                new_price = (
                    price
                    - (1 - 2 * side)
                    * symbol_stats.tick
                    * symbol_stats.refill_gaps[int(draw_uniform(streams, stream) * POOL_SIZE)]
                )
                if new_price <= 0 < price:
                    break
                size = symbol_stats.refill_sizes[int(draw_uniform(streams, stream) * POOL_SIZE)]
                rank = _reveal_order(exchange, side, new_price, scale_resting_size(exchange, BACKGROUND, side, size))
            level = get_level(book, side, rank)
            if find_background_order(book, level.newest) != NONE:
                price = level.price
                if level.size <= swept_size and not is_better_price(side, limit, price):
                    swept_size -= level.size
                else:
                    swept_size, remaining_levels = 0, remaining_levels + 1
            rank += 1
    return True


@inline
def _refill_level(
    exchange: Exchange, symbol_stats: Record, side: int, visible_depth: int, choices: Ints, draws: Floats
) -> None:
    """Make the chosen level the first beyond the visible depth, silently removing background orders ahead of it."""
    book, outward, choice = exchange.book, 2 * side - 1, choices[Head.REFILL.value]
    hidden_rank, mode = choice // 3, choice % 3
    size = _decode_size(symbol_stats, REFILL_POOLS, choices[Head.REFILL_SIZE.value], draws[Head.REFILL_SIZE.value], ALL)
    size = scale_resting_size(exchange, BACKGROUND, side, size)
    max_distance = symbol_stats.max_refill_ticks * symbol_stats.tick
    rank = find_hidden_level(book, side, visible_depth, hidden_rank, max_distance)
    if choice == NO_REFILL:
        price, size = outward * ALL, 0
    elif mode:
        price, size = get_level(book, side, rank).price, size if mode == 2 else get_level(book, side, rank).size
    else:
        ahead = get_level(
            book,
            side,
            find_hidden_level(book, side, visible_depth, hidden_rank - 1, max_distance)
            if hidden_rank
            else visible_depth - 1,
        ).price
        max_offset = (
            symbol_stats.max_refill_ticks
            if rank == NONE
            else (abs(get_level(book, side, rank).price - ahead) - 1) // symbol_stats.tick
        )
        ticks = _decode_offset(choices[Head.REFILL_OFFSET.value], max_offset, draws[Head.REFILL_OFFSET.value])
        price = ahead + outward * symbol_stats.tick * ticks
        if price <= 0 < ahead:
            return
    while True:
        rank = find_hidden_level(
            book, side, visible_depth, 0, abs(price - get_level(book, side, visible_depth - 1).price)
        )
        if rank == NONE:
            break
        level = get_level(book, side, rank)
        excess = level.size - size * (level.price == price)
        if excess <= 0:
            size = -excess
            break
        index = find_background_order(book, level.newest)
        order = book.orders[index]  # Only a revealed order stands for several, and so can shrink.
        reduce_order(exchange, index, min(excess, order.size) if order.arrival_time == -ALL else order.size)
    if size > 0:
        _reveal_order(exchange, side, price, size)


@inline
def _reveal_order(exchange: Exchange, side: int, price: int, size: int) -> int:
    """Add a background order as REVEAL would, but ahead of the messages in flight. Return its level's rank."""
    index, order_id = allocate_order(exchange)
    rank = add_order(exchange, index, BACKGROUND, side, price, size, order_id, -ALL)
    log_entry(exchange, SILENT, side, order_id, price, size, rank, 1)
    return rank


@inline
def _decode_offset(choice: int, max_offset: int, draw: float) -> int:
    """Return an offset in ticks, uniform within bucket `choice`, and at most `max_offset` if that is positive."""
    high = max(1, min(OFFSET_EDGES[choice + 1] - 1, max_offset))
    low = min(OFFSET_EDGES[choice], high)
    return low + int(draw * (high - low + 1))


@inline
def _decode_size(symbol_stats: Record, action: int, choice: int, draw: float, limit: int) -> int:
    """Return one of history's sizes in bucket `choice` that is below `limit`, or else half of `limit`."""
    pool = symbol_stats.size_pools[action, max(choice, 1) - 1]
    count = POOL_SIZE if pool[POOL_SIZE - 1] < limit else 1 + find_bucket(pool, limit - 1)
    return int(pool[int(draw * count)] if pool[0] < limit else (limit + 1) // 2)
