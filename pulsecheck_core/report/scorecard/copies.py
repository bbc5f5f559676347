"""The share of each simulator's rows that is copied from history, and its longest copied stretch."""

from pulsecheck_core.formatting import MISSING, format_list, format_percent
from pulsecheck_core.market_data.clock import SECOND
from pulsecheck_core.market_data.time_intervals import format_time
from pulsecheck_core.report.blocks import Cell, Section, Table, Text
from pulsecheck_core.report.scorecard.view_model import ScorecardViewModel
from pulsecheck_core.validation.tables import Row, group_rows

_INTRO = "A copy is a long stretch of events that history also has, at any time, price level, side or scale."


def build_copies_section(view_model: ScorecardViewModel) -> Section:
    """Return the section, with a row for each simulator that was searched."""
    stretches = group_rows(view_model.rows("copied_stretches"), "simulator")
    rows: list[list[Cell]] = [
        [Text(name, series=name), format_percent(row["copied_share"]), _describe_longest(stretches.get(name, []))]
        for name, row in view_model.overview.items()
        if row["copied_share"] is not None
    ]
    if not rows:
        return Section("Copies", [])
    if not (names := [name for name in view_model.overview if name in stretches]):
        searched = format_list(name for name, row in view_model.overview.items() if row["copied_share"] is not None)
        return Section("Copies", [], _INTRO, f"No copied stretch was found in the runs of {searched}.")
    table = Table(["", ">rows copied", "longest copied stretch"], rows)
    return Section("Copies", [table], _INTRO, f"Copied stretches were found in {format_list(names)}.")


def _describe_longest(stretches: list[Row]) -> str:
    if not stretches:
        return MISSING
    row = max(stretches, key=lambda stretch: stretch["rows"])
    start, end, source = (format_time(int(row[column] * SECOND)) for column in ("from_s", "to_s", "history_from_s"))
    return f"{row['rows']:,} rows of run {row['run']}, {start}–{end}, match history's {row['encoding']} from {source}"


SECTIONS = {67: build_copies_section}
