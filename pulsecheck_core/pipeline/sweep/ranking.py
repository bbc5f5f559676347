"""A sweep's points, best first."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any, NamedTuple

import pyarrow as pa

from pulsecheck_core.lake.layout import VERSION
from pulsecheck_core.pipeline.sweep.objective import Objective
from pulsecheck_core.validation.statistics.bootstrap import STUDY_LEVEL, compute_t_quantile
from pulsecheck_core.validation.tables import FLAG, FLOAT, INT, TEXT, Row, Tables

RANKING = "ranking.parquet"
OVERVIEW_COLUMNS = ["simulator", "runs", "exclusion_reason"]
"""Those that a ranking reads, beside `Objective.columns`."""
NO_SCORE = "no run could be scored"

_COLUMNS = (
    dict.fromkeys(("score", "low", "high", "behind", "behind_low", "behind_high"), FLOAT)
    | {"runs": INT, "failed": INT, "exclusion_reason": TEXT}
    | {"search_index": INT, "search_score": FLOAT, "search_runs": INT, "held_out": FLAG}
)


class ScoredDay(NamedTuple):
    """The results of all points on one symbol and date."""

    tables: Tables
    shortfalls: Mapping[str, str | None]
    """By point, why its runs cover too little of the window, or gave no result."""
    failures: Sequence[tuple[str, str]]
    """The point and the reason of each failure."""


def rank_points(points: Mapping[str, Mapping[str, Any]], objective: Objective, days: Iterable[ScoredDay]) -> list[Row]:
    """Return a row for each of `points`, which are the settings by name, best first.

    A point that is broken, a copy or too short on any day has an `exclusion_reason`, and ranks after all that have
    none. A point with failed runs ranks after those with none, since its score covers only its successful runs.
    """
    scores: dict[str, dict[int | None, list[float]]] = {name: {} for name in points}
    run_counts, failed_counts = Counter[str](), Counter[str]()
    reasons, failure_reasons = dict[str, str](), dict[str, str]()
    for day in days:
        overview = {
            row["simulator"]: row
            for row in day.tables["overview"].select(OVERVIEW_COLUMNS).to_pylist()
            if row["runs"] and row["simulator"] in points
        }
        excluded = {
            name: reason
            for name, row in overview.items()
            if (reason := row["exclusion_reason"] or day.shortfalls.get(name))
        }
        metrics = objective.find_scored_metrics(day.tables, list(overview.keys() - excluded.keys() or overview))
        for name, by_run in objective.compute_scores(day.tables, metrics).items():
            for run, score in by_run.items() if name in overview else ():
                scores[name].setdefault(run, []).append(score)
                run_counts[name] += overview[name]["runs"] if run is None else 1
        reasons = excluded | reasons
        failure_reasons = dict(day.failures) | failure_reasons
        failed_counts.update(name for name, _ in day.failures)
    means = {name: {run: fmean(own) for run, own in by_run.items()} for name, by_run in scores.items()}
    rows: list[Row] = [
        {"simulator": name, "settings": settings, "runs": run_counts[name], "failed": failed_counts[name]}
        | {"exclusion_reason": reasons.get(name, None if means[name] else failure_reasons.get(name, NO_SCORE))}
        | _estimate_mean(("score", "low", "high"), list(means[name].values()))
        for name, settings in points.items()
    ]
    rows.sort(key=lambda row: (bool(row["exclusion_reason"]), -row["runs"], row["score"] or 0, row["simulator"]))
    for row in rows:  # Run k has the same seed at every point, so the difference from the best is taken run by run.
        own, best = means[row["simulator"]], means[rows[0]["simulator"]]
        differences = [] if row["exclusion_reason"] else [own[run] - best[run] for run in own if run in best]
        row |= _estimate_mean(("behind", "behind_low", "behind_high"), differences)
    return rows


def get_best_point(rows: Sequence[Row]) -> Row | None:
    """Return the first of a ranking's `rows`, unless it may not be offered as the best."""
    return None if rows[0]["score"] is None or rows[0].get("exclusion_reason") else rows[0]


def describe_exclusions(rows: Sequence[Row]) -> str:
    """Return why a ranking's `rows` have no best point."""
    row = next(row for row in rows if row["exclusion_reason"])
    return f"No point can be chosen. At {row['simulator']}: {row['exclusion_reason']}"


def create_ranking(rows: Sequence[Row], measure: str) -> pa.Table:
    """Return the table of `rows`, which are best first. A column that a row lacks is null."""
    settings = [dict(zip(rows[0]["settings"], row["settings"].values(), strict=True)) for row in rows]
    for name in settings[0]:  # A column has one type, so choices such as 1 and "auto" become text.
        if len({float if type(own[name]) is int else type(own[name]) for own in settings}) > 1:
            for own in settings:
                own[name] = str(own[name])
    return pa.table(
        {"rank": range(1, len(rows) + 1)}
        | {"simulator": [row["simulator"] for row in rows], "settings": settings}
        | {"measure": [measure] * len(rows)}
        | {name: pa.array([row.get(name) for row in rows], kind) for name, kind in _COLUMNS.items()},
        metadata={"pulsecheck.lake": str(VERSION)},
    )


def _estimate_mean(columns: Sequence[str], values: Sequence[float]) -> Row:
    """Return the mean of `values` and the ends of its interval, under the names in `columns`."""
    if len(values) < 2:
        return dict(zip(columns, (next(iter(values), None), None, None), strict=True))
    mean, error = fmean(values), stdev(values) / len(values) ** 0.5
    half_width = float(compute_t_quantile(len(values) - 1, STUDY_LEVEL)) * error
    return dict(zip(columns, (mean, mean - half_width, mean + half_width), strict=True))
