"""The adaptive search, which a flow runs on Dask and `pc.calibrate` on threads.

Each point is a task. It is proposed once the point a window before it has finished, from the results of exactly the
points up to that one, so a search does not depend on the order in which its runs end.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from statistics import fmean

import pyarrow as pa

from pulsecheck_core.config.sweep import CHECKED_POINTS, Point, SearchSpace, format_point
from pulsecheck_core.errors import InputError
from pulsecheck_core.lake.units import compute_fingerprint
from pulsecheck_core.pipeline.calls import Call, Failure
from pulsecheck_core.pipeline.executor import Executor
from pulsecheck_core.pipeline.scheduler import Scheduler, Step, Task, run_call
from pulsecheck_core.pipeline.store import UnitStore
from pulsecheck_core.pipeline.sweep.objective import Objective
from pulsecheck_core.pipeline.sweep.ranking import describe_exclusions
from pulsecheck_core.pipeline.sweep.sampler import Observation, Observations, Position, Sampler, is_promising
from pulsecheck_core.pipeline.sweep.search_days import EXCLUDED, PlanPoint, SearchDay, plan_search_runs, prepare_day
from pulsecheck_core.simulators.base import Progress
from pulsecheck_core.validation.tables import Row

FINALIST_COUNT = 5
_PILOT_COUNT = 32
_STAGE_GROWTH = 3
_GAUSSIAN_PROCESS_POINTS, _GAUSSIAN_PROCESS_WORKERS = 300, 16  # With more of either, it would leave workers waiting.


@dataclass
class _Trial:
    """A point from its proposal until the sampler has its result."""

    proposed: Future[None] = field(default_factory=Future)
    finished: Future[None] = field(default_factory=Future)
    position: Position = field(default_factory=dict)
    scores: dict[int, float] = field(default_factory=dict)
    """By run, the mean over days."""
    row: Row = field(default_factory=lambda: {"failed": 0, "search_runs": 0, "exclusion_reason": None})


@dataclass
class AdaptiveSearch:
    """Searches `space` on the days that `planners` plan."""

    space: SearchSpace
    planners: Sequence[PlanPoint]
    executor: Executor
    store: UnitStore
    get_point_store: Callable[[], UnitStore]
    """Returns the store for the units of one point's runs."""
    progress: Progress | None = None

    def __post_init__(self) -> None:
        self.new_unit_counts, self.busy_seconds = Counter[str](), 0.0
        self._sampler, self._observations = Sampler(self.space), Observations(self.space.base.runs)
        self._days: list[SearchDay] = []
        self._trials: dict[int, _Trial] = {}
        self._rows: dict[str, Row] = {}
        self._key = ""

    def search_points(self) -> list[Row] | Failure:
        """Return a row of the ranking for each distinct point, best first; or why no point is sound."""
        sweep = self.space.sweep
        objective = Objective(sweep.measure, sweep.metrics)
        tasks = (prepare_day(planner, self._iterate_pilots(), objective, self.store) for planner in self.planners)
        for _, day in sorted(self._run_tasks(tasks), key=lambda result: result[0]):
            if isinstance(day, Failure):
                return day
            self._days.append(day)
        self._key = compute_fingerprint(
            sweep.model_dump(include={"grid", "ranges", "measure", "metrics"}),
            repr(self.space.base.simulator.describe_runs()),
            self.space.base.model_dump(exclude={"simulator"}),
            self.space.seed,
            [(day.scoring.days.key, day.scoring.spec.key, day.footing.id) for day in self._days],
        )
        # The sampler's libraries take seconds to import, which the first points' runs hide.
        preload = run_call(Call("search", self._sampler.import_libraries, "io"))
        for count, _ in enumerate(self._run_tasks(chain([preload], map(self._run_trial, range(sweep.points))))):
            if self.progress:
                self.progress(count / sweep.points, f"{count:,} of {sweep.points:,} points")
        for index in list(self._trials):
            self._observe_trial(index)
        rows = sorted(
            self._rows.values(),
            key=lambda row: (bool(row["exclusion_reason"]), row["failed"] > 0, row["search_score"] or 0),
        )
        return Failure(EXCLUDED, describe_exclusions(rows)) if rows[0]["exclusion_reason"] else rows

    def _run_tasks[T](self, tasks: Iterator[Task[T]]) -> Iterator[tuple[int, T]]:
        scheduler = Scheduler(self.executor)
        yield from scheduler.run_tasks(enumerate(tasks))
        self.new_unit_counts += scheduler.new_unit_counts
        self.busy_seconds += scheduler.busy_seconds

    def _iterate_pilots(self) -> Iterator[Point]:
        for position in self.space.sample_positions(min(_PILOT_COUNT, max(CHECKED_POINTS, self.space.sweep.points))):
            with suppress(InputError):
                yield self.space.create_point(self.space.convert_position(position))

    def _run_trial(self, index: int) -> Task[None]:
        previous, trial = self._trials.get(index - 1), self._trials.setdefault(index, _Trial())
        if previous:
            yield from _wait_for(previous.proposed)
        worker_count = max(1, self.executor.get_worker_count())
        window = max(2, min(4 * worker_count, self.space.sweep.points // 6))
        while (oldest := next(iter(self._trials))) <= index - window:
            yield from _wait_for(self._trials[oldest].finished)
            self._observe_trial(oldest)
        observations = self._observations.list_kept()
        pending = [other.position for other_index, other in self._trials.items() if other_index < index]
        is_fast = index >= _GAUSSIAN_PROCESS_POINTS or worker_count > _GAUSSIAN_PROCESS_WORKERS
        propose = partial(self._sampler.propose_position, index, observations, pending, is_fast=is_fast)
        position = yield from run_call(Call("search", partial(self._load_position, index, propose), "io"))
        if isinstance(position, Failure):
            raise RuntimeError(f"The search cannot propose point {index}: {position.reason}")
        trial.position = position
        trial.proposed.set_result(None)
        # With too few points in the window to occupy the workers, each point starts with more runs.
        first_run_count = math.ceil(2 * worker_count / (window * len(self._days)))
        if reason := (yield from self._score_trial(trial, first_run_count, observations)):
            trial.scores, trial.row["exclusion_reason"] = {}, reason
        trial.finished.set_result(None)

    def _load_position(self, index: int, propose: Callable[[], Position]) -> Position:
        """A position is a unit, so a search resumes with the same points, on any number of workers."""
        store = self.get_point_store()
        unit = self._days[0].scoring.history.get_unit("point", compute_fingerprint(self._key, index))
        if (tables := store.get(unit)) is None:
            store.put(unit, tables := {"position": pa.Table.from_pylist([propose()])})
        position: Position = tables["position"].to_pylist()[0]
        return position

    def _score_trial(self, trial: _Trial, run_count: int, observations: Sequence[Observation]) -> Task[str | None]:
        """Score the point in stages of more and more runs, while it is promising. Return why it is excluded, if so."""
        values, store = self.space.convert_position(trial.position), self.get_point_store()
        trial.row |= {"simulator": format_point(values), "settings": values}
        try:
            point = self.space.create_point(values)
        except InputError as error:
            return str(error).partition(f"{format_point(values)}: ")[2]
        trial.row |= {"simulator": point.name, "settings": point.values}
        planned = []
        for day, planner in zip(self._days, self.planners, strict=True):
            if isinstance(result := (yield from plan_search_runs(planner, point, store)), Failure):
                return result.reason
            planned.append(partial(day.score_run, store, result[1]))
        stage = range(min(run_count, point.table.runs))
        while stage:
            calls = [Call("simulate", partial(score_run, run)) for score_run in planned for run in stage]
            results = yield Step(calls, is_chunked=len(planned) > 1)
            failures = [result for result in results if isinstance(result, Failure)]
            trial.row["search_runs"] += len(results)
            trial.row["failed"] += sum(failure.stage != EXCLUDED for failure in failures)
            for offset, run in enumerate(stage):
                if not any(isinstance(result, Failure) for result in results[offset :: len(stage)]):
                    trial.scores[run] = fmean(results[offset :: len(stage)])
            for failure in failures:
                if failure.stage == EXCLUDED or 2 * len(trial.scores) < stage.stop:
                    return failure.reason
            if not is_promising(trial.scores, observations):
                break
            stage = range(stage.stop, _get_next_stop(stage.stop, point.table.runs))
        return None

    def _observe_trial(self, index: int) -> None:
        trial = self._trials.pop(index)
        estimate = self._observations.add_point(trial.position, trial.scores)
        row: Row = trial.row | {"search_index": index, "search_score": estimate if trial.scores else None}
        self._rows.setdefault(row["simulator"], row)


def select_finalists(space: SearchSpace, searched: Sequence[Row]) -> dict[str, Point]:
    """Return the best sound points among the `searched` rows, by name."""
    rows = (row for row in searched[:FINALIST_COUNT] if not row["exclusion_reason"])
    return {row["simulator"]: space.create_point(row["settings"]) for row in rows}


def merge_rankings(finalists: Sequence[Row], searched: Sequence[Row], *, is_held_out: bool) -> list[Row]:
    """Return the ranked `finalists` and then the other `searched` points, with every excluded point last.

    `is_held_out` is whether the finalists were scored on days that the search did not see.
    """
    others = {row["simulator"]: row | {"runs": 0} for row in searched}
    rows = [*(others.pop(row["simulator"]) | row | {"held_out": is_held_out} for row in finalists), *others.values()]
    return sorted(rows, key=lambda row: bool(row["exclusion_reason"]))


def _get_next_stop(stop: int, run_count: int) -> int:
    """A stage that would leave fewer runs than it adds takes them all."""
    return run_count if (2 * _STAGE_GROWTH - 1) * stop > run_count else _STAGE_GROWTH * stop


def _wait_for(future: Future[None]) -> Task[None]:
    if not future.done():
        yield from run_call(Call("search", lambda: None, "io", dependency=future))
