"""Scores, failures and breaches by date."""

import datetime as dt
from collections.abc import Mapping, Sequence

from pulsecheck_core.formatting import format_count
from pulsecheck_core.report.blocks import Chart, Charts, Section, Spec
from pulsecheck_core.report.charts import FLOOR, INK, Series, build_layout, label, round_significant
from pulsecheck_core.report.lake.queries import LakeQueries
from pulsecheck_core.validation.tables import Row, group_rows

_MAX_FOOTINGS = 3
_SCORES = (("l1_mean", "l1_floor", "Mean L1"), ("impact_gap", "impact_floor", "Impact gap"))
_INTRO = (
    "Means over symbols; lower is more realistic. Only scores on an equal footing are averaged or joined by a line."
)


def build_trends_section(lake_queries: LakeQueries, simulators: Mapping[str, Series]) -> Section:
    """A line for each simulator on each of the commonest footings."""
    if len(lake_queries.dates) < 2:
        return Section("Trends", [])
    by_footing = group_rows((row for row in lake_queries.trends if row["simulator"] in simulators), "footing")
    ranked = sorted(by_footing, key=lambda footing: -sum(row["symbols"] for row in by_footing[footing]))
    footings = {footing: by_footing[footing] for footing in ranked[:_MAX_FOOTINGS]}
    description = lake_queries.footings([rows[-1]["date"] for rows in footings.values()])
    xaxis = build_date_axis(lake_queries.dates)
    charts = []
    for column, floor, title in _SCORES:
        data = []
        for index, (footing, rows) in enumerate(footings.items()):
            own = group_rows((row for row in rows if row[column] is not None), "simulator")
            about = label(description.get(footing, footing))
            data += [_build_line_trace(FLOOR, max(own.values(), key=len), floor, about, index)] if own else []
            data += (
                _build_line_trace(simulators[name], matches, column, about, index) for name, matches in own.items()
            )
        if data:
            charts.append(
                Chart(f"trend/{column}", title, data, build_layout(xaxis=xaxis, yaxis={"rangemode": "tozero"}))
            )
    bars = [
        {"type": "bar", "name": name, "x": list(map(str, problems.by_date)), "y": list(problems.by_date.values())}
        | {"marker": {"color": colour}}
        for name, problems, colour in (
            ("failures", lake_queries.failures, INK),
            ("breaches", lake_queries.breaches, "#aab2bd"),
        )
        if problems.by_date
    ]
    if bars:
        layout = build_layout(xaxis=xaxis, barmode="stack", showlegend=True, legend={"orientation": "h", "y": 1.15})
        charts.append(Chart("trend/trouble", "Failures and breaches", bars, layout))
    intro = _INTRO + " Open markers are the rarer footings." * (len(footings) > 1)
    if rarer := len(ranked) - len(footings):
        intro += f" Not drawn: {format_count(rarer, 'footing')} rarer still."
    return Section("Trends", [Charts(charts, "half" if len(charts) < 3 else "third")] if charts else [], intro)


def build_date_axis(dates: Sequence[dt.date]) -> Spec:
    """Return an axis of `dates` as categories, so that it has no gaps for weekends and no ticks between two days."""
    labels, step = list(map(str, dates)), -(-len(dates) // 3)
    axis = {"type": "category", "categoryarray": labels, "range": [-0.5, len(labels) - 0.5], "tickangle": 0}
    return axis | {"tickvals": labels[step // 2 :: step]}


def build_marker(series: Series, date_count: int, *, is_open: bool = False) -> Spec:
    """Return the marker of `series`, sized for a line of `date_count` dates."""
    return {"size": 7 if date_count < 40 else 3, "symbol": series.marker + "-open" * is_open}


def _build_line_trace(series: Series, rows: list[Row], column: str, footing: str, index: int) -> Spec:
    return series.trace(
        x=[str(row["date"]) for row in rows],
        y=round_significant(row[column] for row in rows),
        customdata=[row["symbols"] for row in rows],
        mode="lines" if series is FLOOR and len(rows) > 1 else "lines+markers",
        marker=build_marker(series, len(rows), is_open=bool(index)),
        width=1 if index else 2,
        showlegend=not index,
        hovertemplate=f"<b>{series.key}</b> %{{y}}<br>%{{x}}, symbols: %{{customdata:,}}<br>{footing}<extra></extra>",
    )
