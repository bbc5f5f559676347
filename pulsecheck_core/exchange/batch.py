"""A batch of markets: the arrays of their exchanges, with a leading axis for the run.

A world agent's `drive(exchanges, world)` advances each run whose state's `result` is RUNNING, until that run pauses,
fills an array or fails. A launcher calls it on a CPU or a GPU. Between launches, the logs are moved to a spool, arrays
grow, and waiting markets take the slots of those that have ended. No run's result depends on the others.
"""

import itertools
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from pulsecheck_core.errors import RunError
from pulsecheck_core.exchange.book import Book, Records
from pulsecheck_core.exchange.capacity import allocate_aligned, copy_prefix, ensure_capacity, grow_exchange
from pulsecheck_core.exchange.log import ENTRY, TapeHeader
from pulsecheck_core.exchange.loop import FULL, PAUSED, RUNNING, create_run_error
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.exchange.spool import Chunk, Spool
from pulsecheck_core.exchange.state import Exchange
from pulsecheck_core.jit import inline
from pulsecheck_core.market_data.tape import Tape
from pulsecheck_core.parallel import merge_in_threads

LOG_CAPACITY = 2048
"""The entries that a run may write in one launch."""

STATE_FIELDS = [("result", np.int64), ("parameter_index", np.int64)]
"""The fields that every world agent's state has."""


class World(NamedTuple):
    """A world agent's data outside the exchanges."""

    states: Records
    """One record for each run."""
    parameters: Records
    """Constant records, such as weights. Runs of one model and day share one, which their states index."""

    def __deepcopy__(self, memo: object) -> "World":
        return World(self.states.copy(), self.parameters)


Drive = Callable[[Exchange, World], None]
Launcher = Callable[[Drive, Exchange, World], None]
"""Calls a `drive` function, and leaves its results in the arrays that it was given."""


def launch_on_cpu(drive: Drive, exchanges: Exchange, world: World) -> None:
    """Advance the runs in the calling thread, all of them in each pass over the weights."""
    drive(exchanges, world)


@inline
def get_exchange(exchanges: Exchange, run_index: int) -> Exchange:
    """Return views of one run's arrays. The script has no run axis: only a batch of one has messages in it."""
    (orders, levels, depth), status, agents, script, queue, timers, working, log = exchanges
    book = Book(orders[run_index], levels[run_index], depth[run_index])
    return Exchange(
        book,
        status[run_index],
        agents[run_index],
        script,
        queue[run_index],
        timers[run_index],
        working[run_index],
        log[run_index],
    )


def map_run_arrays(function: Callable[..., Any], *exchanges: Exchange) -> Exchange:
    """Return an exchange of `function` applied to corresponding arrays, with the first exchange's script."""
    books, statuses, agents, scripts, *others = zip(*exchanges, strict=True)
    book = Book(*map(function, *books))
    return Exchange(book, function(*statuses), function(*agents), scripts[0], *itertools.starmap(function, others))


@dataclass(frozen=True)
class SingleRunDriver:
    """The driver of a Market whose world agent has this `drive` function. The market is a batch of one."""

    drive: Drive

    def __call__(self, exchange: Exchange, world: World) -> int:
        results = world.states["result"]
        results[0] = RUNNING
        self.drive(map_run_arrays(lambda array: array[None], exchange), world)
        result: int = results.item()
        return result


@dataclass(frozen=True)
class Recording:
    """A run's output in a spool. It can be read once."""

    header: TapeHeader
    spool: Spool
    chunks: list[Chunk] = field(default_factory=list)

    def append(self, entries: Records) -> None:
        """Add `entries` to the run's log."""
        for start in range(0, len(entries), LOG_CAPACITY):
            self.chunks.append(self.spool.write(entries[start : start + LOG_CAPACITY]))

    def pop_log(self) -> Records:
        """Return the run's log, and free its blocks."""
        return self.spool.pop(self.chunks)

    def pop_tape(self) -> Tape:
        """Return the run's tape, and free its blocks."""
        return self.header.build_tape(self.pop_log())


def run_markets[K](
    markets: Iterable[tuple[K, Market]], launchers: Sequence[Launcher], slot_count: int
) -> Generator[tuple[K, Recording | RunError]]:
    """Run `markets` to their ends, and yield each one's key and result in order of completion.

    Each of `launchers` gets a thread and a batch of `slot_count` runs. A market is taken from `markets` only when a
    slot is free. All must have a SingleRunDriver, and worlds of the same dtypes.
    """
    pending, lock = iter(markets), Lock()

    def take_market() -> tuple[K, Market] | None:
        with lock:
            return next(pending, None)

    batches = [_run_batch(take_market, launcher, slot_count) for launcher in launchers]
    for results in merge_in_threads(batches, 16 * len(batches)):
        yield from results


