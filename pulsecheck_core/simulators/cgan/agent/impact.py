"""Calibrates the impact of other agents' trades to the square-root law. It is not learned from the training days."""

import math

import numpy as np

from pulsecheck_core.exchange.book import Record
from pulsecheck_core.market_data.clock import MINUTE
from pulsecheck_core.market_data.tape import Floats

IMPACT_KERNEL_TIME = 15 * MINUTE
"""A trade's weight in the impact, after time t, is 1 / (1 + t / IMPACT_KERNEL_TIME)."""
_IMPACT_RATES = np.array([1.6, 0.45, 0.11, 0.02])
"""Of the exponentials that approximate that kernel, in units of 1 / IMPACT_KERNEL_TIME."""
_IMPACT_DURATION = 30 * MINUTE
_LINEAR_IMPACT_SHARE = 1e-4  # Of a day's volume.


def calibrate_impact(process: Record, all_mids: list[Floats], volume: float) -> None:
    """Set the impact of `process`, so that Q, traded evenly over half an hour, moves the price by a day's σ √(Q / V).

    `all_mids` has each training segment's mids in ticks, one for each step. `volume` is the total of those segments.
    """
    step, stride = int(process["step"]), max(1, round(5 * MINUTE / process["step"]))
    day_count = step * sum(map(len, all_mids)) / (process["profile_end"] - process["profile_start"])
    # The mean, over all phases, of the sum of squared five-minute returns.
    padded = (np.pad(mids, stride, "edge") for mids in all_mids)
    squares = sum(((mids[stride:] - mids[:-stride]) ** 2).sum() for mids in padded) / stride
    duration, volume = _IMPACT_DURATION / IMPACT_KERNEL_TIME, max(volume, 1)
    process["impact_strength"] = math.sqrt(squares / volume * duration / math.log1p(duration))
    process["impact_threshold"] = _LINEAR_IMPACT_SHARE * volume / day_count
    ages = np.geomspace(0.01, 40, 50)[:, None]
    process["impact_weights"] = np.linalg.lstsq(np.exp(-ages * _IMPACT_RATES) * (1 + ages), np.ones(len(ages)))[0]
    process["impact_decays"] = np.exp(-_IMPACT_RATES * step / IMPACT_KERNEL_TIME)
