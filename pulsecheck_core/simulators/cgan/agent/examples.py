"""Builds training examples by replaying a tape through the exchange, and encoding each event as choices."""

import numpy as np

from pulsecheck_core.exchange.book import (
    NONE,
    Book,
    Record,
    Records,
    create_book,
    find_rank,
    get_level,
    is_better_price,
)
from pulsecheck_core.exchange.loop import RUNNING, process_next_message
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.exchange.state import ALL, Exchange, Op
from pulsecheck_core.jit import inline, kernel, to_int64
from pulsecheck_core.market_data.tape import Floats, Ints, Kind, Mask, Tape
from pulsecheck_core.simulators.cgan.agent.arithmetic import find_bucket
from pulsecheck_core.simulators.cgan.agent.features import compute_features
from pulsecheck_core.simulators.cgan.agent.flow_state import create_flow_state, observe_row
from pulsecheck_core.simulators.cgan.agent.layout import (
    CONTEXT,
    HEAD_COUNT,
    HIDDEN_LEVELS,
    NO_REFILL,
    OFFSET_EDGES,
    OTHER,
    RECENT_PRICES,
    RECENT_SIZES,
    TARGET_ORDERS,
    WHOLE,
    Action,
    Head,
)
from pulsecheck_core.simulators.cgan.agent.options import set_options
from pulsecheck_core.simulators.cgan.agent.queues import find_background_order, find_hidden_level
from pulsecheck_core.simulators.cgan.agent.slow_state import (
    LEVEL_VARIABLES,
    apply_levels,
    compute_errors,
    compute_feedback,
    create_slow_state,
    stretch_wait,
)
from pulsecheck_core.simulators.cgan.agent.symbol_stats import get_last_visible_level
from pulsecheck_core.simulators.replay_messages import build_history_script

_OFFSET_EDGES = np.array(OFFSET_EDGES[:-1])


def read_examples(
    segment: Tape, symbol_stats: Records, process: Records, path: Floats, selected: Mask
) -> tuple[Records, Ints]:
    """Return a context for each `selected` row that the agent could emit, and the value behind each choice.

    `path` is the slow state in each step of `segment`. The choice of WAIT is left to the caller.
    """
    script = build_history_script(segment)
    market = Market(segment.instrument, None, start=int(segment.time[0]), end=ALL, depth=segment.depth, script=script)
    exchange = market.exchange
    exchange.status["until"] = ALL
    book = create_book(len(exchange.book.orders), len(exchange.book.orders))
    exchange = exchange._replace(book=book, queue=np.zeros(16, exchange.queue.dtype))
    contexts, values = np.zeros(selected.sum(), CONTEXT), np.zeros((selected.sum(), HEAD_COUNT), np.int64)
    states = create_flow_state(segment.prices[..., 0], int(segment.time[0])), create_slow_state()
    edges = get_last_visible_level(segment)
    count = _replay_examples(exchange, symbol_stats, process, *states, path, selected, edges, contexts, values)
    return contexts[:count], values[:count]