def _run_batch[K](
    take_market: Callable[[], tuple[K, Market] | None], launcher: Launcher, slot_count: int
) -> Generator[list[tuple[K, Recording | RunError]]]:
    """Yield the runs that have ended after each launch. The empty lists let the caller stop between launches."""
    batch, spool = None, Spool(LOG_CAPACITY)
    runs, free_slots = dict[int, tuple[K, Recording]](), list(reversed(range(slot_count)))
    while True:
        while free_slots and (next_market := take_market()):
            key, market = next_market
            try:  # A slot has no script, so the opening book and any warm-up are played here.
                market.run(int(market.exchange.script["time"].max(initial=market.start)))
            except RunError as error:
                yield [(key, error)]
                continue
            batch, slot, recording = (
                batch or Batch(market, slot_count),
                free_slots.pop(),
                Recording(market.header, spool),
            )
            batch.load(slot, market)
            recording.append(market.log)
            runs[slot] = key, recording
        if batch is None or not runs:
            return
        results, logs = batch.launch(launcher)
        ended: list[tuple[K, Recording | RunError]] = []
        for slot, (key, recording) in list(runs.items()):
            recording.append(logs[slot])
            if results[slot] == FULL:
                continue
            del runs[slot]
            free_slots.append(slot)
            if results[slot] == PAUSED:
                ended.append((key, recording))
            else:
                recording.pop_log()
                ended.append((key, create_run_error(results[slot], batch.exchanges.status[slot, 0])))
        yield ended


class Batch:
    """Slots for `slot_count` markets of the same kind as `template`."""

    def __init__(self, template: Market, slot_count: int) -> None:
        assert isinstance(template.drive, SingleRunDriver)
        self._drive = template.drive.drive
        exchange = template.exchange._replace(script=template.exchange.script[:0], log=np.empty(LOG_CAPACITY, ENTRY))
        self.exchanges = map_run_arrays(lambda array: np.zeros((slot_count, *array.shape), array.dtype), exchange)
        states, parameters = template.world
        self.world = World(allocate_aligned(slot_count, states.dtype), allocate_aligned(1, parameters.dtype))
        self.world.states["result"] = PAUSED
        self._parameter_sources: dict[int, Records] = {}

    def load(self, slot: int, market: Market) -> None:
        """Copy the state of `market`, whose script has ended, to `slot`. Its log is left out."""

        def copy_to_slot(destination: Records, source: Records) -> Records:
            destination = ensure_capacity(destination, source.shape[-1])
            copy_prefix(destination[slot], source)
            return destination

        self.exchanges = map_run_arrays(copy_to_slot, self.exchanges, market.exchange._replace(log=market.log[:0]))
        status = self.exchanges.status[slot]
        status["until"], status["entry_count"] = market.end, 0
        parameter_index = self._load_parameters(market.world.parameters)
        state = self.world.states[slot : slot + 1]
        copy_prefix(state, market.world.states)
        state["result"], state["parameter_index"] = RUNNING, parameter_index

    def launch(self, launcher: Launcher) -> tuple[list[int], list[Records]]:
        """Advance all live runs. Return each slot's result, and a view of its new entries until the next launch.

        A run whose result is FULL continues in the next launch.
        """
        self.exchanges = grow_exchange(self.exchanges)
        launcher(self._drive, self.exchanges, self.world)
        results, entry_counts = self.world.states["result"], self.exchanges.status["entry_count"][:, 0]
        output = results.tolist(), [log[:count] for log, count in zip(self.exchanges.log, entry_counts, strict=True)]
        results[results == FULL], entry_counts[:] = RUNNING, 0
        return output

    def _load_parameters(self, parameters: Records) -> int:
        """Return the index of `parameters` in the world. If absent, they replace a record that no live run uses."""
        for index, source in self._parameter_sources.items():
            if source is parameters:
                return index
        states, table = self.world
        used = set(states["parameter_index"][states["result"] == RUNNING].tolist())
        index = next(index for index in itertools.count() if index not in used)
        if index == len(table):
            self.world = World(states, allocate_aligned(2 * len(table), table.dtype))
            copy_prefix(self.world.parameters, table)
        copy_prefix(self.world.parameters[index : index + 1], parameters)
        self._parameter_sources[index] = parameters
        return index
