"""The page of each symbol and date in a lake."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import quote, urlencode

from pulsecheck_core.alignment.footings import HISTORY
from pulsecheck_core.formatting import escape_unprintable, format_list
from pulsecheck_core.lake.current_rows import Baseline, read_scorecard_baselines
from pulsecheck_core.lake.layout import Layout, escape_name
from pulsecheck_core.lake.manifests import read_manifest
from pulsecheck_core.lake.ownership import Entries
from pulsecheck_core.pipeline.gate_status import BREACHED
from pulsecheck_core.pipeline.gates import GATES
from pulsecheck_core.report.blocks import Text
from pulsecheck_core.report.rendering import Page, get_shared_script, get_shared_script_name
from pulsecheck_core.report.scorecard.page import build_scorecard_page
from pulsecheck_core.validation.scorecard import Scorecard
from pulsecheck_core.validation.tables import Row

INDEX = "index.html"
MAX_STANDALONE_DAYS = 8
"""A job of no more symbol-days than this writes pages that can be sent on their own."""


def get_day_link(symbol: str, date: dt.date) -> str:
    """Return the URL of `Layout.page`, relative to the index."""
    return quote(f"{date}/{escape_name(symbol)}.html")


def read_gate_rows(layout: Layout, date: dt.date) -> dict[str, list[Row]]:
    """Return the published results of the gates on `date`, by symbol. Release 0.1.0 stored only the breaches."""
    return {
        symbol: [
            {"status": BREACHED} | row
            for entry in entries.values()
            for row in entry.rows.get("gates") or entry.rows.get("breaches", [])
        ]
        for symbol, entries in read_manifest(layout.manifest(GATES.name, date)).entries.items()
    }


def build_day_pages(
    layout: Layout, symbol: str, date: dt.date, entries: Entries, gates: Sequence[Row], *, in_place: bool = True
) -> dict[str, Page]:
    """Return a page for each footing in the manifest's `entries`, widest first, by its name for `Layout.page`.

    Only a page that is `in_place` links to the lake's other pages.
    """
    baselines = read_scorecard_baselines(layout, symbol, date, entries)
    names = [symbol, *(f"{symbol} ({baseline.history_name})" for baseline in baselines[1:])]
    pages = {name: _build_baseline_page(one, entries, gates) for name, one in zip(names, baselines, strict=False)}
    if not in_place:
        return pages
    day = {"symbol": escape_unprintable(symbol), "date": str(date), "file": quote(f"{escape_name(symbol)}.html")}
    for name, page in pages.items():
        links = [
            Text("trend", link=f"../{INDEX}#symbols?{urlencode({'symbol': day['symbol'], 'date': 'all'})}"),
            Text("all symbols and dates", link=f"../{INDEX}"),
            *(
                Text(f"on another footing: {format_list(one.simulators, 3)}", link=f"../{get_day_link(other, date)}")
                for other, one in zip(names, baselines, strict=True)
                if other != name
            ),
        ]
        pages[name] = replace(page, links=links, day=day)
    return pages


def _build_baseline_page(baseline: Baseline, entries: Entries, gates: Sequence[Row]) -> Page:
    pieces = [baseline.history, *baseline.pieces]
    provenance = [row for piece in pieces for row in piece["provenance"].to_pylist()]
    card = Scorecard(*pieces)
    shown = {(row["simulator"], row["run"], row["failure"]) for row in card.runs.to_pylist()}
    failures = [
        row
        for entry in entries.values()
        for row in entry.rows.get("failures", ())
        if (row["simulator"], row["run"], row["reason"]) not in shown
    ]
    scored = [name for name, entry in entries.items() if entry.unit and name != HISTORY]
    return build_scorecard_page(card, provenance=provenance, failures=failures, gates=gates, other_simulators=scored)


def write_day_page(
    layout: Layout, symbol: str, date: dt.date, entries: Entries, gates: Sequence[Row] = (), *, standalone: bool
) -> None:
    """Write the pages of `build_day_pages`. Unless `standalone`, they load the lake's one copy of plotly.js."""
    for name, page in build_day_pages(layout, symbol, date, entries, gates).items():
        script = None if standalone else f"../{write_shared_script(layout)}"
        layout.write(layout.page(name, date), page.html(script).encode())


def write_shared_script(layout: Layout) -> str:
    """Write the shared script to the report directory if it is missing, and return its file name."""
    if not (path := layout.report / get_shared_script_name()).exists():
        layout.write(path, get_shared_script().encode())
    return path.name
