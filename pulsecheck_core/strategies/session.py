"""Dispatches one market's wake-ups and fills to its strategies."""

import traceback

from pulsecheck_core.errors import RunError
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.exchange.state import MESSAGE, Op
from pulsecheck_core.market_data.clock import SECOND
from pulsecheck_core.market_data.time_intervals import format_time
from pulsecheck_core.strategies.desk import Desk
from pulsecheck_core.strategies.fees import Fees
from pulsecheck_core.strategies.strategy import Strategy

MAX_CALLS = 100_000
"""In one simulated second. A strategy that is called more often is taken to be stuck in a loop."""

_OP, _ORDER, _PRICE, _SIZE = ((MESSAGE.names or ()).index(name) for name in ("op", "order", "price", "size"))
_WAKE = Op.WAKE.value


class StrategyError(RunError):
    """A strategy raised an exception. The message holds its traceback, from the strategy's own code on."""


class Session:
    """The strategies join `market` at `start`, in the order given. They are used as they are, not copied."""

    def __init__(
        self,
        market: Market,
        strategies: dict[str, Strategy],
        seed: int,
        start: int | None = None,
        *,
        fees: Fees | None = None,
    ) -> None:
        self.market = market
        self.desks = {name: Desk(market, strategy.latency, seed, fees) for name, strategy in strategies.items()}
        self._participants = {desk._agent: (name, strategies[name], desk) for name, desk in self.desks.items()}
        self._unstarted = set(self._participants)
        self._call_count, self._count_start_time = 0, market.now
        for agent in self._participants:
            market.wake_at(agent, market.start if start is None else start)

    def run(self, until: int | None = None) -> None:
        """Run to the time `until`, or to the end of the day. Raise RunError if the market or a strategy fails."""
        market, participants, unstarted, working = (
            self.market,
            self._participants,
            self._unstarted,
            self.market.exchange.working,
        )
        while (agent := market.run(until)) is not None:
            name, strategy, desk = participants[agent]
            message = working.item()
            try:
                if message[_OP] != _WAKE:
                    if fill := desk._apply_notice(message[_OP], message[_ORDER], message[_PRICE], message[_SIZE]):
                        strategy.on_fill(desk, fill)
                elif agent in unstarted:
                    unstarted.remove(agent)
                    strategy.on_start(desk)
                elif desk._consume_timers():
                    strategy.on_wake(desk)
            except (Exception, SystemExit) as error:
                raise StrategyError(
                    f"strategy {name!r} failed at {format_time(market.now)}\n{format_user_traceback(error)}"
                ) from None
            self._call_count += 1
            if self._call_count == MAX_CALLS:
                if market.now - self._count_start_time < SECOND:
                    raise StrategyError(
                        f"strategy {name!r} is stuck at {format_time(market.now)}: {MAX_CALLS:,} calls in one second"
                    )
                self._call_count, self._count_start_time = 0, market.now


def format_user_traceback(error: BaseException) -> str:
    """Return the traceback of `error`, without the frame that caught it."""
    frames = error.__traceback__ and error.__traceback__.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
