"""The answers of a backtest, a comparison and an impact study as sentences, for both pages and the terminal."""

import re

from pulsecheck_core.formatting import MISSING, format_count, format_fixed, format_list, format_number
from pulsecheck_core.strategies.comparison_results import METRICS, Comparison
from pulsecheck_core.strategies.intervals import (
    UNDETERMINED,
    format_with_interval,
    get_interval_sign,
    list_interval_columns,
)
from pulsecheck_core.validation.tables import Row, group_rows

_NEGLIGIBLE_BPS = 0.5


def format_currency(value: float | None) -> str:
    """Format an amount of currency, with two decimals below 1,000."""
    return MISSING if value is None else f"{value:z,.{_count_decimals(value)}f}"


def format_metric(row: Row, column: str, metric: str, sign: int = 1) -> str:
    """Format `sign` times `column` of `row`, which is in the unit of `metric`, with its interval."""
    largest = max(abs(row[name] or 0) for name in list_interval_columns(column))
    digits, unit = (_count_decimals(largest), "") if metric == "profit" else (1, " bps")
    return format_with_interval(row, column, digits, unit, sign) or UNDETERMINED


def describe_account(name: str, costs: Row) -> str:
    """Describe the result of the strategy `name` in one run, from its `costs`."""
    if not costs["target"]:
        if not costs["fills"]:
            return f"{name} did not trade."
        return (
            f"{name} {'loses' if costs['profit'] < 0 else 'makes'} {format_currency(abs(costs['profit']))} on "
            f"{format_number(costs['filled'])} shares, and ends with a position of {format_number(costs['position'])}."
        )
    shortfall = UNDETERMINED
    if costs["shortfall_bps"] is not None:
        shortfall = f"{format_fixed(costs['shortfall_bps'], 1)} bps, or {format_currency(costs['shortfall'])}"
    return (
        f"{name} fills {format_number(costs['filled'])} of {format_number(costs['target'])} shares. Its shortfall"
        f"{', with the unfilled shares,' * bool(costs['unfilled'])} is {shortfall}."
    )


def describe_comparison(comparison: Comparison) -> list[tuple[str | None, str]]:
    """Return the answer of `comparison` as sentences, each after the simulator that it is about, or None for all."""
    metric, summary = comparison.metric, group_rows(comparison["summary"].to_pylist(), "simulator")
    differences = group_rows(comparison["differences"].to_pylist(), "simulator", "metric")
    rankings = {
        name: _describe_ranking(rows, differences.get((name, metric), []), metric) for name, rows in summary.items()
    }
    overall = [_describe_disagreement(row) for row in comparison["disagreements"].to_pylist()]
    if not overall and differences and len(rankings) > 1:
        winners = group_rows(({"simulator": name, "best": best} for name, (best, _) in rankings.items()), "best")
        clauses = (
            f"{f'{best} is best' if best else f'the best is {UNDETERMINED}'} under "
            + format_list(row["simulator"] for row in rows)
            for best, rows in winners.items()
        )
        overall = [re.sub("^the best", "The best", "; ".join(clauses)) + "."]
    effects = [row for row in comparison["scenario_effects"].to_pylist() if row["metric"] == metric]
    return [
        *((None, text) for text in overall),
        *((name, text) for name, (_, text) in rankings.items()),
        *((row["simulator"], _describe_scenario_effect(row)) for row in effects),
    ]


def select_headline_rows(summary: list[Row]) -> dict[str, Row]:
    """Return each simulator's row of `impact_summary` with the largest λ that has a result, largest impact first."""
    rows = [
        next((row for row in reversed(arms) if row["runs"]), arms[-1])
        for arms in group_rows(summary, "simulator").values()
    ]
    return {row["simulator"]: row for row in sorted(rows, key=lambda row: -abs(row["impact_end_bps"] or 0))}


