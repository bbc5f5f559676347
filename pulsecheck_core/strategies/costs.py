"""The price at which an unfilled remainder could be traded."""

from contextlib import suppress

import numpy as np

from pulsecheck_core.errors import RunError
from pulsecheck_core.exchange.state import ALL, Op
from pulsecheck_core.market_data.tape import Kind, Side
from pulsecheck_core.strategies.desk import Desk
from pulsecheck_core.strategies.orders import SIGN, Direction, Level


def compute_completion_price(desk: Desk, side: Direction, size: float) -> float:
    """Return the average price, in currency and before fees, at which `desk` could trade `size` > 0 shares right now.

    A market order sweeps a fork of the market, so it also reaches the levels beyond the visible depth, and the market
    itself is unchanged. What exceeds the whole book is priced as if the book continued at its mean size per tick. An
    empty side continues from the last trade, at the mean size per tick of the opposite side.

    Raises:
        RunError: Both sides of the book are empty.
    """
    sign, levels = SIGN[side], _sweep_fork(desk, side, size)
    value, excess = sum(level.price * level.size for level in levels), size - sum(level.size for level in levels)
    if excess > 1e-9 * size:
        if not (reference := levels or desk.bids or desk.asks):
            raise RunError(f"{size:g} unfilled shares have no price: both sides of the book are empty")
        price_range = abs(reference[-1].price - reference[0].price) + desk.tick
        distance = (desk.tick + excess * price_range / sum(level.size for level in reference)) / 2
        last_price = levels[-1].price if levels else _find_last_price(desk, sign, reference[0].price)
        price = last_price + sign * distance
        value += excess * (max(price, 0) if last_price > 0 else price)
    return value / size


def _sweep_fork(desk: Desk, side: Direction, size: float) -> list[Level]:
    """Return the fills of a market order in a fork that has no messages in flight and no orders of `desk`."""
    market, levels = desk._market.fork(), list[Level]()
    market.exchange.status["queued_count"] = market.exchange.status["is_busy"] = 0
    market.exchange.status["is_halted"], market.actions = False, []  # In a halt, the price is that on resumption.
    market.exchange.agents["latency"][desk._agent] = 0
    for index in desk._resting:
        market.send(desk._agent, Op.CANCEL, size=ALL, order=index)
    agent = market.add_agent(notified=True)
    if units := desk._to_size_units(size):
        market.send(agent, Op.TAKE, Side.BID if side == "buy" else Side.ASK, SIGN[side] * ALL, units)
    with suppress(RunError):  # A world agent stops at a runaway price. The fills up to there stand.
        while (woken_agent := market.run(market.now)) is not None:
            notice = market.exchange.working[0]
            if woken_agent == agent and notice["op"] == Op.FILLED:
                levels.append(Level(int(notice["price"]) / desk._price_scale, desk._to_shares(int(notice["size"]))))
    return levels


def _find_last_price(desk: Desk, sign: int, quote: float) -> float:
    """Return the worse of `quote` and the last trade's price, for an order whose side has `sign`."""
    log = desk._market.log
    prices = log["price"][np.flatnonzero(log["kind"] == Kind.EXECUTE.value)[-1:]] / desk._price_scale
    return sign * max([sign * quote, *(sign * prices).tolist()])
