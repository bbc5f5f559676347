"""The page of a market impact study."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pulsecheck_core.formatting import format_fixed, format_list, format_number, format_percent
from pulsecheck_core.market_data.clock import SECOND
from pulsecheck_core.market_data.time_intervals import format_time
from pulsecheck_core.report.blocks import Block, Cell, Chart, Charts, Heading, Section, Spec, Table, Text
from pulsecheck_core.report.charts import (
    CLOCK_AXIS,
    GREY,
    Series,
    assign_colours,
    build_layout,
    build_time_coordinates,
    round_significant,
)
from pulsecheck_core.report.costs import (
    SHORTFALL_INTRO,
    build_caveat_tags,
    build_cost_blocks,
    build_failures_section,
    build_run_count_cell,
    build_value_cell,
    compute_half_widths,
)
from pulsecheck_core.report.rendering import Page
from pulsecheck_core.strategies.intervals import UNDETERMINED, format_with_interval
from pulsecheck_core.strategies.results import ImpactStudy, read_paths
from pulsecheck_core.strategies.wording import describe_exponent, describe_impact, select_headline_rows
from pulsecheck_core.validation.tables import Row, compute_mean, get_non_null_values, group_rows

LAW = Series("square-root law", GREY, "dot")
_LEAD_IN = 600  # Seconds shown before the agent starts.
_MAX_POINTS = 500
_LIMIT = Text(
    "This is how the simulator responds, and no measurement of the real market. The built-in cgan's impact is "
    "calibrated to the square-root law, and under replay and abm the price returns to history's.",
    tone="warn",
)


def build_impact_page(study: ImpactStudy, title: str = "Market impact") -> Page:
    """Return the page of `study`, which covers one symbol and date."""
    series = assign_colours(dict.fromkeys(study["impact_summary"]["simulator"].to_pylist()))
    tags = build_caveat_tags(study["executions"].select(["simulator", "in_sample", "synthetic"]).to_pylist())
    sections = build_impact_sections(study, series)
    return Page("Impact study", title, sections, _format_subtitle(study), [*series.values(), LAW], tags)


def build_impact_sections(study: ImpactStudy, series: dict[str, Series]) -> list[Section]:
    """Return the sections of the page of `study`. `series` gives each simulator's colour."""
    summary = study["impact_summary"].to_pylist()
    completed = [row for row in summary if row["runs"]]
    fits = {row["simulator"]: row for row in study["impact_fits"].to_pylist()}
    return [
        _build_results_section(summary, fits),
        _build_costs_section(completed),
        _build_bands_section(study, completed, series),
        _build_law_section([row for row in completed if row["participation"]], fits, series),
        _build_account_section(study, completed, series),
        _build_pair_section(study, completed, series),
        build_failures_section(study["executions"].to_pylist(), "pair"),
    ]


def _format_subtitle(study: ImpactStudy) -> str:
    def describe_row(row: Row) -> str:
        start, end = (format_time(round(row[name] * SECOND)) for name in ("start_s", "end_s"))
        return f"{row['strategy']} from {start} to {end}"

    return format_list(dict.fromkeys(describe_row(row) for row in study["impact_summary"].to_pylist() if row["runs"]))


def _build_results_section(summary: list[Row], fits: dict[str, Row]) -> Section:
    headers = ["", ">λ", ">at the end", ">30 min later", ">shortfall", ">√ law", ">pairs", ">shares", ">achieved"]
    rows: list[list[Cell]] = [
        [
            Text(row["simulator"], series=row["simulator"]),
            format_number(row["participation"]),
            *(build_value_cell(row, name) for name in ("impact_end_bps", "impact_30min_bps", "shortfall_bps")),
            format_fixed(row["sqrt_law_bps"], 1),
            build_run_count_cell(row),
            format_number(row["filled"]),
            format_percent(row["participation_achieved"]),
        ]
        for row in summary
    ]
    findings = [
        Text(f"{name}: {describe_impact(row)}", series=name) for name, row in select_headline_rows(summary).items()
    ]
    notes = [
        Text(f"{name}: {describe_exponent(fit)}", series=name)
        for name, fit in fits.items()
        if fit["exponent"] is not None
    ]
    intro = (
        "Impact is the mid with the agent less the mid without it, in basis points. "
        "λ is the agent's share of the traded volume. Each figure is a mean over pairs of runs, with its 95% interval."
    )
    if mirrored := dict.fromkeys(row["simulator"] for row in summary if row["mirrored"]):
        intro += f" Under {format_list(mirrored)}, mean impact is half the gap between a buying and a selling run."
    lead = findings[0].text if findings else ""
    return Section("Market impact", [*findings[1:], _LIMIT, Table(headers, rows), *notes], intro, lead)


