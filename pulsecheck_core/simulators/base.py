"""The simulator interfaces: a RunSource gives runs, a Trainable also fits, and an Interactive also opens a market."""

import datetime as dt
import hashlib
import json
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, Self

from numpy.typing import NDArray
from upath import UPath

from pulsecheck_core.errors import InputError, RunError
from pulsecheck_core.exchange.batch import World
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.exchange.streams import create_streams
from pulsecheck_core.formatting import format_list
from pulsecheck_core.market_data.digests import compute_digests
from pulsecheck_core.market_data.tape import Instrument, Tape
from pulsecheck_core.parallel import map_in_threads
from pulsecheck_core.settings import Settings
from pulsecheck_core.simulators.scenarios.interventions import Intervention, schedule_scenario
from pulsecheck_core.simulators.scenarios.liquidity import scale_liquidity
from pulsecheck_core.simulators.scenarios.regime_trader import set_extra_flow

Progress = Callable[[float, str], None]
"""A callback that takes the completed fraction of the work, and a short status message."""
IndexedRun = tuple[int, Tape | RunError]

EXECUTION_SETTINGS = frozenset({"device", "cuda_batch"})
"""The settings that select where a run is simulated, and do not affect its rows."""


class Workload(NamedTuple):
    """An estimate of a model's runs, for scheduling them in a batch."""

    batch_key: str
    """Runs with equal keys can share a batch."""
    expected_rows: float
    cuda_batch: int


class RunSource(Settings):
    """The base of every simulator. A subclass declares its settings as fields, and defines `generate_tape`.

    Attributes:
        kind: The name that it is registered under. PulseCheck sets it.
        version: The version of its runs, given a model. Increase it when they change, so that flows recompute them.
        fit_version: The version of the model that `fit` returns. Increase it when that changes.
        format_version: The version of its stored model's facts and arrays. `load_model` refuses a later one.
        learns: Whether a flow fits it to earlier days. If not, it is fitted to the day that it simulates.
        rollout_settings: The settings that `fit` does not read. They can be changed in a fitted model.
        seed_bits: The width of its runs' seeds.
        stores_model: Whether its model can be saved.
    """

    version: ClassVar[int] = 1
    fit_version: ClassVar[int] = 1
    format_version: ClassVar[int] = 1
    learns: ClassVar[bool] = False
    rollout_settings: ClassVar[frozenset[str]] = frozenset()
    seed_bits: ClassVar[int] = 63
    stores_model: ClassVar[bool] = True

    kind: str

    def get_setting_types(self) -> dict[str, Any]:
        """Return the type of each setting, by name."""
        return {name: field.annotation for name, field in type(self).model_fields.items()}

    def replace_settings(self, values: dict[str, Any]) -> Self:
        """Return a copy with `values` as those settings. Raise InputError if one is unknown or invalid."""
        return self.from_values(**{name: value for name, value in self if name in self.model_fields_set} | values)

    def bind_day(self, symbol: str, date: dt.date) -> Self:
        """Return the simulator for that day, whose `describe_runs` also covers the files that it reads on that day."""
        return self

    def describe_runs(self) -> dict[str, Any]:
        """Return the JSON values that its runs depend on, beside a model, history and a seed."""
        return self.model_dump(exclude=set(EXECUTION_SETTINGS))

    def generate_tape(self, history: Tape, seed: int) -> Tape:
        """Return one simulated run of `history`'s day. Several threads may call it at once.

        Args:
            history: The real day.
            seed: The run's seed, in [0, 2**63). Equal arguments and settings must give equal tapes.

        Raises:
            RunError: The run failed, and is counted as failed. Any other exception propagates to the caller.
        """
        raise InputError(f"The simulator {self.kind} must define generate_tape(history, seed), or simulate_run.")

    def fit(self, days: Sequence[Tape], progress: Progress | None = None, checkpoint: UPath | None = None) -> "Model":
        """Return a model with no facts or arrays. See `Trainable.fit` for the parameters."""
        return Model(self, days[-1].instrument, days[-1].date, fitted_on=())

    def simulate_run(self, model: "Model", history: Tape | None, seed: int) -> Tape:
        """As `generate_tape`, for a simulator that reads its fitted `model` or can run with no `history`."""
        return self.generate_tape(require_history(history, self.kind), seed)

    def simulate(self, model: "Model", history: Tape | None, seeds: Sequence[int]) -> Iterator[IndexedRun]:
        """Yield each seed's index in `seeds`, with its tape or its RunError. The order is not fixed."""
        return self._simulate_each(partial(self.simulate_run, model, history), seeds)

    def _simulate_each(self, simulate_seed: Callable[[int], Tape], seeds: Sequence[int]) -> Iterator[IndexedRun]:
        def simulate_index(index: int) -> IndexedRun:
            try:
                tape = simulate_seed(seeds[index])
            except RunError as error:
                return index, error
            if not isinstance(tape, Tape):
                raise InputError(f"The simulator {self.kind} must return a Tape, and returned {type(tape).__name__}.")
            return index, tape

        return map_in_threads(simulate_index, range(len(seeds)))

    def fine_tune(
        self, base: "Model", days: Sequence[Tape], progress: Progress | None = None, checkpoint: UPath | None = None
    ) -> "Model":
        """As `fit`, starting from `base`, which is a model of this kind."""
        raise InputError(f"A model of kind {self.kind} cannot be fine-tuned. Fit that kind anew.")

    def migrate_model(self, model: "Model", stored_version: int) -> "Model":
        """Return `model`, which was stored with an earlier `format_version`, with the current facts and arrays."""
        return model

    def estimate_workload(self, model: "Model") -> Workload | None:
        """Return the workload of one run of `model`, or None if its runs cannot be simulated in a batch."""
        return None

    def resolve_device(self) -> Literal["cpu", "cuda"]:
        """Return the device that `fit` uses on this machine. Raise InputError if a required GPU is absent."""
        return "cpu"


