"""A job: a config with its lake, its data and its executor, which all the days of one flow share."""

import datetime as dt
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from pulsecheck_core.config.simulators import SimulatorConfig
from pulsecheck_core.lake.current_rows import CurrentRows
from pulsecheck_core.lake.layout import Layout
from pulsecheck_core.lake.manifests import NO_SYMBOL, Manifest, read_manifest
from pulsecheck_core.lake.ownership import Entries, Entry, Owner
from pulsecheck_core.lake.publishing import FAILURES, Collection, publish
from pulsecheck_core.lake.reading import SCORECARDS
from pulsecheck_core.lake.units import compute_fingerprint
from pulsecheck_core.pipeline.calls import Call, Failure
from pulsecheck_core.pipeline.day_pipeline import DayPipeline, DayResult, ReportProgress
from pulsecheck_core.pipeline.executor import Executor
from pulsecheck_core.pipeline.gpu_queue import GpuQueue
from pulsecheck_core.pipeline.planner import Planner, Simulators
from pulsecheck_core.pipeline.plans import DayPlan, Input
from pulsecheck_core.pipeline.scheduler import Scheduler, Task, run_call
from pulsecheck_core.pipeline.scoring import PROVENANCE
from pulsecheck_core.pipeline.selection import Selection
from pulsecheck_core.pipeline.simulation import get_device
from pulsecheck_core.pipeline.store import LakeStore
from pulsecheck_core.pipeline.tracker import Tracker
from pulsecheck_core.pipeline.trailing import Subject
from pulsecheck_core.validation.registry import get_schemas
from pulsecheck_core.validation.tables import Row

DayWork = Callable[["Job", DayPlan, Entries, ReportProgress], Task[DayResult | None]]
"""Works on a day, given the manifest's entries for its symbol. None means that it is up to date."""
DateResults = dict[str, DayResult | None]
"""By symbol."""

_RUNS_PER_GPU = 8192  # In the days in progress: one batch on the GPU, and one being scored.
_MAX_GPU_DAYS = 1024
_PAGE_TABLES = ("histograms", "paths")  # Bulky, and of no use in a query. `Lake.scorecard` gives them.


