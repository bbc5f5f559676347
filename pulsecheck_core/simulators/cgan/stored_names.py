"""The names under which a CGAN's arrays and checkpoints are stored.

Each table maps a name in code to its stored name. After a rename in code, change the key: until then, saving raises
KeyError. A change of a value needs a new `format_version`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsecheck_core.exchange.book import Records

Arrays = dict[str, NDArray[Any]]

SYMBOL_STATS_NAMES = {
    "open_time": "habits/opens",
    "close_time": "habits/closes",
    "depth": "habits/depth",
    "tick": "habits/tick",
    "time_resolution": "habits/clock",
    "max_refill_ticks": "habits/reach",
    "max_fill_size": "habits/largest_fill",
    "allows_partial_depth": "habits/thins",
    "mean_size": "habits/lot",
    "median_spread": "habits/spread",
    "has_targets": "habits/has_targets",
    "has_partial_cancels": "habits/has_partial_cancels",
    "amendment_share": "habits/amendment_share",
    "common_sizes": "habits/common_sizes",
    "max_queue_offset": "habits/max_queue_offset",
    "max_revealed_order": "habits/max_revealed_order",
    "lot_size": "habits/lot_size",
    "short_wait_count": "habits/short_wait_count",
    "level_edges": "habits/level_edges",
    "wait_edges": "habits/wait_edges",
    "size_edges": "habits/size_edges",
    "wait_pools": "habits/waits",
    "size_pools": "habits/sizes",
    "refill_gaps": "habits/gaps",
    "refill_sizes": "habits/depths",
}
SLOW_PROCESS_NAMES = {
    "step": "slow/step",
    "profile_start": "slow/profile_start",
    "profile_end": "slow/profile_end",
    "profile": "slow/profile",
    "mean_levels": "slow/mean_levels",
    "residual_means": "slow/residual_means",
    "persistence": "slow/persistence",
    "innovations": "slow/innovations",
    "resting_integrals": "slow/resting_integrals",
    "event_gain": "slow/event_gain",
    "volume_gain": "slow/volume_gain",
    "clock_gain": "slow/clock_gain",
    "error_ranges": "slow/error_ranges",
    "usual_touch": "slow/usual_touch",
    "max_burst": "slow/max_burst",
    "gains": "slow/gains",
    "impact_strength": "slow/impact_strength",
    "impact_threshold": "slow/impact_threshold",
    "impact_weights": "slow/impact_weights",
    "impact_decays": "slow/impact_decays",
}
SCALES_NAMES = {
    "power": "scales/power",
    "low": "scales/low",
    "high": "scales/high",
    "transformed": "scales/transformed",
}
WEIGHT_NAMES = {
    # The generator of `cgan`.
    "first": "first",
    "first_bias": "first_bias",
    "symbols": "symbols",
    "second": "second",
    "second_bias": "second_bias",
    "embeddings": "embeddings",
    "scorers": "scorers",
    "biases": "biases",
    "norms": "norms",
    "calibration": "calibration",
    # The generator of `cgan-paper`.
    "lstm": "lstm",
    "projection": "join",
    "first_convolution": "one",
    "second_convolution": "two",
    "output": "emit",
    # The critics.
    "layers": "layers",
    "encoding": "out",
    "event": "event",
    "head": "judge",
    # The parameters of torch's own layers.
    "weight": "weight",
    "bias": "bias",
    "weight_ih_l0": "weight_ih_l0",
    "weight_hh_l0": "weight_hh_l0",
    "bias_ih_l0": "bias_ih_l0",
    "bias_hh_l0": "bias_hh_l0",
}
"""For each component of a dotted name in a torch `state_dict`."""
TRAINING_LOG_NAMES = {
    "step": "step",
    "seconds": "seconds",
    "losses": "losses",
    "evaluations": "checks",
    "best_step": "kept_step",
    "stages": "stages",
    "loss_sums": "sums",
    "held_out": "held_out",
    "stop_step": "stop_step",
    "round_count": "round_count",
}


def add_prefix[T](prefix: str, values: Mapping[str, T]) -> dict[str, T]:
    """Return `values` with each key changed to `prefix/key`."""
    return {f"{prefix}/{name}": value for name, value in values.items()}


def select_prefix[T](prefix: str, values: Mapping[str, T]) -> dict[str, T]:
    """Return the items of `values` whose keys start with `prefix/`, without it."""
    return {name.removeprefix(f"{prefix}/"): value for name, value in values.items() if name.startswith(f"{prefix}/")}


def pack_records(stored_names: Mapping[str, str], records: list[Records]) -> Arrays:
    """Return an array for each field of `records`, under its name in `stored_names`, with a row for each record."""
    joined = np.concatenate(records)
    return {stored_names[name]: joined[name].copy() for name in joined.dtype.names or ()}


def unpack_record(stored_names: Mapping[str, str], arrays: Arrays, index: int, dtype: np.dtype[Any]) -> Records:
    """Return the record at `index` of the `arrays` that `pack_records` returned."""
    record = np.zeros(1, dtype)
    for name in dtype.names or ():
        record[name] = arrays[stored_names[name]][index]
    return record
