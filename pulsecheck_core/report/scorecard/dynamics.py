"""The dynamics: a chart for each curve, and a table of the single numbers."""

from textwrap import wrap

from pulsecheck_core.formatting import MISSING, format_number
from pulsecheck_core.report.blocks import Block, Cell, Chart, Charts, Heading, Section, Spec, Table, Text
from pulsecheck_core.report.charts import (
    CLOCK_AXIS,
    build_layout,
    build_time_coordinates,
    limit_y_axis,
    round_significant,
)
from pulsecheck_core.report.scorecard.view_model import ScorecardViewModel
from pulsecheck_core.validation.parts.dynamics.measures import MEASURES
from pulsecheck_core.validation.tables import Row, compute_column_mean, get_non_null_values, group_rows

_LABEL_WIDTH = 10
_INTRO = (
    "The distributions ignore the order of events, and these do not. A simulator's value is the mean over its runs. "
    "A band, or a range under a number, is the 99% interval of one day, from blocks of time."
)


def build_dynamics_section(view_model: ScorecardViewModel) -> Section:
    """Return the section, without the measures that no tape has a value of."""
    charts, day_charts, table_rows = list[Chart](), list[Chart](), list[list[Cell]]()
    by_measure = group_rows(view_model.rows("dynamics"), "measure")
    for name, measure in MEASURES.items():
        if not get_non_null_values(rows := by_measure.get(name, []), "value"):
            continue
        by_simulator = group_rows(rows, "simulator")
        if measure.scale_labels or name.endswith("_by_time"):
            (charts if measure.scale_labels else day_charts).append(_build_chart(view_model, name, by_simulator))
        else:
            cells = (_build_cell(by_simulator.get(simulator, [])) for simulator in view_model.series)
            table_rows.append([Text(measure.label, measure.unit), *cells])
    blocks: list[Block] = [Charts(charts, "third")] * bool(charts)
    blocks += [Heading("The shape of the day"), Charts(day_charts)] * bool(day_charts)
    blocks += [Heading("Single numbers"), Table(["", *(f">{name}" for name in view_model.series)], table_rows)] * bool(
        table_rows
    )
    return Section("Dynamics", blocks, _INTRO, view_model.describe_faults("dynamics"))


def _build_cell(rows: list[Row]) -> Cell:
    value, low, high = (compute_column_mean(rows, column) for column in ("value", "low", "high"))
    if value is None:
        return MISSING
    return Text(format_number(value), "" if low is None else f"{format_number(low)} to {format_number(high)}")


def _build_chart(view_model: ScorecardViewModel, name: str, by_simulator: dict[str, list[Row]]) -> Chart:
    measure, bands, lines = MEASURES[name], list[Spec](), list[Spec]()
    labels = {scale: "<br>".join(wrap(text, _LABEL_WIDTH)) for scale, text in measure.scale_labels.items()}
    for simulator, series in view_model.series.items():
        points = dict(sorted(group_rows(by_simulator.get(simulator, ()), "scale").items()))
        if not points:
            continue
        values, lows, highs = (
            [compute_column_mean(rows, column) for rows in points.values()] for column in ("value", "low", "high")
        )
        x = [labels[scale] if labels else build_time_coordinates([scale])["x"][0] for scale in points]
        bands.append(series.band(x, lows, highs, 0.1))
        marker = {"size": 5, "symbol": series.marker}
        lines.append(series.trace(x=x, y=round_significant(values), mode="lines+markers", marker=marker))
    axis = {"type": "category", "categoryarray": list(labels.values())}
    layout = build_layout(y=measure.unit, xaxis=axis if labels else CLOCK_AXIS, hovermode="x unified")
    return limit_y_axis(Chart(f"dynamics/{name}", measure.label, bands + lines, layout))


SECTIONS = {65: build_dynamics_section}