class Trainable(RunSource):
    """A simulator with a fitted model. A subclass defines `fit`, and `simulate_run` unless it is also Interactive."""

    learns: ClassVar[bool] = True

    @abstractmethod
    def fit(self, days: Sequence[Tape], progress: Progress | None = None, checkpoint: UPath | None = None) -> "Model":
        """Return a Model that is fitted to `days`.

        Args:
            days: The training days, oldest first.
            progress: If given, a callback that takes the completed fraction and a status message.
            checkpoint: If given, the file in which a long fit saves its state, and from which it resumes.
        """


class Interactive(RunSource):
    """A simulator that runs on PulseCheck's exchange, so strategies can trade in it. A subclass defines `open`."""

    @abstractmethod
    def open(self, model: "Model", history: Tape | None, seed: int) -> Market:
        """Return the Market of one run, at the start of its day.

        Args:
            model: The result of `fit`.
            history: The real day, or None for a day like those that `model` was fitted to.
            seed: The run's seed, in [0, 2**63).
        """

    def set_regime(self, market: Market, *, activity: float = 1.0, volatility: float = 1.0, depth: float = 1.0) -> None:
        """Set positive multipliers of the simulator's normal levels, from `market.now` until the next call.

        This default uses only the exchange: it scales the simulator's resting orders, and adds a trader for the extra
        events and price moves. So it cannot lower `activity` or `volatility`. A subclass can set its own state instead.

        Args:
            market: A market that `open` returned, or a fork of one.
            activity: The multiplier of the event rate.
            volatility: The multiplier of the standard deviation of the mid's changes.
            depth: The multiplier of the resting size.
        """
        set_extra_flow(market, activity=activity, volatility=volatility)
        scale_liquidity(market, "regime", depth, depth)

    def reseed(self, market: Market, model: "Model", history: Tape | None, seed: int) -> bool:
        """Make the later random draws of `market` depend on `seed`. Return False if this simulator cannot.

        This default overwrites the `streams` of `market.world`, or of its states. The other arguments are `open`'s.
        """
        world = market.world
        streams = world.states["streams"][0] if isinstance(world, World) else getattr(world, "streams", None)
        if streams is not None:
            streams[:] = create_streams(seed, len(streams))
        return streams is not None

    def simulate_run(self, model: "Model", history: Tape | None, seed: int) -> Tape:
        """Return the tape of the market that `open` returns, run to its end."""
        return _run_to_end(self.open(model, history, seed))


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted simulator. It holds only JSON values and arrays, so it is stored without pickle.

    Attributes:
        simulator: The simulator, with its settings after the fit.
        instrument: The instrument of the last day fitted. A run with no history uses it.
        date: The date of that day, used likewise.
        fitted_on: The `label` of each day fitted.
        facts: Fitted values that JSON can hold.
        arrays: Fitted NumPy arrays, by name.
        fitted_digests: The `compute_digests` of the days in `fitted_on`. PulseCheck sets them after `fit`.
        scenario: The interventions in its runs. PulseCheck sets them for one call, and does not store them.
    """

    simulator: RunSource
    instrument: Instrument
    date: dt.date | None
    fitted_on: tuple[str, ...]
    facts: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    fitted_digests: tuple[str, ...] = ()
    scenario: tuple[Intervention, ...] = ()

    def __repr__(self) -> str:
        days = f", fitted on {format_list(self.fitted_on, 3)}" if self.fitted_on else ""
        return f"<Model of kind {self.simulator.kind}{days}>"

    def open_market(self, history: Tape | None, seed: int) -> Market:
        """As `Interactive.open`, with `scenario` scheduled. Raise InputError if the simulator is not Interactive."""
        simulator = require_interactive(self.simulator)
        market = simulator.open(self, history, seed)
        market.seed, market.simulator_agent_count = seed, len(market.exchange.agents)
        schedule_scenario(market, self.scenario, history, simulator.set_regime)
        return market

    def iterate_runs(self, history: Tape | None, seeds: Sequence[int]) -> Iterator[IndexedRun]:
        """As `RunSource.simulate`, with each tape marked by `mark_run`."""
        if self.scenario:  # Its actions are Python calls, which a batch cannot make.
            runs = self.simulator._simulate_each(lambda seed: _run_to_end(self.open_market(history, seed)), seeds)
        else:
            runs = self.simulator.simulate(self, history, seeds)
        for index, run in runs:
            yield index, self.mark_run(run) if isinstance(run, Tape) else run

    def mark_run(self, run: Tape) -> Tape:
        """Return `run` with a record of the days that this model was fitted on."""
        fitted_on = tuple(dict.fromkeys(run.fitted_on + self.fitted_on))
        return replace(run, fitted_on=fitted_on, fitted_digests=run.fitted_digests + self.fitted_digests)


def fit_model(
    simulator: RunSource,
    days: Sequence[Tape],
    progress: Progress | None = None,
    checkpoint: UPath | None = None,
    base: Model | None = None,
) -> Model:
    """Return the result of `simulator.fit`, with the digests of those of `days` that it names in `fitted_on`.

    With a `base`, it is fine-tuned from that model, and counts as fitted on that model's days too.
    """
    if base and base.simulator.kind != simulator.kind:
        raise InputError(f"A model of kind {base.simulator.kind} cannot be fine-tuned as {simulator.kind}.")
    model = simulator.fine_tune(base, days, progress, checkpoint) if base else simulator.fit(days, progress, checkpoint)
    labels, digests = (base.fitted_on, base.fitted_digests) if base else ((), ())
    digests += tuple(digest for day in days if day.label in model.fitted_on for digest in compute_digests(day))
    return replace(model, fitted_on=tuple(dict.fromkeys(labels + model.fitted_on)), fitted_digests=digests)


def compute_run_seed(
    base: int, symbol: str | None, date: dt.date | None, simulator: str, run: int, bits: int = 63
) -> int:
    """Return the seed of the run with index `run`. It depends on the arguments alone."""
    key = json.dumps([base, symbol, date and date.isoformat(), simulator, run])
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:8]) >> (64 - bits)


def require_interactive(simulator: RunSource) -> Interactive:
    """Return `simulator` if it can open a live market, or else raise InputError."""
    if not isinstance(simulator, Interactive):
        raise InputError(
            f"The simulator {simulator.kind} is not Interactive: it returns complete tapes, so a strategy cannot "
            "trade in it, nor a scenario run. Use a simulator that opens a live market, such as replay, abm or cgan."
        )
    return simulator


def _run_to_end(market: Market) -> Tape:
    market.run()
    return market.build_tape()


def require_history(history: Tape | None, kind: str) -> Tape:
    """Return `history`. If it is None, raise InputError naming the simulator `kind`."""
    if history is None:
        raise InputError(f"{kind} needs a history to simulate, and none was given.")
    return history


def require_order_flow(history: Tape, kind: str) -> None:
    """Raise InputError, naming the simulator `kind`, unless `history` is one sequence of events with their book."""
    if history.events is None or history.depth == 0 or len(history) == 0:
        missing = "events" if history.depth else "order book"
        raise InputError(f"{kind} needs events with their order book, and {history.label} has no {missing}.")
    if len(history.segment_boundaries):
        raise InputError(f"{kind} needs one continuous day, and {history.label} is pooled from short sequences.")