def _build_costs_section(completed: list[Row]) -> Section:
    rows: list[tuple[list[Cell], Row]] = [
        ([Text(row["simulator"], series=row["simulator"]), format_number(row["participation"])], row)
        for row in completed
        if row["spread_cost_bps"] is not None
    ]
    return Section("Costs", build_cost_blocks(["", ">λ"], rows) if rows else [], SHORTFALL_INTRO)


def _build_bands_section(study: ImpactStudy, completed: list[Row], series: dict[str, Series]) -> Section:
    points = group_rows(study["impact_bands"].to_pylist(), "simulator", "participation")
    blocks: list[Block] = []
    for arm, rows in group_rows(completed, "participation").items():
        bands = [points[row["simulator"], arm] for row in rows]
        axis_limit = (
            max((abs(v) for band in bands for q in ("q05", "q95") for v in get_non_null_values(band, q)), default=0)
            or 1
        )
        charts = [
            _build_band_chart(row, band, series[row["simulator"]], 1.05 * axis_limit)
            for row, band in zip(rows, bands, strict=True)
        ]
        blocks += [Heading(f"λ = {arm:g}")] if arm is not None else []
        blocks.append(Charts(charts, "third" if len(charts) % 3 == 0 else "half"))
    intro = (
        "The median over pairs, in bands that hold 50% and 90% of them. The thin dark line is the mean. The agent "
        "trades in the shaded time. Charts for one λ share a scale."
    )
    return Section("Impact over time", blocks, intro)


def _build_band_chart(row: Row, band: list[Row], series: Series, axis_limit: float) -> Chart:
    band = [point for point in band if point["time_s"] >= row["start_s"] - _LEAD_IN]
    band = band[:: math.ceil(len(band) / _MAX_POINTS)]
    x = build_time_coordinates([point["time_s"] for point in band])

    def line(name: str, **style: object) -> Spec:
        return (
            series.trace(
                **x, y=round_significant(point[name] for point in band), hovertemplate=f"{name} %{{y}}<extra></extra>"
            )
            | style
        )

    edge: Spec = {"width": 0}
    data = [
        line(name, line=edge, **({"fill": "tonexty", "fillcolor": series.get_rgba(opacity)} if opacity else {}))
        for name, opacity in (("q05", 0), ("q95", 0.15), ("q25", 0), ("q75", 0.3))
    ]
    data += [line("median"), line("mean", line={"color": "#1c2330", "width": 1})]
    layout = build_layout(
        "",
        "bps",
        xaxis=CLOCK_AXIS,
        yaxis={"range": [-axis_limit, axis_limit]},
        hovermode="x unified",
        shapes=_build_execution_shapes(row),
    )
    return Chart(f"bands/{row['simulator']}/{row['participation']}", row["simulator"], data, layout)


