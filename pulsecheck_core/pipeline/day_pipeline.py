"""The order of work on one symbol and date: fit, simulate, find the footing, score, aggregate."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pulsecheck_core.alignment.footings import HISTORY, Footing, compute_footing
from pulsecheck_core.alignment.outlines import Outline
from pulsecheck_core.errors import InputError
from pulsecheck_core.pipeline.calls import Call, Failure
from pulsecheck_core.pipeline.coverage import Coverage
from pulsecheck_core.pipeline.plans import DayPlan, RunGroup, Runs, ScoringSpec
from pulsecheck_core.pipeline.scheduler import Scheduler, Step, Task, run_call
from pulsecheck_core.pipeline.scoring import DayScoring, RunState
from pulsecheck_core.pipeline.store import UnitStore

ReportProgress = Callable[[float], None]
"""Told each further share of a day's work that is done."""
Prefetched = tuple[Future[None] | None, dict[int, Failure]]
"""A future that is done when a GPU has finished with a group of runs, and by then the failures among them."""
Prefetch = Callable[[ScoringSpec, Sequence[RunGroup], Footing | None], Task[list[Prefetched]]]
Failures = dict[str, dict[int | None, Failure]]
"""By simulator, and then by run, or under None if no run is the cause."""

_WINDOW_GROUPS = 1024  # The groups of runs in one step, which bounds the memory of results and the logs left by a GPU.
_NOT_OF_FOOTING = {"unseen_events": None, "contradicted_events": None, "notes": ()}


@dataclass
class DayResult:
    """The result of the work on one symbol and date, by simulator."""

    plan_key: str | None = None
    units: dict[str, str] = field(default_factory=dict)
    failures: Failures = field(default_factory=dict)
    scored: set[str] = field(default_factory=set)
    """The simulators whose unit has the scores of at least one run."""
    gated_units: dict[str, str] = field(default_factory=dict)
    shortfalls: dict[str, str | None] = field(default_factory=dict)
    """Both are as in `Entry`."""

    @property
    def is_refused(self) -> bool:
        """Whether nothing was scored, and all because of the user's input."""
        failures = (failure for runs in self.failures.values() for failure in runs.values())
        return not self.scored and all(failure.is_bad_input for failure in failures)

    def add_failure(self, simulator: str, run: int | None, failure: Failure) -> None:
        """Record `failure`."""
        self.failures.setdefault(simulator, {})[run] = failure


def train_models(store: UnitStore, planned: Iterable[Runs]) -> Task[dict[str, Failure]]:
    """Train the models of `planned`, each once however many days use it. Return the failures by simulator."""
    pending, failures = {runs.name: runs.list_fit_calls(store) for runs in planned}, dict[str, Failure]()
    while calls := {name: own.pop(0) for name, own in pending.items() if own and name not in failures}:
        results = yield Step(list(calls.values()), is_chunked=False)
        failures |= {name: failure for name, failure in zip(calls, results, strict=True) if failure}
    return failures


