"""A run's initial state: history's first two-sided book and a warm-up, or the book stored in the model."""

import datetime as dt
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from pulsecheck_core.errors import InputError
from pulsecheck_core.exchange.batch import Drive, SingleRunDriver, World
from pulsecheck_core.exchange.book import Records
from pulsecheck_core.exchange.market import MAX_ROWS, Market
from pulsecheck_core.exchange.state import ALL
from pulsecheck_core.market_data.clock import MINUTE, SECOND
from pulsecheck_core.market_data.tape import Instrument, Ints, Side, Tape
from pulsecheck_core.market_data.time_intervals import get_calendar_hours
from pulsecheck_core.simulators.base import Model
from pulsecheck_core.simulators.cgan.scheduling import SCHEDULER
from pulsecheck_core.simulators.cgan.training_data import SymbolData, split_segments, widen_decimals
from pulsecheck_core.simulators.replay_messages import build_history_script, build_opening_script

_MAX_RATE_RATIO = 20  # A run fails at this multiple of history's event rate.


def describe_symbols(symbols: list[SymbolData]) -> tuple[list[dict[str, Any]], Ints]:
    """Return the stored facts of `symbols`, and their opening books, indexed [symbol, price or size, side, level]."""
    first_segments = [symbol.last_day[0] for symbol in symbols]
    facts = [
        {
            "symbol": first.instrument.symbol,
            "tick": first.instrument.tick,
            "size_decimals": first.instrument.size_decimals,
            "opens": symbol.session[0],
            "closes": symbol.session[1],
            "first_quote": int(first.time[0]),
            "events_per_second": symbol.event_rate * SECOND,
        }
        for symbol, first in zip(symbols, first_segments, strict=True)
    ]
    return facts, np.array([(first.prices[..., 0], first.sizes[..., 0]) for first in first_segments], np.int64)


