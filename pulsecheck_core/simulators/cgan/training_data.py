"""A world agent's training data: segments of continuous trading, grouped by symbol."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from pulsecheck_core.alignment.footings import compute_footing
from pulsecheck_core.alignment.options import MAX_DEPTH
from pulsecheck_core.alignment.outlines import compute_outline
from pulsecheck_core.alignment.segments import align_tape, get_segment_bounds
from pulsecheck_core.errors import InputError
from pulsecheck_core.market_data.clock import MINUTE
from pulsecheck_core.market_data.tape import Tape
from pulsecheck_core.market_data.time_intervals import round_up
from pulsecheck_core.simulators.base import require_order_flow

MIN_EVENTS = 200
_MAX_WAIT = 20 * MINUTE  # A longer interval is treated as missing data, and not learned as a wait.


@dataclass(frozen=True, eq=False)
class SymbolData:
    """The training segments of one symbol."""

    segments: list[Tape]

    @property
    def last_day(self) -> list[Tape]:
        """The segments of the most recent date, in time order."""
        return sorted((s for s in self.segments if s.date == self.segments[-1].date), key=lambda s: int(s.time[0]))

    @property
    def session(self) -> tuple[int, int]:
        """The earliest and latest times of day, in nanoseconds, rounded outward to whole minutes."""
        first = min(int(segment.time[0]) for segment in self.segments)
        last = max(int(segment.time[-1]) for segment in self.segments)
        return first // MINUTE * MINUTE, round_up(last + 1, MINUTE)

    @property
    def event_rate(self) -> float:
        """Rows per nanosecond."""
        return sum(map(len, self.segments)) / max(1, sum(int(s.time[-1] - s.time[0]) for s in self.segments))


def group_by_symbol(days: Sequence[Tape], kind: str) -> list[SymbolData]:
    """Return the segments of `days` by symbol, at their common depth. The symbol of the last day comes last."""
    grouped: dict[str | None, list[Tape]] = {}
    for day in days:
        require_order_flow(replace(day, segment_boundaries=day.segment_boundaries[:0]), kind)
    depth = min(MAX_DEPTH, *(day.depth for day in days))
    for day in days:
        name = day.instrument.symbol
        grouped[name] = grouped.pop(name, []) + split_segments(day.truncate_depth(depth))
    for name, segments in grouped.items():
        if (event_count := sum(map(len, segments))) < MIN_EVENTS:
            raise InputError(
                f"{kind} needs at least {MIN_EVENTS} events in continuous, two-sided trading, "
                f"and {name or 'the history'} has {event_count}."
            )
        decimals = np.max(
            [(s.instrument.price_decimals, s.instrument.size_decimals) for s in segments], axis=0
        ).tolist()
        grouped[name] = [widen_decimals(segment, *decimals) for segment in segments]
    return [SymbolData(segments) for segments in grouped.values()]


def split_segments(day: Tape) -> list[Tape]:
    """Return `day`'s continuous trading, split at breaks, halts and gaps. Each segment starts on a two-sided book."""
    footing = compute_footing(compute_outline(day), {})
    tape = align_tape(day, footing.model_copy(update={"clock": 1}), footing.window).tape
    edges = np.union1d(get_segment_bounds(tape), np.flatnonzero(np.diff(tape.time) > _MAX_WAIT) + 1)
    # Rows with one time can be the parts of a snapshot, so a segment starts on the last of them.
    is_start = tape.compute_quoted_mask() & np.append(np.diff(tape.time) != 0, True)
    return [
        tape.take(slice(first + int(is_start[first:stop].argmax()), stop))
        for first, stop in pairwise(edges.tolist())
        if is_start[first:stop].any()
    ]


def widen_decimals(tape: Tape, price_decimals: int, size_decimals: int) -> Tape:
    """Return `tape` with at least `price_decimals` and `size_decimals`.

    A reader infers each file's decimals from its values, so the days of one symbol can differ in them.
    """
    instrument = tape.instrument
    price_shift = max(0, price_decimals - instrument.price_decimals)
    size_shift = max(0, size_decimals - instrument.size_decimals)
    if price_shift == size_shift == 0:
        return tape
    price_factor, size_factor = np.int64(10**price_shift), np.int64(10**size_shift)
    return replace(
        tape,
        instrument=replace(
            instrument,
            tick=instrument.tick * int(price_factor),
            price_decimals=instrument.price_decimals + price_shift,
            size_decimals=instrument.size_decimals + size_shift,
        ),
        events=tape.events
        and replace(tape.events, price=tape.events.price * price_factor, size=tape.events.size * size_factor),
        prices=tape.prices * price_factor,
        sizes=tape.sizes * size_factor,
    )
