"""Descriptions of work, which are sent to workers.

Each has a key: a fingerprint of its inputs, its settings, and the declared versions of the code that computes it.
"""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pulsecheck_core.alignment import outlines
from pulsecheck_core.alignment.footings import Footing
from pulsecheck_core.alignment.options import Warmup
from pulsecheck_core.errors import RunError
from pulsecheck_core.lake.units import compute_fingerprint, get_unit_name
from pulsecheck_core.market_data.tape import Tape
from pulsecheck_core.pipeline.calls import Call, Failure
from pulsecheck_core.pipeline.store import UnitStore
from pulsecheck_core.storage.user_code import UserCode
from pulsecheck_core.validation import scorer
from pulsecheck_core.validation.metrics import Metric, find_metrics
from pulsecheck_core.validation.registry import ScoringOptions, select_parts
from pulsecheck_core.validation.tables import Row


@dataclass(frozen=True, eq=False)
class Input(ABC):
    """What the user gives: a day of history, one of their runs, or a fitted model."""

    symbol: str
    date: dt.date

    @property
    @abstractmethod
    def key(self) -> str:
        """Equal for inputs with equal contents."""

    @abstractmethod
    def read_tape(self, *, is_run: bool) -> Tape:
        """Return the tape. A run may name any symbol and date."""

    def get_provenance(self) -> Row:
        """Return its columns of the table `provenance`."""
        return {}

    def load_history(self, store: UnitStore) -> Tape:
        """Return this day of history, from the cache of `store` if it is there."""
        return store.histories.get_or_compute(self.key, lambda: self.read_tape(is_run=False))

    def get_unit(self, kind: str, key: str, suffix: str = ".parquet") -> str:
        """Return the name of a unit of this symbol and date."""
        return get_unit_name(self.symbol, self.date, kind, key, suffix)


class RealDays(NamedTuple):
    """The day that is scored, and the real days of its symbol that are the yardstick."""

    history: Input
    previous: Input | None = None
    others: tuple[Input, ...] = ()
    """In a flow, the latest first, starting with `previous`."""

    @property
    def key(self) -> str:
        """Equal for equal days."""
        return compute_fingerprint([day and day.key for day in (self.history, self.previous, *self.others)])


@dataclass(frozen=True, eq=False)
class Runs(ABC):
    """The runs of one simulator on one day."""

    name: str
    history: Input
    count: int
    warmup: Warmup | None

    @cached_property
    def key(self) -> str:
        """Equal for runs that give equal scores."""
        run_keys = [self.get_run_key(run) for run in range(self.count)]
        return compute_fingerprint(self.name, self.history.key, self.warmup, self.is_stored, run_keys)

    @property
    def is_stored(self) -> bool:
        """Whether a run's tape can be read again without simulating it."""
        return True

    @property
    def batch_size(self) -> int:
        """How many runs one call can make for less than separate calls would cost."""
        return 1

    def get_stage(self, footing: Footing | None) -> str:
        """Return the stage of a call that outlines these runs or, given a `footing`, scores them."""
        return "score" if footing else "read"

    def list_fit_calls(self, store: UnitStore) -> list[Call]:
        """Return the calls, in order, that train the model of these runs, if it is worth training only once."""
        return []

    def lacks_tape(self, store: UnitStore, run: int) -> bool:
        """Return whether the tape of `run` should be in `store`, and is not."""
        return False

    @abstractmethod
    def get_run_key(self, run: int) -> str:
        """Return a fingerprint of the tape of `run`."""

    @abstractmethod
    def get_provenance(self, run: int, *, is_scored: bool) -> Row:
        """Return the columns of the table `provenance` that say where `run` came from."""

    @abstractmethod
    def iterate_tapes(self, store: UnitStore, numbers: Sequence[int]) -> Iterator[tuple[int, Tape | RunError]]:
        """Yield each of `numbers` with its tape, or with the reason why it failed."""


@dataclass(frozen=True, eq=False)
class GivenRuns(Runs):
    """Runs that the user gives, as files or in memory."""

    inputs: tuple[Input, ...]

    def get_run_key(self, run: int) -> str:
        return self.inputs[run].key

    def get_provenance(self, run: int, *, is_scored: bool) -> Row:
        return {"kind": "files"} | self.inputs[run].get_provenance()

    def iterate_tapes(self, store: UnitStore, numbers: Sequence[int]) -> Iterator[tuple[int, Tape | RunError]]:
        for run in numbers:
            try:
                yield run, self.inputs[run].read_tape(is_run=True)
            except RunError as error:
                yield run, error


RunGroup = tuple[Runs, Sequence[int]]
"""The numbers of the runs that one call advances."""


@dataclass(frozen=True, eq=False)
class ScoringSpec:
    """How runs are scored. The user's metrics are a file, which goes to workers as text, or are given in memory."""

    options: ScoringOptions
    metrics: UserCode | tuple[Metric, ...] = ()

    @cached_property
    def key(self) -> str:
        """The options of alignment are left out: they count through the footing and the warm-up that they lead to."""
        parts = [
            (part.name, part.version, [(metric.name, metric.version) for metric in part.metrics])
            for part in select_parts(self.options.parts)
        ]
        code_key = self.metrics.key if isinstance(self.metrics, UserCode) else None
        return compute_fingerprint(scorer.VERSION, self.options.parts, parts, code_key)

    def load_metrics(self) -> tuple[Metric, ...]:
        """Return the user's metrics."""
        return find_metrics(self.metrics.load()) if isinstance(self.metrics, UserCode) else self.metrics

    def create_scorer(self, footing: Footing) -> scorer.Scorer:
        """Return the scorer of these parts and metrics on `footing`."""
        return scorer.Scorer(footing, self.options.parts, self.load_metrics())

    def get_outline_unit(self, history: Input, runs: Runs | None = None, run: int = 0) -> str:
        """Return the unit of a run's outline or, with no `runs`, of history's."""
        of_run = runs and (runs.get_run_key(run), runs.warmup, self.options.whole)
        return history.get_unit("outline", compute_fingerprint(history.key, of_run, outlines.VERSION), ".json")

    def get_score_unit(self, runs: Runs, run: int, footing: Footing) -> str:
        """Return the unit of a run's rows."""
        outline = self.get_outline_unit(runs.history, runs, run)
        return runs.history.get_unit("score", compute_fingerprint(outline, runs.name, run, footing.id, self.key))

    def get_history_unit(self, days: RealDays, footing: Footing) -> str:
        """Return the unit of history's own rows."""
        key = compute_fingerprint(self.get_outline_unit(days.history), days.key, footing.id, self.key)
        return days.history.get_unit("history", key)


@dataclass(frozen=True)
class DayPlan:
    """All the work on one symbol and date."""

    spec: ScoringSpec
    days: RealDays
    runs: tuple[Runs, ...]
    failures: Mapping[str, Failure]
    """Of the simulators that cannot be planned."""
    gated: tuple[str, ...] = ()
    """The simulators that a gate judges on this day."""

    @property
    def history(self) -> Input:
        """The day that is scored."""
        return self.days.history

    @cached_property
    def key(self) -> str:
        """Equal for plans that give equal tables."""
        days = self.spec.get_outline_unit(self.history), self.days.key
        gated = self.gated if len(self.runs) > 1 or self.days.previous else ()
        return compute_fingerprint([runs.key for runs in self.runs], days, self.spec.key, self.spec.options, gated)
