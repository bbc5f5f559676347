"""Price-time priority matching: the effect of one message on the book and the log."""

from pulsecheck_core.exchange.book import NONE, Record, get_level, insert_order, is_better_price, subtract_size
from pulsecheck_core.exchange.heap import push_message
from pulsecheck_core.exchange.log import SILENT
from pulsecheck_core.exchange.state import ALL, BACKGROUND, Exchange, Op
from pulsecheck_core.jit import inline
from pulsecheck_core.market_data.tape import Kind

MAX_NOTICES = 2
"""The maximum number of notices for one change to the book: one to each party."""


@inline
def apply_message(exchange: Exchange, message: Record) -> bool:
    """Make at most one change to the book, and write at most one row. Return whether `message` is unfinished."""
    book, status = exchange.book, exchange.status[0]
    op, side, price, size, order_id = message.op, message.side, message.price, message.size, message.order_id
    kind, rank, sign, is_unfinished = message.kind, 0, 0, False
    index = message.order
    if op == Op.CANCEL or op == Op.WITHDRAW:
        order = book.orders[message.order]
        if order.size == 0 or order.owner != message.agent:
            return False
        side, price, size = order.side, order.price, min(size, order.size)
        if not message.is_historical:
            kind, order_id = Kind.DELETE.value if size == order.size else Kind.CANCEL.value, order.order_id
        sign = -1
        _notify(exchange, message.agent, Op.DROPPED.value, message.order, price, size)
    elif op != Op.PRINT:
        status.has_agent_orders |= message.agent != BACKGROUND
        maker = NONE if status.is_halted else _find_maker(exchange, message)
        if maker == NONE and op != Op.TAKE and not status.is_halted:
            size = scale_resting_size(exchange, message.agent, side, size)
            arrival_time = -ALL if op == Op.REVEAL else status.now
            kind, sign = Kind.ADD.value, 1
            rank = add_order(exchange, index, message.agent, side, price, size, order_id, arrival_time)
        elif maker == NONE or op == Op.REVEAL:
            _notify(exchange, message.agent, Op.DROPPED.value, message.order, price, size)
            return False
        else:
            order = book.orders[maker]
            kind, side, price, size = Kind.EXECUTE.value, order.side, order.price, min(size, order.size)
            if not (message.is_historical and maker == message.order):
                order_id = order.order_id
            position_change = size * (1 - 2 * side)
            exchange.agents[order.owner].position += position_change
            exchange.agents[message.agent].position -= position_change
            _notify(exchange, order.owner, Op.FILLED.value, maker, price, size)
            _notify(exchange, message.agent, Op.FILLED.value, message.order, price, size)
            message.size -= size
            index, sign, is_unfinished = maker, -1, message.size > 0
    if sign < 0:
        rank = reduce_order(exchange, index, size)
    log_entry(
        exchange, SILENT if op == Op.REVEAL or op == Op.WITHDRAW else kind, side, order_id, price, size, rank, sign
    )
    return is_unfinished


@inline
def scale_resting_size(exchange: Exchange, agent: int, side: int, size: int) -> int:
    """Return the size with which an order of `agent` comes to rest, under any scenario's multiplier."""
    status = exchange.status[0]
    return max(1, int(size * status.size_scales[side] + 0.5)) if agent < status.scaled_agent_count else size


@inline
def add_order(
    exchange: Exchange, index: int, owner: int, side: int, price: int, size: int, order_id: int, arrival_time: int
) -> int:
    """Rest an order in slot `index`, and return its level's rank. The caller logs the change."""
    status, order = exchange.status[0], exchange.book.orders[index]
    order.arrival_time, order.sequence = arrival_time, status.arrival_count
    status.arrival_count += 1
    return insert_order(exchange.book, index, owner, side, price, size, order_id)


@inline
def reduce_order(exchange: Exchange, index: int, size: int) -> int:
    """Subtract `size` from order `index`, and return the rank that its level had. The caller logs the change.

    The slot of a background order is freed once the script, which may refer to it again, has ended.
    """
    status, order = exchange.status[0], exchange.book.orders[index]
    rank = subtract_size(exchange.book, index, size)
    if order.size == 0 and order.owner == BACKGROUND and status.script_index >= len(exchange.script):
        order.older, status.free_order = status.free_order, index
    return rank


@inline
def log_entry(
    exchange: Exchange, kind: int, side: int, order_id: int, price: int, size: int, rank: int, sign: int
) -> None:
    """Append an ENTRY for a change that the book already shows, if `rank` is within the visible depth."""
    book, status = exchange.book, exchange.status[0]
    if rank < status.visible_depth:
        entry = exchange.log[status.entry_count]
        entry.time, entry.order_id, entry.price, entry.size = status.now, order_id, price, size
        entry.rank, entry.kind, entry.side, entry.sign = rank, kind, side, sign
        last_price = last_size = 0
        if sign < 0 and book.depth[side] >= status.visible_depth:
            last = get_level(book, side, status.visible_depth - 1)
            last_price, last_size = last.price, last.size
        entry.last_price, entry.last_size = last_price, last_size
        status.entry_count += 1
        status.row_count += kind != SILENT
        status.volume += size * (kind == Kind.EXECUTE or kind == Kind.HIDDEN)


@inline
def _notify(exchange: Exchange, agent: int, op: int, order: int, price: int, size: int) -> None:
    """Queue a notice if `agent` subscribes. It has top priority, so it arrives before the book changes again."""
    if exchange.agents[agent].notified:
        notice = push_message(exchange, agent, -ALL)
        notice.op, notice.order, notice.price, notice.size = op, order, price, size


@inline
def _find_maker(exchange: Exchange, message: Record) -> int:
    """Return the index of the resting order that `message` trades with next, or NONE."""
    book, side = exchange.book, 1 - message.side
    target = message.order if message.op == Op.TAKE else NONE
    if message.is_historical and not exchange.status[0].has_agent_orders:
        return target
    if book.depth[side] == 0:
        return NONE
    best_level = get_level(book, side, 0)
    if is_better_price(side, message.price, best_level.price):
        return NONE
    maker: int = best_level.oldest
    if target != NONE and book.orders[target].size > 0 and book.orders[target].price == best_level.price:
        while maker != target and book.orders[maker].owner == BACKGROUND:
            maker = book.orders[maker].newer
    return maker
