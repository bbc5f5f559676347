"""Corrects, from closed-loop runs, the feedback's steady errors, the volatility, and the dispersion of the touch."""

import numpy as np

from pulsecheck_core.exchange.book import Records
from pulsecheck_core.market_data.clock import MINUTE
from pulsecheck_core.market_data.quotes import Quotes
from pulsecheck_core.market_data.tape import Floats, Tape
from pulsecheck_core.market_data.time_intervals import round_up
from pulsecheck_core.simulators.cgan.agent.layout import Feedback
from pulsecheck_core.simulators.cgan.agent.slow_state import INTEGRAL_COUNT, MAX_INTEGRAL, Error, Integral, Level

_VARIANCE, _TOUCH_GAIN, _SPREAD_GAIN, CALIBRATION_SIZE = range(INTEGRAL_COUNT, INTEGRAL_COUNT + 4)
"""A calibration holds each integral's resting value, the log2 factor of the price's variance, and two gains."""
_TOLERATED_RATIOS = (0.87, 1.0)
_MIN_RETURNS, _MAX_VARIANCE_SHIFT = 20, 5
_PRICE_GAINS = {Feedback.ADVANCE: 0.15, Feedback.RETREAT: -0.15, Feedback.IMPROVE: 0.05}
"""Added for each halving of the variance, which alone would not make a noisy mid less volatile."""
_GAIN_STEPS, _MAX_GAINS = np.array([2, 3]), (0.3, 0.8)
"""The gains pull the best sizes and the spread towards their usual values, as far as runs are more dispersed."""


def apply_calibration(process: Records, calibration: Floats) -> None:
    """Change the SLOW_PROCESS record `process` by `calibration`."""
    gains, halvings = process["gains"][0], max(-calibration[_VARIANCE], 0)
    process["resting_integrals"] = calibration[:INTEGRAL_COUNT]
    process["profile"][..., Level.VARIANCE] += calibration[_VARIANCE]
    gains[Error.PRICE, list(_PRICE_GAINS)] += halvings * np.array(list(_PRICE_GAINS.values()))
    touch_options = [Feedback.ADVANCE, Feedback.IMPROVE, Feedback.RETREAT]
    gains[Error.TOUCH_SURPLUS, touch_options] = calibration[_TOUCH_GAIN] * np.array([-1, 1, 1])
    gains[Error.SPREAD, Feedback.RETREAT] -= calibration[_SPREAD_GAIN]


def refine_calibration(calibration: Floats, history: Tape, runs: list[Tape], states: Records, rate: float) -> Floats:
    """Return `calibration` moved by the fraction `rate` towards what `runs`, which ended in `states`, called for."""
    target = calibration.copy()
    means = states["slow"]["integral_sums"].sum(axis=0) / states["slow"]["event_count"].sum()
    # A lasting difference between the sides would push the price one way, against its own feedback.
    means[: Integral.SPREAD] = means[: Integral.SPREAD].mean()
    target[:INTEGRAL_COUNT] = np.clip(means, -MAX_INTEGRAL, MAX_INTEGRAL)
    excesses = np.mean([_compute_dispersions(run) for run in runs], axis=0) - _compute_dispersions(history)
    target[_TOUCH_GAIN:] = np.clip(calibration[_TOUCH_GAIN:] + _GAIN_STEPS * excesses, 0, _MAX_GAINS)
    minutes = np.arange(round_up(int(history.time[0]) + 1, MINUTE), history.time[-1], MINUTE)
    # A minute in which history has no row may be one that it lacks, so no return into or out of it counts.
    has_rows = np.diff(np.searchsorted(history.time, minutes)) > 0
    real, *simulated = (np.diff(Quotes.from_tape(tape).mid(minutes))[has_rows] for tape in (history, *runs))
    if len(real) >= _MIN_RETURNS and real.std() > 0:
        ratio = np.mean([returns.std() for returns in simulated]) / real.std()
        # A higher variance makes the mid trail the reference price, with momentum. So a low ratio is tolerated.
        excess = np.log2(max(ratio, 0.25) / np.clip(ratio, *_TOLERATED_RATIOS))
        target[_VARIANCE] = np.clip(calibration[_VARIANCE] - 2 * excess, -_MAX_VARIANCE_SHIFT, _MAX_VARIANCE_SHIFT)
    return calibration + rate * (target - calibration)


def _compute_dispersions(tape: Tape) -> Floats:
    """Return the mean absolute imbalance at the touch, and the standard deviation of the log2 spread."""
    is_quoted = tape.compute_quoted_mask()
    bid_sizes, ask_sizes = tape.sizes[:, 0, is_quoted].astype(np.float64)
    imbalances = np.abs(bid_sizes - ask_sizes) / (bid_sizes + ask_sizes)
    return np.array([imbalances.mean(), np.log2(np.diff(tape.prices[:, 0, is_quoted], axis=0)).std()])