def _build_execution_shapes(row: Row) -> list[Spec]:
    start, end = (build_time_coordinates([row[name]])["x"][0] for name in ("start_s", "end_s"))
    where = {"type": "rect", "x0": start, "x1": end, "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
    return [where | {"fillcolor": "rgba(98,108,122,0.1)", "line": {"width": 0}}]


def _build_law_section(completed: list[Row], fits: dict[str, Row], series: dict[str, Series]) -> Section:
    if len({row["participation"] for row in completed}) < 2:
        return Section("Impact against participation", [])
    arms = group_rows(completed, "participation")
    law = LAW.trace(
        x=[0, *sorted(arms)],
        y=[0, *round_significant(compute_mean(get_non_null_values(arms[arm], "sqrt_law_bps")) for arm in sorted(arms))],
    )
    law["line"]["shape"] = "spline"
    ends, later_rows, notes = [law], list[Spec](), []
    for name, rows in group_rows(completed, "simulator").items():
        ends.append(_build_points_trace(rows, "impact_end_bps", series[name]))
        later_rows.append(_build_points_trace(rows, "impact_30min_bps", series[name]))
        if (fit := fits[name])["exponent"] is None:
            notes.append(Text(f"exponent {UNDETERMINED}", series=name))
        else:
            x = max(arms) * np.linspace(0.02, 1, 50) ** 2
            curve = {"x": round_significant(x), "y": round_significant(fit["scale_bps"] * x ** fit["exponent"], 5)}
            ends.append(series[name].trace(**curve, width=1.5, hoverinfo="skip"))
            notes.append(Text(f"exponent {format_with_interval(fit, 'exponent', 2)}", series=name))
    layout = build_layout("participation λ", "bps", xaxis={"rangemode": "tozero"})
    charts = [Chart("law/end", "When the agent stops", ends, layout, notes=notes)]
    charts += [Chart("law/later", "30 minutes later", later_rows, layout)] * bool(
        get_non_null_values(completed, "impact_30min_bps")
    )
    intro = (
        "Means with 95% intervals, and a power law fitted to them. The square-root law is history's daily volatility "
        "times the root of the share of its volume that the agent traded."
    )
    return Section("Impact against participation", [Charts(charts)], intro)


def _build_points_trace(rows: list[Row], name: str, series: Series) -> Spec:
    return series.trace(
        x=[row["participation"] for row in rows],
        y=round_significant(row[name] for row in rows),
        mode="markers",
        marker={"color": series.colour, "size": 8, "symbol": series.marker},
        error_y={"array": compute_half_widths(rows, name), "thickness": 1.2},
    )


def _select_pairs(study: ImpactStudy, row: Row) -> pa.Table:
    pairs = study["pairs"].filter(pc.field("simulator") == row["simulator"])
    return pairs if row["participation"] is None else pairs.filter(pc.field("participation") == row["participation"])


def _build_account_section(study: ImpactStudy, completed: list[Row], series: dict[str, Series]) -> Section:
    charts = []
    for column, unit in (("position", "shares"), ("profit", "at the mid, after fees")):
        data = []
        for name, rows in group_rows(completed, "simulator").items():
            pairs = _select_pairs(study, rows[-1])
            means = read_paths(pairs, column).mean(axis=0)
            times = pairs["first_s"][0].as_py() + pairs["step_s"][0].as_py() * np.arange(len(means))
            points = np.flatnonzero((times >= rows[-1]["start_s"] - _LEAD_IN) & ~np.isnan(means))
            if len(points):
                points = points[:: math.ceil(len(points) / _MAX_POINTS)]
                x = build_time_coordinates(times[points].tolist())
                data.append(series[name].trace(**x, y=round_significant(means[points].tolist(), 4)))
        if data:
            layout = build_layout("", unit, xaxis=CLOCK_AXIS, shapes=_build_execution_shapes(completed[0]))
            charts.append(Chart(column, column.title(), data, layout))
    return Section("Position and profit", [Charts(charts)] if charts else [], "Means over pairs, at the largest λ.")


def _build_pair_section(study: ImpactStudy, completed: list[Row], series: dict[str, Series]) -> Section:
    charts = []
    for name, rows in group_rows(completed, "simulator").items():
        (pair,) = _select_pairs(study, top := rows[-1]).slice(0, 1).to_pylist()
        skip = math.ceil(len(pair["mid"]) / (2 * _MAX_POINTS))
        x = build_time_coordinates(
            [pair["first_s"] + pair["step_s"] * point for point in range(0, len(pair["mid"]), skip)]
        )
        data = [
            series[name].trace(**x, y=round_significant(pair["mid"][::skip], 8), name="with the agent", width=1.6),
            series[name].trace(
                **x, y=round_significant(pair["baseline"][::skip], 8), name="without", line={"color": GREY}, width=1
            ),
        ]
        layout = build_layout("", "mid", xaxis=CLOCK_AXIS, hovermode="x unified", shapes=_build_execution_shapes(top))
        charts.append(Chart(f"pair/{name}", name, data, layout, f"Run {pair['run']}"))
    intro = "The first pair at the largest λ: the mid with the agent in colour, and without it in grey."
    return Section("One pair", [Charts(charts)] if charts else [], intro)
