"""How each rule of a gate judges one simulator on one day."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from pulsecheck_core.config.gates import Gate
from pulsecheck_core.formatting import format_number
from pulsecheck_core.pipeline.gate_status import BREACHED, HELD, UNJUDGED
from pulsecheck_core.pipeline.trends.changes import ChangeStatus
from pulsecheck_core.settings import describe_unknown_name
from pulsecheck_core.validation.tables import Row, TableRows

GATED_TABLES = ("overview", "summary", "extra_summary", "checks", "findings")
_SCORE_NAMES = {"l1": "L1", "wasserstein": "Wasserstein", "impact_gap": "impact gap"}


class Scores(NamedTuple):
    """The rows of one simulator that its gates read."""

    overview: Row = {}
    metrics: dict[str, Row] = {}
    checks: dict[str, Row] = {}
    worst_finding: str | None = None
    objection: str | None = "it was not scored"
    """Why the simulator cannot pass, whatever its scores."""

    @classmethod
    def from_rows(cls, rows: TableRows, simulator: str, gates: Sequence[Gate], shortfall: str | None) -> Self:
        """Select from a scorecard's `rows` only what `gates` need, since a backfill holds this for every day."""

        def select_rows(*names: str) -> list[Row]:
            return [row for name in names if name in rows.tables for row in rows[name] if row["simulator"] == simulator]

        (overview,), metrics, names = select_rows("overview"), {gate.metric for gate in gates}, {g.check for g in gates}
        checks = {row["check"]: row for row in select_rows("checks")} if any(names) else {}
        unknown = {name: describe_unknown_name([name], list(checks), "check") for name in names if name}
        return cls(
            overview,
            {row["metric"]: row for row in select_rows("summary", "extra_summary") if row["metric"] in metrics},
            {name: {"hint": hint} if hint else checks[name] for name, hint in unknown.items()},
            next((row["text"] for row in select_rows("findings")), None),
            shortfall or overview.get("exclusion_reason"),
        )

    def get_score(self, gate: Gate) -> tuple[float | None, float | None]:
        """Return the score that `gate` limits, and its noise floor."""
        value, floor = map(
            (self.metrics.get(gate.metric, {}) if gate.metric else self.overview).get, gate.score_columns
        )
        return value, floor


class _Result(NamedTuple):
    rule: str
    subject: str
    """What is judged, in words."""
    value: float | None
    limit: float | None
    status: str
    predicate: str
    """What is said of `subject`."""


def judge_rules(
    gate: Gate, scores: Scores, trailing_median: float | None, change: ChangeStatus | None
) -> Iterator[Row]:
    """Yield a row of the table `gates` for each rule of `gate`, without the symbol, date and simulator."""
    results = [_judge_verdict(gate, scores)] if gate.verdict else []
    if gate.unchanged and change:
        status = {None: UNJUDGED, False: HELD, True: BREACHED}[change.has_changed]
        results.append(_Result("unchanged", "unchanged:", None, None, status, change.reason))
    results += _judge_check(gate, gate.check, scores) if gate.check else _judge_score(gate, scores, trailing_median)
    for rule, subject, value, limit, status, predicate in results:
        if scores.objection:
            status, predicate = BREACHED, f"cannot pass, since {scores.objection}"
        metric, measure = (gate.check, "check") if gate.check else (gate.metric, gate.measure)
        is_of_score = rule not in ("verdict", "unchanged")
        yield {
            "metric": metric if is_of_score else None,
            "measure": measure if is_of_score else rule,
            "rule": rule,
            "value": value,
            "limit": limit,
            "reason": f"{subject} {predicate}",
            "status": status,
            "eligible": not scores.objection,
            "footing": scores.overview.get("footing"),
        }


def _judge_verdict(gate: Gate, scores: Scores) -> _Result:
    verdict, p_value = map(scores.overview.get, ("verdict", "p_value"))
    if verdict in gate.verdict:
        return _Result("verdict", "the verdict", p_value, None, HELD, f"is {verdict}")
    predicate = f"is {verdict or 'missing'}, and not {' or '.join(gate.verdict)}"
    return _Result(
        "verdict", "the verdict", p_value, None, BREACHED, ". ".join(filter(None, [predicate, scores.worst_finding]))
    )


def _judge_check(gate: Gate, name: str, scores: Scores) -> Iterator[_Result]:
    row = scores.checks.get(name, {})
    subject, value, expected = name, row.get("value"), row.get("expected")
    if row.get("part") == "vitals":
        subject, value, expected = f"the ratio of {name} to history's", row["value"] / expected if expected else None, 1
    limits = {rule: limit for rule, limit in (("min", gate.min), ("max", gate.max)) if limit is not None}
    if value is None:
        predicate = "was not scored, so it cannot pass" + (f" ({row['hint']})" if row.get("hint") else "")
        yield from (_Result(rule, subject, None, limits.get(rule), BREACHED, predicate) for rule in limits or ["fault"])
    elif limits:
        yield from (_compare_with_limit(rule, subject, value, limit, "the limit") for rule, limit in limits.items())
    elif row["p_value"] is None and row["part"] != "runs":
        yield _Result("fault", subject, value, None, BREACHED, "could not be tested, so it cannot pass")
    else:
        status, conclusion = (BREACHED, "a fault") if row["fault"] else (HELD, "no fault")
        predicate = f"is {format_number(value)} against {format_number(expected)}, which is {conclusion}"
        yield _Result("fault", subject, value, None, status, predicate)


def _judge_score(gate: Gate, scores: Scores, trailing_median: float | None) -> Iterator[_Result]:
    (value, floor), score = scores.get_score(gate), _SCORE_NAMES[gate.measure]
    subject = f"{score} of {gate.metric}" if gate.metric else f"mean {score}"
    limits: list[tuple[str, float | None, str]] = []
    if gate.max is not None:
        limits.append(("max", gate.max, "the limit"))
    if gate.max_floors is not None:
        limit = None if floor is None else gate.max_floors * floor
        limits.append(("max_floors", limit, f"{gate.max_floors:g} times the noise floor"))
    if gate.max_rise is not None:
        limit = None if trailing_median is None else (1 + gate.max_rise) * trailing_median
        limits.append(("max_rise", limit, f"{gate.max_rise:.0%} above its trailing median"))
    for rule, limit, description in limits:
        if value is None:
            yield _Result(rule, subject, value, limit, BREACHED, "was not scored, so it cannot pass")
        elif limit is not None:
            yield _compare_with_limit(rule, subject, value, limit, description)
        elif rule == "max_rise":
            predicate = f"is {value:.3f}, and max_rise needs {gate.min_trailing_days} earlier dates"
            yield _Result(rule, subject, value, limit, UNJUDGED, predicate)
        else:
            yield _Result(rule, subject, value, limit, BREACHED, "has no noise floor, so it cannot pass")


def _compare_with_limit(rule: str, subject: str, value: float, limit: float, description: str) -> _Result:
    is_within, side = (value >= limit, "under") if rule == "min" else (value <= limit, "over")
    predicate = f"is {value:.3f}, {'within' if is_within else side} {limit:.3f} ({description})"
    return _Result(rule, subject, value, limit, HELD if is_within else BREACHED, predicate)