@dataclass(frozen=True, eq=False)
class InitialState:
    """The inputs that a run takes from the day that it simulates."""

    model: Model
    instrument: Instrument
    date: dt.date | None
    symbol_index: int
    """The index of its symbol in the model, or of the last symbol if the model lacks it."""
    time: int
    book: Ints
    """Indexed [price or size, side, level]."""
    script: Records
    history_depth: int
    """The number of the book's levels that come from history."""
    warmup: int = 0
    """The requested duration in nanoseconds. History may be shorter."""
    warmup_end: int | None = None
    _parameters: list[Records] = field(default_factory=list)

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Return the initial state of the last day that `model` was fitted to."""
        time, book = model.facts["symbols"][-1]["first_quote"], model.arrays["opening_books"][-1]
        symbol_index = len(model.facts["symbols"]) - 1
        script = build_opening_script(book[0], book[1], time)
        return cls(model, model.instrument, model.date, symbol_index, time, book, script, book.shape[2])

    @classmethod
    def from_history(cls, model: Model, history: Tape, warmup: int) -> Self:
        """Return the initial state of `history`, with its first `warmup` nanoseconds replayed."""
        names = [facts["symbol"] for facts in model.facts["symbols"]]
        symbol_index = names.index(history.instrument.symbol) if history.instrument.symbol in names else len(names) - 1
        facts, stored_book = model.facts["symbols"][symbol_index], model.arrays["opening_books"][symbol_index]
        if not history.depth or not (segments := split_segments(history.truncate_depth(stored_book.shape[2]))):
            raise InputError(f"{history.label} never has a bid below an ask in trading hours, so no run can open.")
        day = widen_decimals(segments[0], 0, facts["size_decimals"])
        time, depth = int(day.time[0]), stored_book.shape[2]
        book = np.array([day.prices[:, :depth, 0], day.sizes[:, :depth, 0]], np.int64)
        if day.depth < depth:  # Take the spacing and sizes of the missing levels from the stored book.
            gaps = (
                (stored_book[0, :, day.depth :] - stored_book[0, :, day.depth - 1, None])
                // facts["tick"]
                * day.instrument.tick
            )
            sizes = stored_book[1, :, day.depth :] * 10 ** (day.instrument.size_decimals - facts["size_decimals"])
            book = np.concatenate([book, [book[0, :, -1:] + gaps, sizes * (book[1, :, -1:] > 0)]], axis=2)
        script, end = build_opening_script(book[0], book[1], time), None
        if warmup:
            grid = math.gcd(warmup, MINUTE)  # It ends at the same time each day, so trends share a footing.
            end = min(time // grid * grid + warmup, int(day.time[-1]) + 1)
            script = build_history_script(day.take(slice(0, max(1, int(np.searchsorted(day.time, end))))))
        return cls(model, day.instrument, day.date, symbol_index, time, book, script, day.depth, warmup, end)

    @property
    def symbol_facts(self) -> dict[str, Any]:
        """The facts that `describe_symbols` returned for this symbol."""
        facts: dict[str, Any] = self.model.facts["symbols"][self.symbol_index]
        return facts

    @property
    def size_unit(self) -> int:
        """The number of this day's size units in one of the model's."""
        return int(10 ** (self.instrument.size_decimals - self.symbol_facts["size_decimals"]))

    @cached_property
    def hours(self) -> tuple[int, int, int]:
        """The start and end of the venue's break, and the run's end: the earlier of the fitted and venue closes."""
        close_time = self.symbol_facts["closes"]
        if close_time <= self.time:
            close_time = self.time + close_time - self.symbol_facts["opens"]
        spans = get_calendar_hours(self.instrument.venue, self.date, self.instrument.zone) or ((self.time, close_time),)
        break_start, break_end = (spans[0][1], spans[1][0]) if len(spans) > 1 else (ALL, -ALL)
        return break_start, break_end, min(close_time, spans[-1][1]) - 1

    def create_scheduler(self, empty_book_timeout: int) -> Records:
        """Return a run's scheduler state: break times, price bounds and `empty_book_timeout` in nanoseconds."""
        bid, ask = self.book[0, Side.BID, 0], self.book[0, Side.ASK, 0]
        max_move = max(abs(bid) // 2, 200 * (ask - bid))
        scheduler = np.zeros(1, SCHEDULER)
        scheduler["break_start"], scheduler["break_end"], _ = self.hours
        scheduler["min_price"], scheduler["max_price"] = bid - max_move, ask + max_move
        scheduler["last_quoted_time"], scheduler["empty_book_timeout"] = self.time, empty_book_timeout
        return scheduler

    @property
    def expected_rows(self) -> float:
        """The length of a run at the event rate of the days fitted."""
        return float(self.symbol_facts["events_per_second"] * (self.hours[2] - self.time) / SECOND)

    def get_parameters(self, create: "Callable[[InitialState], Records]") -> Records:
        """Return the result of `create`, which is called once, so that a batch holds one copy for all these runs."""
        if not self._parameters:
            self._parameters.append(create(self))
        return self._parameters[0]

    def create_market(self, drive: Drive, world: World) -> Market:
        """Return a market in this state, for the world agent of `drive` and `world`."""
        return Market(
            self.instrument,
            self.date,
            start=self.time,
            end=self.hours[2],
            depth=self.book.shape[2],
            script=self.script,
            drive=SingleRunDriver(drive),
            world=world,
            max_rows=min(MAX_ROWS, len(self.script) + int(_MAX_RATE_RATIO * self.expected_rows) + 100_000),
            fitted_on=self.model.fitted_on,
            warmup_end=self.warmup_end,
        )


class Adapter(Protocol):
    """The module with one CGAN's code that needs no torch."""

    WARMUP: int
    EVALUATION_ROWS_PER_STEP: int

    def open_market(self, initial_state: InitialState, seed: int) -> Market:
        """Return the run of `seed`, at the start of its day."""
