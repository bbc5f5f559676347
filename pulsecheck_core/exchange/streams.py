"""A random stream for each agent, so that one agent's draws never shift another's.

A stream is one 64-bit word of SplitMix64 (Steele, Lea and Flood, 2014).
"""

import math

import numpy as np
from numpy.typing import NDArray

from pulsecheck_core.jit import inline, kernel

Streams = NDArray[np.uint64]

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)


def create_streams(seed: int, count: int) -> Streams:
    """Return `count` independent streams. The first ones do not depend on `count`."""
    return np.random.default_rng(seed).integers(2**64, size=count, dtype=np.uint64)


@inline
def peek_uniform(streams: Streams, stream: int, offset: int) -> float:
    """Return the draw that follows `offset` others, without advancing the stream."""
    bits = streams[stream] + np.uint64(offset + 1) * _INCREMENT
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@inline
def skip_draws(streams: Streams, stream: int, count: int) -> None:
    """Advance the stream by `count` draws."""
    streams[stream] += np.uint64(count) * _INCREMENT


@kernel(allocates=False)
def draw_uniform(streams: Streams, stream: int) -> float:
    """Return a uniform draw from [0, 1)."""
    draw = peek_uniform(streams, stream, 0)
    skip_draws(streams, stream, 1)
    return draw


@kernel(allocates=False)
def draw_exponential(streams: Streams, stream: int) -> float:
    """Return an exponential draw with mean 1."""
    return -math.log(1 - draw_uniform(streams, stream))


@kernel(allocates=False)
def draw_normal(streams: Streams, stream: int) -> float:
    """Return a standard normal draw."""
    return math.sqrt(2 * draw_exponential(streams, stream)) * math.cos(2 * math.pi * draw_uniform(streams, stream))
