"""The adapter of `cgan`: it opens a market from an initial state, and sets its regime."""

import math

import numpy as np

from pulsecheck_core.errors import InputError
from pulsecheck_core.exchange.batch import World
from pulsecheck_core.exchange.book import Records
from pulsecheck_core.exchange.capacity import allocate_aligned
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.exchange.streams import create_streams
from pulsecheck_core.simulators.cgan.agent import sampler
from pulsecheck_core.simulators.cgan.agent.calibration import apply_calibration
from pulsecheck_core.simulators.cgan.agent.flow_state import create_flow_state
from pulsecheck_core.simulators.cgan.agent.layout import SYMBOL_STATS
from pulsecheck_core.simulators.cgan.agent.rollout import drive
from pulsecheck_core.simulators.cgan.agent.slow_state import SLOW_PROCESS, Level, create_slow_state
from pulsecheck_core.simulators.cgan.initial_state import InitialState
from pulsecheck_core.simulators.cgan.stored_names import (
    SLOW_PROCESS_NAMES,
    SYMBOL_STATS_NAMES,
    select_prefix,
    unpack_record,
)

WARMUP = 0
EVALUATION_ROWS_PER_STEP = 250
_SIZE_LEVELS = [Level.VOLUME, Level.BID_SIZE, Level.ASK_SIZE]


def create_parameters(initial_state: InitialState) -> Records:
    """Return the constants shared by all runs from `initial_state`: weights, and statistics in the day's units."""
    arrays = initial_state.model.arrays
    if initial_state.warmup and initial_state.history_depth < initial_state.book.shape[2]:
        raise InputError(
            f"The model has {initial_state.book.shape[2]} levels, so it cannot warm up on history with "
            f"{initial_state.history_depth}. Set warmup_minutes = 0, or fit it at that depth."
        )
    symbol_stats = unpack_record(SYMBOL_STATS_NAMES, arrays, initial_state.symbol_index, SYMBOL_STATS)
    symbol_stats["tick"] = initial_state.instrument.tick
    symbol_stats["close_time"] = initial_state.hours[2] + 1
    process = unpack_record(SLOW_PROCESS_NAMES, arrays, initial_state.symbol_index, SLOW_PROCESS)
    unit = initial_state.size_unit
    for name in ("mean_size", "lot_size", "common_sizes", "max_fill_size", "size_pools", "refill_sizes"):
        symbol_stats[name] *= unit
    for name in ("size_edges", "level_edges", "max_revealed_order"):
        symbol_stats[name] = np.minimum(symbol_stats[name], 2**62 // unit) * unit
    for name in ("profile", "mean_levels"):
        process[name][..., _SIZE_LEVELS] += math.log2(unit)
    process["volume_gain"] /= unit
    process["impact_threshold"] *= unit
    process["impact_strength"] *= dict(initial_state.model.simulator)["impact"] / math.sqrt(unit)
    weights = select_prefix("generator", arrays)
    apply_calibration(process, weights["calibration"][initial_state.symbol_index])
    return sampler.create_parameters(weights, initial_state.symbol_index, symbol_stats, process)


def open_market(initial_state: InitialState, seed: int) -> Market:
    """Return the run of `seed`, at the start of its day."""
    parameters = initial_state.get_parameters(create_parameters)
    state = allocate_aligned(1, sampler.get_dtypes(parameters["second"].shape[-1])[0])
    state["scheduler"], state["streams"] = (
        initial_state.create_scheduler(empty_book_timeout=0),
        create_streams(seed, sampler.STREAM_COUNT),
    )
    state["flow_state"], state["slow"] = (
        create_flow_state(initial_state.book[0], initial_state.time),
        create_slow_state(),
    )
    return initial_state.create_market(drive, World(state, parameters))


def has_slow_process(market: Market) -> bool:
    """Return whether `market` follows a fitted slow process. That of a model of format 1 does not."""
    return bool(market.world.parameters["process"]["clock_gain"][0])


def set_regime(market: Market, activity: float, volatility: float) -> None:
    """Multiply the slow levels of `market` by these factors, from its next step on."""
    market.world.states["slow"]["regime"][0, [Level.RATE, Level.VARIANCE]] = np.log2([activity, volatility**2])
