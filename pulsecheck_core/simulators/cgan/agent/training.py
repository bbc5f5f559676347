"""The training of `cgan`: maximum likelihood until held-out blocks stop improving, and then adversarial rounds."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from pulsecheck_core.market_data.tape import Floats
from pulsecheck_core.simulators.cgan import training
from pulsecheck_core.simulators.cgan.agent.critic import (
    MIN_EXAMPLES,
    Critic,
    compute_matching_step,
    compute_policy_step,
    exclude_controlled,
    pool_windows,
)
from pulsecheck_core.simulators.cgan.agent.features import DAY_FEATURE
from pulsecheck_core.simulators.cgan.agent.layout import Action, Head
from pulsecheck_core.simulators.cgan.agent.network import Batch, Generator, select_rows
from pulsecheck_core.simulators.cgan.cuda_graph import GraphedStep
from pulsecheck_core.simulators.cgan.stored_names import Arrays
from pulsecheck_core.simulators.cgan.weights import initialise_weights

LEARNING_RATE, WEIGHT_DECAY = 5e-3, 0.4
_BIAS_RATE_FACTOR = 5  # So that an option that history never takes can reach low odds in a few hundred steps.
_BATCH_RANGE = (256, 1024)
_MAX_TRADE_WEIGHT, _TRADES_PER_WEIGHT = 4, 2000
MAX_ROUNDS, _STEPS_PER_ROUND = 8, 400
_ROUNDS_SHARE = 0.25
_DECAY_SHARE = 0.35
"""The last share of the likelihood's steps, in which the learning rate falls and no block is held out."""
_BLOCK_COUNT, _HELD_OUT_PERIOD, _MAX_HELD_OUT = 100, 10, 12_000
_VALIDATION_STEPS = 50
_MIN_IMPROVEMENT, _CONVERGED_IMPROVEMENT = 0.002, 0.02
"""In nats an event, over the last quarter of the steps so far."""
_AVERAGE_PERIOD, _AVERAGE_RATE = 5, 0.2
_CRITIC_STEPS, _CRITIC_BATCH = 60, 256
_STEP_PER_WEIGHT, _CRITIC_ROUNDS_SHARE, _MIN_CALIBRATION_RATE = 5, 0.75, 0.5


class Rollout(NamedTuple):
    """The results of closed-loop runs of one symbol."""

    calibration: Floats
    encode_examples: Callable[[], Arrays]


RollOut = Callable[[Arrays, int, float, np.random.Generator], Rollout | None]
"""Takes weights, a symbol's index and the rate of calibration. Returns None if a run fails."""


