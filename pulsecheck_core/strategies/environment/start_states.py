"""Markets that are simulated once up to the start of an episode, and then forked for each reset."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from pulsecheck_core.errors import InputError
from pulsecheck_core.exchange.capacity import copy_prefix
from pulsecheck_core.exchange.log import ENTRY, SILENT
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.market_data.clock import Time, convert_to_nanoseconds
from pulsecheck_core.market_data.tape import Side, Tape
from pulsecheck_core.market_data.time_intervals import format_spans
from pulsecheck_core.simulators.base import Model, require_interactive
from pulsecheck_core.simulators.registry import compute_run_seeds
from pulsecheck_core.simulators.scenarios.regime_trader import LOOKBACK

MAX_BYTES = 2**30
"""Beyond this, the least recently used states are dropped. They are simulated again when needed, with equal results."""
_SPARE_ENTRIES = 4096


class StartStates:
    """For each of `days` and each start time, the first `state_count` runs of the base `seed` at that time.

    With a `state_count` of None, or a simulator that cannot be reseeded, each episode is simulated from the open.
    """

    def __init__(self, days: Sequence[tuple[Model, Tape | None]], state_count: int | None, seed: int) -> None:
        self.days, self._is_storing = days, state_count is not None
        self._seeds = [compute_run_seeds(model, history, state_count or 1, seed) for model, history in days]
        markets = (model.open_market(history, own[0]) for (model, history), own in zip(days, self._seeds, strict=True))
        self._hours = [(market.start, market.end) for market in markets]
        self._states: dict[tuple[int, int, int], Market] = {}

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def convert_window(self, day_index: int, window: tuple[Time, Time]) -> tuple[int, int]:
        """Return the start and end of `window` in nanoseconds. Raise InputError if they are not within that day."""
        opening, close = self._hours[day_index]
        start, end = (convert_to_nanoseconds(time, opening) for time in window)
        if not opening <= start < end <= close:
            episode, day = format_spans(((start, end),)), format_spans(((opening, close),))
            raise InputError(f"The episode, {episode}, is not within the market's day, {day}.")
        return start, end

    def create_market(self, day_index: int, start: int, seed: int) -> Market:
        """Return a market at the time `start`, whose state and later draws depend on `seed`."""
        model, history = self.days[day_index]
        if self._is_storing:
            seeds = self._seeds[day_index]
            market = self._get_state(day_index, seeds[seed % len(seeds)], start).fork()
            market.seed = seed
            if require_interactive(model.simulator).reseed(market, model, history, seed):
                return market
            self._is_storing = False
        run_until(market := model.open_market(history, seed), start)
        return market

    def _get_state(self, day_index: int, seed: int, start: int) -> Market:
        key = day_index, seed, start
        self._states[key] = self._states.pop(key) if key in self._states else self._simulate_state(*key)
        return self._states[key]

    def _simulate_state(self, day_index: int, seed: int, start: int) -> Market:
        """Continue from the latest stored state that is early enough. Keep only the last LOOKBACK of the log."""
        (model, history), cut_time = self.days[day_index], start - LOOKBACK
        earlier = [key for key in self._states if key[:2] == (day_index, seed) and key[2] <= cut_time]
        market = self._states[max(earlier)].fork() if earlier else model.open_market(history, seed)
        market.run(cut_time)
        cut_index, book_entries = len(market.log), _describe_book(market)
        run_until(market, start)
        entries = np.concatenate([np.array(book_entries, ENTRY), market.log[cut_index:]], dtype=ENTRY)
        copy_prefix(log := np.zeros(len(entries) + _SPARE_ENTRIES, ENTRY), entries)
        market.exchange.status["entry_count"] = len(entries)
        market.set_exchange(market.exchange._replace(log=log))
        while self._states and sum(map(_get_byte_count, self._states.values())) > MAX_BYTES:
            del self._states[next(iter(self._states))]
        return market


def run_until(market: Market, time: int) -> None:
    """Run `market`, which has no Python agent to wake, and leave its clock at `time`."""
    market.run(time)
    market.exchange.status["now"] = time


def _describe_book(market: Market) -> list[tuple[int, ...]]:
    """Return the ENTRY records that build the visible book from an empty one."""
    levels = ((side, rank, market.get_level(side, rank)) for side in Side for rank in range(market.depth))
    return [(market.now, 0, *level, 0, 0, rank, SILENT, side, 1) for side, rank, level in levels if level]


def _get_byte_count(market: Market) -> int:
    return market.exchange.book.orders.nbytes + market.exchange.log.nbytes
