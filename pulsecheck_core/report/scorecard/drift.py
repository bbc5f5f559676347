"""L1 against the time since a run began."""

from pulsecheck_core.report.blocks import Chart, Charts, Section, Spec
from pulsecheck_core.report.charts import FLOOR, Series, build_layout, round_significant
from pulsecheck_core.report.scorecard.view_model import ScorecardViewModel
from pulsecheck_core.validation.tables import Row, compute_mean, get_non_null_values, group_rows

_INTRO = (
    "The mean L1 of each group of metrics, in slices of time since the run began. A line that climbs is a simulator "
    "whose errors build up. A slice has fewer samples than the day, so its floor is higher."
)


def build_drift_section(view_model: ScorecardViewModel) -> Section:
    """A chart for each group of metrics."""
    rows = [
        row
        for row in view_model.rows("drift", "metric", "from_s", "to_s", "l1", "l1_floor")
        if row["metric"] in view_model.metrics
    ]
    for row in rows:
        row["group"] = view_model.metrics[row["metric"]]["group"]
    lengths = [row["to_s"] - row["from_s"] for row in rows]
    # Pooled sequences are cut in slices that grow threefold.
    growing = bool(rows) and max(lengths) > 20 * min(lengths)
    short = growing or max((row["to_s"] for row in rows), default=0) < 600
    seconds, unit = (1, "seconds") if short else (60, "minutes")
    layout = build_layout(
        f"{unit} since the run began",
        "mean L1",
        xaxis={"type": "log"} if growing else {"rangemode": "tozero"},
        yaxis={"rangemode": "tozero"},
        hovermode="x unified",
    )
    charts = []
    for group, members in group_rows(rows, "group").items():
        own = group_rows(members, "simulator")
        data = [_build_line_trace(FLOOR, next(iter(own.values())), "l1_floor", seconds)]
        data += (
            _build_line_trace(series, own[name], "l1", seconds)
            for name, series in view_model.simulators.items()
            if name in own
        )
        charts.append(Chart(f"drift/{group.replace(' ', '_')}", group.capitalize(), data, layout))
    return Section("Drift", [Charts(charts, "third")] if charts else [], _INTRO)


def _build_line_trace(series: Series, rows: list[Row], column: str, seconds: int) -> Spec:
    slices = dict(sorted(group_rows(rows, "from_s", "to_s").items()))
    return series.trace(
        x=round_significant(((start + end) / 2 / seconds for start, end in slices), 4),
        y=round_significant(compute_mean(get_non_null_values(matches, column)) for matches in slices.values()),
        **({} if series is FLOOR else {"mode": "lines+markers", "marker": {"size": 5, "symbol": series.marker}}),
    )


SECTIONS = {90: build_drift_section}
