"""Several strategies, each alone in the same markets, under several simulators."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic import Field, PositiveFloat

from pulsecheck_core.errors import InputError, RunError
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.market_data.clock import MINUTE, Time, convert_to_nanoseconds
from pulsecheck_core.market_data.quotes import Quotes
from pulsecheck_core.market_data.tape import Tape
from pulsecheck_core.market_data.time_intervals import format_spans
from pulsecheck_core.settings import Settings
from pulsecheck_core.simulators.base import Model, Progress
from pulsecheck_core.simulators.registry import MAX_RUNS, compute_run_seeds, resolve_model
from pulsecheck_core.simulators.scenarios.interventions import ScenarioLike, parse_scenario
from pulsecheck_core.strategies.backtest import resolve_until
from pulsecheck_core.strategies.comparison_results import SCENARIO_SUFFIX, Comparison, summarise_comparison
from pulsecheck_core.strategies.cost_analysis import COSTS, CostAnalysis, MarketRecord
from pulsecheck_core.strategies.execution import ParentOrder, run_executions
from pulsecheck_core.strategies.fees import Fees
from pulsecheck_core.strategies.loading import StrategySpec, resolve_strategy
from pulsecheck_core.strategies.orders import Direction
from pulsecheck_core.strategies.session import Session
from pulsecheck_core.strategies.strategy import Strategy
from pulsecheck_core.validation.tables import Row


class _Settings(Settings):
    target: PositiveFloat | None
    side: Direction | None
    fees: Fees
    runs: int = Field(ge=1, le=MAX_RUNS)
    threads: int = Field(ge=1)


@dataclass(frozen=True)
class _Trial:
    """All that the runs of a comparison share."""

    strategies: dict[str, Strategy]
    settings: _Settings
    history: Tape | None
    start: Time | None
    end: Time | None
    until: Time | None

    def run_strategies(self, model: Model, seed: int) -> list[Row]:
        """Return a row of costs for each strategy, each from its own fork of the run with `seed`."""
        failed = dict.fromkeys(COSTS)
        try:
            market = model.open_market(self.history, seed)
            start, end, until = self._resolve_times(market)
            market.run(start - 1)
            (fork := market.fork()).run(until)
        except RunError as error:
            return [failed | {"strategy": name, "failure": str(error)} for name in self.strategies]
        baseline, rows = Quotes.from_tape(fork.build_tape()), []
        for name, strategy in self.strategies.items():
            own = ParentOrder.from_strategy(strategy, start, until)
            parent = ParentOrder(
                own.target or self.settings.target,
                own.side or self.settings.side,
                own.start if self.start is None else start,
                own.end if self.end is None else min(end, until),
            )
            session = Session(market.fork(), {name: deepcopy(strategy)}, seed, start, fees=self.settings.fees)
            try:
                execution = run_executions(session, {name: parent}, until)[name]
            except RunError as error:
                rows.append(failed | {"strategy": name, "failure": str(error)})
                continue
            analysis = CostAnalysis(execution, MarketRecord.from_tape(session.market.build_tape(), until))
            rows.append(analysis.compute_costs(baseline) | {"strategy": name, "failure": None})
        return rows

    def _resolve_times(self, market: Market) -> tuple[int, int, int]:
        start = market.start if self.start is None else convert_to_nanoseconds(self.start, market.start)
        end = market.end if self.end is None else convert_to_nanoseconds(self.end, market.start)
        until = min(end + MINUTE, market.end) if self.until is None else resolve_until(self.until, market)
        if not market.start <= start < min(end, until) or end > market.end:
            raise InputError(
                f"start={self.start!r}, end={self.end!r} and until={self.until!r} do not fit the market, which runs "
                f"{format_spans(((market.start, market.end),))}. Set start before end and until, and within that."
            )
        return start, end, until


def compare_strategies(
    strategies: Sequence[StrategySpec] | Mapping[str, StrategySpec],
    simulators: Sequence[Model | str] | Mapping[str, Model | str] | Model | str,
    history: Tape | None = None,
    *,
    runs: int = 20,
    seed: int = 0,
    target: float | None = None,
    side: Direction | None = None,
    start: Time | None = None,
    end: Time | None = None,
    until: Time | None = None,
    fees: Fees | Mapping[str, float] | None = None,
    scenario: ScenarioLike = None,
    threads: int = 1,
    progress: Progress | None = None,
) -> Comparison:
    """Run each strategy alone in the same markets, and compare their costs and profits run by run.

    Args:
        strategies: A list, or a dict by label. Each is a Strategy, its class, or a name such as "twap",
            "pov(participation=0.2)" or "mine.py:Class". A class or name is passed those of `target`, `side`, `start`
            and `end` that it has a parameter for.
        simulators: One, a list, or a dict by label. Each is a fitted Model, or a kind to be fitted to `history`.
        history: The day to simulate, or None for a day like those that each Model was fitted to.
        runs: The number of runs of each simulator. Their seeds are those of `backtest`.
        seed: The base seed.
        target: The shares to trade, for a strategy that has no target of its own.
        side: "buy" or "sell", likewise.
        start: When the strategies join, and the time of the arrival price. Default: the open, and each one's `start`.
        end: The deadline, at which unfilled shares are priced. Default: each strategy's `end`, or else `until`.
        until: When the runs stop. Default: a minute after `end`, or else the close.
        fees: The exchange's fees and rebates, as `Fees` or its fields. Default: none.
        scenario: Interventions, as in `simulate`. Each simulator is then also run with them, as "NAME + scenario".
        threads: More give the same tables sooner, unless most of the time goes to a strategy's own Python.
        progress: A callback that takes the completed fraction and a status message.

    Returns:
        The Arrow tables `executions`, `summary`, `differences`, `scenario_effects` and `disagreements`, by name.
        `page` draws them.
    """
    settings = _Settings.from_values(target=target, side=side, fees=dict(fees or {}), runs=runs, threads=threads)
    shared = {"target": settings.target, "side": side, "start": start, "end": end}
    defaults = {name: value for name, value in shared.items() if value is not None}
    instances = {name: resolve_strategy(one, defaults) for name, one in _label_items(strategies, "strategies").items()}
    trial, executions = _Trial(instances, settings, history, start, end, until), list[Row]()
    models = {name: resolve_model(one, history, {}) for name, one in _label_items(simulators, "simulators").items()}
    if interventions := parse_scenario(scenario):
        models |= {name + SCENARIO_SUFFIX: replace(model, scenario=interventions) for name, model in models.items()}
    with ThreadPoolExecutor(threads) as pool:
        for index, (name, model) in enumerate(models.items()):
            seeds = compute_run_seeds(model, history, settings.runs, seed)
            flags = {
                "in_sample": history is not None and history.label in model.fitted_on,
                "synthetic": history is not None and history.synthetic,
            }
            for run, rows in enumerate(pool.map(partial(trial.run_strategies, model), seeds)):
                executions += [row | {"simulator": name, "run": run} | flags for row in rows]
                if progress:
                    progress((index + (run + 1) / runs) / len(models), f"{name}: {run + 1} of {runs}")
    return summarise_comparison(executions)


def _label_items(items: Any, parameter: str) -> dict[str, Any]:
    """Return `items` by label. The second item with one default label gets the suffix " 2", and so on."""
    labelled = {str(label): item for label, item in items.items()} if isinstance(items, Mapping) else {}
    if not isinstance(items, Mapping):
        for item in items if isinstance(items, list | tuple) else [items]:
            label = base = _get_default_label(item)
            for number in range(2, len(labelled) + 2):
                label = f"{base} {number}" if label in labelled else label
            labelled[label] = item
    if not labelled:
        raise InputError(f"{parameter} is empty. Give at least one.")
    return labelled


def _get_default_label(item: Any) -> str:
    if isinstance(item, Model):
        return item.simulator.kind
    return item if isinstance(item, str) else getattr(item, "__name__", type(item).__name__)
