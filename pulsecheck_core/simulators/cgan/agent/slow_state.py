"""The slow state: the levels of activity, depth and volatility, the reference price, and the feedback towards them.

In a run, the levels follow a stationary process, and the reference price is a random walk plus the impact of other
agents' trades. In training, both are estimated from history. The feedback is the same in both.
"""

import math
from enum import IntEnum

import numpy as np

from pulsecheck_core.exchange.book import Book, Record, Records, get_level
from pulsecheck_core.exchange.lanes import lane_range, multiply_add
from pulsecheck_core.exchange.state import ALL, BACKGROUND, Exchange
from pulsecheck_core.exchange.streams import Streams, draw_uniform
from pulsecheck_core.jit import inline
from pulsecheck_core.market_data.clock import SECOND
from pulsecheck_core.simulators.cgan.agent.arithmetic import clip, compute_exp2, compute_log2
from pulsecheck_core.simulators.cgan.agent.layout import Feedback


class Level(IntEnum):
    """The slow variables. Each is held as its log2."""

    RATE = 0  # Events a second.
    VOLUME = 1  # Traded size for each event.
    VARIANCE = 2  # Of the reference price, in squared ticks a second.
    SPREAD = 3  # In ticks.
    WIDTH = 4  # Ticks spanned by one side's visible levels. A missing level counts as one.
    BID_SIZE = 5  # Visible size.
    ASK_SIZE = 6


class Error(IntEnum):
    """The inputs of the feedback on one side. The first four are log2 ratios of the book to its levels."""

    SIZE = 0
    WIDTH = 1
    SPREAD = 2
    TOUCH = 3  # The size at the best price, over the level of the side's size.
    SIZE_EXCESS = 4  # The same four, beyond their range in training.
    WIDTH_EXCESS = 5
    SPREAD_EXCESS = 6
    TOUCH_EXCESS = 7
    DENSITY_INTEGRAL = 8
    SPREAD_INTEGRAL = 9
    VOLUME = 10  # The log2 factor by which trades should be more frequent than usual.
    PRICE = 11  # How far the reference price is ahead of the mid for this side, in standard deviations.
    TOUCH_SURPLUS = 12  # The size at the best price over its usual value, less 1.
    BURST = 13  # The log2 ratio by which the current run of short waits is longer than any in training.
    VOLUME_EXCESS = 14  # How far Integral.VOLUME is above its usual range. It also ends a sweep.
    RATE_EXCESS = 15  # Likewise for Integral.RATE. It ends a loop of adds and cancels.


class Integral(IntEnum):
    """Sums, over recent events, of the excess of a quantity over its level."""

    BID_DENSITY = 0  # Error.SIZE less Error.WIDTH. Adds and cancels cannot steer the two apart.
    ASK_DENSITY = 1
    SPREAD = 2
    RATE = 3
    VOLUME = 4


INTEGRAL_COUNT = len(Integral)
LEVEL_VARIABLES, BOOK_ERRORS, ERROR_COUNT, FEEDBACK_COUNT = len(Level), 4, len(Error), len(Feedback)
PROFILE_POINTS = 512
STEPS_PER_HORIZON = 16
"""The reference price takes this many steps, and the levels one, in the time in which the mid follows it."""
SHORT_WAIT = 2_000_000
"""In nanoseconds. A wait up to this is a reaction to the last event, and does not depend on the level of activity."""
TREND_RATE = 0.5
"""A residual's trend moves at this share of its rate. It is subtracted, so a day's totals stay near history's."""
IMPACT_TERMS = 4
_INTEGRAL_LEAK, _VOLUME_RANGE, _RATE_RANGE = 1 / 8, 0.3, 0.5
MAX_INTEGRAL = 2.0
"""Bounds an integral's distance from its resting value, and that value's from 0."""
_MAX_PRICE_ERROR, _MAX_TOUCH_SURPLUS = 6.0, 3.0
SPREAD_NOISE = 0.3
"""The share of the spread within which the mid cannot follow the reference price."""

