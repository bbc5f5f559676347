"""The agents of a large order and of a flash crash. Each reschedules its own `trade` until it is done."""

from dataclasses import dataclass, field

from pulsecheck_core.errors import RunError
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.exchange.state import ALL, Op
from pulsecheck_core.market_data.tape import Side
from pulsecheck_core.simulators.scenarios.quoting import cancel_orders, get_touch, move_touch


@dataclass
class _SlicedTrader:
    """Trades on `side` at each `interval`, from `start` until before `end`, and at least once. In nanoseconds.

    Its agent joins at its first trade, so that strategies have the indices that they would have without it.
    """

    side: Side
    start: int
    end: int
    interval: int

    def _schedule_slice(self, market: Market) -> float:
        """Schedule the next call of `trade`, if any, and return the fraction of all slices that is due by now."""
        slice_count = max(1, -((self.start - self.end) // self.interval))
        due_count = min(slice_count, (market.now - self.start) // self.interval + 1)
        if due_count < slice_count:
            market.schedule(self.start + due_count * self.interval, self.trade)
        return due_count / slice_count

    def trade(self, market: Market) -> None:
        """Send the orders of one slice."""
        raise NotImplementedError


@dataclass
class OrderTrader(_SlicedTrader):
    """Sends equal market orders for `size` units in all. Each makes up what the earlier ones did not fill."""

    size: int
    agent: int | None = None

    def trade(self, market: Market) -> None:
        self.agent = self.agent or market.add_agent()
        filled = abs(int(market.exchange.agents["position"][self.agent]))
        if (size := round(self.size * self._schedule_slice(market)) - filled) > 0:
            market.send(self.agent, Op.TAKE, self.side, ALL if self.side == Side.BID else -ALL, size)


@dataclass
class CrashTrader(_SlicedTrader):
    """Moves the touch in equal steps, by the fraction `move` of its price in all, and cancels its quotes at `end`."""

    move: float
    agent: int | None = None
    initial_touch: tuple[int, int] = (0, 0)
    quote_size: int = 0
    quotes: list[int] = field(default_factory=list)

    def trade(self, market: Market) -> None:
        if self.agent is None:
            if (touch := get_touch(market)) is None:
                raise RunError("the flash crash has no price to start from: both sides of the book are empty")
            levels = (market.get_level(side, rank) for side in Side for rank in range(market.depth))
            self.agent, self.initial_touch = market.add_agent(), touch
            self.quote_size = max(1, sum(level[1] for level in levels if level) // 2)
        (bid, ask), tick, progress = self.initial_touch, market.instrument.tick, self._schedule_slice(market)
        shift = (1 - 2 * self.side) * tick * round(progress * self.move * abs(bid + ask) / 2 / tick)
        self.quotes = move_touch(
            market, self.agent, self.side, (bid + shift, ask + shift), self.quote_size, self.quotes
        )
        if progress == 1:
            market.schedule(max(self.end, market.now), self._cancel_quotes)

    def _cancel_quotes(self, market: Market) -> None:
        """A quote stays if it is all that its side has."""
        orders, _, depth = market.exchange.book
        cancel_orders(market, self.agent or 0, [index for index in self.quotes if depth[orders["side"][index]] > 1])
