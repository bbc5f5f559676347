"""Compiles history into exchange messages that reproduce it.

A depth-limited file is incomplete: orders rest before it begins, and levels change beyond its depth. So a shadow book
tracks the messages. Before each event, it is reconciled with the book that must have preceded the event, by REVEAL and
WITHDRAW messages, which write no row.
"""

from typing import NamedTuple

import numpy as np

from pulsecheck_core.exchange.book import (
    NONE,
    Book,
    Record,
    Records,
    create_book,
    find_rank,
    get_level,
    insert_order,
    is_better_price,
    subtract_size,
)
from pulsecheck_core.exchange.state import BACKGROUND, MESSAGE, Op
from pulsecheck_core.jit import kernel
from pulsecheck_core.market_data.tape import Ints, Kind, Packed, Tape

_EVENT = np.dtype([(name, np.int64) for name in ("time", "kind", "side", "order_id", "key", "price", "size")])
_CURSOR = np.dtype([(name, np.int64) for name in ("row", "time", "message_count", "order_count", "first_order_id")])


class _Compiler(NamedTuple):
    book: Book
    script: Records
    cursor: Records
    order_by_key: Ints
    """For each id's key, the index of the order that it was last added as."""
    last_row: Ints
    """For each order, the last row that refers to it. After that row it can substitute for unknown orders."""


def build_opening_script(prices: Packed, sizes: Packed, time: int) -> Records:
    """Return messages at `time` that reveal one order for each level of `prices` and `sizes`, indexed [side, level]."""
    sides, levels = np.nonzero(sizes > 0)
    script = np.zeros(len(sides), MESSAGE)
    script["time"], script["op"], script["side"] = time, Op.REVEAL, sides
    script["price"], script["size"] = prices[sides, levels], sizes[sides, levels]
    script["order"] = np.arange(len(script))
    script["order_id"] = script["order"] + 1
    return script


def build_history_script(history: Tape) -> Records:
    """Return messages that reproduce `history` if no agent trades."""
    assert history.events is not None
    source = history.events
    events = np.empty(len(history), _EVENT)
    events["time"] = np.maximum.accumulate(history.time)
    events["kind"], events["side"], events["order_id"] = source.kind, source.side, source.order_id
    events["price"], events["size"] = source.price, source.size
    ids, events["key"] = np.unique(source.order_id, return_inverse=True)
    last_row = np.zeros(len(ids), np.int64)
    np.maximum.at(last_row, events["key"], np.arange(len(events)))
    capacity = 2 * len(events)
    while True:
        capacity += capacity // 2 + 1024
        cursor = np.zeros(1, _CURSOR)
        cursor["first_order_id"] = source.order_id.max(initial=0) + 1
        compiler = _Compiler(
            create_book(capacity, capacity),
            np.zeros(capacity, MESSAGE),
            cursor,
            np.full(len(ids), NONE),
            np.full(capacity, NONE),
        )
        try:
            _compile_events(
                compiler, events, last_row, np.ascontiguousarray(history.prices), np.ascontiguousarray(history.sizes)
            )
        except OverflowError:
            continue
        return compiler.script[: cursor["message_count"][0]].copy()


@kernel(allocates=False)
def _compile_events(compiler: _Compiler, events: Records, last_row: Ints, prices: Packed, sizes: Packed) -> None:
    cursor = compiler.cursor[0]
    for row in range(len(events)):
        event = events[row]
        cursor.row, cursor.time = row, event.time
        change = _compute_size_change(event, prices[event.side, :, row], sizes[event.side, :, row])
        for side in range(2):
            _reconcile_side(
                compiler, side, prices[side, :, row], sizes[side, :, row], event.price, change * (side == event.side)
            )
        if change > 0:
            message = _emit_add(compiler, Op.LIMIT.value, event.side, event.price, event.size)
            compiler.order_by_key[event.key], compiler.last_row[message.order] = message.order, last_row[event.key]
        elif change < 0:
            order = _resolve_order(compiler, event)
            message = _emit_removal(compiler, Op.CANCEL.value, order, event.size)
            if event.kind == Kind.EXECUTE:
                message.op, message.side = Op.TAKE.value, 1 - event.side
        else:
            message = _emit_message(compiler, Op.PRINT.value, event.side, event.price, event.size, NONE)
        message.kind, message.order_id = event.kind, event.order_id


