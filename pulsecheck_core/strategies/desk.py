"""All that a strategy can see and do. It converts the exchange's integers to currency, shares and seconds."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from pulsecheck_core.errors import InputError
from pulsecheck_core.exchange.book import NONE
from pulsecheck_core.exchange.log import SILENT
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.exchange.state import ALL, Op
from pulsecheck_core.market_data.clock import DAY, SECOND, Time, convert_to_nanoseconds
from pulsecheck_core.market_data.tape import Kind, Side
from pulsecheck_core.strategies.fees import Fees
from pulsecheck_core.strategies.orders import SIGN, Direction, Fill, Level, Order, Trade

_BID, _ASK = Side.BID.value, Side.ASK.value
_MAX_INTEGER = 2**53  # Above it a float cannot hold every integer, and sums of sizes could overflow the book.
_NEVER = 2**62
_NO_FEES = Fees()


@dataclass(slots=True)
class _PendingOrder:
    """A pending order, as the exchange knows it."""

    order: Order
    index: int
    filled: int
    remaining: int


class Desk:
    """A strategy's interface to one market. It shows the market as it stands now, and nothing later."""

    def __init__(self, market: Market, latency: float, seed: int, fees: Fees | None = None) -> None:
        if not isinstance(latency, int | float) or not 0 <= latency <= DAY / SECOND:
            raise InputError(f"A strategy's latency is in seconds, from 0 to a day, and not {latency!r}.")
        self._market, self._agent = market, market.add_agent(round(latency * SECOND), notified=True)
        self._size_scale: int = 10**market.instrument.size_decimals
        self._price_scale: int = 10**market.instrument.price_decimals
        self._position = self._cash = self._order_count = 0
        self._pending: dict[Order, _PendingOrder] = {}
        self._resting: dict[int, _PendingOrder] = {}
        self._immediate: deque[_PendingOrder] = deque()  # They arrive in the order sent, so need no index.
        self._timer_times: set[int] = set()
        self._periodic_time, self._period, self._periodic_end = _NEVER, 0, _NEVER
        self._fee_schedule = fees or _NO_FEES
        self.fees = 0.0
        """Fees paid less rebates received."""
        self.fills: list[Fill] = []
        """All of this strategy's trades, oldest first."""
        self.random = np.random.default_rng([seed, 1000, self._agent])
        """Its own stream, fixed by the run's seed."""
        self.tick: float = market.instrument.tick / self._price_scale
        self.symbol = market.instrument.symbol

    # The market

    @property
    def now(self) -> float:
        """Seconds after midnight of the trading date."""
        return self._market.now / SECOND

    @property
    def bid(self) -> float | None:
        """The best bid, or None while there is none."""
        level = self._market.get_level(_BID, 0)
        return None if level is None else level[0] / self._price_scale

    @property
    def ask(self) -> float | None:
        """The best ask, or None while there is none."""
        level = self._market.get_level(_ASK, 0)
        return None if level is None else level[0] / self._price_scale

    @property
    def mid(self) -> float | None:
        """Halfway between them, or None while either is missing."""
        bid, ask = self._market.get_level(_BID, 0), self._market.get_level(_ASK, 0)
        return None if bid is None or ask is None else (bid[0] + ask[0]) / (2 * self._price_scale)

    @property
    def bids(self) -> list[Level]:
        """Best first, as deep as the tape, and with the strategy's own orders."""
        return self._get_levels(_BID)

    @property
    def asks(self) -> list[Level]:
        """As `bids`."""
        return self._get_levels(_ASK)

    @property
    def volume(self) -> float:
        """All that has traded today, hidden executions and the strategy's own included."""
        return self._to_shares(self._market.volume)

    @property
    def is_halted(self) -> bool:
        """Whether a scenario has halted trading. New orders are then dropped, and cancels are applied."""
        return self._market.is_halted

    def trades(self, seconds: float) -> list[Trade]:
        """The trades of the last `seconds`, oldest first."""
        rows = self._market.get_rows_after(self._market.now - _convert_duration(seconds))
        trades = rows[(rows["kind"] == Kind.EXECUTE.value) | (rows["kind"] == Kind.HIDDEN.value)]
        return [
            Trade(
                time / SECOND,
                price / self._price_scale,
                self._to_shares(size),
                None if kind == Kind.HIDDEN else "sell" if side == _BID else "buy",
            )
            for time, price, size, kind, side in trades[["time", "price", "size", "kind", "side"]].tolist()
        ]

    # The account

    @property
    def position(self) -> float:
        """Shares bought less shares sold."""
        return self._to_shares(self._position)

    @property
    def cash(self) -> float:
        """Received less paid, fees included. It starts at 0."""
        return self._cash / (self._price_scale * self._size_scale) - self.fees

    @property
    def profit(self) -> float:
        """Cash, and the position valued at the mid; with no mid, at the one quote left or else the last fill."""
        marks = (self.mid, self.bid, self.ask, self.fills[-1].price if self.fills else 0)
        return self.cash + self.position * next(mark for mark in marks if mark is not None)

    @property
    def pending(self) -> list[Order]:
        """The orders that may still trade, resting or on their way, oldest first."""
        return list(self._pending)

    # Orders

    def buy(self, size: float, price: float | None = None, *, rest: bool = True) -> Order:
        """See `order`."""
        return self.order("buy", size, price, rest=rest)

    def sell(self, size: float, price: float | None = None, *, rest: bool = True) -> Order:
        """See `order`."""
        return self.order("sell", size, price, rest=rest)

    def order(self, side: Direction, size: float, price: float | None = None, *, rest: bool = True) -> Order:
        """Send a market order, or with a price a limit order; one that may not `rest` is immediate-or-cancel.

        The size is rounded down to what can be traded, and nothing is sent if that is 0. A price between ticks is
        rounded down to buy and up to sell. What a market order cannot find is dropped.
        """
        if side not in SIGN:
            raise ValueError(f'An order\'s side is "buy" or "sell", not {side!r}.')
        units, sign = self._to_size_units(size), SIGN[side]
        limit = sign * ALL if price is None else self._round_to_tick(price, sign)
        order = Order(self._order_count, side, None if price is None else limit / self._price_scale, 0, 0, 0)
        self._order_count += 1
        if units:
            order.size = order.remaining = self._to_shares(units)
            op = Op.LIMIT if rest and price is not None else Op.TAKE
            index = self._market.send(self._agent, op, _BID if sign > 0 else _ASK, limit, units)
            pending_order = self._pending[order] = _PendingOrder(order, index, 0, units)
            if index == NONE:
                self._immediate.append(pending_order)
            else:
                self._resting[index] = pending_order
        return order

    def cancel(self, order: Order, size: float | None = None) -> None:
        """Cancel an order, or `size` of it, which keeps its priority. It can still fill until this arrives."""
        if not isinstance(order, Order):
            raise TypeError(f"cancel takes the Order that buy or sell returned, not {order!r}.")
        pending_order, units = self._pending.get(order), ALL if size is None else self._to_size_units(size)
        if pending_order and pending_order.index != NONE and units:
            self._market.send(self._agent, Op.CANCEL, size=units, order=pending_order.index)

    def cancel_all(self) -> None:
        """Cancel every pending order."""
        for order in self._pending:
            self.cancel(order)

    # Timers

    def seconds(self, time: Time) -> float:
        """A time of day in the same terms as `now`."""
        return self._to_nanoseconds(time) / SECOND

    def wake_at(self, time: Time) -> None:
        """Be woken once at this time; at once if it has passed. Timers that fall together make one call."""
        self._set_timer(self._to_nanoseconds(time))

    def wake_in(self, seconds: float) -> None:
        """Be woken once, after `seconds`."""
        self._set_timer(self._market.now + _convert_duration(seconds))

    def wake_every(self, seconds: float | None, start: Time | None = None, end: Time | None = None) -> None:
        """Be woken at `start` (or now) and at this interval, until before `end`. A later call replaces this one.

        None stops it.
        """
        self._periodic_time = _NEVER
        if seconds is not None:
            self._period, now = _convert_duration(seconds), self._market.now
            if self._period == 0:
                raise ValueError("wake_every needs an interval above 0.")
            first = now if start is None else self._to_nanoseconds(start)
            self._periodic_end = _NEVER if end is None else self._to_nanoseconds(end) - 1
            self._schedule_periodic(max(first, now + (first - now) % self._period))

    # For the session

    def _consume_timers(self) -> bool:
        """Return whether a timer is due now. The periodic timer is rescheduled."""
        now = self._market.now
        due = now in self._timer_times
        if due:
            self._timer_times.remove(now)
        if now != self._periodic_time:
            return due
        self._schedule_periodic(now + self._period)
        return True

    def _apply_notice(self, op: int, index: int, price: int, size: int) -> Fill | None:
        """Apply one of the exchange's notices to the account, and return its fill, if it is one."""
        pending_order = self._immediate[0] if index == NONE else self._resting[index]
        order = pending_order.order
        pending_order.remaining -= size
        order.remaining = self._to_shares(pending_order.remaining)
        if pending_order.remaining == 0:
            del self._pending[order]
            self._immediate.popleft() if index == NONE else self._resting.pop(index)
        if op == Op.DROPPED:
            return None
        pending_order.filled += size
        order.filled = self._to_shares(pending_order.filled)
        self._position += SIGN[order.side] * size
        self._cash -= SIGN[order.side] * size * price
        self.fills.append(fill := self._create_fill(order, price, size))
        self.fees += fill.fee
        return fill

    def _create_fill(self, order: Order, price: int, size: int) -> Fill:
        """A notice follows its whole message. So the last row is a trade, or the add of the aggressor's remainder."""
        log, index = self._market.log, -1
        while log["kind"].item(index) == SILENT:
            index -= 1
        has_rested = log["kind"].item(index) == Kind.ADD.value
        aggressor_side = log["side"].item(index) if has_rested else 1 - log["side"].item(index)
        is_maker = (aggressor_side == _BID) != (order.side == "buy")
        quote = self._market.get_level(aggressor_side, has_rested)
        fill_price, shares = price / self._price_scale, self._to_shares(size)
        fee = self._fee_schedule.compute_fee(fill_price, shares, is_maker=is_maker)
        mid = None if quote is None else (price + quote[0]) / (2 * self._price_scale)
        return Fill(self.now, order, fill_price, shares, is_maker, fee, mid)

    def _set_timer(self, time: int) -> None:
        self._timer_times.add(max(time, self._market.now))
        self._market.wake_at(self._agent, time)

    def _schedule_periodic(self, time: int) -> None:
        self._periodic_time = time if time <= self._periodic_end else _NEVER
        if time <= self._periodic_end:
            self._market.wake_at(self._agent, time)

    def _to_nanoseconds(self, time: Time) -> int:
        return convert_to_nanoseconds(time, self._market.start)

    def _get_levels(self, side: int) -> list[Level]:
        levels: list[Level] = []
        while level := self._market.get_level(side, len(levels)):
            levels.append(Level(level[0] / self._price_scale, self._to_shares(level[1])))
        return levels

    def _to_shares(self, units: int) -> float:
        return units if self._size_scale == 1 else units / self._size_scale

    def _to_size_units(self, size: float) -> int:
        if not 0 <= size <= _MAX_INTEGER / self._size_scale:
            raise ValueError(f"An order's size is from 0 to {_MAX_INTEGER / self._size_scale:g} shares, not {size!r}.")
        return _round_down(float(size) * self._size_scale)

    def _round_to_tick(self, price: float, sign: int) -> int:
        if not abs(price) <= _MAX_INTEGER / self._price_scale:
            raise ValueError(
                f"An order's price is a number within ±{_MAX_INTEGER / self._price_scale:g}, not {price!r}."
            )
        tick, quote = self._market.instrument.tick, self._market.get_level(_BID, 0) or self._market.get_level(_ASK, 0)
        origin = quote[0] % tick if quote else 0
        return origin + sign * tick * _round_down(sign * (float(price) * self._price_scale - origin) / tick)


def _convert_duration(seconds: float) -> int:
    if not 0 <= seconds < 1e9:
        raise ValueError(f"A duration is in seconds, from 0, and not {seconds!r}.")
    return round(seconds * SECOND)


def _round_down(value: float) -> int:
    """Round down, but not for the error of float arithmetic: 0.29 × 100 is 29."""
    nearest = round(value)
    return nearest if math.isclose(value, nearest, rel_tol=1e-13, abs_tol=1e-9) else math.floor(value)
