"""Paired runs: the same market with and without an agent.

One run is simulated up to the study's start, and forked there: once for the baseline, and once for each
participation. So the two halves of a pair are identical until the agent's first order, and share what they can. A
pair's mirror is one more fork, with the agent on the opposite side.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pulsecheck_core.errors import InputError, RunError
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.market_data.clock import HOUR, MINUTE, SECOND, convert_to_nanoseconds
from pulsecheck_core.market_data.quotes import Quotes, compute_impact_bps
from pulsecheck_core.market_data.tape import Floats, Ints, Tape
from pulsecheck_core.market_data.time_intervals import format_spans, format_time
from pulsecheck_core.simulators.base import Model, require_order_flow
from pulsecheck_core.strategies.cost_analysis import CostAnalysis, MarketRecord
from pulsecheck_core.strategies.execution import ParentOrder, run_executions
from pulsecheck_core.strategies.loading import Sources, accepts_parameter, create_strategy, find_strategy_class
from pulsecheck_core.strategies.orders import SIGN
from pulsecheck_core.strategies.results import EXECUTIONS, IMPACTS
from pulsecheck_core.strategies.session import Session
from pulsecheck_core.strategies.strategy import Strategy
from pulsecheck_core.strategies.study import Study
from pulsecheck_core.validation.tables import Row

_REVERSION_DELAY = 30 * MINUTE
MAX_POINTS = 100_000

Factory = Callable[[], Strategy]


class Times(NamedTuple):
    """A study's times on one day's clock."""

    start: int
    end: int
    until: int
    grid: Ints

    @classmethod
    def from_study(cls, study: Study, opening: int, close: int) -> "Times":
        """Return the times of `study`. Raise InputError if they are not within `opening` to `close`."""
        start, end = (convert_to_nanoseconds(time, opening) for time in (study.start, study.end))
        until = end + HOUR if study.until is None else convert_to_nanoseconds(study.until, opening)
        if not start < end <= until:
            raise InputError("The impact study needs start before end, and end no later than until.")
        if start < opening or end > close:
            raise InputError(
                f"The impact study trades {format_spans(((start, end),))}, but the market runs {format_time(opening)}–"
                f"{format_time(close)}. Set its start and end within that."
            )
        step, until = round(study.step * SECOND), min(until, close)
        if (until - opening) // step > MAX_POINTS:
            raise InputError(f"A step of {study.step:g} s gives paths of over {MAX_POINTS:,} points. Make it longer.")
        return cls(start, end, until, np.arange(opening + (start - opening) % step, until + 1, step))


@dataclass(frozen=True)
class Experiment:
    """A study on one day. Creating it validates all that can be validated before a run."""

    study: Study
    times: Times
    arms: dict[float | None, Factory]
    """The agent's factory, by participation. An agent that takes none has the one arm None."""
    alongside: dict[str, Factory]
    mirrors: dict[float | None, Factory]
    """As `arms`, on the opposite side. Empty if the study has no mirror."""
    volume: float
    volatility: float
    """History's, over the day, in basis points."""

    @classmethod
    def from_study(cls, study: Study, history: Tape, sources: Sources) -> "Experiment":
        require_order_flow(history, "The impact study")
        times = Times.from_study(study, int(history.time[0]), int(history.time.max()))
        record = MarketRecord.from_tape(history, times.until)
        volume = float(record.trade_sizes.sum())
        mids = record.quotes.mid(np.arange(history.time[0], history.time.max(), 5 * MINUTE))
        if np.isnan(mids[0]):
            raise InputError(f"The impact study needs a mid, and {history.label} never has a bid below an ask.")
        volatility = float(np.sqrt(np.sum(compute_impact_bps(mids[1:], mids[:-1]) ** 2)))
        mirrors: dict[float | None, Factory] = {}
        if study.mirror and not study.alongside and "side" not in study.parameters:
            opposite = study.model_copy(update={"side": "sell" if study.side == "buy" else "buy"})
            with suppress(InputError):  # A strategy may refuse the opposite side.
                if accepts_parameter(find_strategy_class(study, sources), "side"):
                    mirrors, _ = create_strategy_factories(opposite, sources, volume)
        return cls(study, times, *create_strategy_factories(study, sources, volume), mirrors, volume, volatility)

    def run(self, model: Model, history: Tape, seed: int) -> dict[str, list[Row]]:
        """Return one run's rows of `executions`, `fills` and `pairs`. A pair that fails has only its reason."""
        experiment = replace(self, mirrors={}) if model.scenario else self  # A scenario may favour one side.
        try:
            rows = experiment.run_pairs(model.open_market(history, seed), seed)
        except RunError as error:
            return self.create_failed_rows(str(error))
        flags = {"in_sample": history.label in model.fitted_on, "synthetic": history.synthetic}
        return rows | {"executions": [row | flags for row in rows["executions"]]}

    def create_failed_rows(self, reason: str) -> dict[str, list[Row]]:
        """Return the rows of a run that failed before any pair, for `reason`."""
        return {"executions": [self._create_execution_row(arm) | {"failure": reason} for arm in self.arms]}

    def run_pairs(self, market: Market, seed: int) -> dict[str, list[Row]]:
        """Return the rows of each pair forked from `market`. Raise RunError if the baseline fails."""
        rows: dict[str, list[Row]] = {"executions": [], "fills": [], "pairs": []}
        times = self.times
        market.run(times.start - 1)
        session = self._create_session(market, seed, {})
        session.run(times.until)
        baseline = Quotes.from_tape(session.market.build_tape())
        spread = baseline.spreads[baseline.find_indices(np.arange(times.start, times.end, SECOND))].mean()
        if np.isnan(spread):
            raise RunError("the market never had both a bid and an ask")
        for arm, factory in self.arms.items():
            try:
                analysis = self._run_agent(market, seed, factory())
            except RunError as error:
                rows["executions"].append(self._create_execution_row(arm) | {"failure": str(error)})
                continue
            position, mirror = analysis.execution.position, self._run_mirror(market, seed, arm, analysis)
            mirror_impacts = {} if mirror is None else self._compute_impacts(mirror, baseline)
            rows["executions"].append(
                self._create_execution_row(arm)
                | analysis.compute_costs(baseline)
                | self._compute_impacts(analysis.record.quotes, baseline)
                | {f"mirror_{name}": mirror_impacts.get(name) for name in IMPACTS}
                | {
                    "spread": spread,
                    "sqrt_law_bps": np.sign(position)
                    * self.volatility
                    * np.sqrt(abs(position) / (self.volume or np.nan)),
                }
            )
            key, timeline = {"participation": arm}, analysis.compute_timeline(times.grid)
            rows["fills"] += [key | fill for fill in analysis.create_fills_table().to_pylist()]
            rows["pairs"].append(
                key
                | {name: timeline[name] for name in ("mid", "position", "profit")}
                | {"baseline": baseline.mid(times.grid), "mirror": None if mirror is None else mirror.mid(times.grid)}
                | {"first_s": times.grid[0] / SECOND, "step_s": self.study.step}
            )
        return rows

    def _create_execution_row(self, arm: float | None) -> Row:
        values = {"participation": arm, "strategy": self.study.strategy, "side": self.study.side}
        return dict.fromkeys(EXECUTIONS) | values

    def _create_session(self, market: Market, seed: int, agent: dict[str, Strategy]) -> Session:
        """Return a session on a fork of `market`. The agent gets the last id."""
        strategies = {name: factory() for name, factory in self.alongside.items()} | agent
        return Session(market.fork(), strategies, seed, self.times.start, fees=self.study.fees)

    def _run_agent(self, market: Market, seed: int, agent: Strategy) -> CostAnalysis:
        study, times, name = self.study, self.times, self.study.strategy
        own = ParentOrder.from_strategy(agent, market.start, times.until)
        is_default_limit = not study.target and own.target == self.volume
        target = None if is_default_limit else own.target or study.target
        side = own.side or (study.side if accepts_parameter(type(agent), "side") or study.side == "sell" else None)
        session = self._create_session(market, seed, {name: agent})
        execution = run_executions(session, {name: ParentOrder(target, side, times.start, times.end)}, times.until)
        return CostAnalysis(execution[name], MarketRecord.from_tape(session.market.build_tape(), times.until))

    def _run_mirror(self, market: Market, seed: int, arm: float | None, analysis: CostAnalysis) -> Quotes | None:
        """Return the quotes of the mirror of `analysis`, or None if it fails or does not trade the opposite side."""
        if arm in self.mirrors:
            session = self._create_session(market, seed, {self.study.strategy: self.mirrors[arm]()})
            with suppress(RunError):
                session.run(self.times.until)
                if session.desks[self.study.strategy].position * analysis.execution.position < 0:
                    return Quotes.from_tape(session.market.build_tape())
        return None

    def _compute_impacts(self, quotes: Quotes, baseline: Quotes) -> Row:
        def compute_impact_at(times: Ints | list[int]) -> Floats:
            return compute_impact_bps(quotes.mid(times), baseline.mid(times))

        changes = np.concatenate((quotes.time, baseline.time, [self.times.end]))
        sign = SIGN[self.study.side]
        end, later, final = compute_impact_at([self.times.end, self.times.end + _REVERSION_DELAY, self.times.until])
        return {
            "impact_peak_bps": sign
            * np.max(sign * compute_impact_at(changes[(self.times.start <= changes) & (changes <= self.times.end)])),
            "impact_end_bps": end,
            "impact_30min_bps": later if self.times.end + _REVERSION_DELAY <= self.times.until else None,
            "impact_final_bps": final,
        }


def create_strategy_factories(
    study: Study, sources: Sources, volume: float = 0
) -> tuple[dict[float | None, Factory], dict[str, Factory]]:
    """Return the factories of each arm's agent and of each strategy alongside. Each is called once, to validate it."""
    strategy_type = find_strategy_class(study, sources)
    if "participation" in study.parameters:
        raise InputError("Give participation in the impact study's own settings, and not among its parameters.")
    has_participation = accepts_parameter(strategy_type, "participation")
    defaults = study.model_dump(include={"side", "start", "end", "interval"})
    if study.target or has_participation:
        defaults["target"] = study.target or volume
    arms: dict[float | None, Factory] = {
        arm: partial(create_strategy, study, strategy_type, defaults | {"participation": arm})
        for arm in (study.participation if has_participation else (None,))
    }
    alongside: dict[str, Factory] = {
        f"{agent.strategy} (alongside {number})": partial(
            create_strategy, agent, find_strategy_class(agent, sources), {}
        )
        for number, agent in enumerate(study.alongside, 1)
    }
    for factory in (*arms.values(), *alongside.values()):
        factory()
    return arms, alongside