class Job:
    """Not a dataclass, because Prefect would traverse all of one on its way into each task."""

    def __init__(self, planner: Planner, executor: Executor, simulators: Simulators) -> None:
        self.planner, self.simulators, self.config, self.layout = planner, simulators, planner.config, planner.layout
        self.store, self.scheduler = LakeStore(self.layout), Scheduler(executor)
        self.executor = executor
        self.gpu_queue = GpuQueue(self.store, executor) if executor.gpu_count else None
        self.owner = Owner() if self.layout.sweep else Owner.from_path(self.config.path)
        """A sweep's tables are all its own, whichever config names it."""
        self._own_ids = {self.owner.id}  # And those of configs that are gone, whose results this one adopts.
        self.failed_subjects = set[Subject]()
        """Those with no new result, so that any in `results` is an earlier one."""
        self.results: dict[Subject, Entry | None] = {}
        """This config's own result for each simulator on the days done, whatever other configs publish meanwhile."""
        tables = (table for table in simulators.values() if isinstance(table, SimulatorConfig))
        gpu_runs = sum(table.runs for table in tables if get_device(table.simulator) != "cpu")
        self._gpu_days = gpu_runs and min(math.ceil(_RUNS_PER_GPU * executor.gpu_count / gpu_runs), _MAX_GPU_DAYS)

    def run_days(
        self, collection: Collection, work: DayWork, selection: Selection, tracker: Tracker
    ) -> Iterator[tuple[dt.date, DateResults]]:
        """Do `work` on every day of `selection`, and yield each date's results as soon as it has them all."""

        def create_tasks() -> Iterator[tuple[tuple[dt.date, str], Task[DayResult | None]]]:
            for date, request in selection.items():
                manifest = read_manifest(self.layout.manifest(collection.name, date))
                self._own_ids |= {key for key, owner in manifest.owners.items() if owner.exists is False}
                for symbol in request.symbols:
                    entries = manifest.get_entries(symbol, collection.scope)
                    yield (date, symbol), self._run_day(collection, work, symbol, date, entries, tracker)

        yield from ((date, {}) for date, request in selection.items() if not request.symbols)
        by_date: dict[dt.date, DateResults] = {}
        for (date, symbol), result in self.scheduler.run_tasks(create_tasks(), self._gpu_days):
            by_date.setdefault(date, {})[symbol] = result
            if len(by_date[date]) == len(selection[date].symbols):
                yield date, dict(sorted(by_date.pop(date).items()))

    def publish_date(
        self, collection: Collection, date: dt.date, results: DateResults, gaps: Iterable[str] | None
    ) -> tuple[Manifest, list[Row]]:
        """Publish the `results` of `date`, and its `gaps` unless those are None. Also return the new failures."""
        changes = {symbol: self.create_entries(result, collection) for symbol, result in results.items()}
        if gaps is not None:
            rows = [{"simulator": None, "run": None, "stage": "history", "reason": reason} for reason in gaps]
            changes[NO_SYMBOL] = {compute_fingerprint(self.config.data): Entry(rows={collection.failures: rows})}
        manifest = publish(self.layout, collection, date, changes, self.owner)
        self.planner.save_caches()
        return manifest, [
            {"symbol": symbol or None, "date": date} | row
            for symbol, entries in changes.items()
            for entry in entries.values()
            for row in entry.rows.get(collection.failures, ())
        ]

    def create_entries(self, result: DayResult | None, collection: Collection) -> dict[str, Entry]:
        """Return the manifest's entries for `result`, by simulator. Those of a day that is up to date are empty."""
        if result is None:
            return dict.fromkeys(self.simulators, Entry())
        entries = {}
        for name in self.simulators:
            failures = result.failures.get(name, {})
            rows = [
                {"simulator": name, "run": run, "stage": failures[run].stage, "reason": failures[run].reason}
                for run in sorted(failures, key=lambda run: -1 if run is None else run)
            ]
            entries[name] = Entry(
                plan=None if rows else result.plan_key,
                unit=result.units.get(name),
                gated_unit=result.gated_units.get(name),
                shortfall=result.shortfalls.get(name),
                is_failure=name not in result.scored,
                rows={collection.failures: rows},
            )
        return entries

    def check_current(self, entries: Entries, simulators: Iterable[str], plan_key: str) -> Task[bool]:
        """Return whether `entries` hold all that the plan with `plan_key` asks of `simulators`."""
        own = [entries.get(name) for name in simulators]
        if not all(entry and entry.plan == plan_key for entry in own):
            return False
        units = {unit for entry in own if entry for unit in (entry.unit, entry.gated_unit) if unit}
        return (yield from run_call(Call("plan", partial(all, map(self.store.contains, units)), "io"))) is True

    def _run_day(
        self, collection: Collection, work: DayWork, symbol: str, date: dt.date, entries: Entries, tracker: Tracker
    ) -> Task[DayResult | None]:
        with tracker.track_day() as report_progress:
            plan = yield from self.planner.plan_day(symbol, date, self.simulators)
            result: DayResult | None
            if isinstance(plan, Failure):
                result = DayResult(failures={name: {None: plan} for name in self.simulators})
            else:
                result = yield from work(self, plan, entries, report_progress)
        for name, new in self.create_entries(result, collection).items():
            old = entries.get(name)
            if new.is_failure:
                self.failed_subjects.add(Subject(date, symbol, name))
            is_kept = old and old.unit and not old.is_failure and (result is None or old.owner in self._own_ids)
            self.results[Subject(date, symbol, name)] = (
                new if new.unit and not new.is_failure else old if is_kept else None
            )
        return result


def get_scores_collection() -> Collection:
    """Return the tables that validation publishes."""
    schemas = {name: schema for name, schema in get_schemas().items() if name not in _PAGE_TABLES}
    return Collection(SCORECARDS, schemas | {"provenance": PROVENANCE, "failures": FAILURES})


def validate_day(job: Job, plan: DayPlan, entries: Entries, report_progress: ReportProgress) -> Task[DayResult | None]:
    """The DayWork that scores a day's simulators."""
    if not plan.failures and (yield from job.check_current(entries, job.simulators, plan.key)):
        return None
    prefetch, is_sweep = job.gpu_queue.prefetch_runs if job.gpu_queue else None, job.layout.sweep is not None
    result = yield from DayPipeline(plan, job.store, job.scheduler, report_progress, prefetch, is_sweep).run()
    for name in sorted(result.scored):
        if result.failures.get(name) and name in entries and (old_unit := entries[name].unit):
            compare = partial(_has_only_lost_runs, job.layout, plan.history, name, old_unit, result.units[name])
            if (yield from run_call(Call("sum up", compare, "io"))) is True:
                result.scored.remove(name)
    return result


def _has_only_lost_runs(layout: Layout, history: Input, simulator: str, old_unit: str, new_unit: str) -> bool:
    """Return whether the scores of `simulator` in `new_unit` are some of those in `old_unit`, and not all."""
    rows = CurrentRows(layout, history.symbol, history.date, ("overview", "footing", "provenance"))

    def read_score_units(unit: str) -> set[str]:
        pieces = (piece for baseline in rows.read_baselines({simulator: Entry(unit=unit)}) for piece in baseline.pieces)
        return {score for piece in pieces for score in piece["provenance"]["score"].drop_null().to_pylist()}

    return read_score_units(new_unit) < read_score_units(old_unit)
