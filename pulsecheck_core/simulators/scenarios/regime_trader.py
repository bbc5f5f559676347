"""The extra activity and volatility of a regime, for a simulator that has no state of its own for them."""

import math
from collections import deque
from functools import partial

import numpy as np

from pulsecheck_core.errors import InputError
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.exchange.state import Op
from pulsecheck_core.market_data.clock import MINUTE, SECOND
from pulsecheck_core.market_data.tape import Ints, Kind, Side
from pulsecheck_core.market_data.time_intervals import format_time
from pulsecheck_core.simulators.scenarios.quoting import cancel_orders, get_touch, move_touch

LOOKBACK = 10 * MINUTE
"""The duration before a regime from which the normal levels are measured."""
_RETURN_PERIOD = 10 * SECOND
_MAX_ORDERS = 4  # Few of its orders rest at once, so that it adds little depth.


class RegimeTrader:
    """An agent that repeats random events of the last LOOKBACK, and moves the touch along a random walk."""

    def __init__(self, market: Market) -> None:
        duration = min(LOOKBACK, market.now - market.start)
        rows = market.get_rows_after(market.now - duration)
        rows = rows[rows["kind"] <= Kind.EXECUTE]
        if duration < MINUTE or len(rows) == 0:
            raise InputError(
                f"A regime at {format_time(market.now)} has under a minute of trading before it, from which to measure "
                "this simulator's normal activity and volatility. Start it later."
            )
        self.activity = self.volatility = 1.0
        self._agent, self._events = market.add_agent(), rows[["kind", "side", "rank", "size"]].copy()
        self._event_rate, self._quote_size = len(rows) * SECOND / duration, int(np.median(rows["size"]))
        times = np.arange(market.now - duration, market.now + 1, _RETURN_PERIOD)
        self._variance_rate = _compute_mid_variance(market, times) * SECOND / _RETURN_PERIOD
        self._orders, self._quotes, self._pending_ticks = deque[int](), deque[int](), 0.0

    def trade_for_second(self, market: Market) -> None:
        """Schedule the extra events of the next second and move the touch; or, in a normal regime, leave."""
        if self.activity == self.volatility == 1:
            cancel_orders(market, self._agent, [*self._orders, *self._quotes])
            del market.action_state["regime_trader"]
            return
        rng = np.random.default_rng([market.seed, market.now - market.start])
        self._pending_ticks += rng.normal() * math.sqrt((self.volatility**2 - 1) * self._variance_rate)
        for event in rng.choice(self._events, rng.poisson((self.activity - 1) * self._event_rate)).tolist():
            market.schedule(market.now + int(rng.integers(SECOND)), partial(self._repeat_event, *event))
        if (ticks := round(self._pending_ticks)) and (touch := get_touch(market)):
            self._pending_ticks -= ticks
            bid, ask = (price + ticks * market.instrument.tick for price in touch)
            if bid > 0 or touch[0] <= 0:
                replaced = [self._quotes.popleft() for _ in range(len(self._quotes) - _MAX_ORDERS)]
                side = Side.BID if ticks > 0 else Side.ASK
                self._quotes += move_touch(market, self._agent, side, (bid, ask), self._quote_size, replaced)
        market.schedule(market.now + SECOND, self.trade_for_second)

    def _repeat_event(self, kind: int, side: int, rank: int, size: int, market: Market) -> None:
        if kind == Kind.EXECUTE:
            if (level := market.get_level(side, 0)) and market.get_level(side, 1):
                market.send(self._agent, Op.TAKE, 1 - side, level[0], size)
        elif len(self._orders) >= _MAX_ORDERS:
            cancel_orders(market, self._agent, [self._orders.popleft()])
        elif level := market.get_level(side, rank) or market.get_level(side, 0):
            self._orders.append(market.send(self._agent, Op.LIMIT, side, level[0], size))


def set_extra_flow(market: Market, *, activity: float, volatility: float) -> None:
    """Have a RegimeTrader raise the event rate and the volatility of `market` by these multipliers."""
    if min(activity, volatility) < 1:
        raise InputError(
            f"This simulator cannot lower its activity or volatility, and was given activity={activity:g} and "
            f"volatility={volatility:g}. Use values of at least 1, or a simulator that defines set_regime."
        )
    if "regime_trader" not in market.action_state:
        if activity == volatility == 1:
            return
        market.action_state["regime_trader"] = RegimeTrader(market)
        market.schedule(market.now, market.action_state["regime_trader"].trade_for_second)
    trader = market.action_state["regime_trader"]
    trader.activity, trader.volatility = activity, volatility


def _compute_mid_variance(market: Market, times: Ints) -> float:
    """Return the mean squared change of the mid between consecutive `times`, in ticks."""
    tape = market.build_tape()
    quoted = np.flatnonzero(tape.compute_quoted_mask())
    if len(quoted) == 0:
        return 0.0
    rows = quoted[np.maximum(np.searchsorted(tape.time[quoted], times, "right") - 1, 0)]
    return float(np.mean(np.diff(tape.prices[:, 0, rows].mean(axis=0) / market.instrument.tick) ** 2))
