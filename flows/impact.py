"""The market impact study."""

from prefect import get_run_logger

from flows.common import pulsecheck_flow, raise_on_failures
from pulsecheck_core.config.loading import load_config
from pulsecheck_core.lake.reading import Lake
from pulsecheck_core.pipeline.impact import StudySpec
from pulsecheck_core.pipeline.outcome import Outcome
from pulsecheck_core.pipeline.planner import Planner
from pulsecheck_core.pipeline.selection import select_listed_days
from pulsecheck_core.report.impact_lake import write_impact_pages
from tasks.cluster import open_job
from tasks.prefect_tasks import process_days, write_report


@pulsecheck_flow
def impact(config: str) -> Outcome:
    """Run the config's `[impact]` study on its symbols and dates."""
    settings = load_config(config)
    spec, planner = StudySpec.from_config(settings), Planner(settings)
    selection = select_listed_days(planner.catalog, settings.symbols, settings.dates)
    with open_job(planner, settings.get_studied_simulators()) as job:
        if warning := spec.describe_replacement(job, selection):
            get_run_logger().warning("%s", warning)
        outcome = process_days(job, spec.collection, spec.study_day, selection)
    outcome.warnings += filter(None, [warning])
    outcome.report = write_impact_pages(Lake(settings.lake), set(outcome.worked_on), spec.study.label)
    write_report(job)  # The lake's page links to the study's.
    return raise_on_failures(outcome)
