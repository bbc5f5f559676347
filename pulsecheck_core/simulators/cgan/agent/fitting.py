"""Fits `cgan`, from random weights or from those of another model."""

from functools import partial

import numpy as np

from pulsecheck_core.errors import RunError
from pulsecheck_core.exchange.state import ALL
from pulsecheck_core.simulators.base import Model
from pulsecheck_core.simulators.cgan.agent.adapter import open_market
from pulsecheck_core.simulators.cgan.agent.calibration import refine_calibration
from pulsecheck_core.simulators.cgan.agent.network import Generator
from pulsecheck_core.simulators.cgan.agent.training import Rollout, Trainer
from pulsecheck_core.simulators.cgan.agent.training_set import SymbolEncoder
from pulsecheck_core.simulators.cgan.fitting import Fit
from pulsecheck_core.simulators.cgan.stored_names import (
    SLOW_PROCESS_NAMES,
    SYMBOL_STATS_NAMES,
    Arrays,
    pack_records,
    select_prefix,
)
from pulsecheck_core.simulators.cgan.training import load_tensors
from pulsecheck_core.simulators.cgan.training_data import MIN_EVENTS

MAX_EXAMPLES = 500_000
"""At 1.6 kB each. Beyond this, blocks of events are sampled at random, in equal numbers from each symbol."""
_ROUND_ROWS = 280_000


def create_trainer(fit: Fit, seed: int, device: str, width: int, adversarial: float, base: Model | None) -> Trainer:
    """Add each symbol's statistics and slow process to the model of `fit`, and return its trainer.

    With a `base`, the trainer starts from that model's weights.
    """
    rng, max_count = np.random.default_rng(seed), MAX_EXAMPLES // len(fit.symbols)
    encoders, parts = zip(
        *(SymbolEncoder.fit(index, symbol, max_count, rng) for index, symbol in enumerate(fit.symbols)), strict=True
    )
    fit.model.arrays.update(pack_records(SYMBOL_STATS_NAMES, [encoder.symbol_stats for encoder in encoders]))
    fit.model.arrays.update(pack_records(SLOW_PROCESS_NAMES, [encoder.slow_fit.process for encoder in encoders]))
    examples = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}

    def roll_out(weights: Arrays, symbol_index: int, rate: float, rng: np.random.Generator) -> Rollout | None:
        evaluator = fit.evaluators[symbol_index]
        row_count = min(evaluator.row_count, _ROUND_ROWS // len(fit.evaluators))
        open_run = partial(open_market, fit.create_initial_state(weights, symbol_index))
        try:
            markets = evaluator.run_markets(open_run, row_count, int(rng.integers(2**62)))
        except RunError:
            return None
        runs, states = [market.build_tape() for market in markets], [market.world.states for market in markets]
        if min(map(len, runs)) < MIN_EVENTS:
            return None
        calibration = weights["calibration"][symbol_index]
        return Rollout(
            refine_calibration(calibration, evaluator.history, runs, np.concatenate(states), rate),
            partial(encoders[symbol_index].encode_tapes, runs[: (len(runs) + 1) // 2], row_count // 2, rng),
        )

    has_queues = [bool(encoder.symbol_stats["max_revealed_order"][0] < ALL) for encoder in encoders]
    generator = Generator(len(encoders), width)
    trainer = Trainer(generator, examples, seed, device, adversarial, roll_out, has_queues)
    if base:
        known = {facts["symbol"]: index for index, facts in enumerate(base.facts["symbols"])}
        weights = load_tensors(select_prefix("generator", base.arrays), trainer.rng.device)
        trainer.generator.inherit_weights(weights, [known.get(facts["symbol"]) for facts in fit.model.facts["symbols"]])
        trainer.evaluation_fractions = trainer.evaluation_fractions[-2:]
    return trainer
