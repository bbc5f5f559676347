"""The training loop of both CGANs: the budget, the log, the closed-loop evaluations and the checkpoints."""

import json
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from upath import UPath

from pulsecheck_core.simulators.base import Progress
from pulsecheck_core.simulators.cgan.checkpoint_evaluation import Evaluation
from pulsecheck_core.simulators.cgan.stored_names import TRAINING_LOG_NAMES, Arrays, add_prefix, select_prefix
from pulsecheck_core.simulators.cgan.weights import get_stored_weights, load_stored_weights
from pulsecheck_core.storage.outputs import MODEL_METADATA
from pulsecheck_core.storage.paths import write_atomically

MAX_EVALUATED_SYMBOLS = 4
_CHECKPOINT_VERSION = 2
_STAGES = {"early": 0, "middle": 0.4, "late": 1}
"""Samples are stored from the first evaluation after each of these fractions."""
_LOG_POINTS = 100
_SAVE_SECONDS = 20
_STEPS_PER_SECOND = 40


class Budget(NamedTuple):
    """`seconds`, if given, overrides `steps`. It counts from `start_time`, on the monotonic clock."""

    steps: int
    seconds: float | None
    start_time: float

    @classmethod
    def start(cls, steps: int, minutes: float | None) -> Self:
        """Return a budget whose time counts from now."""
        return cls(steps, minutes and minutes * 60, time.monotonic())

    def estimate_steps(self) -> int:
        """Return the number of steps, or a rough one for a budget in time. It sizes the closed-loop runs."""
        return self.steps if self.seconds is None else int(self.seconds * _STEPS_PER_SECOND)


@dataclass
class TrainingLog:
    """The progress of a fit."""

    step: int = 0
    seconds: float = 0.0
    losses: list[dict[str, Any]] = field(default_factory=list)
    evaluations: list[dict[str, Any]] = field(default_factory=list)
    best_step: int = 0
    stages: dict[str, int] = field(default_factory=dict)
    loss_sums: dict[str, tuple[float, int]] = field(default_factory=dict)
    held_out: list[tuple[int, float]] = field(default_factory=list)
    """Steps, with the loss on the held-out blocks."""
    stop_step: int = 0
    """The step at which the likelihood's training stops early, or 0."""
    round_count: int = 0
    """The adversarial rounds played."""


def load_tensors(arrays: Arrays, device: torch.device) -> dict[str, Tensor]:
    """Return `arrays` as tensors on `device`."""
    return {name: torch.from_numpy(values).to(device) for name, values in arrays.items()}


