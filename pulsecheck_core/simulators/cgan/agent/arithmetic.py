"""Logarithms, powers and buckets that are fast, and equal on a CPU and a GPU."""

import numpy as np

from pulsecheck_core.jit import inline, to_int64
from pulsecheck_core.market_data.tape import Ints

_LOG_CURVATURE, _POWER_CURVATURE = 0.3466, 0.3431


@inline
def approximate_log2p1(value: float) -> float:
    """Return log2(1 + value), linear between powers of two. It reads a float's bits, at a tenth of the cost."""
    return float(np.float32(1 + value).view(np.int32) - (127 << 23)) * 2.0**-23


@inline
def approximate_signed_log(value: float) -> float:
    """Return `approximate_log2p1` of the magnitude of `value`, with its sign."""
    return approximate_log2p1(value) if value > 0 else -approximate_log2p1(-value)


@inline
def compute_log2(value: float) -> float:
    """Return log2(`value`) to within 0.008. `value` is positive."""
    bits = to_int64(np.float32(value).view(np.int32))
    fraction = (bits & (1 << 23) - 1) * 2.0**-23
    return float((bits >> 23) - 127 + fraction + _LOG_CURVATURE * fraction * (1 - fraction))


@inline
def compute_exp2(exponent: float) -> float:
    """Return 2 to the power of `exponent` to within 0.3%, and exactly for an integer. `exponent` is clipped to ±100."""
    shifted = clip(exponent, -100.0, 100.0) + 127
    fraction = shifted - int(shifted)
    power = np.int32(int(shifted) << 23).view(np.float32)
    return float(power * (1 + fraction - _POWER_CURVATURE * fraction * (1 - fraction)))


@inline
def clip(value: float, low: float, high: float) -> float:
    """Return the value from `low` to `high` that is nearest to `value`."""
    return min(max(value, low), high)


@inline
def find_bucket(edges: Ints, value: int) -> int:
    """Return the index of the last of `edges` that is at most `value`, or else 0."""
    lower_index, remaining = 0, len(edges)
    while remaining > 1:
        half = remaining >> 1
        lower_index, remaining = (
            lower_index + (half & -to_int64(edges[np.uint64(lower_index + half)] <= value)),
            remaining - half,
        )
    return lower_index