SLOW_PROCESS = np.dtype(
    [
        ("step", np.int64),  # In nanoseconds.
        ("profile_start", np.int64),  # The times of day of the profile's ends.
        ("profile_end", np.int64),
        ("profile", np.float64, (PROFILE_POINTS, LEVEL_VARIABLES)),  # The mean levels by time of day.
        ("mean_levels", np.float64, (LEVEL_VARIABLES,)),
        ("residual_means", np.float64, (LEVEL_VARIABLES,)),
        ("persistence", np.float64, (LEVEL_VARIABLES,)),  # Each residual's autocorrelation over one horizon.
        ("innovations", np.float64, (LEVEL_VARIABLES, LEVEL_VARIABLES)),  # A square root of their covariance.
        ("resting_integrals", np.float64, (INTEGRAL_COUNT,)),  # Where each starts, and leaks towards.
        ("event_gain", np.float64),  # The weight of one event in an integral.
        ("volume_gain", np.float64),  # The weight of one unit of size in the volume's integral.
        ("clock_gain", np.float64),  # 1, or 0 to leave the waits as they are drawn.
        ("error_ranges", np.float64, (BOOK_ERRORS, 2)),
        ("usual_touch", np.float64),  # The log2 of history's mean of 2^Error.TOUCH.
        ("max_burst", np.float64),
        ("gains", np.float32, (ERROR_COUNT, FEEDBACK_COUNT)),  # In logits for each unit of error.
        ("impact_strength", np.float64),  # In ticks for each square root of size.
        ("impact_threshold", np.float64),  # The size below which impact is linear.
        ("impact_weights", np.float64, (IMPACT_TERMS,)),  # The kernel, as a sum of exponentials.
        ("impact_decays", np.float64, (IMPACT_TERMS,)),  # Their factors for one step.
    ],
    align=True,
)
"""One symbol's slow process, and the constants of its feedback."""

SLOW_STATE = np.dtype(
    [
        (name, np.int64)
        for name in ("is_started", "step_index", "position", "max_wait", "burst_length", "has_traded", "event_count")
    ]
    + [(name, np.float64) for name in ("reference", "price_scale", "step_deviation", "stretch")]
    + [(name, np.float64) for name in ("expected_rate", "expected_volume")]
    + [(name, np.float64, (LEVEL_VARIABLES,)) for name in ("levels", "residuals", "trends", "regime")]
    + [("impact_volumes", np.float64, (IMPACT_TERMS,)), ("errors", np.float32, (2, ERROR_COUNT))]
    + [(name, np.float64, (INTEGRAL_COUNT,)) for name in ("integrals", "integral_sums")]
    + [("totals", np.int64, (2,))],
    align=True,
)
"""`reference` is in ticks, without impact. `regime` is added to the levels. `position` is what others have bought."""


def create_slow_state() -> Records:
    """Return the slow state before any event. Its residuals start at their means."""
    slow = np.zeros(1, SLOW_STATE)
    slow["max_wait"], slow["stretch"] = ALL, 1
    return slow


@inline
def advance_slow_state(slow: Record, process: Record, streams: Streams, stream: int, time: int, mid: float) -> None:
    """Take the steps up to `time`. They draw from `stream` alone, so a run's path does not depend on its events."""
    if not slow.is_started:
        slow.is_started, slow.reference, slow.step_index = True, mid, time // process.step - 1
        for index in range(INTEGRAL_COUNT):
            slow.integrals[index] = process.resting_integrals[index]
    while (slow.step_index + 1) * process.step <= time:
        slow.step_index += 1
        slow.reference += slow.step_deviation * _draw_unit(streams, stream)
        for term in range(IMPACT_TERMS):
            slow.impact_volumes[term] *= process.impact_decays[term]
        if slow.step_index % STEPS_PER_HORIZON == 0:
            for level in range(LEVEL_VARIABLES):
                gap = slow.residuals[level] - slow.trends[level]
                slow.trends[level] += gap * (1 - process.persistence[level]) * TREND_RATE
                slow.residuals[level] *= process.persistence[level]
            for source in range(LEVEL_VARIABLES):
                draw = _draw_unit(streams, stream)
                for level in range(LEVEL_VARIABLES):
                    slow.residuals[level] += process.innovations[level, source] * draw
        elapsed = (slow.step_index + 0.5) * process.step - process.profile_start
        point = clip(elapsed / (process.profile_end - process.profile_start), 0.0, 1 - 1e-9) * (PROFILE_POINTS - 1)
        for level in range(LEVEL_VARIABLES):
            before, after = process.profile[int(point), level], process.profile[int(point) + 1, level]
            slow.levels[level] = before + (point - int(point)) * (after - before)
            slow.levels[level] += process.residual_means[level] + slow.residuals[level] - slow.trends[level]
        apply_levels(slow, process)


