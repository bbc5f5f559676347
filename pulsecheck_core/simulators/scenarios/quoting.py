"""Moves the best quotes of a market, with ordinary orders."""

from collections.abc import Iterable

from pulsecheck_core.exchange.market import Market
from pulsecheck_core.exchange.state import ALL, Op
from pulsecheck_core.market_data.tape import Side

_SWEEP_SIZE = 2**53


def get_touch(market: Market) -> tuple[int, int] | None:
    """Return the best bid and ask, with an empty side one tick from the other; or None if both are empty."""
    bid, ask = (market.get_level(side, 0) for side in Side)
    if bid:
        return bid[0], ask[0] if ask else bid[0] + market.instrument.tick
    return ask and (ask[0] - market.instrument.tick, ask[0])


def cancel_orders(market: Market, agent: int, orders: Iterable[int]) -> None:
    """Cancel what is left of each of `agent`'s `orders`."""
    for order in orders:
        market.send(agent, Op.CANCEL, size=ALL, order=order)


def move_touch(
    market: Market, agent: int, side: Side, touch: tuple[int, int], size: int, replaced: Iterable[int] = ()
) -> list[int]:
    """Have `agent` trade on `side` until the opposite side's best price is that in `touch`, a bid and an ask.

    It cancels its `replaced` orders, and rests `size` at both prices, so that neither side is ever empty. It never
    improves the opposite side. Return the indices of its new orders.
    """
    opposite, sign, orders = 1 - side, 1 - 2 * side, []
    best = market.get_level(opposite, 0)
    if best is None or sign * best[0] <= sign * touch[opposite]:
        orders.append(market.send(agent, Op.LIMIT, opposite, touch[opposite], size))
    cancel_orders(market, agent, replaced)
    market.send(agent, Op.TAKE, side, touch[opposite] - sign * market.instrument.tick, _SWEEP_SIZE)
    return [*orders, market.send(agent, Op.LIMIT, side, touch[side], size)]