class Trainer(training.Trainer[Generator]):
    """The likelihood trains all weights. A round then moves the biases along the policy gradient of the critic."""

    evaluation_fractions: tuple[float, ...] = (0.01, 0.4, 1 - _ROUNDS_SHARE, 1.0)
    score_tolerance = 1.2  # Scores are noisy, and only the last checkpoint is calibrated.

    def __init__(
        self,
        generator: Generator,
        examples: Arrays,
        seed: int,
        device: str,
        adversarial: float,
        roll_out: RollOut,
        has_queues: list[bool],
    ) -> None:
        super().__init__(generator, examples, seed, device)
        self.adversarial, self.roll_out, self.has_queues = adversarial, roll_out, has_queues
        generator.initialise_weights(self.examples, self.rng)
        self.average = AveragedModel(generator, avg_fn=lambda average, latest, _: average.lerp(latest, _AVERAGE_RATE))
        self.critic = Critic().to(device)
        initialise_weights(self.critic, self.rng)
        self.modules |= {"average": self.average.module, "critic": self.critic}
        groups = [
            {"params": [weight for name, weight in generator.named_parameters() if is_bias == (name == "biases")]}
            | {"weight_decay": 0.0 if is_bias else WEIGHT_DECAY, "lr": torch.tensor(LEARNING_RATE, device=device)}
            for is_bias in (False, True)
        ]
        self.optimisers = {
            "generator": torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True, capturable=device == "cuda"),
            "critic": torch.optim.AdamW(self.critic.parameters(), 2e-3, weight_decay=5.0, fused=True),
        }
        rows = torch.arange(len(self.examples["symbol"]), device=device)
        is_held_out = rows * _BLOCK_COUNT * len(generator.symbols) // len(rows) % _HELD_OUT_PERIOD == 4
        self._all_rows, self._training_rows, held_out = rows, rows[~is_held_out], rows[is_held_out]
        self._held_out = select_rows(self.examples, held_out[:: 1 + len(held_out) // _MAX_HELD_OUT])
        self._batch_size = int(np.clip(len(rows) // 64, *_BATCH_RANGE))
        trade_count = int((self.examples["choices"][:, Head.KIND] >> 1 == Action.EXECUTE).sum())
        self._trade_weight = min(_MAX_TRADE_WEIGHT, trade_count / _TRADES_PER_WEIGHT)
        self._minimise_likelihood = GraphedStep(self._take_likelihood_step)

    def compute_fraction(self) -> float:
        share = 1 - _ROUNDS_SHARE
        if self.log.round_count or (likelihood := self._compute_likelihood_fraction()) == 1:
            rounds = self.log.round_count / self._count_rounds() if self._count_rounds() else 1
            return min(1, max(share + _ROUNDS_SHARE * rounds, self.time_fraction))
        return share * likelihood

    def take_step(self) -> dict[str, Tensor]:
        log, fraction = self.log, self._compute_likelihood_fraction()
        if log.step and (log.round_count or fraction == 1):
            log.round_count += 1
            return self._play_round()
        rate = LEARNING_RATE * min(1, (log.step + 1) / 30, 0.02 + (1 - fraction) / _DECAY_SHARE)
        for group, factor in zip(self.optimisers["generator"].param_groups, (1, _BIAS_RATE_FACTOR), strict=True):
            group["lr"].fill_(rate * factor)
        is_decaying = fraction > 1 - _DECAY_SHARE
        rows = self._all_rows if is_decaying else self._training_rows
        indices = torch.randint(len(rows), (self._batch_size,), generator=self.rng, device=self.rng.device)
        losses = {"likelihood": self._minimise_likelihood(rows[indices])}
        if not is_decaying and log.step % _AVERAGE_PERIOD == 0:
            self.average.n_averaged.fill_(log.step)
            self.average.update_parameters(self.generator)
            if log.step % _VALIDATION_STEPS == 0:
                losses["held_out"] = self._validate_weights()
        return losses

    def describe_convergence(self) -> tuple[bool, str]:
        if self.log.best_step < self.log.step:
            return False, f"It got worse in closed loop, so step {self.log.best_step:,} was kept, uncalibrated."
        if self.log.stop_step:
            return True, f"The held-out loss had stopped falling by step {self.log.held_out[-1][0]:,.0f}."
        if (improvement := self._compute_improvement()) == math.inf:
            return False, "The budget was too short to tell whether the held-out loss was still falling."
        trend = f"The held-out loss fell by {improvement:.3f} nats an event over the last quarter of its steps."
        is_converged = improvement < _CONVERGED_IMPROVEMENT
        return is_converged, trend if is_converged else f"{trend} A larger budget would lower it further."

    def _count_rounds(self) -> int:
        return min(MAX_ROUNDS, math.ceil((self.budget.estimate_steps() - 1) / _STEPS_PER_ROUND))

    def _compute_likelihood_fraction(self) -> float:
        steps = max(1, self.budget.steps - self._count_rounds()) if self.budget.seconds is None else math.inf
        time_share = 1 - _ROUNDS_SHARE * bool(self._count_rounds())
        return min(1, max(self.log.step / min(steps, self.log.stop_step or steps), self.time_fraction / time_share))

    def _take_likelihood_step(self, rows: Tensor) -> Tensor:
        loss: Tensor = self.generator(select_rows(self.examples, rows), self._trade_weight).mean()
        self.minimise_loss("generator", loss)
        return loss.detach()

    @torch.no_grad()
    def _validate_weights(self) -> Tensor:
        """Return the held-out loss of the averaged weights, and start the decay if it has stopped falling."""
        loss: Tensor = self.average.module(self._held_out).mean()
        self.log.held_out.append((self.log.step, loss.item()))
        if self._compute_improvement() < _MIN_IMPROVEMENT:
            self.log.stop_step = int(self.log.step / (1 - _DECAY_SHARE))
        return loss

    def _compute_improvement(self) -> float:
        losses = [loss for _, loss in self.log.held_out]
        recent_count = max(2, len(losses) // 4)
        return min(losses[:-recent_count], default=math.inf) - min(losses[-recent_count:])

    def _play_round(self) -> dict[str, Tensor]:
        """Calibrate each of the last symbols, and update it against the critic. Return the critic's accuracy."""
        accuracies, rng = [], np.random.default_rng([self.seed, self.log.step])
        rate = min(1, 3 / (1 + self.log.round_count))
        # The last rounds only calibrate, so that the calibration is that of the final weights.
        is_adversarial = self.adversarial and self.log.round_count <= math.ceil(
            _CRITIC_ROUNDS_SHARE * self._count_rounds()
        )
        for symbol_index in range(len(self.generator.symbols))[-training.MAX_EVALUATED_SYMBOLS :]:
            if rollout := self.roll_out(self.export_weights(), symbol_index, max(rate, _MIN_CALIBRATION_RATE), rng):
                self.generator.calibration[symbol_index] = torch.from_numpy(rollout.calibration)
                if is_adversarial:
                    fake = training.load_tensors(rollout.encode_examples(), self.rng.device)
                    accuracies += self._update_biases(symbol_index, fake, rate * self.adversarial)
        return {"critic_accuracy": torch.stack(accuracies).mean()} if accuracies else {}

    def _update_biases(self, symbol_index: int, fake: Batch, weight: float) -> list[Tensor]:
        """Train the critic on `fake`, and then the generator against it. Return any accuracy that the critic has."""
        is_reached = self.examples["features"][:, DAY_FEATURE] >= fake["features"][:, DAY_FEATURE].min()
        rows = self._all_rows[is_reached & (self.examples["symbol"] == symbol_index)]
        if min(len(fake["symbol"]), len(rows)) < MIN_EXAMPLES:
            return []
        real = select_rows(self.examples, rows) if len(rows) < len(self._all_rows) else self.examples
        real_windows, fake_windows = pool_windows(self.generator, real, fake)
        for _ in range(_CRITIC_STEPS):
            real_scores, fake_scores = (
                self.critic(own[torch.randint(len(own), (_CRITIC_BATCH,), generator=self.rng, device=own.device)])
                for own in (real_windows, fake_windows)
            )
            self.minimise_loss("critic", nn.functional.softplus(torch.cat([-real_scores, fake_scores])).mean())
        with torch.no_grad():
            real_scores, fake_scores = self.critic(real_windows), self.critic(fake_windows)
        step = compute_policy_step(self.generator, fake, fake_scores)[symbol_index] + compute_matching_step(real, fake)
        self.generator.biases.data[symbol_index] += (
            _STEP_PER_WEIGHT * weight * exclude_controlled(step, self.has_queues[symbol_index])
        )
        return [((real_scores > 0).float().mean() + (fake_scores < 0).float().mean()) / 2]
