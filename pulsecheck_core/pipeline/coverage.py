"""How much of history's window runs cover: which runs are too short to score, and which simulators to gate."""

from collections.abc import Collection

from pulsecheck_core.alignment.footings import Footing, compute_footing, get_trading_spans
from pulsecheck_core.alignment.options import AlignmentOptions
from pulsecheck_core.alignment.outlines import Outline
from pulsecheck_core.formatting import format_percent
from pulsecheck_core.market_data.time_intervals import (
    ALWAYS,
    Spans,
    format_spans,
    intersect_spans,
    subtract_spans,
    sum_durations,
)

MIN_SIBLING_SHARE = 0.75
"""A run that covers less of the window than this share of what its simulator's longest run covers has failed."""
MIN_WHOLE_SIBLING_SHARE = 0.25
"""The same, of both duration and rows, when tapes are compared whole and so narrow nothing."""
MIN_REQUIRED_SHARE = 0.9
"""Runs that cover less of the required window than this share pass no gate."""
MIN_HISTORY_SHARE = 0.4
"""No gate passes on a day that is shorter than this share of the day before. A half day is longer."""


class Coverage:
    """Measures runs against the window that `history` and `options` require. Raises InputError if that is empty."""

    def __init__(self, history: Outline, options: AlignmentOptions) -> None:
        self._required, self._options = compute_footing(history, {}, options), options

    def find_short_runs(self, outlines: Collection[Outline]) -> dict[Outline, str]:
        """Return why each of `outlines`, which are of one simulator, is much shorter than the others, if it is."""
        spans = {outline: self._get_spans(outline) for outline in outlines}
        longest = max(spans.values(), key=sum_durations, default=())
        max_rows = max((outline.rows for outline in outlines), default=0)

        def is_short(outline: Outline) -> bool:
            duration = sum_durations(spans[outline])
            if not self._required.whole:
                return duration < MIN_SIBLING_SHARE * sum_durations(longest)
            return max(duration / max(1, sum_durations(longest)), outline.rows / max_rows) < MIN_WHOLE_SIBLING_SHARE

        return {
            outline: f"it covers {format_spans(own) or 'none of the window'}, and the longest of its simulator's runs "
            f"covers {format_spans(longest)}; if that is intended, set start or end"
            for outline, own in spans.items()
            if is_short(outline)
        }

    def describe_shortfall(self, footing: Footing, outlines: Collection[Outline]) -> str | None:
        """Return why `footing`, which is that of `outlines`, covers too little of the required window, if it does."""
        if footing.whole:
            return None
        excused = [outline.warmup_end or 0 for outline in outlines if outline.warmup_source in ("recorded", "declared")]
        required = intersect_spans(self._required.window, ((max(excused, default=ALWAYS[0]), ALWAYS[1]),))
        covered = min((subtract_spans(footing.window, one.silences) for one in outlines), key=sum_durations, default=())
        if (share := sum_durations(covered) / max(1, sum_durations(required))) >= MIN_REQUIRED_SHARE:
            return None
        return (
            f"its runs cover {format_spans(covered)}, which is {format_percent(share)} of the required "
            f"{format_spans(required)} (scoring.start and scoring.end set that)"
        )

    def _get_spans(self, outline: Outline) -> Spans:
        hours = None if self._options.hours is None else (ALWAYS,)  # Declared hours are in the required window.
        return intersect_spans(self._required.window, get_trading_spans(outline, hours))


def describe_truncation(history: Outline, previous: Outline, options: AlignmentOptions) -> str | None:
    """Return why `history` seems to be only part of its day, judging by the `previous` day, if it does."""
    own, other = (compute_footing(outline, {}, options) for outline in (history, previous))
    sessions = [sum_durations(outline.hours or ((0, 1),)) for outline in (history, previous)]
    half_day_share = min(1, sessions[0] / sessions[1]) if history.hours and previous.hours else 1
    if own.whole or sum_durations(own.window) >= MIN_HISTORY_SHARE * half_day_share * sum_durations(other.window):
        return None
    return f"history covers only {format_spans(own.window)}, and the day before {format_spans(other.window)}"
