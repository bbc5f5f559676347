"""Scales the resting size of a market's simulator. The orders of strategies are never changed."""

from collections.abc import Hashable

import numpy as np

from pulsecheck_core.exchange.market import Market
from pulsecheck_core.exchange.state import Op


def scale_liquidity(market: Market, key: Hashable, bid_scale: float, ask_scale: float) -> None:
    """Multiply the size of each order that the simulator rests, until the next call with `key`.

    The scales of different keys multiply. If their product falls, the orders that already rest are cancelled in
    proportion. An order keeps at least one size unit.
    """
    scales, status = market.action_state.setdefault("size_scales", {}), market.exchange.status[0]
    previous = np.prod([(1.0, 1.0), *scales.values()], axis=0)
    scales[key] = bid_scale, ask_scale
    current = np.prod(list(scales.values()), axis=0)
    if (current == previous).all():
        return
    status["size_scales"], status["scaled_agent_count"] = current, market.simulator_agent_count * (current != 1).any()
    status["has_agent_orders"] = True  # History's messages no longer fit the book, so they must be matched.
    ratios = np.divide(current, previous, out=np.ones(2), where=current < previous)
    orders = market.exchange.book.orders[: status["order_count"]]
    excess = orders["size"] - np.maximum(1, np.floor(orders["size"] * ratios[orders["side"]] + 0.5)).astype(np.int64)
    for index in np.flatnonzero((excess > 0) & (orders["owner"] < market.simulator_agent_count)).tolist():
        market.send(int(orders["owner"][index]), Op.CANCEL, size=int(excess[index]), order=index)