@inline
def apply_levels(slow: Record, process: Record) -> None:
    """Add the regime to the new `levels` of `slow`, and set the values that depend on them."""
    root_step = math.sqrt(process.step / SECOND)
    variance = compute_exp2(slow.levels[Level.VARIANCE.value]) * root_step**2 * STEPS_PER_HORIZON
    slow.price_scale = math.sqrt(variance + (SPREAD_NOISE * compute_exp2(slow.levels[Level.SPREAD.value])) ** 2)
    # A regime of volatility acts on the reference price alone, so the mid must follow that more closely.
    slow.price_scale *= compute_exp2(-abs(slow.regime[Level.VARIANCE.value]))
    for level in range(LEVEL_VARIABLES):
        slow.levels[level] += slow.regime[level]
    slow.step_deviation = compute_exp2(slow.levels[Level.VARIANCE.value] / 2) * root_step
    slow.expected_rate = compute_exp2(slow.levels[Level.RATE.value]) / SECOND
    slow.expected_volume = compute_exp2(slow.levels[Level.VOLUME.value])


@inline
def compute_weighted_mid(book: Book, tick: int) -> float:
    """Return the mid in ticks, moved by up to half a tick towards the smaller of the best sizes."""
    bid, ask = get_level(book, 0, 0), get_level(book, 1, 0)
    return float((bid.price + ask.price) / tick + (bid.size - ask.size) / (bid.size + ask.size)) / 2


@inline
def get_size_scale(exchange: Exchange, side: int) -> float:
    """Return the factor by which a scenario scales the sizes that the agent rests on `side`."""
    status = exchange.status[0]
    return float(status.size_scales[side]) if status.scaled_agent_count else 1.0


@inline
def compute_errors(slow: Record, process: Record, exchange: Exchange, depth: int, tick: int) -> None:
    """Set the errors and the clock's stretch, after adding other agents' new trades to the impact."""
    book, position, volume = exchange.book, -exchange.agents[BACKGROUND].position, 0.0
    levels, bid, ask = slow.levels, get_level(book, 0, 0).price, get_level(book, 1, 0).price
    for term in range(IMPACT_TERMS):
        slow.impact_volumes[term] += process.impact_weights[term] * (position - slow.position)
        volume += slow.impact_volumes[term]
    slow.position = position
    impact = process.impact_strength * volume / math.sqrt(abs(volume) + process.impact_threshold)
    price_error = (slow.reference + impact - compute_weighted_mid(book, tick)) / slow.price_scale
    spread_error = compute_log2(max((ask - bid) / tick, 1.0)) - levels[Level.SPREAD.value]
    volume_error = (
        levels[Level.VOLUME.value] - process.mean_levels[Level.VOLUME.value] - slow.integrals[Integral.VOLUME.value]
    )
    volume_excess = slow.integrals[Integral.VOLUME.value] - process.resting_integrals[Integral.VOLUME.value]
    rate_excess = slow.integrals[Integral.RATE.value] - process.resting_integrals[Integral.RATE.value]
    burst_error = max(compute_log2((1 + slow.burst_length) / process.max_burst), 0.0)
    for side in range(2):
        errors, visible_depth, total = slow.errors[side], min(book.depth[side], depth), 0
        for rank in range(visible_depth):
            total += get_level(book, side, rank).size
        slow.totals[side] = total
        width = abs(get_level(book, side, visible_depth - 1).price - (ask if side else bid)) / tick
        width += 1 + depth - visible_depth
        errors[Error.SIZE.value] = (
            compute_log2(total / get_size_scale(exchange, side)) - levels[Level.BID_SIZE.value + side]
        )
        errors[Error.TOUCH.value] = errors[Error.SIZE.value] + compute_log2(get_level(book, side, 0).size / total)
        surplus = compute_exp2(errors[Error.TOUCH.value] - process.usual_touch) - 1
        errors[Error.TOUCH_SURPLUS.value] = min(surplus, _MAX_TOUCH_SURPLUS)
        errors[Error.WIDTH.value] = compute_log2(width) - levels[Level.WIDTH.value]
        errors[Error.SPREAD.value] = spread_error
        for index in range(BOOK_ERRORS):
            usual = clip(errors[index], process.error_ranges[index, 0], process.error_ranges[index, 1])
            excess = errors[index] - usual  # Squared, so that it outweighs whatever the network makes of such a book.
            errors[Error.SIZE_EXCESS.value + index], errors[index] = excess * (1 + abs(excess)), usual
        errors[Error.DENSITY_INTEGRAL.value] = slow.integrals[Integral.BID_DENSITY.value + side]
        errors[Error.SPREAD_INTEGRAL.value] = slow.integrals[Integral.SPREAD.value]
        errors[Error.VOLUME.value] = 0.0 if slow.has_traded else volume_error  # A sweep keeps its length.
        errors[Error.PRICE.value] = clip(price_error, -_MAX_PRICE_ERROR, _MAX_PRICE_ERROR) * (1 - 2 * side)
        errors[Error.BURST.value] = burst_error
        errors[Error.VOLUME_EXCESS.value] = max(volume_excess - _VOLUME_RANGE, 0)
        errors[Error.RATE_EXCESS.value] = max(rate_excess - _RATE_RANGE, 0)
    usual_rate = process.mean_levels[Level.RATE.value]
    slow.stretch = compute_exp2(
        process.clock_gain * (usual_rate - levels[Level.RATE.value] + slow.integrals[Integral.RATE.value])
    )


