"""The lake's own page."""

import datetime as dt
from urllib.parse import quote, unquote

from pulsecheck_core.formatting import format_count
from pulsecheck_core.lake.layout import Layout
from pulsecheck_core.lake.reading import Lake
from pulsecheck_core.report.blocks import Block, Section, Text
from pulsecheck_core.report.caveats import L1_DEFINITION, build_caveats, build_synthetic_tags
from pulsecheck_core.report.charts import FLOOR, assign_colours
from pulsecheck_core.report.lake.day_pages import INDEX
from pulsecheck_core.report.lake.heatmap import HeatMapData
from pulsecheck_core.report.lake.latest import MAX_DETAILED_SYMBOLS, build_simulator_cards, build_symbol_section
from pulsecheck_core.report.lake.problems import (
    build_breach_answers,
    build_failures_section,
    build_lake_gates_section,
    format_status,
)
from pulsecheck_core.report.lake.queries import LakeQueries
from pulsecheck_core.report.lake.standings import build_standings_answers, build_standings_sections
from pulsecheck_core.report.lake.sweep import build_sweep_page
from pulsecheck_core.report.lake.trends import build_trends_section
from pulsecheck_core.report.rendering import Page
from pulsecheck_core.report.scorecard.gates import build_gate_tags


def build_lake_page(lake: Lake, *, until: dt.date | None = None, in_place: bool = False) -> Page:
    """Return the page of `lake`, or of its sweep, up to the date `until`. With `in_place`, links are relative."""
    if lake.layout.sweep is not None:
        return build_sweep_page(lake)
    base = "" if in_place else f"{lake.layout.report.as_uri()}/"
    lake_queries, title = LakeQueries(lake, until), lake.layout.root.name or str(lake.layout.root)
    links = [Text(name, link=base + link) for name, link in find_other_pages(lake.layout).items()]
    if not (dates := lake_queries.dates):
        return Page("Lake", title, [Section("Latest", [], lead="Nothing has been scored yet.")], links=links)
    simulators, heat = assign_colours(lake_queries.simulators), HeatMapData(lake_queries)
    in_sample = {row["simulator"] for row in lake_queries.trends if row["date"] == dates[-1] and row["in_sample"]}
    answers: list[Block] = [
        *build_breach_answers(lake_queries),
        *build_standings_answers(lake_queries),
        *build_caveats(is_synthetic=lake_queries.is_synthetic, in_sample_names=sorted(in_sample)),
    ]
    symbols = sorted({row["symbol"] for row in lake_queries.scores if row["date"] == dates[-1]})
    if len(symbols) > MAX_DETAILED_SYMBOLS:
        answers += [build_simulator_cards(lake_queries, heat, base), Text(L1_DEFINITION, tone="quiet")]
        symbols = []
    intro = "A symbol leads to its scorecard. Searching for one draws its trend."
    if lake_queries.heat_dates != dates:
        intro += f" For dates before {lake_queries.heat_dates[0]}, run: pulsecheck report LAKE --date DATE"
    sections = [
        Section("Latest", answers, lead=format_status(lake_queries)),
        *(build_symbol_section(lake_queries, symbol, simulators, base) for symbol in symbols),
        Section("Symbols", [heat.build_block(simulators, base)] if lake_queries.scores else [], intro),
        *build_standings_sections(lake_queries),
        build_trends_section(lake_queries, simulators),
        build_lake_gates_section(lake_queries, base),
        build_failures_section(lake_queries, base),
    ]
    failure_count = lake_queries.failures.by_date.get(dates[-1], 0)
    tags = [
        *[Text(format_count(failure_count, "failure"), tone="bad", link="#failures")] * bool(failure_count),
        *build_gate_tags(lake_queries.gate_counts),
        *build_synthetic_tags(lake_queries.is_synthetic),
    ]
    subtitle = f"{format_count(len(dates), 'date')}: {' to '.join(dict.fromkeys(map(str, (dates[0], dates[-1]))))}"
    return Page("Lake", title, sections, subtitle, [*simulators.values(), FLOOR], tags, links)


def find_other_pages(layout: Layout) -> dict[str, str]:
    """Return the URLs, relative to the index and by name, of the sweeps' pages and other flows' pages."""
    beside = (path for path in layout.report.glob("*.html") if path.stem.isalpha() and path.name != INDEX)
    sweeps = (path.parent.parent.name for path in (layout.root / "sweeps").glob(f"*/report/{INDEX}"))
    return {path.stem: quote(path.name) for path in sorted(beside)} | {
        f"sweep {unquote(name)}": quote(f"../sweeps/{name}/report/{INDEX}") for name in sorted(sweeps)
    }
