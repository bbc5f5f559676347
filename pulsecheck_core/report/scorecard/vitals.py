"""The vital signs, and the mid's path."""

from pulsecheck_core.alignment.footings import HISTORY
from pulsecheck_core.formatting import MISSING, format_number, format_percent
from pulsecheck_core.report.blocks import Block, Cell, Chart, Charts, Section, Spec, Table, Text
from pulsecheck_core.report.charts import (
    CLOCK_AXIS,
    build_layout,
    build_time_coordinates,
    limit_y_axis,
    round_significant,
)
from pulsecheck_core.report.scorecard.view_model import ScorecardViewModel
from pulsecheck_core.validation.tables import Row, compute_mean, get_non_null_values, group_rows

_SIGNS = {"volatility": "1-minute volatility", "event_rate": "events a second", "traded_volume": "traded a second"}
_PATHS = 4
_INTRO = (
    "A market that barely moves can match every distribution, and these would show it. "
    "A broken book is one-sided or crossed. A value in red is a fault."
)


def build_vitals_section(view_model: ScorecardViewModel) -> Section:
    """Each sign beside its ratio to history's."""
    signs = group_rows(view_model.rows("vitals"), "simulator", "sign")
    runs = group_rows(view_model.rows("runs", "broken_rows", "broken_time"), "simulator")
    rows: list[list[Cell]] = [
        [
            Text(name, series=name),
            *(_build_sign_cell(signs.get((name, sign), []), name, view_model.has_fault(name, sign)) for sign in _SIGNS),
            *(
                _build_broken_share_cell(
                    compute_mean(get_non_null_values(runs.get(name, ()), column)), view_model.has_fault(name, column)
                )
                for column in ("broken_time", "broken_rows")
            ),
        ]
        for name in view_model.series
    ]
    headers = ["", *(f">{name}" for name in _SIGNS.values()), ">time with a broken book", ">rows with one"]
    blocks: list[Block] = [Table(headers, rows)]
    return Section("Vital signs", blocks + _build_path_charts(view_model), _INTRO, view_model.describe_faults("vitals"))


def _build_sign_cell(rows: list[Row], simulator: str, is_fault: bool) -> Cell:
    value, ratio = (compute_mean(get_non_null_values(rows, column)) for column in ("value", "ratio"))
    if value is None:
        return MISSING
    if ratio is None or simulator == HISTORY:
        return format_number(value)
    return Text(format_number(value), f"{ratio:.2f}× history", "bad" if is_fault else "")


def _build_broken_share_cell(share: float | None, is_fault: bool) -> Cell:
    return Text(format_percent(share), tone="bad" if is_fault else "")


def _build_path_charts(view_model: ScorecardViewModel) -> list[Block]:
    table, data = view_model.table("paths"), list[Spec]()
    owners = table["simulator"].to_pylist()
    for name, series in list(view_model.series.items())[::-1]:
        row_indices = [index for index, owner in enumerate(owners) if owner == name][:_PATHS]
        for index in row_indices:
            (row,) = table.slice(index, 1).to_pylist()
            run = "" if name == HISTORY else f" run {row['run']}"
            style = {"width": 2} if name == HISTORY else {"width": 1, "opacity": 0.75}
            hover = {"hovertemplate": f"{series.key}{run}<br>%{{x}}: %{{y}}<extra></extra>"}
            line = build_time_coordinates(row["time_s"]) | {
                "y": round_significant(row["mid"], 8),
                "showlegend": index == row_indices[0],
            }
            data.append(series.trace(**line, **style, **hover))
    caption = f"History, and the first {_PATHS} runs of each simulator. A run need not follow history's path."
    chart = limit_y_axis(Chart("paths", "The mid", data, build_layout(xaxis=CLOCK_AXIS), caption))
    return [Charts([chart], "full")] if data else []


SECTIONS = {60: build_vitals_section}
