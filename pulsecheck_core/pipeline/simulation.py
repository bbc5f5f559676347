"""Runs that the pipeline simulates, and the models behind them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

from pydantic_core import to_json

from pulsecheck_core import formats
from pulsecheck_core.alignment.footings import Footing
from pulsecheck_core.errors import InputError
from pulsecheck_core.exchange.devices import CPU_BATCH
from pulsecheck_core.exchange.log import deserialise_log
from pulsecheck_core.formats.parquet import serialise_tape
from pulsecheck_core.lake.units import compute_fingerprint
from pulsecheck_core.market_data.mapped_arrays import release_pages
from pulsecheck_core.market_data.spilling import spill_tape
from pulsecheck_core.market_data.tape import Tape
from pulsecheck_core.pipeline.calls import NEW_UNITS, Call, Resource
from pulsecheck_core.pipeline.inputs import FileInput
from pulsecheck_core.pipeline.plans import Input, Runs
from pulsecheck_core.pipeline.store import LakeStore, LruCache, UnitStore
from pulsecheck_core.simulators.base import (
    EXECUTION_SETTINGS,
    IndexedRun,
    Model,
    RunSource,
    compute_run_seed,
    require_interactive,
)
from pulsecheck_core.simulators.registry import resolve_model
from pulsecheck_core.simulators.scenarios.interventions import Intervention, describe_scenario
from pulsecheck_core.simulators.store import DESCRIPTION_FILE, fit_and_save, load_model
from pulsecheck_core.storage.paths import delete_file, read_bytes
from pulsecheck_core.validation.tables import Row

_models = LruCache(4)


@dataclass(frozen=True, eq=False)
class Fit:
    """A model to be fitted to `days`."""

    simulator: RunSource
    days: tuple[Input, ...]
    base: "Fit | FileInput | None" = None
    """The model that it is fine-tuned from."""

    @cached_property
    def key(self) -> str:
        """Equal for fits that give equal models."""
        settings = self.simulator.model_dump(exclude=set(self.simulator.rollout_settings))
        inputs = [own.key for own in (*self.days, self.base) if own]
        return compute_fingerprint(settings, inputs, self.simulator.fit_version)

    @property
    def unit(self) -> str:
        """The model's directory."""
        return self.days[-1].get_unit("model", self.key, "")

    def fit_model(self, store: LakeStore) -> Model:
        """Return the model in `store`, fitted first if it is missing or damaged. An interrupted fit resumes."""
        directory = store.layout.units / self.unit
        with suppress(InputError):
            return load_model(directory)
        base = _read_model(self.base, store) if self.base else None
        fit_and_save(directory, self.simulator, [day.load_history(store) for day in self.days], base=base)
        NEW_UNITS.get([]).append(self.unit)
        return load_model(directory)

    def store_model(self, store: LakeStore) -> None:
        """As `fit_model`, with no result to send from a worker."""
        self.fit_model(store)


