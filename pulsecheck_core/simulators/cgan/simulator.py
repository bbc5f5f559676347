"""The simulators `cgan` and `cgan-paper`. Importing this module, or simulating, does not import torch."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from importlib.metadata import version
from typing import ClassVar, Literal
from weakref import WeakKeyDictionary

from pydantic import Field
from upath import UPath

from pulsecheck_core.errors import InputError, RunError
from pulsecheck_core.exchange.batch import Recording
from pulsecheck_core.exchange.devices import find_cuda_problem, is_gpu_faster, require_cuda, run_on_device
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.market_data.clock import MINUTE
from pulsecheck_core.market_data.tape import Tape
from pulsecheck_core.parallel import get_thread_count, map_in_threads
from pulsecheck_core.simulators.base import (
    IndexedRun,
    Interactive,
    Model,
    Progress,
    Trainable,
    Workload,
    require_order_flow,
)
from pulsecheck_core.simulators.cgan.agent import adapter as agent_adapter
from pulsecheck_core.simulators.cgan.agent.migration import migrate_arrays
from pulsecheck_core.simulators.cgan.initial_state import Adapter, InitialState
from pulsecheck_core.simulators.cgan.paper import adapter as paper_adapter

_FINE_TUNING_SHARE = 0.1  # Of `steps`.

_initial_states: WeakKeyDictionary[Tape, InitialState] = WeakKeyDictionary()
_get_stored_initial_state = lru_cache(maxsize=2)(InitialState.from_model)


class WorldAgent(Trainable, Interactive):
    """The settings, the fit and the rollout that both CGANs share."""

    rollout_settings: ClassVar[frozenset[str]] = frozenset({"warmup_minutes", "cuda_batch"})
    adapter: ClassVar[Adapter]

    steps: int = Field(ge=1, le=100_000_000)
    """The training budget, which `cgan` need not use up. A fit by steps is reproducible."""
    minutes: float | None = Field(None, gt=0, le=100_000)
    """A budget in wall-clock time, which overrides `steps`."""
    seed: int = Field(0, ge=0, lt=2**63)
    """The training seed. Runs have their own."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` trains on a GPU if there is one, and simulates there if that is faster for the number of runs."""
    warmup_minutes: float = Field(ge=0, le=1440)
    """The duration of history that is replayed before the agent starts."""
    cuda_batch: int = Field(4096, ge=1, le=65_536)
    """The maximum number of runs on a GPU at once. It does not affect any run's rows."""

    def resolve_device(self) -> Literal["cpu", "cuda"]:
        if self.device == "cuda":
            require_cuda()
        if self.device != "cpu" and not version("torch").endswith("+cpu"):
            import torch

            if torch.cuda.is_available():
                return "cuda"
        if self.device == "cuda":
            raise InputError('device = "cuda", but PyTorch finds no CUDA device here. Use "auto" or "cpu".')
        return "cpu"

    def open(self, model: Model, history: Tape | None, seed: int) -> Market:
        return self.adapter.open_market(self._get_initial_state(model, history, seed), seed)

    def simulate(self, model: Model, history: Tape | None, seeds: Sequence[int]) -> Iterator[IndexedRun]:
        def build_tape(completed: tuple[int, Recording | RunError]) -> IndexedRun:
            index, result = completed
            return index, result if isinstance(result, RunError) else result.pop_tape()

        workload = self.estimate_workload(model)
        on_gpu = self.device == "cuda" or (
            self.device == "auto"
            and is_gpu_faster([workload.expected_rows] * len(seeds), get_thread_count(), self.cuda_batch)
            and not find_cuda_problem()
        )
        markets = ((index, self.open(model, history, seed)) for index, seed in enumerate(seeds))
        return map_in_threads(
            build_tape, run_on_device(markets, len(seeds), "cuda" if on_gpu else "cpu", self.cuda_batch)
        )

    def estimate_workload(self, model: Model) -> Workload:
        batch_key = self.model_dump_json(include={"kind", "width"})
        return Workload(batch_key, InitialState.from_model(model).expected_rows, self.cuda_batch)

    def _get_initial_state(self, model: Model, history: Tape | None, seed: int) -> InitialState:
        if history is None:
            return _get_stored_initial_state(model)
        warmup = round(self.warmup_minutes * MINUTE)
        if warmup:
            require_order_flow(history, f"{self.kind}'s warm-up")
        state = _initial_states.get(history)
        if state is None or state.model is not model or state.warmup != warmup:
            state = _initial_states[history] = InitialState.from_history(model, history, warmup)
        return state


