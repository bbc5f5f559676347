"""`pc.calibrate`: the adaptive search with threads as its executor, and its units in memory."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pulsecheck_core.alignment.footings import HISTORY
from pulsecheck_core.arguments import explain_wrong_types
from pulsecheck_core.blas import limit_blas_threads
from pulsecheck_core.config.simulators import SimulatorConfig
from pulsecheck_core.config.sweep import Point, SearchSpace, Sweep
from pulsecheck_core.display import Displayable
from pulsecheck_core.errors import InputError, RunError
from pulsecheck_core.market_data.tape import Tape
from pulsecheck_core.parallel import get_thread_count
from pulsecheck_core.pipeline.calls import Failure
from pulsecheck_core.pipeline.day_pipeline import DayPipeline, DayResult
from pulsecheck_core.pipeline.executor import ThreadExecutor
from pulsecheck_core.pipeline.in_memory import create_input
from pulsecheck_core.pipeline.plans import DayPlan, Input, RealDays, ScoringSpec
from pulsecheck_core.pipeline.scheduler import Scheduler, Step, Task
from pulsecheck_core.pipeline.store import LruCache, MemoryStore
from pulsecheck_core.pipeline.sweep.adaptive import AdaptiveSearch, merge_rankings, select_finalists
from pulsecheck_core.pipeline.sweep.memory_runs import MemoryRuns
from pulsecheck_core.pipeline.sweep.objective import Objective
from pulsecheck_core.pipeline.sweep.ranking import (
    ScoredDay,
    create_ranking,
    describe_exclusions,
    get_best_point,
    rank_points,
)
from pulsecheck_core.simulators.base import Model, Progress, fit_model
from pulsecheck_core.simulators.discovery import Kind, create_simulator
from pulsecheck_core.simulators.registry import resolve_model
from pulsecheck_core.validation.metrics import Metric
from pulsecheck_core.validation.registry import ScoringOptions
from pulsecheck_core.validation.scorecard import join_tables


@dataclass(frozen=True, eq=False)
class Calibration(Displayable):
    """The result of `calibrate`. A notebook shows its page.

    Attributes:
        simulator: The simulator's name.
        settings: The fixed settings and the best values of the others, as keywords for `simulate`.
        score: The best point's measure on fresh seeds, and on the held-out days if there are any.
        low, high: The ends of its 95% interval over seeds, or None if there is only one value.
        points: Every point, best first, with the columns of a sweep's `ranking.parquet`.
        summary: The best point's rows of the table `summary`, on each day of `score`.
        runs: The best point's and history's rows of the table `runs`, on those days.
    """

    simulator: str
    settings: dict[str, Any]
    score: float
    low: float | None
    high: float | None
    points: pa.Table
    summary: pa.Table
    runs: pa.Table

    def __repr__(self) -> str:
        best = self.points.slice(0, 1).to_pylist()[0]
        return (
            f"<Calibration of {self.simulator}: {best['measure']} {self.score:.4f} at {best['simulator']}, "
            f"the best of {len(self.points):,} points>"
        )


@explain_wrong_types
@limit_blas_threads()
def calibrate(
    simulator: Model | Kind,
    history: Tape | Sequence[Tape],
    *,
    ranges: Mapping[str, Any] | None = None,
    grid: Mapping[str, Any] | None = None,
    points: int = 32,
    runs: int = 10,
    seed: int = 0,
    measure: str = "l1",
    metrics: str | Metric | Iterable[str | Metric] = (),
    held_out: int | None = None,
    scoring: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Calibration:
    """Search for the settings that bring a simulator closest to history, in one thread per core.

    Args:
        simulator: A function, a kind or a Model, as in `simulate`.
        history: One real day, or several with the oldest first.
        ranges: By setting, `[low, high]` or `{"low": 1, "high": 100, "log": True}`.
        grid: By setting, a list of choices.
        points: How many points to try.
        runs: The runs of a point on each day. A point that is not promising gets fewer.
        seed: The base seed of the runs and of the search.
        measure: What to minimise: "l1", "wasserstein", "impact_gap" or "checks".
        metrics: The metrics over which a distance is averaged, by name or from `pc.metric`. By default the 21.
        held_out: How many of the latest dates to keep from the search, and report the score on. By default a quarter.
        scoring: The options of `score`, such as `{"end": "10:00"}`.
        progress: A callback that takes the completed fraction and a status message.
        **settings: The settings that are fixed.

    Returns:
        A Calibration, with the best `settings`, their `score`, and all `points`.

    Raises:
        InputError: If an argument cannot be used.
        RunError: If every point fails, is broken, is a copy of history, or covers too little of its window.
    """
    chosen = [metrics] if isinstance(metrics, str | Metric) else list(metrics)
    sweep = Sweep.from_values(
        search="adaptive",
        ranges=ranges or {},
        grid=grid or {},
        points=points,
        measure=measure,
        metrics=[metric.name if isinstance(metric, Metric) else metric for metric in chosen],
        held_out=held_out,
    )
    options = sweep.select_parts(ScoringOptions.from_values(**scoring or {}))
    spec = ScoringSpec(options, tuple(metric for metric in chosen if isinstance(metric, Metric)))
    objective = Objective(sweep.measure, sweep.metrics)
    objective.check_metrics(spec)
    if seed < 0:
        raise InputError(f"seed must be at least 0, and is {seed}.")
    if isinstance(simulator, Model):
        base = resolve_model(simulator, None, settings).simulator
    else:
        base = create_simulator(simulator, **settings)
    space = SearchSpace(sweep, SimulatorConfig.from_values(simulator=base, runs=runs), seed)
    space.check_settings()
    search_days, final_days = _split_days([history] if isinstance(history, Tape) else list(history), sweep)
    planner = _Planner(space, spec, search_days, simulator if isinstance(simulator, Model) else None, settings)

    with closing(ThreadExecutor(get_thread_count())) as executor:
        store = MemoryStore(day_count=len(search_days) + len(final_days))
        planners = [partial(planner.plan_point, day) for day in search_days]
        searched = AdaptiveSearch(space, planners, executor, store, store.create_child, progress).search_points()
        if isinstance(searched, Failure):
            raise (InputError if searched.is_bad_input else RunError)(searched.reason)
        finalists, scheduler = select_finalists(space, searched), Scheduler(executor)
        plans = (planner.plan_day(day, finalists.values()) for day in final_days)
        tasks = (DayPipeline(plan, store, scheduler, is_sweep=True).run() for plan in plans)
        results = dict(scheduler.run_tasks(enumerate(tasks)))
    days = [_read_scored_day(store, results[index]) for index in range(len(final_days))]
    rows = rank_points({name: point.values for name, point in finalists.items()}, objective, days)
    if (best := get_best_point(rows)) is None:
        raise RunError(describe_exclusions(rows))
    is_kept = pc.field("simulator").isin([best["simulator"], HISTORY])
    return Calibration(
        str(getattr(simulator, "__name__", base.kind)),
        settings | best["settings"],
        **{column: best[column] for column in ("score", "low", "high")},
        points=create_ranking(merge_rankings(rows, searched, is_held_out=final_days is not search_days), sweep.measure),
        **{name: pa.concat_tables([day.tables[name] for day in days]).filter(is_kept) for name in ("summary", "runs")},
    )


@dataclass(frozen=True)
class _Planner:
    """Plans points on tapes in memory. A simulator that learns is fitted to `search_days`, and any other to its day."""

    space: SearchSpace
    spec: ScoringSpec
    search_days: Sequence[Tape]
    fitted: Model | None
    fixed: dict[str, Any]
    _inputs: dict[int, Input] = field(default_factory=dict)

    def plan_day(self, day: Tape, points: Iterable[Point]) -> DayPlan:
        history, warmup = self._inputs.setdefault(id(day), create_input(day)), self.spec.options.warmup
        planned = tuple(
            MemoryRuns(
                *(point.name, history, point.table.runs, point.table.warmup or warmup),
                day=day,
                get_model=partial(self._get_model, day, point),
                base_seed=self.space.seed,
                simulator=point.table.simulator,
                seed_name=point.table.simulator.kind,
            )
            for point in points
        )
        return DayPlan(self.spec, RealDays(history), planned, {})

    def plan_point(self, day: Tape, point: Point) -> Task[DayPlan | Failure]:
        yield Step([])
        return self.plan_day(day, [point])

    @cached_property
    def _models(self) -> LruCache:
        return LruCache(8 * get_thread_count())

    def _get_model(self, day: Tape, point: Point) -> Model:
        """Points that differ only in settings that `fit` does not read share one fit."""
        if self.fitted:
            return resolve_model(self.fitted, None, self.fixed | point.values)
        simulator = point.table.simulator
        days = self.search_days if simulator.learns else [day]
        rollout = {name: value for name, value in point.values.items() if name in simulator.rollout_settings}
        key = id(days[0]), *(value for name, value in point.values.items() if name not in rollout)
        return resolve_model(self._models.get_or_compute(key, partial(fit_model, simulator, days)), None, rollout)


def _split_days(days: list[Tape], sweep: Sweep) -> tuple[list[Tape], list[Tape]]:
    """Return the days to search on, and those to report on. Days of one date stay together."""
    if not days:
        raise InputError("calibrate needs at least one day of history.")
    keys = [day.date or index for index, day in enumerate(days)]
    dates = list(dict.fromkeys(keys))
    search_dates = (sorted(dates) if all(day.date for day in days) else dates)[: sweep.count_search_dates(len(dates))]
    search_days = [day for day, key in zip(days, keys, strict=True) if key in search_dates]
    return search_days, [day for day, key in zip(days, keys, strict=True) if key not in search_dates] or search_days


def _read_scored_day(store: MemoryStore, result: DayResult) -> ScoredDay:
    failures = [(name, failure.reason) for name, runs in result.failures.items() for failure in runs.values()]
    return ScoredDay(join_tables(map(store.get, result.units.values())), result.shortfalls, failures)
