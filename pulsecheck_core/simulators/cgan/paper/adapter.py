"""The adapter of `cgan-paper`: it prepares training examples, and opens a market from an initial state."""

from typing import Any

import numpy as np

from pulsecheck_core.errors import InputError
from pulsecheck_core.exchange.batch import World
from pulsecheck_core.exchange.book import Records
from pulsecheck_core.exchange.capacity import allocate_aligned
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.exchange.streams import create_streams
from pulsecheck_core.market_data.clock import MINUTE
from pulsecheck_core.market_data.tape import Floats, Side, Tape
from pulsecheck_core.simulators.abm.simulator import Abm
from pulsecheck_core.simulators.base import Model
from pulsecheck_core.simulators.cgan.initial_state import InitialState
from pulsecheck_core.simulators.cgan.paper import orders, sampler
from pulsecheck_core.simulators.cgan.paper.rollout import drive
from pulsecheck_core.simulators.cgan.stored_names import (
    SCALES_NAMES,
    Arrays,
    add_prefix,
    pack_records,
    select_prefix,
    unpack_record,
)
from pulsecheck_core.simulators.cgan.training_data import SymbolData

WARMUP = 5 * MINUTE
EVALUATION_ROWS_PER_STEP = 40
_EMPTY_BOOK_TIMEOUT = 10 * MINUTE  # Its orders often empty a side, which later orders refill.


def prepare_training(symbols: list[SymbolData]) -> tuple[dict[str, Any], Arrays, Arrays]:
    """Return facts and arrays (each symbol's scales, and an `abm` for runs without history), and the examples."""
    all_scales, scaled, ends, count = [], [], [], 0
    for symbol in symbols:
        bids = {tape.date: int(tape.prices[Side.BID, 0, 0]) for tape in reversed(symbol.segments)}
        parts = [orders.extract_orders(tape, bids[tape.date]) for tape in symbol.segments]
        if max(map(len, parts)) <= orders.WINDOW:
            raise InputError(f"cgan-paper needs over {orders.WINDOW} consecutive orders in {symbol.segments[0].label}.")
        all_scales.append(_fit_scales(np.concatenate(parts)))
        for part in parts:
            scaled.append(np.zeros(part.shape, np.float32))
            orders.scale_orders(scaled[-1], part, all_scales[-1])
            ends.append(np.arange(count + orders.WINDOW, count + len(part)))
            count += len(part)
    starter = Abm().fit(symbols[-1].last_day[:1])
    facts = {"starter": {"simulator": starter.simulator.model_dump(mode="json"), "facts": starter.facts}}
    arrays = pack_records(SCALES_NAMES, all_scales) | add_prefix("starter", starter.arrays)
    return facts, arrays, {"orders": np.concatenate(scaled), "ends": np.concatenate(ends)}


def simulate_warmup(model: Model, duration: int, seed: int) -> Tape:
    """Return `duration` nanoseconds of the stored `abm`, as the warm-up of a run without history."""
    starter = model.facts["starter"]
    abm = Abm.from_values(**starter["simulator"])
    fitted = Model(abm, model.instrument, model.date, (), starter["facts"], select_prefix("starter", model.arrays))
    market = abm.open(fitted, None, seed)
    market.run(market.now + duration)
    return market.build_tape()


def create_parameters(initial_state: InitialState) -> Records:
    """Return the constants that all runs from `initial_state` share: the weights, and the symbol's scales."""
    arrays = initial_state.model.arrays
    return sampler.create_parameters(
        select_prefix("generator", arrays),
        unpack_record(SCALES_NAMES, arrays, initial_state.symbol_index, orders.SCALES),
    )


def open_market(initial_state: InitialState, seed: int) -> Market:
    """Return the run of `seed`, at the start of its day."""
    state, bid = allocate_aligned(1, sampler.STATE), int(initial_state.book[0, Side.BID, 0])
    state["scheduler"], state["streams"] = initial_state.create_scheduler(_EMPTY_BOOK_TIMEOUT), create_streams(seed, 1)
    state["last"] = orders.create_last_order(
        initial_state.time, bid, initial_state.instrument.tick, initial_state.size_unit
    )
    return initial_state.create_market(drive, World(state, initial_state.get_parameters(create_parameters)))


def _fit_scales(unscaled: Floats) -> Records:
    from scipy import special, stats

    scales = np.zeros(1, orders.SCALES)
    ranges = np.array([unscaled.min(axis=0), unscaled.max(axis=0)])
    for feature in orders.BOX_COX:
        sample = unscaled[:: 1 + len(unscaled) // 50_000, feature]
        power = float(np.clip(stats.boxcox_normmax(sample, method="mle"), -1, 2)) if np.ptp(sample) else 1
        scales["transformed"][0, feature], scales["power"][0, feature] = True, power or 1e-9
        ranges[:, feature] = special.boxcox(ranges[:, feature], power)
    scales["low"], scales["high"] = ranges[0], np.maximum(ranges[1], ranges[0] + 1e-6 * (1 + np.abs(ranges[0])))
    return scales