@inline
def compute_feedback(context: Record, slow: Record, process: Record) -> None:
    """Set the feedback of `context` from the errors of `slow`."""
    for index in lane_range(2 * FEEDBACK_COUNT):
        side, column, total = index // FEEDBACK_COUNT, index % FEEDBACK_COUNT, np.float32(0)
        for error in range(ERROR_COUNT):
            total = multiply_add(process.gains[error, column], slow.errors[side, error], total)
        context.feedback[side, column] = total


@inline
def integrate_errors(slow: Record, process: Record, wait: int, traded_size: int) -> None:
    """Add one of the agent's own events to the integrals. It came after `wait` nanoseconds of trading."""
    slow.event_count, slow.has_traded = slow.event_count + 1, traded_size > 0
    slow.burst_length = slow.burst_length + 1 if wait <= SHORT_WAIT else 0
    for side in range(2):
        density = slow.errors[side, Error.SIZE.value] - slow.errors[side, Error.WIDTH.value]
        _integrate(slow, process, Integral.BID_DENSITY.value + side, 1 + density, 1.0)
    _integrate(slow, process, Integral.SPREAD.value, 1 + slow.errors[0, Error.SPREAD.value], 1.0)
    _integrate(slow, process, Integral.RATE.value, 1.0, slow.expected_rate * wait)
    _integrate(slow, process, Integral.VOLUME.value, float(traded_size), slow.expected_volume)


@inline
def stretch_wait(wait: int, stretch: float) -> int:
    """Return `wait` with its part beyond SHORT_WAIT multiplied by `stretch`."""
    return wait if wait <= SHORT_WAIT else SHORT_WAIT + int((wait - SHORT_WAIT) * stretch)


@inline
def _integrate(slow: Record, process: Record, index: int, observed: float, expected: float) -> None:
    value, gain = slow.integrals[index], process.volume_gain if index == Integral.VOLUME else process.event_gain
    resting = process.resting_integrals[index]
    excess = observed - expected * (1 + _INTEGRAL_LEAK * (value - resting))
    slow.integrals[index] = clip(value + gain * excess, resting - MAX_INTEGRAL, resting + MAX_INTEGRAL)
    slow.integral_sums[index] += value


@inline
def _draw_unit(streams: Streams, stream: int) -> float:
    """Return a uniform draw with mean 0 and variance 1. Each value of the state sums many, and so is nearly normal."""
    return (2 * draw_uniform(streams, stream) - 1) * math.sqrt(3)
