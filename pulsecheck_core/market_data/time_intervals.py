"""Trading hours, and arithmetic on intervals of the day's clock."""

import datetime as dt
from functools import lru_cache
from itertools import pairwise
from typing import Any

from pulsecheck_core.errors import InputError
from pulsecheck_core.market_data.clock import DAY, SECOND, compute_day_origin, convert_time_of_day

Span = tuple[int, int]
"""From a time up to, but not including, another."""
Spans = tuple[Span, ...]
"""In order, and not overlapping."""
ALWAYS: Span = (-(2**62), 2**62)
_UNDATED_DAY = dt.date(2024, 1, 10)
"""It matters only if an undated tape's zone is not its venue's."""


def get_calendar_hours(venue: str | None, date: dt.date | None, zone: str) -> Spans | None:
    """Return the continuous trading of `venue` on `date`, or None if it has no session then.

    A date outside the range of its calendar has the regular hours.
    """
    if venue is None or date is None:
        return None
    is_in_range = bool(_load_sessions(venue, date.year))
    return get_session_hours(venue, date, zone) if is_in_range else get_regular_hours(venue, date, zone)


def get_session_hours(venue: str, date: dt.date | None, zone: str) -> Spans | None:
    """Return the continuous trading of the session that the calendar of `venue` has on `date`, or None."""
    if date is None or (edges := _load_sessions(venue, date.year).get(date)) is None:
        return None
    return _convert_edges_to_spans(edges, date, zone)


def get_regular_hours(venue: str, date: dt.date | None, zone: str) -> Spans:
    """Return the continuous trading of a full day at `venue`, as of `date`. With no date, the latest hours."""
    calendar, day = _load_calendar(venue), date or _UNDATED_DAY
    schedules = (
        (calendar.open_times, calendar.open_offset),
        (calendar.break_start_times, 0),
        (calendar.break_end_times, 0),
        (calendar.close_times, calendar.close_offset),
    )
    edges = []
    for schedule, day_offset in schedules:
        times = [time for since, time in schedule or () if since is None or date is None or since.date() <= date]
        if times and times[-1] is not None:
            edge = dt.datetime.combine(day + dt.timedelta(day_offset), times[-1], calendar.tz)
            edges.append(int(edge.timestamp()) * SECOND)
    return _convert_edges_to_spans(edges, day, zone)


def _convert_edges_to_spans(utc_edges: list[int], date: dt.date, zone: str) -> Spans:
    times = [edge - compute_day_origin(date, zone) for edge in utc_edges]
    return tuple(zip(times[::2], times[1::2], strict=True))


def _load_calendar(venue: str, year: int | None = None) -> Any:
    from pulsecheck_core.market_data import calendars

    bounds: dict[str, Any] = {} if year is None else {"start": f"{year}-01-01", "end": f"{year}-12-31"}
    try:
        return calendars.get_calendar(venue, **bounds)
    except calendars.InvalidCalendarName:
        raise InputError(f"exchange_calendars has no venue {venue!r}. Name one such as XNAS, or set hours.") from None


@lru_cache(maxsize=64)
def _load_sessions(venue: str, year: int) -> dict[dt.date, list[int]]:
    try:
        schedule = _load_calendar(venue, year).schedule
    except InputError:
        raise
    except ValueError:  # The calendar does not reach that year.
        return {}
    rows = schedule[["open", "break_start", "break_end", "close"]].itertuples()
    return {day.date(): [edge.value for edge in edges if edge == edge] for day, *edges in rows}


def convert_declared_hours(hours: tuple[tuple[dt.time, dt.time], ...], opening: int) -> Spans:
    """A user's (open, close) pairs on the day's clock. One that closes before it opens runs over midnight."""
    spans = []
    for opens, closes in hours:
        start, end = convert_time_of_day(opens, opening), convert_time_of_day(closes, opening, closing=True)
        spans.append((start - DAY if end <= start else start, end))
    spans.sort()
    if any(later[0] < earlier[1] for earlier, later in pairwise(spans)):
        raise InputError(f"hours overlap: {format_spans(tuple(spans))}.")
    return tuple(spans)


def intersect_spans(first: Spans, second: Spans) -> Spans:
    """Return the intersection of `first` and `second`."""
    pairs = ((max(a[0], b[0]), min(a[1], b[1])) for a in first for b in second)
    return tuple((start, end) for start, end in pairs if start < end)


def subtract_spans(spans: Spans, gaps: Spans) -> Spans:
    """Return the parts of `spans` that are outside `gaps`."""
    edges = [ALWAYS[0], *(edge for gap in gaps for edge in gap), ALWAYS[1]]
    return intersect_spans(spans, tuple(zip(edges[::2], edges[1::2], strict=True)))


def sum_durations(spans: Spans) -> int:
    """Return the total duration of `spans`."""
    return sum(end - start for start, end in spans)


def round_up(time: Any, unit: int) -> Any:
    """Round `time` up to a multiple of `unit`."""
    return -(-time // unit) * unit


def format_spans(spans: Spans) -> str:
    """Format `spans` as "09:30–12:00, 13:00–16:00"."""
    return ", ".join(f"{format_time(start)}–{format_time(end)}" for start, end in spans)


def format_clock(clock: int) -> str:
    """Format the resolution `clock`, in nanoseconds, as "10 ms"."""
    scale, unit = next(pair for pair in ((SECOND, "s"), (10**6, "ms"), (10**3, "µs"), (1, "ns")) if clock >= pair[0])
    return f"{clock // scale} {unit}"


def format_time(time: int) -> str:
    """Format `time` as HH:MM, or as HH:MM:SS if its seconds are not 0."""
    if time in ALWAYS:
        return "open" if time < 0 else "close"
    minutes, seconds = divmod(time % DAY // SECOND, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}" + (f":{seconds:02}" if seconds else "")
