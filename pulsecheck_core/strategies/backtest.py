"""Strategies against a simulator, on one machine."""

import logging
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from pulsecheck_core.display import Displayable
from pulsecheck_core.errors import InputError, RunError
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.market_data.clock import SECOND, Time, convert_to_nanoseconds
from pulsecheck_core.market_data.quotes import Quotes
from pulsecheck_core.market_data.tape import Tape
from pulsecheck_core.market_data.time_intervals import format_time
from pulsecheck_core.simulators.base import Model
from pulsecheck_core.simulators.registry import check_run_count, compute_run_seeds, resolve_model
from pulsecheck_core.simulators.scenarios.interventions import ScenarioLike
from pulsecheck_core.strategies.cost_analysis import CostAnalysis, MarketRecord
from pulsecheck_core.strategies.execution import ParentOrder, run_executions
from pulsecheck_core.strategies.fees import Fees
from pulsecheck_core.strategies.session import Session
from pulsecheck_core.strategies.strategy import Strategy
from pulsecheck_core.validation.tables import Row


@dataclass(frozen=True, eq=False)
class Baseline:
    """A run with no strategy in it. It is simulated when its `quotes` are first read."""

    model: Model
    history: Tape | None
    seed: int
    until: Time | None

    @cached_property
    def quotes(self) -> Quotes:
        market = self.model.open_market(self.history, self.seed)
        market.run(resolve_until(self.until, market))
        return Quotes.from_tape(market.build_tape())


@dataclass(frozen=True, eq=False)
class Account:
    """One strategy's state at the end of one run."""

    position: float
    cash: float
    profit: float
    strategy: Strategy = field(repr=False)
    """The run's own copy, with all that it recorded on itself."""
    analysis: CostAnalysis = field(repr=False)
    baseline: Baseline = field(repr=False)

    @cached_property
    def fills(self) -> pa.Table:
        """A row for each fill, with its maker flag, fee and markouts."""
        return self.analysis.create_fills_table()

    @cached_property
    def costs(self) -> Row:
        """The transaction cost analysis, by name. The first use simulates the run again with no strategy."""
        return self.analysis.compute_costs(self.baseline.quotes)

    @cached_property
    def timeline(self) -> pa.Table:
        """The mid, position, cash and profit at each second from the strategy's start, and when the run stops."""
        until = self.analysis.record.until
        times = np.append(np.arange(self.analysis.execution.parent.start, until, SECOND), until)
        return pa.table({"time_s": times / SECOND} | self.analysis.compute_timeline(times))


@dataclass(frozen=True)
class Backtest(Displayable):
    """One run: the market's tape, the strategies' orders in it, and an account for each by name."""

    tape: Tape
    accounts: dict[str, Account]

    @property
    def account(self) -> Account:
        """The account of the first strategy."""
        return next(iter(self.accounts.values()))


def backtest(
    strategies: Strategy | Mapping[str, Strategy],
    model: Model | str,
    history: Tape | None = None,
    *,
    runs: int = 1,
    seed: int = 0,
    scenario: ScenarioLike = None,
    until: Time | None = None,
    fees: Fees | Mapping[str, float] | None = None,
    **settings: Any,
) -> list[Backtest | RunError]:
    """Run strategies in the markets that `simulate` gives for the same arguments.

    Args:
        strategies: A Strategy, or several by name, which then share each market. Each run gets copies.
        model: A fitted Model, or a simulator kind, which is first fitted to `history`.
        history: The day to simulate, or None for a day like those that `model` was fitted to.
        runs: The number of runs.
        seed: The base seed.
        scenario: Interventions in each run, as in `simulate`.
        until: When the runs stop, such as "11:00". Default: the close.
        fees: The exchange's fees and rebates, as `Fees` or its fields. Default: none.
        **settings: The simulator's settings, as in `simulate`.

    Returns:
        For each run, a Backtest with its `tape` and `accounts`, which `page` draws; or, if the market diverged or a
        strategy raised an exception, its RunError, which is also logged.
    """
    check_run_count(runs)
    named = dict(strategies) if isinstance(strategies, Mapping) else {type(strategies).__name__: strategies}
    for strategy in named.values():
        if not isinstance(strategy, Strategy):
            raise InputError(f"backtest takes an instance of a Strategy, or a dict of them by name; not {strategy!r}.")
    fee_schedule, model = Fees.from_values(**dict(fees or {})), resolve_model(model, history, settings, scenario)
    results: list[Backtest | RunError] = []
    for run, run_seed in enumerate(compute_run_seeds(model, history, runs, seed)):
        try:
            results.append(_run_backtest(named, Baseline(model, history, run_seed, until), fee_schedule))
        except RunError as error:
            logging.getLogger(__name__).error("Run %d failed: %s", run, error)
            results.append(error)
    return results


def resolve_until(until: Time | None, market: Market) -> int:
    """Return the time in nanoseconds at which a run of `market` stops: `until`, or the close if that is sooner."""
    time = market.end if until is None else convert_to_nanoseconds(until, market.start)
    if time < market.start:
        raise InputError(f"until is {until!r}, before the market opens at {format_time(market.start)}. Set it later.")
    return min(time, market.end)


def _run_backtest(strategies: dict[str, Strategy], baseline: Baseline, fees: Fees) -> Backtest:
    market = baseline.model.open_market(baseline.history, baseline.seed)
    copies = {name: deepcopy(strategy) for name, strategy in strategies.items()}
    until = resolve_until(baseline.until, market)
    parents = {name: ParentOrder.from_strategy(strategy, market.start, until) for name, strategy in copies.items()}
    executions = run_executions(Session(market, copies, baseline.seed, fees=fees), parents, until)
    record = MarketRecord.from_tape(tape := market.build_tape(), until)
    accounts = {
        name: Account(one.position, one.cash, one.profit, copies[name], CostAnalysis(one, record), baseline)
        for name, one in executions.items()
    }
    return Backtest(tape, accounts)
