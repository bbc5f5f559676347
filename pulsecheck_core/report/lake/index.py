"""Keeping a lake's pages up to date."""

import datetime as dt
import json
from collections.abc import Callable

import pyarrow as pa
from upath import UPath

from pulsecheck_core.formatting import escape_unprintable
from pulsecheck_core.lake.concurrency import update_files
from pulsecheck_core.lake.manifests import read_manifest
from pulsecheck_core.lake.reading import SCORECARDS, Lake
from pulsecheck_core.lake.sql import run_query
from pulsecheck_core.lake.units import compute_fingerprint
from pulsecheck_core.pipeline.sweep.ranking import RANKING
from pulsecheck_core.report.lake.day_pages import INDEX, MAX_STANDALONE_DAYS, read_gate_rows, write_day_page
from pulsecheck_core.report.lake.page import build_lake_page, find_other_pages
from pulsecheck_core.report.lake.queries import LakeQueries
from pulsecheck_core.source_hash import compute_source_hash
from pulsecheck_core.storage.outputs import PAGE, check_replaceable
from pulsecheck_core.storage.paths import get_file_version, list_files, read_bytes_or_none

# Each symbol's runs of consecutive dates, as their first and last indices.
_DATE_SPANS = """
select symbol, list([first, last] order by first) as spans from (
    select symbol, min(index) as first, max(index) as last from (
        select *, index - row_number() over (partition by symbol order by index) as gap_count
        from (select distinct symbol, index from overview join dates using (date))
    ) group by symbol, gap_count
) group by symbol order by symbol
"""


def write_index(lake: Lake) -> UPath:
    """Write the lake's page, or its sweep's, unless nothing that it shows has changed."""
    layout = lake.layout
    page, receipt = layout.report / INDEX, layout.report / "index.made"

    def build() -> dict[UPath, bytes]:
        names = ("overview", "failures", "breaches", "gates", "standings", "changes", RANKING)
        sources = (layout.tables_directory / name for name in names)
        stamps = [
            (file.name, get_file_version(info)) for source in sources for file, info in list_files(source).items()
        ]
        digest = compute_fingerprint(stamps, find_other_pages(layout), compute_source_hash(__name__)).encode()
        if (previous := read_bytes_or_none(receipt)) is None:
            check_replaceable(page, PAGE)
        elif previous == digest and page.exists():
            return {}
        write_dates_script(lake)
        return {page: build_lake_page(lake, in_place=True).html().encode(), receipt: digest}

    update_files(layout, [page, receipt], build)
    return page


def write_dates_script(lake: Lake) -> None:
    """Write the script from which a scorecard's page links to its symbol's previous and next dates."""
    if lake.layout.sweep is not None or not (dates := lake.dates("overview")):
        return
    tables = {"overview": lake.dataset("overview"), "dates": pa.table({"date": dates, "index": range(len(dates))})}
    spans = [[escape_unprintable(row["symbol"]), row["spans"]] for row in run_query(_DATE_SPANS, tables).to_pylist()]
    data = json.dumps({"dates": list(map(str, dates)), "spans": spans}, separators=(",", ":"))
    lake.layout.write(lake.layout.report / "navigation/dates.js", f"showAdjacentDates({data});".encode())


def restore_days(lake: Lake, until: dt.date | None, progress: Callable[[float, str], None]) -> None:
    """Write those pages of the heat map's days that are missing, and the script that links them."""
    layout, lake_queries = lake.layout, LakeQueries(lake, until)
    days = lake_queries.days.to_pylist() if lake_queries.dates else []
    existing = {file for date in {day["date"] for day in days} for file in list_files(layout.report / str(date))}
    missing = [(day["symbol"], day["date"]) for day in days if layout.page(day["symbol"], day["date"]) not in existing]
    manifests = {date: read_manifest(layout.manifest(SCORECARDS, date)) for date in {date for _, date in missing}}
    gates = {date: read_gate_rows(layout, date) for date in manifests}
    for done, (symbol, date) in enumerate(missing):
        progress(done / len(missing), f"page {done + 1:,} of {len(missing):,}")
        entries, is_standalone = manifests[date].entries.get(symbol, {}), len(days) <= MAX_STANDALONE_DAYS
        write_day_page(layout, symbol, date, entries, gates[date].get(symbol, ()), standalone=is_standalone)
    write_dates_script(lake)
