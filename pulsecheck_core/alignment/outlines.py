"""The summary of a tape from which a footing is computed."""

import datetime as dt
from decimal import Decimal
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from pulsecheck_core.alignment.copy_detection import detect_copy
from pulsecheck_core.alignment.options import AlignmentOptions
from pulsecheck_core.alignment.origins import compare_origins
from pulsecheck_core.alignment.trading_hours import resolve_hours
from pulsecheck_core.errors import InputError, RunError
from pulsecheck_core.market_data import consistency
from pulsecheck_core.market_data.anomalies import list_score_notes
from pulsecheck_core.market_data.clock import MINUTE, SECOND, convert_time_of_day
from pulsecheck_core.market_data.tape import Ints, Placeholder, Side, Tape
from pulsecheck_core.market_data.time_gaps import describe_excess_span, find_breaks, find_silences, find_time_spike
from pulsecheck_core.market_data.time_intervals import Span, Spans, format_clock, format_time, round_up

VERSION = 2
"""Increment it when any tape's outline changes, so that a lake computes its outlines again."""
MILLISECOND = 10**6
_MIN_COARSE_CLOCK_STEPS = 10
"""Fewer time differences than this may all be multiples of 10 ms by chance."""
WarmupSource = Literal["recorded", "declared", "detected"]


class Outline(BaseModel):
    """A tape in a few hundred bytes. Times are nanoseconds on the day's clock."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    version: Literal[1] = 1
    label: str
    rows: int
    depth: int
    tick: Decimal
    price: float | None
    """The median best bid, roughly, which shows a tape whose prices are in another unit."""
    span: Span
    """From the first event to the last, rounded outward to whole minutes."""
    hours: Spans | None
    """From the venue's calendar, and the tape's breaks."""
    clock: int
    period: int | None
    """Of a book-only tape's snapshots, and at least a second. None if the tape has events."""
    pooled: bool
    positive: bool
    """Whether every mid is above zero."""
    synthetic: bool
    unseen_events: float | None = None
    contradicted_events: float | None = None
    """Both are shares: see `consistency.compute_inconsistency_shares`."""
    placeholders: tuple[Placeholder, ...] = ()
    silences: Spans = ()
    """When a run has no rows, although history has many."""
    in_sample: bool = False
    notes: tuple[str, ...] = ()
    """What qualifies the tape's scores. Each becomes a row of the table `notes`."""
    is_copy: bool = False
    warmup_end: int | None = None
    warmup_source: WarmupSource | None = None

    @property
    def opening(self) -> int:
        """The start time of the day, which decides whether "18:00" means the previous evening."""
        return min(self.span[0], self.hours[0][0]) if self.hours else self.span[0]


