"""The Prefect tasks. One publishes a whole date, since a Prefect task costs sixty times what a Dask future does."""

import datetime as dt
from collections.abc import Callable
from functools import partial

from prefect import get_run_logger, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.events import emit_event
from prefect.futures import PrefectFuture

from pulsecheck_core.lake.leases import hold_lease
from pulsecheck_core.lake.manifests import Manifest
from pulsecheck_core.lake.publishing import Collection, check_new_dates, publish
from pulsecheck_core.lake.reading import Lake
from pulsecheck_core.lake.repair import call_with_repair
from pulsecheck_core.lake.sql import run_query
from pulsecheck_core.pipeline.gate_status import BREACHED, UNJUDGED
from pulsecheck_core.pipeline.gates import (
    GATES,
    create_gate_entries,
    judge_gates,
    select_new_results,
)
from pulsecheck_core.pipeline.impact import IMPACT
from pulsecheck_core.pipeline.job import DateResults, DayWork, Job, get_scores_collection
from pulsecheck_core.pipeline.outcome import Outcome
from pulsecheck_core.pipeline.selection import Selection
from pulsecheck_core.pipeline.tracker import Tracker
from pulsecheck_core.pipeline.trends.tables import update_trend_tables
from pulsecheck_core.report.lake.index import write_index
from pulsecheck_core.validation.tables import Row, group_rows

BREACH_EVENT = "pulsecheck.gate.breached"

_MAX_PUBLICATIONS = 2  # At once. A date's tables are built in memory.
_SUMMARY = """
select date::text as date, simulator, count(runs) as symbols, sum(runs)::bigint as runs,
    round(avg(l1_mean), 3) as l1, round(avg(l1_floor), 3) as l1_floor, round(avg(wasserstein_mean), 3) as wasserstein,
    coalesce(sum(failures), 0)::bigint as failures, coalesce(sum(breaches), 0)::bigint as breaches
from overview
natural full join (select symbol, date, simulator, count(*) as failures from failures group by all)
natural left join (select symbol, date, simulator, count(*) as breaches from breaches group by all)
group by all order by date desc, simulator limit 500
"""


def process_days(
    job: Job,
    collection: Collection,
    work: DayWork,
    selection: Selection,
    on_published: Callable[[Job, dt.date, Manifest], None] = lambda job, date, manifest: None,
) -> Outcome:
    """Do `work` on every day of `selection`, and publish each date as it is finished."""
    days = [(symbol, date) for date, request in selection.items() for symbol in request.symbols]
    outcome, is_refused = Outcome(str(job.layout.root), job.layout.sweep, days), True
    publications: list[PrefectFuture[list[Row]]] = []

    def publish_tables(date: dt.date, results: DateResults) -> list[Row]:
        manifest, failures = job.publish_date(collection, date, results, selection[date].gaps)
        on_published(job, date, manifest)
        return failures

    job.layout.create()
    check_new_dates(job.layout, collection, selection)
    with hold_lease(job.layout, "flow"):
        for date, results in job.run_days(collection, work, selection, Tracker(len(days))):
            outcome.worked_on += ((symbol, date) for symbol, result in results.items() if result)
            is_refused &= all(result and result.is_refused for result in results.values())
            if len(publications) >= _MAX_PUBLICATIONS:
                publications[-_MAX_PUBLICATIONS].result()
            publications.append(_publish_date.submit(partial(publish_tables, date, results), date))
        failures = [row for future in publications for row in future.result()]
    outcome.worked_on.sort(key=lambda day: day[::-1])
    outcome.failures = sorted(failures, key=lambda row: row["date"])
    outcome.only_bad_input = is_refused and bool(outcome.failures)
    outcome.computed, outcome.busy_seconds = dict(job.scheduler.new_unit_counts), job.scheduler.busy_seconds
    return outcome


@task(name="date", task_run_name="{date}", cache_policy=NO_CACHE, persist_result=False)
def _publish_date(publish_tables: Callable[[], list[Row]], date: dt.date) -> list[Row]:
    """The arguments are bound in `publish_tables`, or Prefect would traverse them."""
    failures = publish_tables()
    get_run_logger().info("Published %s, with %d failures.", date, len(failures))
    return failures


@task(name="trends", cache_policy=NO_CACHE, persist_result=False)
def update_trends(job: Job) -> None:
    """Bring the tables `standings` and `changes` up to date."""
    _read_with_repair(job, partial(update_trend_tables, Lake(job.layout.root)))


@task(name="gates", cache_policy=NO_CACHE, persist_result=False)
def check_gates(job: Job, dates: list[dt.date], settled: tuple[dt.date, ...]) -> tuple[list[Row], list[Row]]:
    """Judge and publish the gates of the job's days on `dates`. Return the breaches and the unjudged rows.

    An event is emitted for each date and simulator that has breaches. On `settled` dates, a result that this config
    has published already is neither returned nor emitted again.
    """
    lake = Lake(job.layout.root)
    results = _read_with_repair(job, partial(judge_gates, lake, job.planner.gates, job.results))
    new_results = select_new_results(job.layout, job.owner, results, settled)
    columns = ["symbol", "date", *GATES.schemas["breaches"].names]
    breaches = [{name: row[name] for name in columns} for row in new_results if row["status"] == BREACHED]
    for (date, simulator), rows in group_rows(breaches, "date", "simulator").items():
        resource = {"prefect.resource.id": f"pulsecheck.simulator.{simulator}", "prefect.resource.name": simulator}
        listed = [{name: value for name, value in row.items() if name != "date"} for row in rows[:100]]
        payload = {"date": str(date), "lake": str(job.layout.root), "count": len(rows), "breaches": listed}
        emit_event(BREACH_EVENT, resource, payload=payload)
    changes = create_gate_entries(results, job.results)
    for date in dates:  # After the events, so that a flow that is killed in between emits them again.
        publish(job.layout, GATES, date, changes.get(date, {}), job.owner)
    return breaches, [row for row in new_results if row["status"] == UNJUDGED]


@task(name="summary", cache_policy=NO_CACHE, persist_result=False)
def post_summary(job: Job, dates: list[dt.date]) -> None:
    """Show each date's means over symbols in Prefect, as a table artifact."""
    lake = Lake(job.layout.root)
    tables = {name: lake.dataset(name, dates) for name in ("overview", "failures", "breaches")}
    rows = run_query(_SUMMARY, tables).to_pylist()
    for row in rows[:20]:
        get_run_logger().info("%s", ", ".join(f"{name} {value}" for name, value in row.items()))
    create_table_artifact(rows, key="pulsecheck-summary", description="Means over symbols. Lower is more realistic.")


@task(name="report", cache_policy=NO_CACHE, persist_result=False)
def write_report(job: Job) -> str:
    """Update the page of the lake, or of its sweep, and return its location."""
    page = str(_read_with_repair(job, partial(write_index, Lake(job.layout.root, sweep=job.layout.sweep))))
    get_run_logger().info("Report: %s", page)
    return page


def _read_with_repair[T](job: Job, read: Callable[[], T]) -> T:
    return call_with_repair(job.layout, (get_scores_collection(), GATES, IMPACT), read)
