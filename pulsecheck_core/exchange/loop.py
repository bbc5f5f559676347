"""The event loop, and an agent's two requests to it: sending a message and setting a timer.

`advance` runs until some agent must decide, and returns that agent. A compiled simulator calls it, or
`process_next_message`, from a compiled driver, which acts for its own agents and returns any other result to Python. So
agents in Numba and in Python share this one loop, on a CPU or a GPU.
"""

from pulsecheck_core.errors import RunError
from pulsecheck_core.exchange.book import NONE, Record
from pulsecheck_core.exchange.heap import pop_earliest, push_message, push_timer
from pulsecheck_core.exchange.matching import MAX_NOTICES, apply_message
from pulsecheck_core.exchange.state import BACKGROUND, Exchange, Op
from pulsecheck_core.jit import inline, kernel

RUNNING = -1
"""The run can continue."""
PAUSED = -2
"""Nothing is due by `status.until`."""
FULL = -3
"""An array is at capacity, and only Python can grow it."""
RUNAWAY_RATE, RUNAWAY_PRICE, EMPTY_BOOK, NOT_A_NUMBER = -4, -5, -6, -7
"""Error codes. An exception would be dropped silently on a GPU."""

_ERROR_MESSAGES = {
    RUNAWAY_RATE: "runaway event rate: more than {max_rows:,} rows",
    RUNAWAY_PRICE: "runaway price: a best quote has moved by more than half of its opening value",
    EMPTY_BOOK: "empty book: one side has no orders left",
    NOT_A_NUMBER: "NaN: the network's output is not a number",
}


def create_run_error(error_code: int, status: Record) -> RunError:
    """Return the error of a run that stopped with `error_code`, given its STATUS."""
    return RunError(_ERROR_MESSAGES[error_code].format(max_rows=status["max_rows"]))


@kernel(allocates=False, forceinline=True)
def advance(exchange: Exchange) -> int:
    """Apply messages in time order. Return the agent that wakes next, or PAUSED, FULL or RUNAWAY_RATE.

    What woke the agent stays in `working`.
    """
    result = RUNNING
    while result == RUNNING:
        result = process_next_message(exchange)
    return result


@inline
def process_next_message(exchange: Exchange) -> int:
    """Make at most one change to the book, and return RUNNING; or return what `advance` would."""
    status, message, script = exchange.status[0], exchange.working[0], exchange.script
    if not has_capacity(exchange):
        return FULL
    if not status.is_busy:
        script_time = script[status.script_index].time if status.script_index < len(script) else status.until + 1
        if not pop_earliest(exchange, min(script_time, status.until + 1)):
            if script_time > status.until:
                return PAUSED
            exchange.working[0] = script[status.script_index]
            status.script_index += 1
        status.now = max(status.now, message.time)
        if message.op >= Op.WAKE:
            agent: int = message.agent
            return agent
    status.is_busy = apply_message(exchange, message)
    return RUNNING if status.row_count <= status.max_rows else RUNAWAY_RATE


@inline
def has_capacity(exchange: Exchange) -> bool:
    """Return whether the arrays can hold one more change to the book, and all that a woken agent may send."""
    book, status = exchange.book, exchange.status[0]
    return bool(
        status.entry_count < len(exchange.log)
        and max(book.depth[0], book.depth[1]) < book.levels.shape[1]
        and status.order_count + status.burst <= len(book.orders)
        and status.queued_count + status.burst + MAX_NOTICES <= len(exchange.queue)
        and status.timer_count + status.burst <= len(exchange.timers)
    )


@kernel(allocates=False, forceinline=True)
def send(exchange: Exchange, agent: int, op: int, side: int, price: int, size: int, order: int, kind: int) -> int:
    """Queue a message that arrives after `agent`'s latency. Return its order index, a new one for LIMIT and REVEAL.

    Enums are passed by `.value`. `order` is NONE, and `kind` is 0, where `op` does not use them.
    """
    status = exchange.status[0]
    if size <= 0 and op != Op.PRINT:
        raise ValueError("A message needs a positive size.")
    if op == Op.LIMIT or op == Op.REVEAL:
        if status.order_count == len(exchange.book.orders):
            raise OverflowError("An agent sent more than `burst` messages in one wake-up.")
        order = status.order_count
    elif order >= status.order_count or order < (0 if op == Op.CANCEL or op == Op.WITHDRAW else NONE):
        raise ValueError("The message's order index refers to an order that was never sent.")
    message = push_message(exchange, agent, status.now + exchange.agents[agent].latency)
    is_new = order == status.order_count
    message.op, message.side, message.price, message.size = op, side, price, size
    message.order, message.kind, message.order_id = order, kind, status.next_order_id * is_new
    status.order_count += is_new
    status.next_order_id += is_new
    return order


@inline
def submit_background(exchange: Exchange, op: int, side: int, price: int, size: int, order: int, kind: int) -> None:
    """As `send` for a world agent: the message is the next to be applied, and a LIMIT may reuse a slot.

    No other message may be due, and `has_capacity` must hold.
    """
    message, order_id = exchange.working[0], 0
    if op == Op.LIMIT:
        order, order_id = allocate_order(exchange)
    message.op, message.side, message.price, message.size = op, side, price, size
    message.order, message.kind, message.order_id = order, kind, order_id
    message.agent, message.is_historical = BACKGROUND, False
    exchange.status[0].is_busy = True


@inline
def allocate_order(exchange: Exchange) -> tuple[int, int]:
    """Return a slot and an order id for a background order. Reusing slots bounds their number by the book's size."""
    status = exchange.status[0]
    index = status.free_order
    if index == NONE:
        index = status.order_count
        status.order_count += 1
    else:
        status.free_order = exchange.book.orders[index].older
    status.next_order_id += 1
    return index, status.next_order_id - 1


@kernel(allocates=False, forceinline=True)
def wake_at(exchange: Exchange, agent: int, time: int) -> None:
    """Set a timer, so that `advance` returns `agent` at `time`, after the messages already due by then."""
    push_timer(exchange, agent, max(time, exchange.status[0].now))