class Cgan(WorldAgent):
    """The default world agent, which emits every kind of event."""

    adapter: ClassVar[Adapter] = agent_adapter
    rollout_settings: ClassVar[frozenset[str]] = WorldAgent.rollout_settings | {"impact"}
    version: ClassVar[int] = 2
    fit_version: ClassVar[int] = 2
    format_version: ClassVar[int] = 2

    kind: Literal["cgan"] = "cgan"
    steps: int = Field(6000, ge=1, le=100_000_000)
    warmup_minutes: float = Field(0, ge=0, le=1440)
    width: int = Field(64, ge=8, le=1024, multiple_of=8)
    """Units in each layer of the generator."""
    adversarial: float = Field(0.1, ge=0, le=1000)
    """The size of the steps that the critic makes the generator take. With 0, only the likelihood trains it."""
    impact: float = Field(0.9, ge=0, le=100)
    """Y in the impact Y σ √(Q / V) of an order that is traded evenly over half an hour."""

    def fit(self, days: Sequence[Tape], progress: Progress | None = None, checkpoint: UPath | None = None) -> Model:
        return self._train_model(None, days, progress, checkpoint)

    def fine_tune(
        self, base: Model, days: Sequence[Tape], progress: Progress | None = None, checkpoint: UPath | None = None
    ) -> Model:
        if (width := dict(base.simulator)["width"]) != self.width:
            raise InputError(f"width is {self.width}, and cannot differ from the {width} of the model to fine-tune.")
        return self._train_model(base, days, progress, checkpoint)

    def migrate_model(self, model: Model, stored_version: int) -> Model:
        return replace(model, arrays=migrate_arrays(model.arrays))

    def set_regime(self, market: Market, *, activity: float = 1.0, volatility: float = 1.0, depth: float = 1.0) -> None:
        if agent_adapter.has_slow_process(market):
            agent_adapter.set_regime(market, activity, volatility)
            activity = volatility = 1
        super().set_regime(market, activity=activity, volatility=volatility, depth=depth)

    def _train_model(
        self, base: Model | None, days: Sequence[Tape], progress: Progress | None, checkpoint: UPath | None
    ) -> Model:
        device = self.resolve_device()  # Fails before the slow imports, which simulating does not need.
        from pulsecheck_core.simulators.cgan.agent.fitting import create_trainer
        from pulsecheck_core.simulators.cgan.fitting import Fit
        from pulsecheck_core.simulators.cgan.training import Budget

        budget = Budget.start(math.ceil(self.steps * (_FINE_TUNING_SHARE if base else 1)), self.minutes)
        fit = Fit(self, self.adapter, days, budget, progress)
        return fit.train_model(create_trainer(fit, self.seed, device, self.width, self.adversarial, base), checkpoint)


class CganPaper(WorldAgent):
    """The model of Coletta et al. (2021), which emits only limit orders."""

    adapter: ClassVar[Adapter] = paper_adapter
    fit_version: ClassVar[int] = 2

    kind: Literal["cgan-paper"] = "cgan-paper"
    steps: int = Field(2000, ge=1, le=100_000_000)
    warmup_minutes: float = Field(paper_adapter.WARMUP / MINUTE, gt=0, le=1440)

    def fit(self, days: Sequence[Tape], progress: Progress | None = None, checkpoint: UPath | None = None) -> Model:
        device = self.resolve_device()
        from pulsecheck_core.simulators.cgan.fitting import Fit
        from pulsecheck_core.simulators.cgan.paper.training import Trainer
        from pulsecheck_core.simulators.cgan.training import Budget

        fit = Fit(self, self.adapter, days, Budget.start(self.steps, self.minutes), progress)
        facts, arrays, examples = paper_adapter.prepare_training(fit.symbols)
        fit.model.facts.update(facts)
        fit.model.arrays.update(arrays)
        return fit.train_model(Trainer(examples, self.seed, device), checkpoint)

    def _get_initial_state(self, model: Model, history: Tape | None, seed: int) -> InitialState:
        if history is None:
            history = paper_adapter.simulate_warmup(model, round(self.warmup_minutes * MINUTE), seed)
        return super()._get_initial_state(model, history, seed)
