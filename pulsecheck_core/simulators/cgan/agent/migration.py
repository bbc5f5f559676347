"""Converts a `cgan` model of format 1 into the current network, with zero weights for the inputs that it lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsecheck_core.exchange.state import ALL
from pulsecheck_core.market_data.clock import MINUTE
from pulsecheck_core.simulators.cgan.agent.calibration import CALIBRATION_SIZE
from pulsecheck_core.simulators.cgan.agent.layout import (
    COMMON_FEATURES,
    FEATURE_COUNT,
    SIDE_FEATURES,
    SYMBOL_STATS,
    TOKEN_STARTS,
    Feedback,
    Head,
)
from pulsecheck_core.simulators.cgan.agent.slow_state import SLOW_PROCESS, Error, Level
from pulsecheck_core.simulators.cgan.stored_names import SLOW_PROCESS_NAMES, SYMBOL_STATS_NAMES, Arrays, pack_records

# The current index of each feature and token of format 1.
_FEATURES = np.r_[:24, COMMON_FEATURES + np.arange(76), COMMON_FEATURES + SIDE_FEATURES + np.arange(76)]
_HEADS = [head for head in Head if head not in (Head.TARGET, Head.REPEAT)]
_TOKENS = np.concatenate(
    [
        TOKEN_STARTS[head] + np.arange(count)
        for head, count in zip(_HEADS, (24, 8, 134, 16, 18, 94, 16, 18), strict=True)
    ]
)
_UNBOUNDED = 1e9


def migrate_arrays(stored: Arrays) -> Arrays:
    """Return the arrays of format 2 for `stored`. Its bounds on size and spread become its only feedback."""
    arrays = dict(stored)
    max_sizes, max_spreads = arrays.pop("habits/fullest"), arrays.pop("habits/widest")
    symbol_stats, process = np.zeros(len(max_sizes), SYMBOL_STATS), np.zeros(len(max_sizes), SLOW_PROCESS)
    symbol_stats["level_edges"], symbol_stats["lot_size"] = stored["habits/size_edges"], 1
    symbol_stats["max_revealed_order"] = ALL
    symbol_stats["max_queue_offset"], symbol_stats["has_partial_cancels"] = 28, True
    process["step"], process["profile_start"], process["profile_end"] = MINUTE, 0, 24 * 60 * MINUTE
    process["profile"][..., Level.BID_SIZE :] = np.log2(max_sizes)[:, None, None]
    process["profile"][..., Level.SPREAD] = np.log2(max_spreads)[:, None]
    process["error_ranges"] = [-_UNBOUNDED, 0]
    process["gains"][:, Error.SIZE_EXCESS, Feedback.ADD] = -3
    process["gains"][:, Error.SPREAD_EXCESS, [Feedback.CANCEL, Feedback.EXECUTE]] = -3
    process["max_burst"] = process["impact_threshold"] = 1
    for name, axis in (("first", 1), ("norms", 1)):
        arrays[f"generator/{name}"] = _scatter(stored[f"generator/{name}"], axis, _FEATURES, FEATURE_COUNT)
    for name, axis in (("embeddings", 0), ("scorers", 0), ("biases", 1)):
        arrays[f"generator/{name}"] = _scatter(stored[f"generator/{name}"], axis, _TOKENS, TOKEN_STARTS[-1])
    arrays["generator/calibration"] = np.zeros((len(max_sizes), CALIBRATION_SIZE))
    return pack_records(SYMBOL_STATS_NAMES, [symbol_stats]) | pack_records(SLOW_PROCESS_NAMES, [process]) | arrays


def _scatter(values: NDArray[Any], axis: int, indices: NDArray[Any], length: int) -> NDArray[Any]:
    """Return zeros of `length` along `axis`, with `values` at `indices`."""
    result = np.zeros((*values.shape[:axis], length, *values.shape[axis + 1 :]), values.dtype)
    result.swapaxes(0, axis)[indices] = values.swapaxes(0, axis)
    return result