class Trainer[G: nn.Module](ABC):
    """One fit. Each step's draws depend only on the seed and the step number, so a resumed fit gives the same model."""

    evaluation_fractions: tuple[float, ...]
    """The fractions of the work after which the generator is evaluated in closed loop. The last is 1."""
    score_tolerance = 1.0
    """A checkpoint is kept if its score is at most this multiple of every earlier one's."""
    optimisers: dict[str, torch.optim.Optimizer]
    budget: Budget

    def __init__(self, generator: G, examples: Arrays, seed: int, device: str) -> None:
        self.seed, self.rng = seed, torch.Generator(device).manual_seed(seed)
        self.examples, self.generator = load_tensors(examples, self.rng.device), generator.to(device)
        self.modules: dict[str, nn.Module] = {"generator": generator}
        self.log = TrainingLog()
        self.outputs: Arrays = {}
        """The best weights so far, and the samples, under their stored names."""
        self._pending_losses: list[dict[str, Tensor]] = []

    @abstractmethod
    def take_step(self) -> dict[str, Tensor]:
        """Train for one step, and return its losses."""

    @abstractmethod
    def describe_convergence(self) -> tuple[bool, str]:
        """Return whether the finished training has converged, and a sentence with the evidence."""

    @property
    def time_fraction(self) -> float:
        """The used fraction of a budget in time, or 0 for one in steps."""
        return min(1, self.log.seconds / self.budget.seconds) if self.budget.seconds else 0

    def compute_fraction(self) -> float:
        """Return the completed fraction of the work."""
        return self.time_fraction if self.budget.seconds else self.log.step / self.budget.steps

    def train(
        self,
        budget: Budget,
        evaluate: Callable[[Arrays], Evaluation],
        progress: Progress | None,
        checkpoint: UPath | None,
        key: str,
    ) -> None:
        """Train within `budget`, resuming from `checkpoint` if it was saved with the same `key`."""
        self.budget = budget
        if checkpoint is not None:
            self._load_checkpoint(checkpoint, key)
        log, saved_time = self.log, time.monotonic()
        start_time, resumed = budget.start_time - log.seconds, f", resumed from {log.step:,}" * bool(log.step)
        while (evaluated := log.evaluations[-1]["share"] if log.evaluations else 0) < 1:
            self.rng.manual_seed(int(np.random.SeedSequence([self.seed, log.step]).generate_state(1, np.uint64)[0]))
            previous_fraction = self.compute_fraction()
            self._pending_losses.append(self.take_step())
            log.step, log.seconds = log.step + 1, time.monotonic() - start_time
            fraction = self.compute_fraction()
            is_due = any(evaluated < due <= fraction for due in self.evaluation_fractions)
            if is_logged := is_due or int(fraction * _LOG_POINTS) > int(previous_fraction * _LOG_POINTS):
                self._sum_losses()
                means = {name: total / count for name, (total, count) in log.loss_sums.items()}
                log.losses.append(
                    {"step": log.step} | {name: mean for name, mean in means.items() if math.isfinite(mean)}
                )
                log.loss_sums = {}
            if is_due:
                self._evaluate(evaluate, fraction)
            if checkpoint is not None and (is_due or time.monotonic() - saved_time > _SAVE_SECONDS):
                self._save_checkpoint(checkpoint, key)
                saved_time = time.monotonic()
            if progress and is_logged:
                scores = [evaluation["l1"] for evaluation in log.evaluations if evaluation["l1"] is not None]
                latest = f", closed-loop L1 {scores[-1]:.3f}" if scores else ""
                progress(fraction, f"step {log.step:,}{resumed}{latest}")

    def minimise_loss(self, name: str, loss: Tensor) -> None:
        """Take one step of the optimiser `name`."""
        optimiser = self.optimisers[name]
        optimiser.zero_grad()
        torch.autograd.backward(loss, inputs=[weight for group in optimiser.param_groups for weight in group["params"]])
        optimiser.step()

    def export_weights(self) -> Arrays:
        """Return a copy of the generator's weights, under their stored names."""
        return {name: value.cpu().numpy().copy() for name, value in get_stored_weights(self.generator).items()}

    def _sum_losses(self) -> None:
        """Add the pending losses to the log. Reading each one after its step would make a GPU wait."""
        for name in dict.fromkeys(name for losses in self._pending_losses for name in losses):
            total, count = self.log.loss_sums.get(name, (0.0, 0))
            for value in torch.stack([own[name] for own in self._pending_losses if name in own]).tolist():
                total, count = total + value, count + 1
            self.log.loss_sums[name] = total, count
        self._pending_losses.clear()

    def _evaluate(self, evaluate: Callable[[Arrays], Evaluation], fraction: float) -> None:
        log, weights = self.log, self.export_weights()
        result = evaluate(weights)
        for stage, stage_fraction in _STAGES.items():
            if fraction >= stage_fraction and stage not in log.stages:
                self.outputs |= add_prefix(f"samples/{stage}", result.samples)
                log.stages[stage] = log.step
        if all(result.score <= self.score_tolerance * earlier["score"] for earlier in log.evaluations):
            self.outputs |= add_prefix("generator", weights) | add_prefix("samples/kept", result.samples)
            log.best_step = log.step
        log.evaluations.append(
            {"step": log.step, "share": fraction, "score": result.score, "l1": result.l1, "failure": result.failure}
        )

    def _save_checkpoint(self, path: UPath, key: str) -> None:
        self._sum_losses()
        stored_log = {TRAINING_LOG_NAMES[name]: value for name, value in asdict(self.log).items()}
        metadata = json.dumps({"version": _CHECKPOINT_VERSION, "key": key, "diary": stored_log}).encode()
        tensors = {"notes": torch.frombuffer(bytearray(metadata), dtype=torch.uint8)}
        tensors |= add_prefix("kept", {name: torch.from_numpy(values) for name, values in self.outputs.items()})
        for name, module in self.modules.items():
            tensors |= add_prefix(name, get_stored_weights(module))
        for name, optimiser in self.optimisers.items():
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= add_prefix(f"moments/{name}/{index}", state)
        write_atomically(
            path, safetensors.torch.save({name: value.cpu().clone() for name, value in tensors.items()}, MODEL_METADATA)
        )

    def _load_checkpoint(self, path: UPath, key: str) -> None:
        try:
            tensors = safetensors.torch.load(path.read_bytes())
            metadata = json.loads(tensors["notes"].numpy().tobytes())
        except (FileNotFoundError, SafetensorError, KeyError):
            return
        if (metadata["version"], metadata["key"]) != (_CHECKPOINT_VERSION, key):
            return
        self.log = TrainingLog(**{name: metadata["diary"][stored] for name, stored in TRAINING_LOG_NAMES.items()})
        self.outputs = {name: values.numpy() for name, values in select_prefix("kept", tensors).items()}
        for name, module in self.modules.items():
            load_stored_weights(module, select_prefix(name, tensors))
        for name, optimiser in self.optimisers.items():
            moments = select_prefix(f"moments/{name}", tensors)
            state = {int(index): select_prefix(index, moments) for index in {part.split("/")[0] for part in moments}}
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
