"""Trading halts: the simulator is suspended, and the exchange accepts only cancels."""

from pulsecheck_core.exchange.book import NONE
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.exchange.state import Op
from pulsecheck_core.market_data.tape import Kind, Trading


def halt_trading(end: int, market: Market) -> None:
    """Halt `market` until `end`.

    The simulator's timers and messages in flight are delayed by the halt's duration. Its scripted messages, and other
    actions, that fall in the halt are applied at `end`.
    """
    if (duration := end - market.now) <= 0:
        return
    exchange, status = market.exchange, market.exchange.status[0]
    for heap in (exchange.queue[: status["queued_count"]], exchange.timers[: status["timer_count"]]):
        heap["time"][heap["agent"] < market.simulator_agent_count] += duration
        heap.sort(order=["time", "sequence"])  # A sorted array is a valid heap.
    delayed = [(max(time, end), action) for time, action in market.actions]
    market.actions = [(end, _resume_trading), *delayed]
    _set_trading_state(market, Trading.HALTED)


def _resume_trading(market: Market) -> None:
    _set_trading_state(market, Trading.RESUMED)


def _set_trading_state(market: Market, state: Trading) -> None:
    """Make the row the working message, so that it precedes overdue ones, and a world agent decides again after it."""
    status, working = market.exchange.status, market.exchange.working
    working.fill(0)
    working["op"], working["kind"], working["price"], working["order"] = Op.PRINT, Kind.HALT, state, NONE
    status["is_halted"], status["is_busy"] = state == Trading.HALTED, True
