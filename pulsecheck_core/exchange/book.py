"""The full order book: a FIFO queue of orders at each price, with an unbounded price range."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsecheck_core.jit import inline
from pulsecheck_core.market_data.tape import Ints, Side

Records = NDArray[Any]
Record = Any

NONE = -1

ORDER = np.dtype(
    [
        ("price", np.int64),
        ("size", np.int64),  # Remaining size: 0 before arrival and after removal.
        ("order_id", np.int64),  # Its id on the tape.
        ("arrival_time", np.int64),  # -ALL for a revealed order.
        ("sequence", np.int64),  # Position in the order of arrival.
        ("older", np.int32),  # In a free slot, the next free slot.
        ("newer", np.int32),
        ("owner", np.int32),
        ("side", np.int8),
    ],
    align=True,
)
LEVEL = np.dtype([("price", np.int64), ("size", np.int64), ("oldest", np.int32), ("newest", np.int32)], align=True)


class Book(NamedTuple):
    """An order is identified by its index in `orders`. `send` never reuses one, so a late cancel finds size 0."""

    orders: Records
    levels: Records
    """Indexed [side, position], with the best price last: most changes are near it, and so move few entries."""
    depth: Ints
    """The number of levels in use on each side."""


def create_book(order_capacity: int, level_capacity: int) -> Book:
    """Return an empty book for up to `order_capacity` orders, and `level_capacity` levels on each side."""
    return Book(
        np.zeros(order_capacity, ORDER), np.zeros((len(Side), level_capacity), LEVEL), np.zeros(len(Side), np.int64)
    )


@inline
def is_better_price(side: int, price: int, other_price: int) -> bool:
    """Return whether `price` is strictly nearer the opposite side than `other_price`."""
    return price > other_price if side == Side.BID else price < other_price


@inline
def get_level(book: Book, side: int, rank: int) -> Record:
    """Return the level at `rank`, where 0 is the best. Requires rank < book.depth[side]."""
    return book.levels[side, book.depth[side] - 1 - rank]


@inline
def find_rank(book: Book, side: int, price: int) -> int:
    """Return the number of levels that are better than `price`, by exponential search from the best."""
    low, high = 0, 1
    while high <= book.depth[side] and is_better_price(side, get_level(book, side, high - 1).price, price):
        low, high = high, 2 * high + 1
    high = min(high - 1, book.depth[side])
    while low < high:
        middle = (low + high) // 2
        if is_better_price(side, get_level(book, side, middle).price, price):
            low = middle + 1
        else:
            high = middle
    return low


@inline
def insert_order(book: Book, index: int, owner: int, side: int, price: int, size: int, order_id: int) -> int:
    """Append order `index` to the queue at `price`, and return that level's rank."""
    rank = find_rank(book, side, price)
    level_count = book.depth[side]
    if rank == level_count or get_level(book, side, rank).price != price:
        for position in range(level_count, level_count - rank, -1):
            _copy_level(book.levels[side, position], book.levels[side, position - 1])
        book.depth[side] += 1
        new_level = get_level(book, side, rank)
        new_level.price, new_level.size, new_level.oldest, new_level.newest = price, 0, index, NONE
    level = get_level(book, side, rank)
    order = book.orders[index]
    order.owner, order.side, order.price, order.size, order.order_id = owner, side, price, size, order_id
    order.older, order.newer = level.newest, NONE
    if level.newest != NONE:
        book.orders[level.newest].newer = index
    level.newest = index
    level.size += size
    return rank


@inline
def subtract_size(book: Book, index: int, size: int) -> int:
    """Subtract `size` from order `index`, which keeps its priority. Return the rank that its level had."""
    order = book.orders[index]
    side = order.side
    rank = find_rank(book, side, order.price)
    level = get_level(book, side, rank)
    order.size -= size
    level.size -= size
    if level.size == 0:
        book.depth[side] -= 1
        for position in range(book.depth[side] - rank, book.depth[side]):
            _copy_level(book.levels[side, position], book.levels[side, position + 1])
    elif order.size == 0:
        if order.older == NONE:
            level.oldest = order.newer
        else:
            book.orders[order.older].newer = order.newer
        if order.newer == NONE:
            level.newest = order.older
        else:
            book.orders[order.newer].older = order.older
    return rank


@inline
def _copy_level(destination: Record, source: Record) -> None:
    """Copy field by field, since a GPU assigns a whole record byte by byte."""
    destination.price, destination.size = source.price, source.size
    destination.oldest, destination.newest = source.oldest, source.newest