def compute_outline(
    tape: Tape, history: Tape | None = None, *, warmup: str | dt.time | dt.timedelta | None = None, whole: bool = False
) -> Outline:
    """Return the outline of `tape`, which is a run if `history` is given. An unusable run raises RunError."""
    error = InputError if history is None else RunError
    if not len(tape):
        raise error(f"{tape.label} has no rows.")
    if tape.events is None and not tape.depth:
        raise error(f"{tape.label} has neither events nor a book.")
    if message := describe_excess_span(tape):
        raise error(message)
    first, last = int(tape.time.min()), int(tape.time.max())
    if spike := find_time_spike(tape.time, tape.segment_boundaries):
        raise error(
            f"{tape.label}, row {spike[0] + 1:,}, has the time {format_time(int(tape.time[spike[0]]))}, which is more "
            f"than a minute ahead of {spike[1]:,} later rows. Correct that time, or the order of the rows."
        )
    span = first // MINUTE * MINUTE, max(round_up(last, MINUTE), (first if tape.events is None else last) + 1)
    # A run whose events stop while history trades is scored for that.
    excludes_breaks = history is None or tape.events is None or (whole and bool(find_breaks(history)))
    hours, notes = resolve_hours(tape, span, excludes_breaks=excludes_breaks)
    if (clock := _compute_clock_resolution(tape)) > MILLISECOND:
        notes.append(f"its times are multiples of {format_clock(clock)}, so finer tapes are floored to that")
    instrument, origin = tape.instrument, compare_origins(tape, history)
    outline = Outline(
        label=tape.label,
        rows=len(tape),
        depth=tape.depth,
        tick=Decimal(instrument.tick).scaleb(-instrument.price_decimals).normalize(),
        price=_get_reference_price(tape),
        span=span,
        hours=hours,
        clock=clock,
        period=_compute_snapshot_period(tape.time) if tape.events is None else None,
        pooled=len(tape.segment_boundaries) > 0,
        positive=not tape.depth or _has_positive_mids(tape),
        synthetic=tape.synthetic,
        **consistency.compute_inconsistency_shares(tape),
        silences=() if history is None or whole else find_silences(tape, history),
        in_sample=origin.in_sample,
        placeholders=tape.placeholders,
        notes=(*origin.notes, *map(str, list_score_notes(tape, includes_broken_books=history is None)), *notes),
    )
    ends: dict[WarmupSource, int | None] = {
        "recorded": tape.warmup_end,
        "declared": _resolve_warmup_end(warmup, outline),
    }
    if history is not None:
        is_copy, detected = detect_copy(tape, history, max(clock, _compute_clock_resolution(history)), whole=whole)
        if is_copy:
            return outline.model_copy(update={"is_copy": True})
        # A whole minute keeps the footing the same from one run, and one date, to the next.
        if detected is not None and all(end is None or end < detected for end in ends.values()):
            ends["detected"] = rounded if (rounded := round_up(detected, MINUTE)) <= last else detected
    valid_ends = {source: end for source, end in ends.items() if end is not None and end > first}
    if not valid_ends:
        return outline
    source = max(valid_ends, key=valid_ends.__getitem__)
    if valid_ends[source] > last:
        raise error(
            f"{tape.label} has no rows after its {source} warm-up, which ends at {format_time(valid_ends[source])}."
        )
    return outline.model_copy(update={"warmup_end": valid_ends[source], "warmup_source": source})


def _resolve_warmup_end(warmup: str | dt.time | dt.timedelta | None, outline: Outline) -> int | None:
    match None if warmup is None else AlignmentOptions.from_values(warmup=warmup).warmup:
        case dt.time() as end:
            return convert_time_of_day(end, outline.opening)
        case dt.timedelta() as duration:
            return outline.span[0] + duration // dt.timedelta(microseconds=1) * 1000
    return None


def _has_positive_mids(tape: Tape) -> bool:
    prices, sizes = tape.prices[:, 0], tape.sizes[:, 0]
    return bool(prices.min() > 0 or not ((prices.sum(axis=0) <= 0) & sizes.all(axis=0)).any())


def _get_reference_price(tape: Tape) -> float | None:
    rows = slice(None, None, len(tape) // 100 + 1)
    if not tape.depth or not len(bids := tape.prices[Side.BID, 0, rows][tape.sizes[Side.BID, 0, rows] > 0]):
        return None
    return float(np.median(bids)) / 10.0**tape.instrument.price_decimals


def _compute_clock_resolution(tape: Tape) -> int:
    """Return the largest power of ten, in ns, that divides every time difference: at most 1 s, or 1 ms for books."""
    time, clock = tape.time, MILLISECOND if tape.events is None else SECOND
    while clock > MILLISECOND and time[0] % clock:  # Times that were floored to a clock are multiples of it.
        clock //= 10
    for times in (time[:100], time):
        while clock > 1 and ((times - time[0]) % clock).any():
            clock //= 10
    if clock > MILLISECOND and np.count_nonzero(np.diff(time)) < _MIN_COARSE_CLOCK_STEPS:
        return MILLISECOND
    return clock


def _compute_snapshot_period(time: Ints) -> int:
    """Return the snapshot period in ns, rounded to whole seconds. For irregular times, use the intervals' GCD."""
    gaps = np.diff(time)
    if not len(gaps := gaps[gaps > 0]):
        return SECOND
    median_gap = np.median(gaps)
    regular = np.mean(np.abs(gaps - median_gap) <= 0.05 * median_gap) > 0.5
    return max(1, round((median_gap if regular else np.gcd.reduce(gaps)) / SECOND)) * SECOND
