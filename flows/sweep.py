"""A search over a simulator's settings."""

from collections import Counter
from collections.abc import Mapping

from flows.common import pulsecheck_flow, raise_on_failures
from pulsecheck_core.config.loading import load_config
from pulsecheck_core.config.simulators import SimulatorConfig
from pulsecheck_core.config.sweep import Point, SearchSpace
from pulsecheck_core.pipeline.job import Job, get_scores_collection, validate_day
from pulsecheck_core.pipeline.outcome import Outcome
from pulsecheck_core.pipeline.planner import Planner
from pulsecheck_core.pipeline.selection import Selection, select_listed_days
from pulsecheck_core.pipeline.sweep.adaptive import merge_rankings, select_finalists
from pulsecheck_core.pipeline.sweep.in_lake import BEST_TABLE, publish_ranking, read_scored_days, search_lake
from pulsecheck_core.pipeline.sweep.objective import Objective
from pulsecheck_core.pipeline.sweep.ranking import rank_points
from pulsecheck_core.storage.paths import delete_file
from pulsecheck_core.validation.tables import Row
from tasks.cluster import open_job
from tasks.prefect_tasks import process_days, write_report


@pulsecheck_flow
def sweep(config: str) -> Outcome:
    """Score the points of the config's `[sweep]` on its symbols and dates, and rank them."""
    settings, space = load_config(config).configure_sweep()
    simulator = settings.get_swept_simulator()[0]
    planner = Planner(settings, space.sweep.name or simulator)
    objective = Objective(space.sweep.measure, space.sweep.metrics)
    objective.check_metrics(planner.spec)
    selection = select_listed_days(planner.catalog, settings.symbols, settings.dates)
    points = {} if space.sweep.is_adaptive else space.list_points()
    with open_job(planner, {name: point.table for name, point in points.items()} or {simulator: space.base}) as job:
        if space.sweep.is_adaptive:
            rows, outcome = _search_points(job, space, objective, selection)
        else:
            rows, outcome = _score_points(job, points, objective, selection)
    if rows:
        publish_ranking(job, space, rows, outcome)
        outcome.report = write_report(job)
    else:
        delete_file(job.layout.tables_directory / BEST_TABLE)
    return raise_on_failures(outcome)


def _score_points(
    job: Job, points: Mapping[str, Point], objective: Objective, selection: Selection
) -> tuple[list[Row], Outcome]:
    """Publish the tables of `points`, which are the simulators of `job`, and return their ranking."""
    outcome = process_days(job, get_scores_collection(), validate_day, selection)
    settings = {name: point.values for name, point in points.items()}
    return rank_points(settings, objective, read_scored_days(job, outcome, objective)), outcome


def _search_points(
    job: Job, space: SearchSpace, objective: Objective, selection: Selection
) -> tuple[list[Row], Outcome]:
    """Search on the earlier dates of `selection`, and score the best points again on the rest, or else on the same."""
    (base,) = job.simulators.values()  # With its device resolved.
    assert isinstance(base, SimulatorConfig)
    space = SearchSpace(space.sweep, base, space.seed)
    requests = [(date, request) for date, request in selection.items() if request.symbols]
    count = space.sweep.count_search_dates(len(requests))
    searched, search_outcome = search_lake(job, space, dict(requests[:count]))
    if not searched:
        return [], search_outcome
    finalists = select_finalists(space, searched)
    final_job = Job(job.planner, job.executor, {name: point.table for name, point in finalists.items()})
    rows, outcome = _score_points(final_job, finalists, objective, dict(requests[count:] or requests))
    outcome.computed = dict(Counter(search_outcome.computed) + Counter(outcome.computed))
    outcome.busy_seconds += search_outcome.busy_seconds
    return merge_rankings(rows, searched, is_held_out=count < len(requests)), outcome
