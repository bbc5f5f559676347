"""Advances many markets that have Python agents, with one launch of the batch engine between their wake-ups."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from pulsecheck_core.errors import RunError
from pulsecheck_core.exchange.batch import SingleRunDriver, World, map_run_arrays
from pulsecheck_core.exchange.book import Records
from pulsecheck_core.exchange.capacity import allocate_aligned, copy_prefix, ensure_capacity, grow_exchange
from pulsecheck_core.exchange.loop import FULL, PAUSED, RUNNING, create_run_error
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.exchange.state import Exchange


class Request(NamedTuple):
    """A market to run to the time `until`. `on_wake` is called whenever one of its Python agents wakes."""

    market: Market
    until: int
    on_wake: Callable[[], None]

    def run_alone(self) -> RunError | None:
        """Run the market by itself. Return its error, if it fails."""
        try:
            while self.market.run(self.until) is not None:
                self.on_wake()
        except RunError as error:
            return error
        return None


class Lockstep:
    """Slots for `slot_count` markets. A market gives the same result here as by itself.

    Its arrays become views of its slot, so it must not be used once another market has taken that slot.
    """

    def __init__(self, slot_count: int) -> None:
        self._slot_count, self._batches = slot_count, dict[int, _SharedBatch]()

    def run(self, requests: Mapping[int, Request]) -> dict[int, RunError | None]:
        """Run the request of each slot, and return its error or None."""
        errors, groups = {}, dict[int, dict[int, Request]]()
        for slot, request in requests.items():
            if _fits_batch(request):
                groups.setdefault(id(request.market.world.parameters), {})[slot] = request
            else:
                errors[slot] = request.run_alone()
        for key, group in groups.items():
            batch = self._batches.pop(key, None) or _SharedBatch(next(iter(group.values())).market, self._slot_count)
            self._batches[key] = batch
            errors |= batch.run(group)
        while len(self._batches) > self._slot_count:
            del self._batches[next(iter(self._batches))]
        return errors


def _fits_batch(request: Request) -> bool:
    """A batch needs a world agent, and plays no script, action or halt."""
    market = request.market
    return bool(
        isinstance(market.drive, SingleRunDriver)
        and not (market.is_halted or (market.actions and market.actions[0][0] <= request.until))
        and market.exchange.status[0]["script_index"] >= len(market.exchange.script)
    )


class _SharedBatch:
    """The arrays of markets that have the same world parameters as `template`."""

    def __init__(self, template: Market, slot_count: int) -> None:
        assert isinstance(template.drive, SingleRunDriver)
        self._drive, (states, parameters) = template.drive.drive, template.world
        exchange = template.exchange._replace(script=template.exchange.script[:0])
        self._exchanges = map_run_arrays(lambda array: np.zeros((slot_count, *array.shape), array.dtype), exchange)
        self._world = World(allocate_aligned(slot_count, states.dtype), parameters)
        self._views: dict[int, Exchange] = {}

    def run(self, requests: Mapping[int, Request]) -> dict[int, RunError | None]:
        running, errors = dict(requests), dict[int, RunError | None]()
        results = self._world.states["result"]
        while running:
            # A market whose arrays have grown no longer uses its slot, and loading it may reallocate the others'.
            while stale := [slot for slot in running if running[slot].market.exchange is not self._views.get(slot)]:
                for slot in stale:
                    self._load_market(slot, running[slot].market)
            slots = list(running)
            self._exchanges.status["until"][slots, 0] = [request.until for request in running.values()]
            results[:] = PAUSED
            results[slots] = RUNNING
            self._drive(self._exchanges, self._world)
            for slot, result in zip(slots, results[slots].tolist(), strict=True):
                market, _, on_wake = running[slot]
                if result >= 0:
                    on_wake()
                elif result == FULL:
                    market.set_exchange(grow_exchange(market.exchange))
                else:
                    del running[slot]
                    errors[slot] = None if result == PAUSED else create_run_error(result, market.exchange.status[0])
        return errors

    def _load_market(self, slot: int, market: Market) -> None:
        """Copy the state of `market` to `slot`, and have it continue there."""

        def copy_to_slot(destination: Records, source: Records) -> Records:
            grown = ensure_capacity(destination, source.shape[-1])
            if grown is not destination:
                self._views.clear()
            copy_prefix(grown[slot], source)
            return grown

        script, agent_count = market.exchange.script, len(market.exchange.agents)
        self._exchanges = map_run_arrays(copy_to_slot, self._exchanges, market.exchange)
        view = map_run_arrays(lambda array: array[slot], self._exchanges)
        view.book.orders["size"][len(market.exchange.book.orders) :] = 0
        market.set_exchange(view._replace(script=script, agents=view.agents[:agent_count]))
        copy_prefix(states := self._world.states[slot : slot + 1], market.world.states)
        market.world, self._views[slot] = World(states, self._world.parameters), market.exchange