def describe_impact(row: Row) -> str:
    """Describe the cost, the impact and its reversion in one row of `impact_summary`."""
    if not row["runs"]:
        return "Every pair failed."
    action = "Buying" if row["side"] == "buy" else "Selling"
    if row["participation"] is not None:
        subject = f"{action} {100 * row['participation']:g}% of the volume"
    elif row["target"]:
        subject = f"{action} {format_number(row['target'])} shares with {row['strategy']}"
    else:
        subject = f"Trading {format_number(row['filled'])} shares with {row['strategy']}"
    cost = format_with_interval(row, "shortfall_bps", unit=" bps")
    text = f"{subject} costs {cost}" if cost else f"{subject} has an {UNDETERMINED} cost"
    if row["unfilled"]:
        text += f", with {format_number(row['unfilled'])} shares unfilled"
    impact, low, high = (row[f"impact_end_bps{suffix}"] for suffix in ("", "_low", "_high"))
    if low is None:
        return f"{text}; its impact is {UNDETERMINED} with one pair, which gives {format_fixed(impact, 1)} bps."
    if max(-low, high) < _NEGLIGIBLE_BPS:
        return f"{text}; its impact has reverted when it stops."
    moved = format_with_interval(row, "impact_end_bps", unit=" bps")
    if low <= 0 <= high:
        return f"{text}; its impact, {moved}, is {UNDETERMINED} with {row['runs']:,} pairs."
    return f"{text}, and moves the mid by {moved}; {_describe_reversion(row)}."


def describe_exponent(fit: Row) -> str:
    """Describe the exponent in one row of `impact_fits`."""
    return f"The exponent of impact in λ is {format_with_interval(fit, 'exponent', 2) or UNDETERMINED}."


def _describe_ranking(summary: list[Row], differences: list[Row], metric: str) -> tuple[str | None, str]:
    """Return the strategy that beats all others under one simulator, if any does, and a sentence on the first."""
    ranked = sorted((row for row in summary if row[metric] is not None), key=lambda row: -METRICS[metric] * row[metric])
    if not ranked:
        return None, f"Under {summary[0]['simulator']}, no run has a result."
    first, (best, *others) = ranked[0], (row["strategy"] for row in ranked)
    verb, sign = ("costs", 1) if metric != "profit" else ("loses", -1) if first[metric] < 0 else ("makes", 1)
    text = f"Under {first['simulator']}, {best} {verb} {format_metric(first, metric, metric, sign)}"
    margins = {row["other"]: row for row in differences if row["strategy"] == best}
    margins |= {row["strategy"]: row for row in differences if row["other"] == best}
    if tied := [name for name in others if margins[name]["better"] != best]:
        run_count = format_count(first["runs"], "run")
        return None, f"{text}; whether it beats {format_list(tied)} is {UNDETERMINED} with {run_count}."
    if not others:
        return None, f"{text}."
    margin = margins[others[0]]
    size = format_metric(margin, "difference", metric, get_interval_sign(margin, "difference"))
    return best, f"{text}, and beats {others[0]}{', the next best,' * (len(others) > 1)} by {size}."


def _describe_scenario_effect(row: Row) -> str:
    metric, sign = row["metric"], get_interval_sign(row, "difference")
    subject, size = (
        f"the {metric.removesuffix('_bps')} of {row['strategy']}",
        format_metric(row, "difference", metric, sign or 1),
    )
    if sign:
        return f"Under {row['simulator']}, the scenario {'raises' if sign > 0 else 'lowers'} {subject} by {size}."
    if row["difference_low"] == row["difference_high"] == 0:
        return f"Under {row['simulator']}, the scenario leaves {subject} unchanged."
    return f"Under {row['simulator']}, the scenario's effect on {subject} is {UNDETERMINED}."


def _describe_disagreement(row: Row) -> str:
    def describe_value(value: float) -> str:
        size = format_currency(abs(value)) if row["metric"] == "profit" else f"{format_fixed(abs(value), 1)} bps"
        if row["other"] is None:
            return f"{'loses' if value < 0 else 'makes'} {size}"
        return f"{'beats' if METRICS[row['metric']] * value > 0 else 'trails'} {row['other']} by {size}"

    return (
        f"The simulators disagree: {row['strategy']} {describe_value(row['value'])} under {row['simulator']}, "
        f"and {describe_value(row['other_value'])} under {row['other_simulator']}."
    )


def _describe_reversion(row: Row) -> str:
    if row["impact_30min_bps"] is None:
        return f"reversion is {UNDETERMINED}, since the runs stop within 30 minutes"
    if row["reversion"] is None:
        return f"reversion after 30 minutes is {UNDETERMINED}"
    if get_interval_sign(row, "reversion") <= 0:
        return "no reversion is seen after 30 minutes"
    return f"{format_with_interval(row, 'reversion', 0, '%', 100)} of that has reverted after 30 minutes"


def _count_decimals(amount: float) -> int:
    return 2 if abs(amount) < 1000 else 0
