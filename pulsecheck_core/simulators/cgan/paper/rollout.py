"""The event loop of a `cgan-paper` run."""

import math

import numpy as np

from pulsecheck_core.exchange.batch import World, get_exchange
from pulsecheck_core.exchange.book import NONE, Record, get_level
from pulsecheck_core.exchange.lanes import is_first_lane, sync_lanes
from pulsecheck_core.exchange.loop import NOT_A_NUMBER, RUNNING, submit_background
from pulsecheck_core.exchange.state import Exchange, Op
from pulsecheck_core.exchange.streams import draw_normal
from pulsecheck_core.jit import inline, kernel
from pulsecheck_core.simulators.cgan.paper.orders import (
    NOISE_SIZE,
    WINDOW,
    Feature,
    scale_order,
    unscale_feature,
    update_last_order,
)
from pulsecheck_core.simulators.cgan.paper.sampler import sample_choices
from pulsecheck_core.simulators.cgan.scheduling import ACT, DELIVER, deliver_message, schedule_action, select_next_step


@kernel(allocates=False, forceinline=True)
def drive(exchanges: Exchange, world: World) -> None:
    """Advance each running run until it stops, acting for the background agent.

    Runs are not interleaved, since each step already makes WINDOW passes over the LSTM's weights.
    """
    for run_index in range(len(world.states)):
        exchange, state = get_exchange(exchanges, run_index), world.states[run_index]
        parameters, choices = world.parameters[state.parameter_index], state.choices
        while True:
            if is_first_lane() and state.result == RUNNING:
                state.result = _advance_to_decision(exchange, state, parameters.scales)
            sync_lanes()
            if state.result != RUNNING:
                break
            sample_choices(state, parameters)
            if is_first_lane():
                if math.isnan(choices[0] + choices[1] + choices[2] + choices[3]):
                    state.result = NOT_A_NUMBER
                else:
                    wait = _decode_integer(state, parameters.scales, Feature.WAIT.value) - 1
                    schedule_action(state.scheduler, exchange.status[0].now, wait)


@inline
def _advance_to_decision(exchange: Exchange, state: Record, scales: Record) -> int:
    """Return RUNNING, with the noise drawn, when the agent must decide; or else the result with which the run stops."""
    status, scheduler, last = exchange.status[0], state.scheduler, state.last
    while True:
        turn = select_next_step(exchange, scheduler)
        if turn == ACT:
            price = last.origin + last.tick * _decode_integer(state, scales, Feature.PRICE.value)
            size = last.size_unit * max(1, _decode_integer(state, scales, Feature.VOLUME.value))
            side = int(state.choices[Feature.DIRECTION.value] < 0)
            submit_background(exchange, Op.LIMIT.value, side, price, size, NONE, 0)
        elif turn != DELIVER:
            for index in range(NOISE_SIZE if turn == RUNNING and not scheduler.is_invalidated else 0):
                state.noise[index] = draw_normal(state.streams, 0)
            return turn
        row_count = status.row_count
        result = deliver_message(exchange, scheduler)
        if status.row_count > row_count:
            _update_window(exchange, state, scales)
        if result != RUNNING:
            return result


@inline
def _decode_integer(state: Record, scales: Record, feature: int) -> int:
    return round(unscale_feature(np.float64(state.choices[feature]), feature, scales))


@inline
def _update_window(exchange: Exchange, state: Record, scales: Record) -> None:
    """Update the window with the last log entry."""
    event, book, touch = exchange.log[exchange.status[0].entry_count - 1], exchange.book, state.touch
    for side in range(2):
        touch[1, side] = 0
        if book.depth[side]:
            touch[0, side], touch[1, side] = get_level(book, side, 0).price, get_level(book, side, 0).size
    if update_last_order(state.last, event.time, event.kind, event.side, event.price, event.size, touch):
        state.newest_index = (state.newest_index + 1) % WINDOW
    scale_order(state.window[state.newest_index], state.last.order, scales)
