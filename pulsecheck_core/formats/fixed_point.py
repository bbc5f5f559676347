"""Fixed-point prices and sizes, and the tick size of a tape."""

from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from pulsecheck_core.errors import InputError
from pulsecheck_core.market_data.tape import Kind, Packed, Tape, pack_integers

MAX_UNITS = 2**62


class FixedPoint(NamedTuple):
    """Decimal values, stored as integer multiples of 10^-decimals."""

    units: Packed
    decimals: int = 0

    def rescale(self, decimals: int, label: str) -> Packed:
        """Return the values in units of 10^-`decimals`, which must be at least `self.decimals`."""
        return self.multiply_units(10 ** (decimals - self.decimals), label)

    def apply_unit(self, unit: Decimal | None, label: str) -> "FixedPoint":
        """Return the values multiplied by `unit`, or unchanged if it is None."""
        if unit is None:
            return self
        decimals = count_decimals(unit)
        return FixedPoint(self.multiply_units(int(unit.scaleb(decimals)), label), self.decimals + decimals)

    def multiply_units(self, factor: int, label: str) -> Packed:
        """Return `units` times `factor`. On overflow, raise an InputError that names the file `label`."""
        if factor == 1:
            return self.units
        if max(int(self.units.max(initial=1)), -int(self.units.min(initial=0))) * factor >= MAX_UNITS:
            raise InputError(f"{label} has values that need more than 18 digits at the precision of its other values.")
        return self.units.astype(np.int64) * factor


def count_decimals(value: Decimal) -> int:
    """Return the number of decimals of `value`, without trailing zeros."""
    return max(0, -int(value.normalize().as_tuple().exponent))


def with_inferred_tick(tape: Tape, max_tick: int = 0) -> Tape:
    """Return `tape` with the largest tick that divides its quoted prices and `max_tick` (0 for no bound).

    Prices below half or above twice the median best quote are ignored, so a stub bid of $0.0001 does not set the tick.
    """
    if tape.depth:
        price_series = list(tape.prices.reshape(-1, len(tape)))
        best_prices = tape.prices[:, 0, :: len(tape) // 1000 + 1]
    else:
        assert tape.events is not None
        price_series = [best_prices := tape.events.price[tape.events.kind < Kind.HIDDEN]]
    quotes = np.sort(best_prices[best_prices != 0])
    median = int(quotes[len(quotes) // 2]) if len(quotes) and quotes[0] > 0 else 0
    tick = max_tick
    for prices in (quotes, *price_series):
        if tick != 1:
            prices = prices if tick < 2**30 else prices.astype(np.int64)
            off_tick = prices[prices // tick * tick != prices] if tick else prices
            near_median = off_tick[(off_tick >= median // 2) & (off_tick // 2 <= median)] if median else off_tick
            tick = int(np.gcd.reduce(near_median.astype(np.int64), initial=tick))
    return replace(tape, instrument=replace(tape.instrument, tick=tick or 1))


def with_tick(tape: Tape, tick: Decimal, label: str) -> Tape:
    """Return `tape` with the tick size `tick`, in currency units, and with more price decimals if `tick` needs them."""
    old_decimals = tape.instrument.price_decimals
    decimals = max(old_decimals, count_decimals(tick))
    events = tape.events
    if events is not None:
        scaled = FixedPoint(events.price, old_decimals).rescale(decimals, label)
        events = replace(events, price=np.where(events.kind == Kind.HALT, events.price, scaled))
    units = FixedPoint(np.ones(1, np.int64)).multiply_units(int(tick.scaleb(decimals)), label)
    return replace(
        tape,
        instrument=replace(tape.instrument, tick=int(units[0]), price_decimals=decimals),
        events=events,
        prices=pack_integers(FixedPoint(tape.prices, old_decimals).rescale(decimals, label)),
    )
