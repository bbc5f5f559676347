"""What a strategy was to trade in one run, and what it did trade."""

import math
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from numbers import Real
from typing import NamedTuple

from pulsecheck_core.errors import InputError, RunError
from pulsecheck_core.market_data.clock import convert_to_nanoseconds
from pulsecheck_core.strategies.costs import compute_completion_price
from pulsecheck_core.strategies.desk import Desk
from pulsecheck_core.strategies.orders import SIGN, Direction, Fill
from pulsecheck_core.strategies.session import Session
from pulsecheck_core.strategies.strategy import Strategy


class ParentOrder(NamedTuple):
    """The order that a strategy's costs are measured against. Times are in nanoseconds."""

    target: float | None
    """None if the strategy has no size to complete."""
    side: Direction | None
    """None for the side of its final position."""
    start: int
    end: int

    @classmethod
    def from_strategy(cls, strategy: Strategy, opening: int, until: int) -> "ParentOrder":
        """Read the attributes `target`, `side`, `start` and `end` of `strategy`, in a run from `opening` to `until`.

        An attribute that is absent, or that has another type, is ignored.
        """

        def read_time(name: str, default: int) -> int:
            with suppress(AttributeError, InputError, TypeError):
                return min(max(convert_to_nanoseconds(getattr(strategy, name), opening), opening), until)
            return default

        target, side = getattr(strategy, "target", None), getattr(strategy, "side", None)
        start = read_time("start", opening)
        return cls(
            float(target) if isinstance(target, Real) and 0 < float(target) < math.inf else None,
            ("buy" if side == "buy" else "sell") if isinstance(side, str) and side in SIGN else None,
            start,
            max(start, read_time("end", until)),
        )


class Execution(NamedTuple):
    """One strategy's trading in one run, in currency and shares."""

    parent: ParentOrder
    side: Direction
    fills: list[Fill]
    position: float
    cash: float
    profit: float
    unfilled: float
    completion_price: float
    """The average price of `unfilled` at the deadline. NaN if that is 0, or if the book was empty."""
    completion_fee: float


def run_executions(session: Session, parents: Mapping[str, ParentOrder], until: int) -> dict[str, Execution]:
    """Run `session` to the time `until`, and return the execution of each of `parents`, by its strategy's name."""
    at_deadline = {}
    for name, parent in sorted(parents.items(), key=lambda item: item[1].end):
        if parent.target:
            session.run(parent.end)
            at_deadline[name] = _fork_desk(session.desks[name])
    session.run(until)
    return {
        name: _create_execution(parent, session.desks[name], at_deadline.get(name)) for name, parent in parents.items()
    }


def _fork_desk(desk: Desk) -> Desk:
    clone = copy(desk)
    clone._market, clone._resting = desk._market.fork(), dict(desk._resting)
    return clone


def _create_execution(parent: ParentOrder, desk: Desk, at_deadline: Desk | None) -> Execution:
    side = parent.side or ("sell" if desk.position < 0 else "buy")
    unfilled = max(0, round(parent.target - SIGN[side] * desk.position, 12)) if parent.target else 0
    price, fee = math.nan, 0.0
    if unfilled and at_deadline:
        with suppress(RunError):
            price = compute_completion_price(at_deadline, side, unfilled)
            fee = desk._fee_schedule.compute_fee(price, unfilled, is_maker=False)
    return Execution(parent, side, desk.fills, desk.position, desk.cash, desk.profit, unfilled, price, fee)
