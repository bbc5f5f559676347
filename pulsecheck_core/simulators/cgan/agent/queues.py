"""Searches of the book for the world agent's own orders. It cannot cancel those of other agents."""

from pulsecheck_core.exchange.book import NONE, Book, get_level
from pulsecheck_core.exchange.state import BACKGROUND
from pulsecheck_core.jit import inline
from pulsecheck_core.simulators.cgan.agent.layout import HIDDEN_LEVELS


@inline
def can_cancel(book: Book, side: int, depth: int) -> bool:
    """Return whether the world agent has an order within `depth` levels on `side`."""
    rank, visible_depth = 0, min(book.depth[side], depth)
    while rank < visible_depth and find_background_order(book, get_level(book, side, rank).newest) == NONE:
        rank += 1
    return bool(rank < visible_depth)


@inline
def find_background_order(book: Book, index: int) -> int:
    """Return `index`, or that of the next older order in its queue, if it is the world agent's; or else NONE."""
    while index != NONE and book.orders[index].owner != BACKGROUND:
        index = book.orders[index].older
    return index


@inline
def skip_background_orders(book: Book, index: int, count: int) -> int:
    """Return the world agent's order that is `count` older than the first of its orders from `index`, or NONE."""
    index = find_background_order(book, index)
    while index != NONE and count > 0:
        index, count = find_background_order(book, book.orders[index].older), count - 1
    return index


@inline
def count_background_orders(book: Book, index: int, max_count: int) -> int:
    """Return the number of the world agent's orders from `index` to the front of its queue, up to `max_count`."""
    count = 0
    while index != NONE and count < max_count:
        count, index = count + 1, find_background_order(book, book.orders[index].older)
    return count


@inline
def find_hidden_level(book: Book, side: int, visible_depth: int, hidden_rank: int, max_distance: int) -> int:
    """Return the rank of the hidden level with the world agent's orders that follows `hidden_rank` others.

    Return NONE if there is none within `max_distance` of the last visible price.
    """
    if hidden_rank < HIDDEN_LEVELS:
        for rank in range(visible_depth, book.depth[side]):
            if abs(get_level(book, side, rank).price - get_level(book, side, visible_depth - 1).price) > max_distance:
                break
            if find_background_order(book, get_level(book, side, rank).newest) != NONE:
                if hidden_rank == 0:
                    return rank
                hidden_rank -= 1
    return NONE
