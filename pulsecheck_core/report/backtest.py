"""The page of one backtest run."""

import math

import pyarrow as pa

from pulsecheck_core.formatting import format_count, format_fixed, format_list
from pulsecheck_core.market_data.clock import SECOND
from pulsecheck_core.market_data.time_intervals import format_time
from pulsecheck_core.report.blocks import Block, Cell, Chart, Charts, Details, Section, Spec, Table, Text
from pulsecheck_core.report.caveats import build_synthetic_tags
from pulsecheck_core.report.charts import (
    CLOCK_AXIS,
    GREY,
    Series,
    assign_colours,
    build_layout,
    build_time_coordinates,
    round_significant,
)
from pulsecheck_core.report.costs import SHORTFALL_INTRO, build_cost_blocks
from pulsecheck_core.report.rendering import Page
from pulsecheck_core.strategies.backtest import Backtest
from pulsecheck_core.strategies.cost_analysis import MARKOUTS
from pulsecheck_core.strategies.wording import describe_account, format_currency

_MID = Series("mid", GREY)
_MAX_POINTS = 1000
_MAX_LISTED_FILLS = 100


def build_backtest_page(run: Backtest) -> Page:
    """Return the page of `run`: each strategy's costs, its fills, and its position and profit over time."""
    series, baseline = assign_colours(run.accounts), run.account.baseline
    sentences = [describe_account(name, account.costs) for name, account in run.accounts.items()]
    rows = [([Text(name, series=name)], account.costs) for name, account in run.accounts.items()]
    sections = [
        Section("Costs", [*sentences[1:], *build_cost_blocks([""], rows)], SHORTFALL_INTRO, sentences[0]),
        Section("Over time", _build_time_charts(run, series)),
        Section("Fills", [_build_fills_table(name, account.fills) for name, account in run.accounts.items()]),
    ]
    tags = build_synthetic_tags(bool(baseline.history and baseline.history.synthetic))
    tags += [Text("in-sample", tone="warn")] * bool(baseline.history and baseline.history.label in run.tape.fitted_on)
    until = format_time(run.account.analysis.record.until)
    subtitle = f"One run of {baseline.model.simulator.kind}, until {until}, on {run.tape.label}"
    return Page("Backtest", format_list(run.accounts), sections, subtitle, [*series.values(), _MID], tags)


def _build_time_charts(run: Backtest, series: dict[str, Series]) -> list[Block]:
    def build_line(table: pa.Table, name: str, style: Series, **fields: object) -> Spec:
        table = _thin_rows(table)
        x = build_time_coordinates(table["time_s"].to_pylist())
        return style.trace(**x, y=round_significant(table[name].to_pylist(), 8), **fields)

    def build_chart(name: str, title: str, unit: str, data: list[Spec]) -> Chart:
        return Chart(name, title, data, build_layout("", unit, xaxis=CLOCK_AXIS))

    accounts = run.accounts.items()
    prices = [build_line(max((account.timeline for _, account in accounts), key=len), "mid", _MID, width=1)]
    for name, account in accounts:
        sides = _thin_rows(account.fills)["side"].to_pylist()
        symbols = ["triangle-up" if side == "buy" else "triangle-down" for side in sides]
        marker = {"color": series[name].colour, "size": 7, "symbol": symbols}
        prices += [build_line(account.fills, "price", series[name], mode="markers", marker=marker)] * bool(sides)
    paths = [
        build_chart(column, column.title(), unit, [build_line(one.timeline, column, series[n]) for n, one in accounts])
        for column, unit in (("position", "shares"), ("profit", "at the mid, after fees"))
    ]
    return [Charts([build_chart("fills", "The mid, with buys ▲ and sales ▼", "price", prices)], "full"), Charts(paths)]


def _thin_rows(table: pa.Table) -> pa.Table:
    """Return at most _MAX_POINTS evenly spaced rows of `table`, which end with its last."""
    step = max(1, math.ceil(len(table) / _MAX_POINTS))
    return table.take(pa.array(range((len(table) - 1) % step, len(table), step), pa.int64()))


def _build_fills_table(name: str, fills: pa.Table) -> Block:
    rows: list[list[Cell]] = [
        [
            *(format_time(round(fill["time_s"] * SECOND)), fill["side"], "maker" if fill["maker"] else "taker"),
            *(f"{fill['price']:,.12g}", f"{fill['size']:,.12g}", format_currency(fill["fee"])),
            *(format_fixed(fill[column], 1) for column in MARKOUTS),
        ]
        for fill in fills.slice(0, _MAX_LISTED_FILLS).to_pylist()
    ]
    headers = ["time", "side", "role", ">price", ">size", ">fee", *(f">markout {s} s" for s in MARKOUTS.values())]
    notes = [f"These are the first {len(rows)}. account.fills has them all."] * (len(fills) > len(rows))
    return Details(f"{name}: {format_count(len(fills), 'fill')}", [Table(headers, rows), *notes])
