"""The page of a comparison of strategies."""

from pulsecheck_core.formatting import format_list
from pulsecheck_core.report.blocks import Cell, Chart, Charts, Section, Table, Text
from pulsecheck_core.report.charts import Series, assign_colours, build_layout, label, round_significant
from pulsecheck_core.report.costs import (
    SHORTFALL_INTRO,
    build_caveat_tags,
    build_cost_blocks,
    build_failures_section,
    build_run_count_cell,
    compute_half_widths,
)
from pulsecheck_core.report.rendering import Page
from pulsecheck_core.strategies.comparison_results import Comparison
from pulsecheck_core.strategies.intervals import UNDETERMINED
from pulsecheck_core.strategies.wording import describe_comparison, format_metric
from pulsecheck_core.validation.tables import Row, group_rows

_TITLES = {"shortfall_bps": "Shortfall in basis points; lower is better", "profit": "Profit; higher is better"}


def build_comparison_page(comparison: Comparison) -> Page:
    """Return the page of `comparison`: the ranking under each simulator, the paired differences and the costs."""
    summary, executions = comparison["summary"].to_pylist(), comparison["executions"].to_pylist()
    metric, series = comparison.metric, assign_colours(group_rows(summary, "simulator"))
    lead, *findings = (Text(text, series=simulator) for simulator, text in describe_comparison(comparison))
    rows = [
        ([Text(row["simulator"], series=row["simulator"]), row["strategy"], build_run_count_cell(row)], row)
        for row in summary
    ]
    chart = Charts([_build_means_chart(summary, metric, series)], "full")
    sections = [
        Section("Ranking", [*findings, *_build_single_path_caveats(summary, metric), chart], lead=lead.text),
        _build_differences_section(comparison, metric),
        Section("Costs", build_cost_blocks(["", "strategy", ">runs"], rows), SHORTFALL_INTRO),
        build_failures_section(executions, "run"),
    ]
    title, subtitle = format_list(group_rows(summary, "strategy"), 4), "Means over runs, with 95% intervals"
    return Page("Strategies", title, sections, subtitle, [*series.values()], build_caveat_tags(executions))


def _build_single_path_caveats(summary: list[Row], metric: str) -> list[Text]:
    names = [
        name
        for name, rows in group_rows(summary, "simulator").items()
        if all((width or 0) < 1e-9 for width in compute_half_widths(rows, metric))
    ]
    text = f"Under {format_list(names)} there is no interval: the result is that of one price path, and may be chance."
    return [Text(text, tone="warn")] * bool(names)


def _build_means_chart(summary: list[Row], metric: str, series: dict[str, Series]) -> Chart:
    data = [
        series[name].trace(
            x=round_significant((row[metric] for row in rows), 5),
            y=[label(row["strategy"]) for row in rows],
            type="bar",
            orientation="h",
            marker={"color": series[name].colour},
            error_x={"array": compute_half_widths(rows, metric), "thickness": 1.2},
        )
        for name, rows in group_rows(summary, "simulator").items()
    ]
    bars = [{key: value for key, value in trace.items() if key not in ("mode", "line")} for trace in data]
    layout = build_layout(xaxis={"zeroline": True}, yaxis={"type": "category", "autorange": "reversed"})
    return Chart("means", _TITLES[metric], bars, layout)


def _build_differences_section(comparison: Comparison, metric: str) -> Section:
    rows: list[list[Cell]] = [
        [
            *(Text(row["simulator"], series=row["simulator"]), row["strategy"], row["other"]),
            format_metric(row, "difference", metric),
            row["better"] or Text(UNDETERMINED, tone="quiet"),
        ]
        for row in comparison["differences"].to_pylist()
        if row["metric"] == metric
    ]
    intro = "Both strategies meet the same markets, so the interval is that of the difference run by run."
    table = Table(["", "strategy", "less", f">{metric.removesuffix('_bps')}", "better"], rows)
    return Section("Paired differences", [table] if rows else [], intro)
