"""A tape's page."""

import numpy as np

from pulsecheck_core.formats.inspection import inspect
from pulsecheck_core.formatting import format_count
from pulsecheck_core.market_data.clock import SECOND
from pulsecheck_core.market_data.tape import Floats, Kind, Tape
from pulsecheck_core.report.blocks import Chart, Charts, Section, Table, Text
from pulsecheck_core.report.charts import (
    CLOCK_AXIS,
    REAL,
    build_layout,
    build_time_coordinates,
    limit_y_axis,
    round_significant,
)
from pulsecheck_core.report.rendering import Page

_MAX_POINTS = 800
_STEP_SECONDS = (1, 2, 5, 10, 30, 60, 120, 300, 900)


def build_tape_page(tape: Tape) -> Page:
    """Return a page with the contents of `tape`, its course over the day, and what is odd about it."""
    (summary,) = inspect(tape)
    counts = [[kind, f"{count:,}"] for kind, count in (summary.events or {}).items() if count]
    lead = f"{format_count(len(tape), 'row')} of {format_count(tape.depth, 'level')}"
    lead += f", from {summary.start[:-10]} to {summary.end[-18:-10]}." if summary.start and summary.end else "."
    oddities = [str(note) for note in (*summary.notes, *summary.oddities)]
    lead += f" It has {format_count(len(oddities), 'oddity', 'oddities')}." if oddities else " No oddity was found."
    links = [Text(text, tone="warn", link="#oddities") for text in oddities[:1]]
    sections = [
        Section("Day", [*links, *([Charts(_build_charts(tape))] if len(tape) else [])], lead=lead),
        Section("Events", [Table(["kind", ">rows"], counts)] if counts else []),
        Section("Oddities", oddities or ["None was found."]),
    ]
    subtitle = ", ".join(filter(None, [summary.venue, summary.zone, f"tick {summary.tick}"]))
    return Page("Tape", tape.label, sections, subtitle, tags=[Text("synthetic", tone="warn")] * tape.synthetic)


def _build_charts(tape: Tape) -> list[Chart]:
    """Each point stands for one interval of time: its last book, or its total."""
    first, duration = int(tape.time.min()), int(np.ptp(tape.time))
    step = next((step for step in _STEP_SECONDS if duration <= _MAX_POINTS * step * SECOND), _STEP_SECONDS[-1])
    step *= 1 + duration // (_MAX_POINTS * step * SECOND + 1)
    intervals = tape.time // (step * SECOND) - first // (step * SECOND)
    last_rows = np.full(intervals.max() + 1, -1)
    np.maximum.at(last_rows, intervals, np.arange(len(tape)))
    books, instrument = tape.take(np.maximum.accumulate(last_rows)), tape.instrument
    series: dict[str, tuple[str, Floats]] = {}
    if tape.depth:
        spreads = np.where(np.isnan(books.mid), np.nan, np.diff(books.prices[:, 0], axis=0)[0] / instrument.tick)
        series |= {"mid": ("Mid", books.mid), "spread": ("Spread, in ticks", spreads)}
    series["rows"] = f"Rows in {step} s", np.bincount(intervals).astype(np.float64)
    if (events := tape.events) is not None:
        sizes = events.size * np.isin(events.kind, (Kind.EXECUTE, Kind.HIDDEN)) / 10.0**instrument.size_decimals
        series["volume"] = f"Volume traded in {step} s", np.bincount(intervals, sizes).astype(np.float64)
    times = build_time_coordinates([(first // (step * SECOND) + index) * step for index in range(len(last_rows))])
    layout = build_layout(xaxis=CLOCK_AXIS)
    charts = [
        Chart(name, title, [REAL.trace(y=round_significant(values, 9), name=name, width=1, **times)], layout)
        for name, (title, values) in series.items()
    ]
    return [limit_y_axis(chart) if chart.name in ("mid", "spread") else chart for chart in charts]