@kernel(allocates=False)
def _compute_size_change(event: Record, prices: Packed, sizes: Packed) -> int:
    """Return the change in size at `event`'s price, or 0 if the resulting `prices` and `sizes` contradict it."""
    size: int = event.size
    if (
        event.kind >= Kind.HIDDEN
        or size <= 0
        or (sizes[-1] > 0 and is_better_price(event.side, prices[-1], event.price))
    ):
        return 0
    if event.kind != Kind.ADD:
        return -size
    for level in range(len(prices)):
        if prices[level] == event.price and sizes[level] >= size:
            return size
    return 0


@kernel(allocates=False)
def _reconcile_side(compiler: _Compiler, side: int, prices: Packed, sizes: Packed, price: int, change: int) -> None:
    """Set `side` of the shadow book so that a size `change` at `price` results in `prices` and `sizes`."""
    book = compiler.book
    if change < 0:
        visible_size = 0
        for level in range(len(prices)):
            visible_size += sizes[level] * (prices[level] == price)
        _resize_level(compiler, side, price, visible_size - change)
    rank = 0
    for level in range(len(prices)):
        while rank < book.depth[side]:  # Remove better shadow levels that history does not show.
            shadow_price = get_level(book, side, rank).price
            if sizes[level] > 0 and not is_better_price(side, shadow_price, prices[level]):
                break
            if change < 0 and shadow_price == price:
                rank += 1
            else:
                _resize_level(compiler, side, shadow_price, 0)
        if sizes[level] <= 0:
            break
        target_size = sizes[level] - change * (prices[level] == price)
        has_level = rank < book.depth[side] and get_level(book, side, rank).price == prices[level]
        if not has_level or get_level(book, side, rank).size != target_size:
            _resize_level(compiler, side, prices[level], target_size)
        rank += target_size > 0


@kernel(allocates=False)
def _resize_level(compiler: _Compiler, side: int, price: int, target_size: int) -> None:
    """Reveal or withdraw until `price` has `target_size`. Unreferenced orders are withdrawn first, newest first."""
    book = compiler.book
    for any_order in (False, True):
        rank = find_rank(book, side, price)
        excess, order = -target_size, NONE
        if rank < book.depth[side] and get_level(book, side, rank).price == price:
            excess, order = get_level(book, side, rank).size - target_size, get_level(book, side, rank).newest
        if excess < 0:
            _emit_add(compiler, Op.REVEAL.value, side, price, -excess)
        while excess > 0 and order != NONE:
            if any_order or compiler.last_row[order] < compiler.cursor[0].row:
                excess -= _emit_removal(compiler, Op.WITHDRAW.value, order, min(excess, book.orders[order].size)).size
            order = book.orders[order].older


@kernel(allocates=False)
def _resolve_order(compiler: _Compiler, event: Record) -> int:
    """Return the order that a cancel or execution reduces: the one that `event` refers to, or else a substitute."""
    book = compiler.book
    order: int = compiler.order_by_key[event.key]
    if order != NONE:
        referenced = book.orders[order]
        if referenced.size >= event.size and referenced.price == event.price and referenced.side == event.side:
            return order
    level = get_level(book, event.side, find_rank(book, event.side, event.price))
    order = int(level.oldest)
    while order != NONE:
        if book.orders[order].size >= event.size and compiler.last_row[order] < compiler.cursor[0].row:
            return order
        order = int(book.orders[order].newer)
    _resize_level(compiler, event.side, event.price, level.size - event.size)
    return int(_emit_add(compiler, Op.REVEAL.value, event.side, event.price, event.size).order)


@kernel(allocates=False)
def _emit_add(compiler: _Compiler, op: int, side: int, price: int, size: int) -> Record:
    cursor = compiler.cursor[0]
    message = _emit_message(compiler, op, side, price, size, cursor.order_count)
    insert_order(compiler.book, message.order, BACKGROUND, message.side, price, size, message.order_id)
    cursor.order_count += 1
    return message


@kernel(allocates=False)
def _emit_removal(compiler: _Compiler, op: int, index: int, size: int) -> Record:
    order = compiler.book.orders[index]
    subtract_size(compiler.book, index, size)
    return _emit_message(compiler, op, order.side, order.price, size, index)


@kernel(allocates=False)
def _emit_message(compiler: _Compiler, op: int, side: int, price: int, size: int, order: int) -> Record:
    cursor = compiler.cursor[0]
    if cursor.message_count == len(compiler.script):
        raise OverflowError
    message = compiler.script[cursor.message_count]
    cursor.message_count += 1
    message.time, message.op, message.side, message.price, message.size = cursor.time, op, side, price, size
    message.order, message.order_id, message.is_historical = order, cursor.first_order_id + order, True
    return message
