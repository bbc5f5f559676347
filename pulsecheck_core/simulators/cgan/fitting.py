"""Fits either CGAN: reads the days, trains, evaluates in closed loop, and records how it went."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from upath import UPath

from pulsecheck_core.market_data.tape import Tape
from pulsecheck_core.simulators.base import Model, Progress, RunSource
from pulsecheck_core.simulators.cgan.checkpoint_evaluation import CheckpointEvaluator, Evaluation, sample_orders
from pulsecheck_core.simulators.cgan.initial_state import Adapter, InitialState, describe_symbols
from pulsecheck_core.simulators.cgan.stored_names import Arrays, add_prefix
from pulsecheck_core.simulators.cgan.training import MAX_EVALUATED_SYMBOLS, Budget, Trainer
from pulsecheck_core.simulators.cgan.training_data import group_by_symbol

_EVALUATION_ROWS = (2000, 600_000)


class Fit:
    """The days of one fit, and the model so far: its facts and arrays, without the generator's weights."""

    def __init__(
        self, simulator: RunSource, adapter: Adapter, days: Sequence[Tape], budget: Budget, progress: Progress | None
    ) -> None:
        self.simulator, self.adapter, self.budget, self.progress = simulator, adapter, budget, progress
        if progress:
            progress(0, "reading history")
        self.symbols = group_by_symbol(days, simulator.kind)
        facts, opening_books = describe_symbols(self.symbols)
        last_segment, labels = self.symbols[-1].last_day[0], tuple(dict.fromkeys(day.label for day in days))
        self.model = Model(
            simulator,
            last_segment.instrument,
            last_segment.date,
            labels,
            {"symbols": facts},
            {"opening_books": opening_books},
        )
        evaluated = dict(list(enumerate(self.symbols))[-MAX_EVALUATED_SYMBOLS:])
        row_count = self.budget.estimate_steps() * adapter.EVALUATION_ROWS_PER_STEP
        row_count = int(np.clip(row_count, *_EVALUATION_ROWS)) // len(evaluated)
        self.evaluators = {index: CheckpointEvaluator(symbol, row_count) for index, symbol in evaluated.items()}

    def create_initial_state(self, weights: Arrays, symbol_index: int) -> InitialState:
        """Return the start of a symbol's last training day, for a generator with these `weights`."""
        model = replace(self.model, arrays=self.model.arrays | add_prefix("generator", weights))
        return InitialState.from_history(model, self.evaluators[symbol_index].history, self.adapter.WARMUP)

    def train_model(self, trainer: Trainer[Any], checkpoint: UPath | None) -> Model:
        """Return the model with the weights of `trainer` that did best in closed loop."""
        digest, device = hashlib.sha256(), trainer.rng.device.type
        for examples in trainer.examples.values():
            digest.update(examples.cpu().contiguous().numpy().data)
        examples_sha256 = digest.hexdigest()
        for values in (*self.model.arrays.values(), *trainer.export_weights().values()):
            digest.update(values.data)
        settings = self.simulator.model_dump_json(exclude={*self.simulator.rollout_settings, "device"})
        checkpoint_key = f"{digest.hexdigest()} {device} {settings}"
        trainer.train(self.budget, self._evaluate, self.progress, checkpoint, checkpoint_key)
        log, (is_converged, convergence) = trainer.log, trainer.describe_convergence()
        if failure := next(check["failure"] for check in log.evaluations if check["step"] == log.best_step):
            is_converged, convergence = False, f"Every closed-loop check failed. The last reason was: {failure}."
        training = {
            "device": device,
            "threads": torch.get_num_threads(),
            "torch": str(torch.__version__),
            "events": sum(len(segment) for symbol in self.symbols for segment in symbol.segments),
            "examples_sha256": examples_sha256,
            "steps": log.step,
            "seconds": round(log.seconds, 1),
            "kept_step": log.best_step,
            "converged": is_converged,
            "convergence": convergence,
            "stages": log.stages,
            "losses": log.losses,
            "checks": log.evaluations,
        }
        real_samples = add_prefix("samples/real", sample_orders(self.evaluators[len(self.symbols) - 1].history))
        arrays = self.model.arrays | trainer.outputs | real_samples
        return replace(self.model, facts=self.model.facts | {"training": training}, arrays=arrays)

    def _evaluate(self, weights: Arrays) -> Evaluation:
        results = [
            evaluator.evaluate(partial(self.adapter.open_market, self.create_initial_state(weights, index)))
            for index, evaluator in self.evaluators.items()
        ]
        failure = next((result.failure for result in results if result.failure), None)
        l1 = None if failure else float(np.mean([result.l1 or 0 for result in results]))
        return Evaluation(float(np.mean([result.score for result in results])), l1, failure, results[-1].samples)
