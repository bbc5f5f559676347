"""The block bootstrap behind every interval."""

from functools import lru_cache
from typing import Any

import numpy as np

from pulsecheck_core.market_data.tape import Floats

LEVEL = 0.99
STUDY_LEVEL = 0.95
"""The confidence of sweeps and impact studies. Scorecards, which have many more intervals, use LEVEL."""
RESAMPLES = 200


@lru_cache(maxsize=32)
def draw_resamples(blocks: int) -> Floats:
    """How often each block is drawn, indexed [resample, block]. Always the same draws, so results repeat."""
    draws = np.random.default_rng(blocks).multinomial(blocks, np.full(blocks, 1 / blocks), RESAMPLES)
    return draws.astype(np.float64)


def compute_t_quantile(freedom: Any, level: float = LEVEL) -> Any:
    """How many standard errors wide each half of an interval is."""
    from scipy.special import stdtrit

    return stdtrit(freedom, (1 + level) / 2)


def count_effective_blocks(sizes: Floats) -> Any:
    """The number of equal blocks that would tell as much as these, along the first axis (Kish, 1965)."""
    return sizes.sum(axis=0) ** 2 / np.maximum((sizes**2).sum(axis=0), 1)


def compute_margin(replicates: Floats, blocks: Any) -> Any:
    """Half the width of an interval, from replicates along the first axis. NaN with under three blocks.

    A few dozen blocks are too few to read a 0.5% tail from, so the replicates give only the standard error.
    """
    drawn = ~np.isnan(replicates)
    count = np.maximum(drawn.sum(axis=0), 2)
    centred = np.where(drawn, replicates - np.where(drawn, replicates, 0).sum(axis=0) / count, 0)
    blocks = np.where((blocks > 2.5) & (count > len(replicates) / 2), blocks, np.nan)
    return compute_t_quantile(blocks - 1) * np.sqrt((centred**2).sum(axis=0) / (count - 1) * blocks / (blocks - 1))