@kernel(allocates=False)
def _replay_examples(
    exchange: Exchange,
    all_symbol_stats: Records,
    processes: Records,
    flow_states: Records,
    slow_states: Records,
    path: Floats,
    selected: Mask,
    edges: Ints,
    contexts: Records,
    values: Ints,
) -> int:
    status, book, symbol_stats, process = exchange.status[0], exchange.book, all_symbol_stats[0], processes[0]
    flow_state, slow, count = flow_states[0], slow_states[0], 0
    first_step = flow_state.time // process.step
    for row in range(len(selected)):
        script_index = status.script_index
        while exchange.script[script_index].op == Op.REVEAL or exchange.script[script_index].op == Op.WITHDRAW:
            script_index += 1
        event, step = exchange.script[script_index], path[flow_state.time // process.step - first_step]
        for level in range(LEVEL_VARIABLES):
            slow.levels[level] = step[level]
        slow.reference = step[LEVEL_VARIABLES]
        apply_levels(slow, process)
        if book.depth[0] and book.depth[1] and get_level(book, 0, 0).price < get_level(book, 1, 0).price:
            compute_errors(slow, process, exchange, symbol_stats.depth, symbol_stats.tick)
            if selected[row] and event.size > 0 and (event.op != Op.PRINT or event.kind == Kind.HIDDEN):
                context, side = contexts[count], 1 - event.side if event.op == Op.TAKE else to_int64(event.side)
                compute_feedback(context, slow, process)
                compute_features(context, flow_state, slow, symbol_stats, book)
                values[count, Head.WAIT.value] = stretch_wait(event.time - flow_state.time, 1 / slow.stretch)
                if _locate_event(context, values[count], symbol_stats, book, event, side):
                    _locate_refill(values[count], symbol_stats, book, event, side, edges[:, side, row])
                    count += _encode_choices(context, values[count], flow_state, symbol_stats, book)
        while status.row_count == row and process_next_message(exchange) == RUNNING:
            pass
        observe_row(flow_state, slow, process, symbol_stats, exchange, row > 0)
    return count


@inline
def _locate_event(context: Record, values: Ints, symbol_stats: Record, book: Book, event: Record, side: int) -> bool:
    """Set the price and order of `context`, and the `values` from KIND to SIZE. Return False if there are none.

    The value of REPEAT is whether the event takes a whole order.
    """
    tick, rank = symbol_stats.tick, find_rank(book, side, event.price)
    best, opposite = get_level(book, side, 0).price, get_level(book, 1 - side, 0).price
    level = get_level(book, side, min(rank, min(book.depth[side], symbol_stats.depth) - 1))
    offset, is_whole, index = abs(event.price - level.price) // tick, False, NONE
    if event.op == Op.LIMIT:
        action, position = Action.ADD.value, 2 * rank + (level.price == event.price)
        if rank >= symbol_stats.depth or not is_better_price(side, opposite, event.price):
            return False
    elif event.op == Op.PRINT:
        inside = is_better_price(side, event.price, best) and is_better_price(side, opposite, event.price)
        midway = 2 * event.price == best + opposite or (event.price - best) % tick != 0
        action, position = Action.HIDDEN.value, 0 if not inside else 1 if midway else 2
    elif level.price != event.price:
        return False
    else:
        action, position, index = Action.EXECUTE.value, 0, get_level(book, side, 0).oldest
        if event.op != Op.TAKE:  # An unknown order, which is revealed just before the event, counts as the oldest.
            newer_count, index = 0, level.newest
            while index != event.order and index != level.oldest:
                newer_count, index = newer_count + 1, find_background_order(book, book.orders[index].older)
            action, position, offset = Action.CANCEL.value, 3 * rank + min(newer_count, 2), newer_count - 1
        is_whole = event.size >= book.orders[index].size
    context.price, context.order = event.price, index
    values[Head.KIND.value], values[Head.POSITION.value], values[Head.OFFSET.value] = (
        2 * action + side,
        position,
        offset,
    )
    values[Head.REPEAT.value], values[Head.SIZE.value] = is_whole, event.size
    return True


@inline
def _locate_refill(values: Ints, symbol_stats: Record, book: Book, event: Record, side: int, edge: Ints) -> None:
    """Set the `values` from REFILL on. `edge` is the price and size of the last visible level after `event`."""
    visible_depth, max_distance = min(book.depth[side], symbol_stats.depth), symbol_stats.max_refill_ticks
    level = get_level(book, side, min(find_rank(book, side, event.price), visible_depth - 1))
    ahead, position = get_level(book, side, visible_depth - 1).price, NONE
    if event.size >= level.size and (visible_depth == symbol_stats.depth or visible_depth == 1):
        position = NO_REFILL
        for hidden_rank in range(HIDDEN_LEVELS + 1 if edge[1] and is_better_price(side, ahead, edge[0]) else 0):
            rank = find_hidden_level(book, side, visible_depth, hidden_rank, max_distance * symbol_stats.tick)
            if rank == NONE or is_better_price(side, edge[0], get_level(book, side, rank).price):
                position = 3 * hidden_rank
                break
            if get_level(book, side, rank).price == edge[0]:
                position = 3 * hidden_rank + 1 + (get_level(book, side, rank).size != edge[1])
                break
            ahead = get_level(book, side, rank).price
    values[Head.REFILL.value], values[Head.REFILL_SIZE.value] = position, edge[1]
    values[Head.REFILL_OFFSET.value] = abs(edge[0] - ahead) // symbol_stats.tick


@inline
def _encode_choices(context: Record, values: Ints, flow_state: Record, symbol_stats: Record, book: Book) -> bool:
    """Set the choices from which a rollout would make the event of `values`. Return False if there are none."""
    side = values[Head.KIND.value] & 1
    for head in range(HEAD_COUNT):
        mask, value = set_options(context, flow_state, symbol_stats, book, head), values[head]
        choice, is_bucket = OTHER if head == Head.WAIT or head == Head.TARGET or head == Head.REPEAT else value, True
        if head == Head.OFFSET or head == Head.REFILL_OFFSET:
            choice = find_bucket(_OFFSET_EDGES, value)
        elif head == Head.SIZE:
            choice = WHOLE if values[Head.REPEAT.value] else 1 + find_bucket(symbol_stats.size_edges, value)
        elif head == Head.REFILL_SIZE:
            choice = 1 + find_bucket(symbol_stats.level_edges, value)
        else:
            is_bucket = False
        if head == Head.TARGET and context.order != NONE and values[Head.OFFSET.value] <= TARGET_ORDERS:
            choice = values[Head.OFFSET.value]
        for recency in range(RECENT_PRICES if head == Head.TARGET and context.order == NONE else 0):
            if flow_state.price_values[side, recency] == context.price:
                choice = 1 + recency if mask >> 1 + recency & 1 else OTHER
        for recency in range(RECENT_SIZES if head == Head.REPEAT and not value else 0):
            if flow_state.size_values[recency] == values[Head.SIZE.value]:
                choice = 1 + recency if mask >> 1 + recency & 1 else OTHER
        while is_bucket and choice > 0 and not mask >> choice & 1:
            choice -= 1
        if choice < 0 or not mask >> choice & 1:
            if mask and head < Head.REFILL:
                return False
            choice, mask = NONE, 0
        context.choices[head], context.masks[head] = choice, mask
    return True
