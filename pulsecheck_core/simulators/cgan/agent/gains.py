"""The gains of the slow state's feedback. A model stores those that it was trained with."""

import numpy as np

from pulsecheck_core.market_data.tape import Floats
from pulsecheck_core.simulators.cgan.agent.layout import Feedback
from pulsecheck_core.simulators.cgan.agent.slow_state import Error

_GAINS: dict[Error, dict[Feedback, float]] = {
    Error.SIZE: {Feedback.ADD: -0.1, Feedback.CANCEL: 0.1},
    Error.WIDTH: {Feedback.ADD: 0.1, Feedback.CANCEL: -0.1},
    Error.SPREAD: {Feedback.IMPROVE: 0.1},
    Error.DENSITY_INTEGRAL: {Feedback.ADD: -0.1, Feedback.CANCEL: 0.1},
    Error.SPREAD_INTEGRAL: {Feedback.IMPROVE: 0.5, Feedback.RETREAT: -0.3},
    Error.SIZE_EXCESS: {Feedback.ADD: -2},
    Error.WIDTH_EXCESS: {Feedback.ADD: 1, Feedback.CANCEL: -1},
    Error.SPREAD_EXCESS: {Feedback.IMPROVE: 6, Feedback.CANCEL: -2, Feedback.EXECUTE: -2},
    Error.TOUCH_EXCESS: {Feedback.ADVANCE: -2, Feedback.IMPROVE: 2, Feedback.RETREAT: 2},
    Error.VOLUME: {Feedback.EXECUTE: 0.7, Feedback.HIDDEN: 0.7},
    Error.PRICE: {
        Feedback.EXECUTE: -0.2,
        Feedback.HIDDEN: -0.2,
        Feedback.ADVANCE: 0.15,
        Feedback.RETREAT: -0.15,
        Feedback.IMPROVE: 0.05,
    },
    Error.VOLUME_EXCESS: {Feedback.EXECUTE: -6, Feedback.HIDDEN: -6},
    Error.RATE_EXCESS: {Feedback.SHORT_WAIT: -8},
    Error.BURST: {Feedback.SHORT_WAIT: -5},
}
"""The logits for each unit of each error. The network is trained with them, and learns what differs from them."""
_LARGE_TICK_FACTORS = {Feedback.EXECUTE: 1.5, Feedback.HIDDEN: 1.5, Feedback.ADVANCE: 0.5, Feedback.RETREAT: 0.5}
"""Of the gains of Error.PRICE. Where the spread is a tick or two, trades move the price more than quotes do."""
_GAP_GAIN = 15
_TICK_REGIME_SPREADS = (2, 8)  # In ticks: up to the first those factors apply in full, and from the second not at all.


def create_gains(log2_spread: float, *, is_contiguous: bool) -> Floats:
    """Return the gains, indexed [error, feedback], for a symbol whose spread in ticks has the mean `log2_spread`.

    If its book `is_contiguous`, the network has not learned to fill a gap between levels, so the feedback does.
    """
    gains = np.zeros((len(Error), len(Feedback)), np.float32)
    for error, own in _GAINS.items():
        gains[error, list(own)] = list(own.values())
    for feedback, factor in _LARGE_TICK_FACTORS.items():
        gains[Error.PRICE, feedback] *= np.interp(log2_spread, np.log2(_TICK_REGIME_SPREADS), (factor, 1))
    gains[Error.WIDTH_EXCESS, Feedback.OPEN] = _GAP_GAIN * is_contiguous
    return gains.astype(np.float64)
