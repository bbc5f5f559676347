"""The Python interface of one exchange: it runs, pauses, grows its arrays and builds a tape."""

import datetime as dt
from bisect import bisect_right, insort
from collections.abc import Callable
from copy import copy, deepcopy
from operator import itemgetter
from typing import Any, Self

import numpy as np

from pulsecheck_core.exchange.book import NONE, Book, Records, create_book
from pulsecheck_core.exchange.capacity import copy_prefix, grow_array, grow_exchange
from pulsecheck_core.exchange.log import ENTRY, SILENT, TapeHeader
from pulsecheck_core.exchange.loop import FULL, PAUSED, advance, create_run_error, send, wake_at
from pulsecheck_core.exchange.matching import MAX_NOTICES
from pulsecheck_core.exchange.state import AGENT, MESSAGE, STATUS, TIMER, Exchange, Op
from pulsecheck_core.market_data.tape import Instrument, Tape

MAX_ROWS = 100_000_000
_NOW, _UNTIL, _VOLUME = ((STATUS.names or ()).index(name) for name in ("now", "until", "volume"))


class Market:
    """One run in progress, from `start` to `end` in nanoseconds, with `depth` levels recorded.

    `script` holds the messages known in advance. `drive(exchange, world)` is a driver around `advance` that acts for
    the simulator's own `agents`, each of which may send `burst` messages when it wakes. All its mutable state outside
    the exchange must be in `world`. The run fails beyond `max_rows` rows. `provenance` holds further fields of the
    tape.

    Attributes:
        actions: The pending calls of `schedule`, as (time, action) in order of time.
        action_state: The state that actions share, by name. A fork has its own copy of both.
        seed: The seed of the actions' random draws.
        simulator_agent_count: The agents with lower indices are the simulator's, and the rest have joined since.
    """

    def __init__(
        self,
        instrument: Instrument,
        date: dt.date | None,
        *,
        start: int,
        end: int,
        depth: int,
        script: Records | None = None,
        agents: int = 1,
        drive: Callable[[Exchange, Any], int] | None = None,
        world: Any = None,
        burst: int = 2,
        max_rows: int = MAX_ROWS,
        **provenance: Any,
    ) -> None:
        self.instrument, self.date, self.start, self.end = instrument, date, start, end
        self.depth = depth
        self.header = TapeHeader(instrument, date, depth, provenance)
        self.drive, self.world = drive or _drive_without_agents, world
        self.actions: list[tuple[int, Callable[[Market], None]]] = []
        self.action_state: dict[str, Any] = {}
        self.seed, self.simulator_agent_count = 0, agents
        script = np.zeros(0, MESSAGE) if script is None else script
        status = np.zeros(1, STATUS)
        status["now"], status["burst"], status["visible_depth"], status["max_rows"] = start, burst, depth, max_rows
        status["order_count"], status["free_order"] = script["order"].max(initial=NONE) + 1, NONE
        status["next_order_id"] = script["order_id"].max(initial=0) + 1 + status["order_count"]
        exchange = Exchange(
            book=create_book(int(status["order_count"][0]) + burst, 64),
            status=status,
            agents=np.zeros(agents, AGENT),
            script=script,
            queue=np.zeros(burst + MAX_NOTICES, MESSAGE),
            timers=np.zeros(agents + burst, TIMER),
            working=np.zeros(1, MESSAGE),
            log=np.zeros(len(script) + 1024, ENTRY),
        )
        self.set_exchange(exchange)

    @property
    def now(self) -> int:
        """The time of the last message or wake-up."""
        return self._counters[_NOW]

    @property
    def volume(self) -> int:
        """The total size traded so far, hidden executions included."""
        return self._counters[_VOLUME]

    @property
    def is_halted(self) -> bool:
        """Whether trading is halted: the simulator does not act, and new orders are dropped."""
        return bool(self._status["is_halted"])

    @property
    def log(self) -> Records:
        """The ENTRY records so far, as a view."""
        return self.exchange.log[: self._status["entry_count"]]

    def fork(self) -> Self:
        """Return an independent copy that continues exactly as this market would."""
        clone, (book, status, agents, script, queue, timers, working, log) = copy(self), self.exchange
        log_copy = np.zeros(len(log), ENTRY)
        copy_prefix(log_copy, self.log)
        clone.set_exchange(
            Exchange(
                Book(*map(_copy_array, book)),
                _copy_array(status),
                _copy_array(agents),
                script,
                _copy_array(queue),
                _copy_array(timers),
                _copy_array(working),
                log_copy,
            )
        )
        clone.world, clone.actions, clone.action_state = deepcopy((self.world, self.actions, self.action_state))
        return clone

    def set_exchange(self, exchange: Exchange) -> None:
        """Continue on the arrays of `exchange`."""
        self.exchange, self._status = exchange, exchange.status[0]
        self._counters = exchange.status.view(np.int64).data  # Several times faster to access than a record's field.

    def schedule(self, time: int, action: "Callable[[Market], None]") -> None:
        """Have `run` call `action(market)` at `time`, after the messages, timers and actions that are due by then."""
        insort(self.actions, (time, action), key=itemgetter(0))

    def add_agent(self, latency: int = 0, *, notified: bool = False) -> int:
        """Add a Python agent with `latency` in nanoseconds, and return its index. If `notified`, notices wake it."""
        agents = self.exchange.agents
        self.exchange = self.exchange._replace(agents=grow_array(agents, len(agents) + 1))
        self.exchange.agents[-1] = (latency, 0, notified)
        return len(agents)

    def send(self, agent: int, op: Op, side: int = 0, price: int = 0, size: int = 0, order: int = NONE) -> int:
        """Send a message from `agent` at the current time, and return its order index."""
        try:
            return send(self.exchange, agent, int(op), int(side), price, size, order, 0)
        except OverflowError:
            self._grow_arrays()
            return send(self.exchange, agent, int(op), int(side), price, size, order, 0)

    def wake_at(self, agent: int, time: int) -> None:
        """Set a timer, so that `run` returns `agent` at `time`."""
        try:
            wake_at(self.exchange, agent, time)
        except OverflowError:
            self._grow_arrays()
            wake_at(self.exchange, agent, time)

    def run(self, until: int | None = None) -> int | None:
        """Run until a Python agent wakes, and return its index; or return None at `until` or at the end."""
        until = self.end if until is None or until > self.end else until
        while self.actions and self.actions[0][0] <= until:
            if (agent := self._run_loop(self.actions[0][0])) is not None:
                return agent
            time, action = self.actions.pop(0)
            self._counters[_NOW] = max(self.now, time)
            action(self)
        return self._run_loop(until)

    def get_level(self, side: int, rank: int) -> tuple[int, int] | None:
        """Return the price and size of the level at `rank`, or None if it is empty or beyond the recorded depth."""
        _, levels, depth = self.exchange.book
        position = depth.item(side) - 1 - rank
        return levels.item(side, position)[:2] if position >= 0 and rank < self.depth else None

    def get_rows_after(self, time: int) -> Records:
        """Return the events later than `time`, as ENTRY records."""
        log = self.log
        recent = log[bisect_right(log["time"], time) :]
        return recent.compress(recent["kind"] != SILENT)

    def build_tape(self) -> Tape:
        """Return the tape of the run so far."""
        return self.header.build_tape(self.log)

    def _run_loop(self, until: int) -> int | None:
        self._counters[_UNTIL] = until
        drive = _drive_halted if self._status["is_halted"] else self.drive
        while (result := drive(self.exchange, self.world)) == FULL:
            self._grow_arrays()
        if result < FULL:
            raise create_run_error(result, self._status)
        return None if result == PAUSED else result

    def _grow_arrays(self) -> None:
        self.exchange = grow_exchange(self.exchange)


def _copy_array(array: Records) -> Records:
    return grow_array(array, array.shape[-1])


def _drive_without_agents(exchange: Exchange, world: None) -> int:
    return advance(exchange)


def _drive_halted(exchange: Exchange, world: Any) -> int:
    return advance(exchange._replace(script=exchange.script[:0]))
