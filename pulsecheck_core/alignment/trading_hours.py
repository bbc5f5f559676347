"""A tape's hours of continuous trading, from its venue's calendar and the breaks in its rows."""

from pulsecheck_core.market_data.tape import Tape
from pulsecheck_core.market_data.time_gaps import MAX_GAP, find_breaks, find_long_gaps
from pulsecheck_core.market_data.time_intervals import (
    ALWAYS,
    Span,
    Spans,
    format_spans,
    get_regular_hours,
    get_session_hours,
    intersect_spans,
    subtract_spans,
    sum_durations,
)

_MAX_LISTED_SPANS = 5


def resolve_hours(tape: Tape, span: Span, *, excludes_breaks: bool) -> tuple[Spans | None, list[str]]:
    """Return the hours of `tape`, or None if they are its whole `span`, and notes on what they assume.

    If `excludes_breaks`, breaks are removed from the hours, unless the tape has both events and a calendar.
    """
    hours, notes = _resolve_calendar_hours(tape, span)

    def select_within_hours(gaps: Spans) -> Spans:
        return tuple(gap for gap in gaps if sum_durations(intersect_spans((gap,), hours or (ALWAYS,))) >= MAX_GAP)

    if excludes_breaks and (tape.events is None or not hours) and (breaks := select_within_hours(find_breaks(tape))):
        hours = subtract_spans(hours or (span,), breaks)
        notes.append(f"a break with no rows is left out, unless hours is set: {_format_first_spans(breaks)}")
    rows = find_long_gaps(tape)
    if gaps := select_within_hours(tuple(zip(tape.time[rows].tolist(), tape.time[rows + 1].tolist(), strict=True))):
        notes.append(f"a gap with no rows is scored as quiet trading: {_format_first_spans(gaps)}")
    return hours, notes


def _resolve_calendar_hours(tape: Tape, span: Span) -> tuple[Spans | None, list[str]]:
    venue, date, zone = tape.instrument.venue, tape.date, tape.instrument.zone
    if venue is None:
        return None, []
    if hours := get_session_hours(venue, date, zone):
        return hours, []
    cause = f"the calendar of {venue} has no session on {date}" if date else "it has no date"
    hours = get_regular_hours(venue, date, zone)
    if not intersect_spans(hours, (span,)):
        return None, [f"{cause}, and it is outside the regular hours of {venue}, so its hours are its own span"]
    return hours, [f"{cause}, so the regular hours of {venue} apply: {format_spans(hours)}"]


def _format_first_spans(spans: Spans) -> str:
    omitted_count = len(spans) - _MAX_LISTED_SPANS
    return format_spans(spans[:_MAX_LISTED_SPANS]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")
