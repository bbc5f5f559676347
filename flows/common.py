"""Prefect options and validation stages shared by the flows."""

import datetime as dt
from collections.abc import Callable
from typing import Any

from prefect import Flow, flow
from prefect.task_runners import ThreadPoolTaskRunner

from pulsecheck_core.pipeline.job import get_scores_collection
from pulsecheck_core.pipeline.outcome import IncompleteError, Outcome
from pulsecheck_core.pipeline.planner import Planner
from pulsecheck_core.pipeline.selection import Selection
from pulsecheck_core.report.lake.day_pages import MAX_STANDALONE_DAYS
from tasks.cluster import open_job
from tasks.pages import DayPages
from tasks.prefect_tasks import check_gates, post_summary, process_days, update_trends, write_report


def pulsecheck_flow[**P](function: Callable[P, Outcome]) -> Flow[P, Outcome]:
    """Wrap `function` as a Prefect flow. Result persistence is disabled, because it would pickle the result."""
    runner: Any = ThreadPoolTaskRunner(max_workers=256)
    return flow(name=f"pulsecheck-{function.__name__}", task_runner=runner, persist_result=False)(function)


def run_validation(planner: Planner, selection: Selection, *, settled: tuple[dt.date, ...] = ()) -> Outcome:
    """Score `selection`, check gates and write the report. On `settled` dates, only new breaches are reported."""
    pages = DayPages(standalone=sum(len(request.symbols) for request in selection.values()) <= MAX_STANDALONE_DAYS)
    with open_job(planner) as job:
        outcome = process_days(job, get_scores_collection(), pages.validate_day, selection, pages.refresh_pages)
        if selection:
            outcome.breaches, outcome.unjudged = check_gates(job, list(selection), settled)
            pages.show_gates(job, selection)
    if selection:
        post_summary(job, list(selection))
    update_trends(job)  # After the gates, so that no error here can suppress an alert.
    outcome.report = write_report(job)
    return outcome


def raise_on_failures(outcome: Outcome) -> Outcome:
    """Return `outcome`, or raise IncompleteError if it has failures."""
    if outcome.failures:
        raise IncompleteError(outcome)
    return outcome
