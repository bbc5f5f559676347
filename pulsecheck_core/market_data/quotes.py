"""A run's quotes over time, and the difference between the mids of two runs."""

from typing import NamedTuple

import numpy as np

from pulsecheck_core.market_data.tape import Floats, Ints, Tape

BPS = 1e4


class Quotes(NamedTuple):
    """A run's two-sided quotes, in currency. While one side is empty, the last quote stays in force.

    A run that never has both sides has one quote of NaN.
    """

    time: Ints
    mids: Floats
    spreads: Floats

    @classmethod
    def from_tape(cls, tape: Tape) -> "Quotes":
        (bid, ask), unit = tape.prices[:, 0].astype(np.float64), 10**tape.instrument.price_decimals
        rows = np.flatnonzero((tape.sizes[:, 0] > 0).all(axis=0) & (bid < ask))
        if len(rows) == 0:
            return cls(np.zeros(1, np.int64), np.full(1, np.nan), np.full(1, np.nan))
        return cls(tape.time[rows], (bid + ask)[rows] / (2 * unit), (ask - bid)[rows] / unit)

    def find_indices(self, times: Ints | list[int]) -> Ints:
        """Return the index of the quote in force at each of `times`, or 0 before the first."""
        return np.maximum(self.time.searchsorted(times, "right") - 1, 0)

    def mid(self, times: Ints | list[int]) -> Floats:
        return self.mids[self.find_indices(times)]


def compute_impact_bps(mid: Floats, baseline: Floats) -> Floats:
    """Return `mid` relative to `baseline` in basis points: positive where the agent has raised the price."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(baseline == 0, np.nan, BPS * (mid - baseline) / np.abs(baseline))
