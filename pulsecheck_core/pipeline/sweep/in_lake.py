"""A sweep's steps in a flow: its search on a lake's days, and the files that it leaves in its directory."""

import datetime as dt
import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import tomli_w

from pulsecheck_core.config.simulators import SimulatorConfig
from pulsecheck_core.config.sweep import Point, SearchSpace
from pulsecheck_core.lake.leases import hold_lease
from pulsecheck_core.lake.reading import Lake
from pulsecheck_core.pipeline.calls import Failure
from pulsecheck_core.pipeline.job import Job
from pulsecheck_core.pipeline.outcome import Outcome
from pulsecheck_core.pipeline.plans import DayPlan
from pulsecheck_core.pipeline.scheduler import Task
from pulsecheck_core.pipeline.selection import Selection
from pulsecheck_core.pipeline.sweep.adaptive import AdaptiveSearch
from pulsecheck_core.pipeline.sweep.objective import Objective
from pulsecheck_core.pipeline.sweep.ranking import (
    OVERVIEW_COLUMNS,
    RANKING,
    ScoredDay,
    create_ranking,
    get_best_point,
)
from pulsecheck_core.pipeline.tracker import PROGRESS
from pulsecheck_core.pipeline.trailing import Subject
from pulsecheck_core.simulators.external.base import ExternalSimulator
from pulsecheck_core.storage.paths import delete_file, serialise_parquet
from pulsecheck_core.validation.tables import Row

BEST_TABLE = "best.toml"
SCOPE_KEY = b"pulsecheck.scope"
"""The ranking's metadata with its `symbols` and `dates`. The tables may also have days of an earlier sweep."""


def search_lake(job: Job, space: SearchSpace, selection: Selection) -> tuple[list[Row], Outcome]:
    """Return the points of an adaptive search on the days of `selection`, best first, and the search's outcome."""

    def plan_point(symbol: str, date: dt.date, point: Point) -> Task[DayPlan | Failure]:
        return job.planner.plan_day(symbol, date, {point.name: point.table})

    days = [(symbol, date) for date, request in selection.items() for symbol in request.symbols]
    planners = [partial(plan_point, *day) for day in days]
    search = AdaptiveSearch(space, planners, job.executor, job.store, lambda: job.store, PROGRESS.get())
    job.layout.create()
    with hold_lease(job.layout, "flow"):
        result = search.search_points()
    job.planner.save_caches()
    outcome = Outcome(str(job.layout.root), job.layout.sweep, days, worked_on=days)
    outcome.computed, outcome.busy_seconds = dict(search.new_unit_counts), search.busy_seconds
    if isinstance(result, Failure):
        row = dict.fromkeys(("symbol", "date", "simulator", "run"))
        outcome.failures = [row | {"stage": result.stage, "reason": result.reason}]
        outcome.only_bad_input = result.is_bad_input
        return [], outcome
    return result, outcome


def read_scored_days(job: Job, outcome: Outcome, objective: Objective) -> Iterator[ScoredDay]:
    """Yield the published results of the points of `job`, for each day of `outcome`."""
    lake, columns = Lake(job.layout.root, sweep=job.layout.sweep), objective.columns | {"overview": OVERVIEW_COLUMNS}
    failures: dict[tuple[str, dt.date], list[tuple[str, str]]] = {}
    for row in outcome.failures:
        failures.setdefault((row["symbol"], row["date"]), []).append((row["simulator"], row["reason"]))
    for symbol, date in outcome.days:
        tables = {name: lake.table(name, symbols=[symbol], dates=[date], columns=own) for name, own in columns.items()}
        entries = {name: job.results.get(Subject(date, symbol, name)) for name in job.simulators}
        shortfalls = {name: entry.shortfall for name, entry in entries.items() if entry}
        for name, reason in failures.get((symbol, date), []):
            if Subject(date, symbol, name) in job.failed_subjects:  # The tables may still have an earlier sweep's rows.
                shortfalls[name] = reason
        yield ScoredDay(tables, shortfalls, failures.get((symbol, date), []))


def publish_ranking(job: Job, space: SearchSpace, rows: Sequence[Row], outcome: Outcome) -> None:
    """Write the ranking of `rows` and the best point's table, and add both to `outcome`."""
    layout, ranking = job.layout, create_ranking(rows, space.sweep.measure)
    outcome.ranking = ranking.to_pylist()
    scope = {"symbols": sorted({symbol for symbol, _ in outcome.days}), "dates": list(map(str, outcome.dates))}
    ranking = ranking.replace_schema_metadata(ranking.schema.metadata | {SCOPE_KEY: json.dumps(scope)})
    layout.write(layout.tables_directory / RANKING, serialise_parquet(ranking))
    if get_best_point(outcome.ranking):
        name, table = job.config.get_swept_simulator()[0], space.create_point(rows[0]["settings"]).table
        outcome.best_table = format_table(name, table, Path(job.config.path).parent.resolve())
        layout.write(layout.tables_directory / BEST_TABLE, outcome.best_table.encode())
    else:
        delete_file(layout.tables_directory / BEST_TABLE)


def format_table(name: str, table: SimulatorConfig, config_directory: Path) -> str:
    """Return `table` as the TOML of the simulator `name`, for a config in `config_directory`."""
    simulator = table.simulator
    values = {"kind": simulator.kind} | simulator.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    if isinstance(simulator, ExternalSimulator) and simulator.directory != config_directory:
        values["directory"] = str(simulator.directory)
    values |= table.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={"simulator"})
    return tomli_w.dumps({"simulators": {name: values}})
