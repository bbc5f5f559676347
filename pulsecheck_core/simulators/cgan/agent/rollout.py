"""The event loop of a `cgan` run."""

from pulsecheck_core.exchange.batch import World, get_exchange
from pulsecheck_core.exchange.book import Record
from pulsecheck_core.exchange.lanes import is_first_lane, lane_range, sync_lanes
from pulsecheck_core.exchange.loop import FULL, RUNNING
from pulsecheck_core.exchange.state import Exchange
from pulsecheck_core.exchange.streams import peek_uniform, skip_draws
from pulsecheck_core.jit import inline, kernel
from pulsecheck_core.simulators.cgan.agent.actions import decode_wait, extend_hidden_levels, submit_event
from pulsecheck_core.simulators.cgan.agent.features import compute_features
from pulsecheck_core.simulators.cgan.agent.flow_state import observe_row
from pulsecheck_core.simulators.cgan.agent.layout import HEAD_COUNT, Head
from pulsecheck_core.simulators.cgan.agent.sampler import STREAM_COUNT, normalise_features, sample_choices
from pulsecheck_core.simulators.cgan.agent.slow_state import (
    advance_slow_state,
    compute_errors,
    compute_feedback,
    compute_weighted_mid,
)
from pulsecheck_core.simulators.cgan.scheduling import (
    ACT,
    DELIVER,
    deliver_message,
    get_next_message_time,
    schedule_action,
    select_next_step,
)

# The streams of the agent's events, of the levels that other agents' sweeps bring into view, and of the slow state.
_EVENTS, _SWEEPS, _SLOW = range(STREAM_COUNT)


@kernel(allocates=False, forceinline=True)
def drive(exchanges: Exchange, world: World) -> None:
    """Advance each running run until it stops, acting for the background agent."""
    while True:
        any_running = False
        for run_index in range(len(world.states)):
            state = world.states[run_index]
            if state.result == RUNNING:
                any_running |= _prepare_decision(
                    get_exchange(exchanges, run_index), state, world.parameters[state.parameter_index]
                )
        if not any_running:
            return
        sample_choices(exchanges, world)
        for run_index in range(len(world.states)):
            state = world.states[run_index]
            if is_first_lane() and state.result == RUNNING:
                symbol_stats = world.parameters[state.parameter_index].symbol_stats
                choice, draw = state.context.choices[Head.WAIT.value], state.draws[Head.WAIT.value]
                wait = decode_wait(symbol_stats, choice, draw, state.slow.stretch)
                if not state.scheduler.is_invalidated:
                    state.slow.max_wait = wait
                schedule_action(state.scheduler, exchanges.status[run_index, 0].now, wait)


@inline
def _prepare_decision(exchange: Exchange, state: Record, parameters: Record) -> bool:
    """Advance to the next decision, and set its draws and inputs. Return False if the run stops first."""
    sync_lanes()
    if is_first_lane():
        state.result = _advance_to_decision(exchange, state, parameters)
        if state.result == RUNNING:
            _update_slow_state(exchange, state, parameters)
    sync_lanes()
    if state.result != RUNNING:
        return False
    if not state.scheduler.is_invalidated:
        for head in lane_range(HEAD_COUNT):
            state.context.draws[head] = peek_uniform(state.streams, _EVENTS, 2 * head)
            state.draws[head] = peek_uniform(state.streams, _EVENTS, 2 * head + 1)
        sync_lanes()
        if is_first_lane():
            skip_draws(state.streams, _EVENTS, 2 * HEAD_COUNT)
    compute_feedback(state.context, state.slow, parameters.process)
    compute_features(state.context, state.flow_state, state.slow, parameters.symbol_stats, exchange.book)
    sync_lanes()
    normalise_features(state, parameters)
    return True


@inline
def _update_slow_state(exchange: Exchange, state: Record, parameters: Record) -> None:
    process, depth, tick = parameters.process, parameters.symbol_stats.depth, parameters.symbol_stats.tick
    mid = compute_weighted_mid(exchange.book, tick)
    advance_slow_state(state.slow, process, state.streams, _SLOW, exchange.status[0].now, mid)
    compute_errors(state.slow, process, exchange, depth, tick)


@inline
def _advance_to_decision(exchange: Exchange, state: Record, parameters: Record) -> int:
    """Return RUNNING when the agent must decide, or else the result with which the run stops."""
    status, scheduler, symbol_stats = exchange.status[0], state.scheduler, parameters.symbol_stats
    while True:
        turn = select_next_step(exchange, scheduler)
        if turn == ACT:
            submit_event(exchange, state.context, state.flow_state, symbol_stats, state.draws)
        elif turn != DELIVER:
            return turn
        if status.queued_count and not extend_hidden_levels(
            exchange, symbol_stats, state.streams, _SWEEPS, get_next_message_time(exchange)
        ):
            return FULL
        row_count, is_own_event = status.row_count, scheduler.is_acting or status.script_index < len(exchange.script)
        result = deliver_message(exchange, scheduler)
        if status.row_count > row_count:
            observe_row(state.flow_state, state.slow, parameters.process, symbol_stats, exchange, is_own_event)
        if result != RUNNING:
            return result