@dataclass
class DayPipeline:
    """Carries out `plan`. In a sweep each simulator has a scorecard of its own, since one compares every pair."""

    plan: DayPlan
    store: UnitStore
    scheduler: Scheduler
    report_progress: ReportProgress = lambda share: None
    prefetch: Prefetch | None = None
    is_sweep: bool = False

    def __post_init__(self) -> None:
        plan = self.plan
        self._scoring = DayScoring(self.store, plan.spec, plan.days)
        self._result = DayResult(plan.key, failures={name: {None: failure} for name, failure in plan.failures.items()})
        self._outlines: dict[str, dict[int, Outline]] = {runs.name: {} for runs in plan.runs}
        self._distinct_outlines: dict[Outline, Outline] = {}
        self._excluded = set[tuple[str, int]]()  # The runs that have no outline, or that must narrow no footing.

    def run(self) -> Task[DayResult]:
        """Return the result. Whatever fails, the rest is done."""
        planned, result = self.plan.runs, self._result
        untrained = yield from train_models(self.store, planned)
        for runs in (runs for runs in planned if runs.name in untrained):
            self._exclude_runs(runs.name, range(runs.count), untrained[runs.name])
        scored = yield from self._score_runs([runs for runs in planned if runs.name not in untrained])
        if isinstance(scored, Failure):
            result.failures |= {runs.name: {None: scored} for runs in planned}
            return result
        history, footing = scored
        groups = [(runs,) for runs in planned] if self.is_sweep else [planned] * bool(planned or not self.plan.failures)
        result.units = yield from self._aggregate_runs(groups, footing)
        truncation = None
        if self.plan.gated and self.plan.days.previous:
            truncation = yield from run_call(Call("history", self._scoring.describe_truncation))
        for runs in planned:
            if runs.name in result.units and len(result.failures.get(runs.name, ())) < runs.count:
                result.scored.add(runs.name)
                yield from self._prepare_gates(runs, history, footing)
                if isinstance(truncation, str):  # A day before that cannot be read is no evidence.
                    result.shortfalls[runs.name] = truncation
        return result

    def _score_runs(self, planned: Sequence[Runs]) -> Task[tuple[Outline, Footing] | Failure]:
        """The footing needs every run's outline, and a run whose tape is not stored is outlined as it is scored.

        So such runs are scored on the footing that the first of them gives, and again in the rare case that a later
        one narrows it.
        """
        stored = [runs for runs in planned if runs.is_stored]
        first_unstored = [(runs, [0]) for runs in planned if not runs.is_stored][: 1 if self.is_sweep else None]
        share = 0.5 * len(stored) / max(1, len(planned))
        groups = [*self._group_runs(stored), *first_unstored]
        history = yield from self._advance_runs(self._scoring.outline_history, groups, None, share)
        scored_id = None
        while not isinstance(history, Failure):
            try:
                self._exclude_misfits(history, planned)
                footing = self._compute_footing(history, planned)
            except InputError as error:
                return Failure.from_error("footing", error)
            if footing.id == scored_id:
                return history, footing
            failure = yield from self._score_on_footing(planned, footing, 0 if scored_id else 1 - share)
            history, scored_id = failure or history, footing.id
        return history

    def _exclude_misfits(self, history: Outline, planned: Sequence[Runs]) -> None:
        """Fail the runs that are much shorter than their simulator's others, or that history cannot be compared with.

        The points of a sweep count as one simulator, and one that is too short to rank must not narrow the others.
        """
        coverage = Coverage(history, self.plan.spec.options)
        for siblings in [planned] if self.is_sweep else ([runs] for runs in planned):
            reasons = coverage.find_short_runs({one for runs in siblings for one in self._outlines[runs.name].values()})
            for runs in siblings:
                for run, outline in list(self._outlines[runs.name].items()):
                    if outline in reasons:
                        self._exclude_runs(runs.name, [run], Failure("window", reasons[outline]))
        shortfalls = {}
        for runs in (runs for runs in planned if self._outlines[runs.name]):
            outlines = self._outlines[runs.name]
            try:
                footing = self._compute_footing(history, [runs])
                shortfalls[runs.name] = coverage.describe_shortfall(footing, outlines.values())
            except InputError as error:
                self._exclude_runs(runs.name, list(outlines), Failure.from_error("footing", error))
        for name, shortfall in shortfalls.items() if self.is_sweep and not all(shortfalls.values()) else ():
            if shortfall:
                self._exclude_runs(name, list(self._outlines[name]), Failure("window", shortfall))

    def _exclude_runs(self, name: str, numbers: Iterable[int], failure: Failure) -> None:
        for run in numbers:
            self._result.add_failure(name, run, failure)
            self._outlines[name].pop(run, None)
            self._excluded.add((name, run))

    def _compute_footing(self, history: Outline, planned: Sequence[Runs]) -> Footing:
        names: dict[Outline, str] = {}
        for runs in planned:
            for run, outline in sorted(self._outlines[runs.name].items()):
                names.setdefault(outline, f"{runs.name} run {run}")
        return compute_footing(history, {name: outline for outline, name in names.items()}, self.plan.spec.options)

    def _prepare_gates(self, runs: Runs, history: Outline, shared: Footing) -> Task[None]:
        """Record what gates judge of `runs`. If another simulator narrowed `shared`, score them on their own."""
        result, footing = self._result, self._compute_footing(history, [runs])
        coverage = Coverage(history, self.plan.spec.options)
        result.shortfalls[runs.name] = coverage.describe_shortfall(footing, self._outlines[runs.name].values())
        if self.is_sweep or footing.id == shared.id:
            result.gated_units[runs.name] = result.units[runs.name]
        elif runs.name in self.plan.gated:
            earlier_failures = dict(result.failures.get(runs.name, {}))
            if failure := (yield from self._score_on_footing([runs], footing, 0)):
                result.add_failure(runs.name, None, failure)
            else:
                result.gated_units |= yield from self._aggregate_runs([[runs]], footing)
            result.failures[runs.name] = result.failures.get(runs.name, {}) | earlier_failures

    def _score_on_footing(self, planned: Sequence[Runs], footing: Footing, share: float) -> Task[Failure | None]:
        """Return the failure of history's own rows, if any."""
        describe = partial(self._scoring.describe_history, footing)
        failure: Failure | None = yield from self._advance_runs(describe, self._group_runs(planned), footing, share)
        return failure

    def _group_runs(self, planned: Sequence[Runs]) -> list[RunGroup]:
        """Return the runs that are not excluded, in groups that leave no worker idle."""
        max_size = self.scheduler.get_chunk_size(sum(runs.count for runs in planned))
        return [
            (runs, group)
            for runs in planned
            for group in itertools.batched(
                (run for run in range(runs.count) if (runs.name, run) not in self._excluded),
                min(max_size, runs.batch_size),
            )
        ]

    def _advance_runs(
        self, history_call: Callable[[], Any], groups: Sequence[RunGroup], footing: Footing | None, share: float
    ) -> Task[Any]:
        """Make `history_call`, and advance `groups`. Return the result of `history_call`."""
        first_calls, history_results = [Call("history", history_call)], []
        for window in list(itertools.batched(groups, _WINDOW_GROUPS)) or [()]:
            prefetched: list[Prefetched] = [(None, {})] * len(window)
            if self.prefetch:
                prefetched = yield from self.prefetch(self.plan.spec, window, footing)
            calls = [
                Call(
                    runs.get_stage(footing),
                    partial(self._scoring.advance_runs, runs, numbers, footing, failures),
                    dependency=done,
                )
                for (runs, numbers), (done, failures) in zip(window, prefetched, strict=True)
            ]
            results = yield Step(
                first_calls + calls, on_result=partial(self.report_progress, share / (1 + len(groups)))
            )
            history_results += results[: len(first_calls)]
            for (runs, numbers), states in zip(window, results[len(first_calls) :], strict=True):
                for run in numbers:
                    state = RunState(failure=states) if isinstance(states, Failure) else states[run]
                    self._record_state(runs.name, run, state)
            first_calls = []
        return history_results[0]

    def _record_state(self, name: str, run: int, state: RunState) -> None:
        self._result.failures.get(name, {}).pop(run, None)
        if state.outline:
            # Few outlines are distinct once their rows are rounded down to a power of two.
            rows = 1 << state.outline.rows.bit_length() - 1
            outline = state.outline.model_copy(update=_NOT_OF_FOOTING | {"rows": rows})
            self._outlines[name][run] = self._distinct_outlines.setdefault(outline, outline)
        if state.failure and state.outline:
            self._result.add_failure(name, run, state.failure)
        elif state.failure:
            self._exclude_runs(name, [run], state.failure)

    def _aggregate_runs(self, groups: Sequence[Sequence[Runs]], footing: Footing) -> Task[dict[str, str]]:
        """Store a scorecard for each of `groups`, and return their units by simulator."""
        result, calls, units = self._result, [], dict[str, str]()
        for group in groups:
            failures = {
                (runs.name, run): failure.reason
                for runs in group
                for run in range(runs.count)
                if (failure := result.failures.get(runs.name, {}).get(run))
            }
            calls.append(Call("sum up", partial(self._scoring.aggregate_runs, group, footing, failures)))
        for group, unit in zip(groups, (yield Step(calls)), strict=True):
            for name in [runs.name for runs in group] or [HISTORY]:
                if isinstance(unit, Failure):
                    result.add_failure(name, None, unit)
                else:
                    units[name] = unit
        return units