@dataclass(frozen=True, eq=False)
class Simulation(Runs):
    """The runs of `simulator` on one day. Models and tapes are files, so its store is always a lake."""

    simulator: RunSource
    model: Fit | FileInput
    base_seed: int
    seed_name: str
    """The name that goes into seeds, which all the points of a sweep share."""
    keep_tapes: bool
    scenario: tuple[Intervention, ...] = ()

    @cached_property
    def key(self) -> str:
        return compute_fingerprint(self.get_run_key(0), self.name, self.count, self.warmup, self.keep_tapes)

    @property
    def is_stored(self) -> bool:
        return self.keep_tapes

    @property
    def batch_size(self) -> int:
        return CPU_BATCH if self.simulator.learns else 1

    @property
    def device(self) -> str:
        """The simulator's setting."""
        return get_device(self.simulator)

    def get_stage(self, footing: Footing | None) -> str:
        return "score" if footing and self.keep_tapes else "simulate"

    def list_fit_calls(self, store: UnitStore) -> list[Call]:
        """A simulator that is only calibrated is fitted beside its runs, where its history is in memory already."""
        if not isinstance(self.model, Fit) or not self.simulator.learns:
            return []
        resource: Resource = "cpu" if self.device == "cpu" else "gpu"
        fits = [fit for fit in (self.model.base, self.model) if isinstance(fit, Fit)]
        return [Call("fit", partial(fit.store_model, cast(LakeStore, store)), resource, fit.key) for fit in fits]

    def lacks_tape(self, store: UnitStore, run: int) -> bool:
        return self.keep_tapes and not store.contains(self.get_tape_unit(run))

    def get_seed(self, run: int) -> int:
        """Return the seed of `run`."""
        return compute_run_seed(
            self.base_seed, self.history.symbol, self.history.date, self.seed_name, run, self.simulator.seed_bits
        )

    def get_run_key(self, run: int) -> str:
        return compute_fingerprint(self._recipe_key, self.get_seed(run))

    def get_tape_unit(self, run: int) -> str:
        """Return the unit of the tape of `run`."""
        return self.history.get_unit("tape", self.get_run_key(run))

    def get_log_unit(self, run: int) -> str:
        """Return the unit in which a GPU leaves the log of `run`, until a CPU worker has used it."""
        return self.history.get_unit("log", self.get_run_key(run), ".zst")

    def get_provenance(self, run: int, *, is_scored: bool) -> Row:
        settings = self.simulator.model_dump(mode="json", fallback=repr) | describe_scenario(self.scenario)
        row = {
            "kind": self.simulator.kind,
            "settings": to_json(settings).decode(),
            "seed": self.get_seed(run),
        }
        row |= {"model": self.model.unit} if isinstance(self.model, Fit) else self.model.get_provenance()
        return row | {"tape": self.get_tape_unit(run) if self.keep_tapes and is_scored else None}

    def load_model(self, store: LakeStore) -> Model:
        """Return the model, fitted now if it has not been, with the rollout settings that the config decides."""
        if isinstance(self.model, Fit) and not store.contains(f"{self.model.unit}/{DESCRIPTION_FILE}"):
            self.model.fit_model(store)
        model = _models.get_or_compute((store, self.model.key), partial(_read_model, self.model, store))
        if model.simulator.kind != self.simulator.kind:
            raise InputError(f"{self.name} is of kind {self.simulator.kind}, and its model {model.simulator.kind}.")
        return resolve_model(model, None, self._rollout_settings, self.scenario)

    def iterate_tapes(self, store: UnitStore, numbers: Sequence[int]) -> Iterator[IndexedRun]:
        assert isinstance(store, LakeStore)
        missing = []
        for run in numbers:
            if (stored := self._read_stored_tape(store, run)) is None:
                missing.append(run)
            else:
                yield run, stored
        if missing:
            for run, tape in self._simulate_runs(store, missing):
                if self.keep_tapes and isinstance(tape, Tape):
                    store.write(self.get_tape_unit(run), serialise_tape(tape))
                yield run, tape

    @property
    def _rollout_settings(self) -> dict[str, Any]:
        """The settings that replace the model's own. A fitted model keeps those that the config leaves out."""
        names = self.simulator.rollout_settings
        if not isinstance(self.model, Fit):
            names = names & self.simulator.model_fields_set
        return self.simulator.model_dump(include={*names, "device"})

    @cached_property
    def _recipe_key(self) -> str:
        settings = self.simulator.describe_runs() | describe_scenario(self.scenario)
        rollout = {name: value for name, value in self._rollout_settings.items() if name not in EXECUTION_SETTINGS}
        return compute_fingerprint(settings, rollout, self.model.key, self.history.key, self.simulator.version)

    def _read_stored_tape(self, store: LakeStore, run: int) -> Tape | None:
        """Return None if the tape is missing or damaged."""
        with suppress(InputError):
            if store.contains(unit := self.get_tape_unit(run)):
                release_pages()
                return spill_tape(formats.read(store.layout.units / unit))
        return None

    def _simulate_runs(self, store: LakeStore, numbers: Sequence[int]) -> Iterator[IndexedRun]:
        """Yield the runs whose logs a GPU has left, deleting each log once it is used. Simulate the rest here."""
        history, model = self.history.load_history(store), self.load_model(store)
        simulator, unlogged = model.simulator, list(numbers)
        if self.device != "cpu":
            simulator = simulator.model_copy(update={"device": "cpu"})
            for run in numbers:
                path = store.layout.units / self.get_log_unit(run)
                try:
                    log = deserialise_log(read_bytes(path))
                except FileNotFoundError:
                    continue
                market = require_interactive(simulator).open(model, history, self.get_seed(run))
                yield run, model.mark_run(market.header.build_tape(log))
                delete_file(path)
                unlogged.remove(run)
        for index, tape in replace(model, simulator=simulator).iterate_runs(
            history, list(map(self.get_seed, unlogged))
        ):
            yield unlogged[index], tape


def _read_model(source: Fit | FileInput, store: LakeStore) -> Model:
    if isinstance(source, Fit):
        return source.fit_model(store)
    model = load_model(source.source.path)
    source.check_unchanged()
    return model


def get_device(simulator: RunSource) -> str:
    """Return the `device` setting of `simulator`. Once it is placed on a cluster with no GPU, that is `cpu`."""
    return str(vars(simulator).get("device", "cpu"))  # A user's own setting of that name is not among the fields.
