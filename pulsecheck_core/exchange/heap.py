"""Binary heaps of pending messages and timers, ordered by time and then by sequence number.

Timers have a separate heap: there are thousands, and the few messages in flight need not be sifted past them.
"""

from pulsecheck_core.exchange.book import Record, Records
from pulsecheck_core.exchange.state import Exchange, Op
from pulsecheck_core.jit import inline


@inline
def push_message(exchange: Exchange, agent: int, time: int) -> Record:
    """Insert a message from `agent` that is due at `time`, and return it for the caller to fill in."""
    status = exchange.status[0]
    message = _insert_entry(exchange.queue, status.queued_count, agent, time, status.sent_count)
    message.is_historical = False
    status.queued_count += 1
    status.sent_count += 1
    return message


@inline
def push_timer(exchange: Exchange, agent: int, time: int) -> None:
    """Insert a timer that wakes `agent` at `time`."""
    status = exchange.status[0]
    _insert_entry(exchange.timers, status.timer_count, agent, time, status.sent_count)
    status.timer_count += 1
    status.sent_count += 1


@inline
def pop_earliest(exchange: Exchange, time_limit: int) -> bool:
    """Move the earliest message or timer to `working` if it is due before `time_limit`. Return whether it was."""
    status, queue, timers = exchange.status[0], exchange.queue, exchange.timers
    if status.queued_count and (status.timer_count == 0 or _is_earlier(queue[0], timers[0])):
        if queue[0].time >= time_limit:
            return False
        exchange.working[0] = queue[0]
        status.queued_count -= 1
        _remove_first(queue, status.queued_count)
        return True
    if status.timer_count == 0 or timers[0].time >= time_limit:
        return False
    message = exchange.working[0]
    message.op, message.time, message.agent = Op.WAKE.value, timers[0].time, timers[0].agent
    status.timer_count -= 1
    _remove_first(timers, status.timer_count)
    return True


@inline
def _insert_entry(heap: Records, index: int, agent: int, time: int, sequence: int) -> Record:
    if index == len(heap):
        raise OverflowError("An agent sent more than `burst` messages in one wake-up.")
    while index and heap[(index - 1) // 2].time > time:
        heap[index] = heap[(index - 1) // 2]
        index = (index - 1) // 2
    entry = heap[index]
    entry.time, entry.sequence, entry.agent = time, sequence, agent
    return entry


@inline
def _remove_first(heap: Records, last_index: int) -> None:
    index = 0
    while 2 * index + 1 < last_index:
        child = 2 * index + 1
        if child + 1 < last_index and _is_earlier(heap[child + 1], heap[child]):
            child += 1
        if _is_earlier(heap[last_index], heap[child]):
            break
        heap[index] = heap[child]
        index = child
    heap[index] = heap[last_index]


@inline
def _is_earlier(first: Record, second: Record) -> bool:
    return bool(first.time < second.time or (first.time == second.time and first.sequence < second.sequence))
