"""Finds discontinuities in a tape's times: breaks in trading, and times that are far out of order."""

from itertools import pairwise

import numpy as np

from pulsecheck_core.market_data.clock import DAY, MINUTE
from pulsecheck_core.market_data.tape import Ints, Tape
from pulsecheck_core.market_data.time_intervals import Spans, round_up

MAX_GAP = 5 * MINUTE
MAX_SPAN = 7 * DAY
_MIN_BREAK_RATIO = 10
"""Of a break's duration to the 99th percentile of the ordinary gaps."""
_MIN_MISSED_ROWS = 100
_MAX_LAG = MINUTE
_MAX_LAGGING_SHARE = 0.05


def find_long_gaps(tape: Tape) -> Ints:
    """Return the indices of the rows that are followed by a gap of more than MAX_GAP, within their sequence."""
    is_long = np.diff(tape.time) > MAX_GAP
    is_long[tape.segment_boundaries - 1] = False
    return np.flatnonzero(is_long)


def find_backward_rows(time: Ints, segment_boundaries: Ints) -> Ints:
    """Return the indices of the rows that are earlier than the row before them, within their sequence."""
    is_backward = time[1:] < time[:-1]
    is_backward[segment_boundaries - 1] = False
    return np.flatnonzero(is_backward) + 1


def find_breaks(tape: Tape) -> Spans:
    """Return the gaps that are too long for the row rate of `tape`, rounded inward to whole minutes."""
    if len(tape.segment_boundaries) or not len(find_long_gaps(tape)):
        return ()
    time = np.maximum.accumulate(tape.time)
    gaps = np.diff(time)
    if not len(positive_gaps := gaps[gaps > 0]):
        return ()
    ordinary_gaps = positive_gaps[positive_gaps <= max(MAX_GAP, _MIN_BREAK_RATIO * np.median(positive_gaps))]
    rows = np.flatnonzero(gaps > max(MAX_GAP, _MIN_BREAK_RATIO * np.quantile(ordinary_gaps, 0.99)))
    # An event at a whole minute is in the next minute, and a snapshot is at the end of the previous one.
    starts = round_up(time[rows] + (tape.events is not None), MINUTE)
    return tuple(zip(starts.tolist(), (time[rows + 1] // MINUTE * MINUTE).tolist(), strict=True))


def find_silences(run: Tape, history: Tape) -> Spans:
    """Return the gaps of `run` that are long for its own rate, and in which `history` has many rows."""
    gaps = np.diff(run.time)
    if len(run.segment_boundaries) or len(history.segment_boundaries) or not (gaps > MINUTE).any():
        return ()
    rows = np.flatnonzero(gaps > max(MINUTE, _MIN_BREAK_RATIO * np.median(gaps[gaps > 0])))
    spans = np.column_stack([run.time[rows], run.time[rows + 1]])
    is_missed = np.diff(np.searchsorted(history.time, spans))[:, 0] >= _MIN_MISSED_ROWS
    return tuple(map(tuple, spans[is_missed].tolist()))


def describe_excess_span(tape: Tape) -> str | None:
    """Return the error message for `tape` if its times span more than MAX_SPAN, or else None."""
    if not len(tape) or (span := int(tape.time.max()) - int(tape.time.min())) <= MAX_SPAN:
        return None
    return (
        f"{tape.label} spans {span / DAY:,.1f} days, and the limit is {MAX_SPAN // DAY}. A tape is one trading day: "
        "split it by date, or correct its first or last time."
    )


def find_time_spike(time: Ints, segment_boundaries: Ints) -> tuple[int, int] | None:
    """Return the index of a row whose time is over a minute ahead of many later rows, and their count; or None.

    Scoring takes the running maximum of the times, which repairs a few late rows, but would give all those rows the
    time of the spike.
    """
    rows = find_backward_rows(time, segment_boundaries)
    if not (time[rows - 1] - time[rows] > _MAX_LAG).any():
        return None
    for start, stop in pairwise([0, *segment_boundaries.tolist(), len(time)]):
        own_times = time[start:stop]
        running_max = np.maximum.accumulate(own_times)
        if not len(lagging_rows := np.flatnonzero(running_max - own_times > _MAX_LAG)):
            continue
        peaks, first_indices, counts = np.unique(running_max[lagging_rows], return_index=True, return_counts=True)
        worst = int(np.argmax(counts))
        first_row, lagging_count = lagging_rows[first_indices[worst]], int(counts[worst])
        ahead_count = int(np.count_nonzero(own_times[:first_row] > own_times[first_row] + _MAX_LAG))
        if lagging_count > min(ahead_count, max(4, _MAX_LAGGING_SHARE * len(own_times))):
            return start + int(np.searchsorted(running_max, peaks[worst])), lagging_count
    return None
