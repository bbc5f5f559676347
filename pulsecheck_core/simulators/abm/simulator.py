"""The settings of `abm`, their calibration, and the construction of its market."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat
from upath import UPath

from pulsecheck_core.errors import InputError, RunError
from pulsecheck_core.exchange.market import MAX_ROWS, Market
from pulsecheck_core.exchange.streams import create_streams
from pulsecheck_core.market_data.clock import SECOND
from pulsecheck_core.market_data.tape import Floats, Tape
from pulsecheck_core.simulators.abm.agents import (
    QUOTING,
    TRADER,
    Role,
    World,
    drive,
    redraw_wakeups,
    schedule_first_wakeups,
)
from pulsecheck_core.simulators.abm.calibration_targets import CalibrationTargets, compute_size_pools, compute_targets
from pulsecheck_core.simulators.abm.market_inputs import MarketInputs
from pulsecheck_core.simulators.base import Interactive, Model, Progress, Trainable, require_order_flow
from pulsecheck_core.simulators.replay_messages import build_opening_script
from pulsecheck_core.simulators.scenarios.liquidity import scale_liquidity

_PILOT_COUNT = 4
_PILOT_ROWS = 25_000


class Abm(Trainable, Interactive):
    """The agent-based model. A setting left as None is calibrated.

    Rates are per second for all agents of a role, and distances are in ticks.
    """

    learns: ClassVar[bool] = False

    kind: Literal["abm"] = "abm"
    mix: Literal["basic", "full"] = "basic"
    """`full` adds the market makers and momentum agents."""
    latency_ns: int = Field(100_000, ge=0, le=60 * SECOND)
    """Each agent's latency is drawn once, between this value and twice this value."""

    noise_agents: int = Field(5000, ge=0, le=1_000_000)
    noise_rate: NonNegativeFloat | None = None
    noise_size: PositiveFloat | None = None

    value_agents: int = Field(100, ge=1, le=1_000_000)
    value_rate: PositiveFloat | None = None
    value_size: PositiveFloat | None = None
    value_noise: NonNegativeFloat | None = None
    value_margin: NonNegativeFloat | None = None
    value_reach: NonNegativeFloat | None = None

    market_makers: int = Field(1, ge=0, le=1000)
    maker_rate: NonNegativeFloat | None = None
    maker_size: PositiveFloat | None = None
    maker_levels: int = Field(5, ge=1, le=1000)
    maker_margin: NonNegativeFloat | None = None
    maker_step: NonNegativeFloat | None = None

    momentum_agents: int = Field(25, ge=0, le=1_000_000)
    momentum_rate: NonNegativeFloat | None = None
    momentum_size: PositiveFloat | None = None

    def fit(self, days: Sequence[Tape], progress: Progress | None = None, checkpoint: UPath | None = None) -> Model:
        """Estimate the settings from history's averages, then correct them with short pilot runs at midday."""
        if len(days) != 1:
            raise InputError(f"abm is calibrated to one day, and was given {len(days)}.")
        history = days[0]
        require_order_flow(history, self.kind)
        inputs, target, pools = MarketInputs.from_tape(history), compute_targets(history), compute_size_pools(history)
        middle = history.take(slice(max(0, len(history) - _PILOT_ROWS) // 2, (len(history) + _PILOT_ROWS) // 2))
        pilot_inputs, pilot_target = (
            MarketInputs.from_tape(middle),
            compute_targets(middle)._replace(spread=target.spread),
        )
        gains = np.ones(3)
        for seed in range(_PILOT_COUNT):
            # Pilots ignore overrides, so that changing one setting does not change the others.
            pilot = Abm(mix=self.mix, value_agents=self.value_agents)._calibrate(pilot_target, *gains)
            market = pilot.create_market(pilot_inputs, *pools, seed)
            market.run()
            if len(tape := market.build_tape()) > 100:
                actual = compute_targets(tape)
                expected = np.array([pilot_target.event_rate, pilot_target.volume_rate, target.spread])
                gains *= np.clip(
                    expected / np.maximum([actual.event_rate, actual.volume_rate, actual.spread], 1e-9), 0.2, 5
                )
        return Model(
            self._calibrate(target, *gains),
            history.instrument,
            history.date,
            (history.label,),
            facts={
                "volatility": float(np.sqrt(np.sum(np.diff(inputs.fundamental[::10]) ** 2) / len(inputs.fundamental)))
            },
            arrays={
                "prices": inputs.prices,
                "sizes": inputs.sizes,
                "knots": inputs.knots,
                "limit_sizes": pools[0],
                "market_sizes": pools[1],
            },
        )

    def open(self, model: Model, history: Tape | None, seed: int) -> Market:
        """Without `history`, the fundamental is a random walk from the opening book of the fitted day."""
        arrays = model.arrays
        if history is None:
            inputs = MarketInputs(
                model.instrument, model.date, arrays["prices"], arrays["sizes"], arrays["knots"], np.empty(0)
            )
            mid = (inputs.prices[:, 0].mean() - inputs.origin) / inputs.instrument.tick
            inputs, labels = (
                replace(inputs, fundamental=mid + _draw_random_walk(model, seed, int(inputs.seconds) + 1)),
                model.fitted_on,
            )
        else:
            require_order_flow(history, self.kind)
            inputs, labels = MarketInputs.from_tape(history), tuple({*model.fitted_on, history.label})
        return self.create_market(inputs, arrays["limit_sizes"], arrays["market_sizes"], seed, tuple(sorted(labels)))

    def set_regime(self, market: Market, *, activity: float = 1.0, volatility: float = 1.0, depth: float = 1.0) -> None:
        """Scale the agents' wake-up rates, the fundamental's later changes and the sizes of resting orders."""
        world, fundamental = market.world, _get_remaining_fundamental(market)
        activity_ratio, volatility_ratio = (activity, volatility) / world.regime
        world.regime[:] = activity, volatility
        fundamental += (fundamental - fundamental[0]) * (volatility_ratio - 1)
        if activity_ratio != 1:
            world.traders["wake_count"] *= activity_ratio
            market.set_exchange(redraw_wakeups(market.exchange, world))
        scale_liquidity(market, "regime", depth, depth)

    def reseed(self, market: Market, model: Model, history: Tape | None, seed: int) -> bool:
        """With a `history`, the fundamental stays its mid."""
        super().reseed(market, model, history, seed)
        if history is None:
            fundamental = _get_remaining_fundamental(market)
            walk = _draw_random_walk(model, seed, len(fundamental) - 1)
            fundamental[1:] = fundamental[0] + market.world.regime[1] * walk
        if not market.is_halted:
            market.set_exchange(redraw_wakeups(market.exchange, market.world))
        return True

    def create_market(
        self,
        inputs: MarketInputs,
        limit_sizes: Floats,
        market_sizes: Floats,
        seed: int,
        fitted_on: tuple[str, ...] = (),
    ) -> Market:
        """Return a market with these agents and `inputs`. No setting that the agents use may be None."""
        is_full = self.mix == "full"
        populations = {
            Role.NOISE: (self.noise_agents, self.noise_rate, self.noise_size),
            Role.VALUE: (self.value_agents, self.value_rate, self.value_size),
            Role.MAKER: (self.market_makers * is_full, self.maker_rate, self.maker_size),
            Role.MOMENTUM: (self.momentum_agents * is_full, self.momentum_rate, self.momentum_size),
        }
        counts, rates, sizes = np.array(list(populations.values()), np.float64).T
        roles = np.repeat(list(populations), counts.astype(np.int64))
        traders = np.zeros(1 + len(roles), TRADER)  # The first is the background, which never wakes.
        traders["role"][1:] = roles
        traders["wake_count"][1:] = rates[roles] * inputs.seconds / counts[roles]
        traders["size"][1:] = sizes[roles] * 10**inputs.instrument.size_decimals
        traders["slow_average"] = np.nan
        if traders["wake_count"].sum() > MAX_ROWS:
            raise RunError(f"runaway event rate: these rates wake the agents more than {MAX_ROWS:,} times")
        distances = (self.value_noise, self.value_margin, self.value_reach, self.maker_margin, self.maker_step)
        min_ticks = 1 if inputs.fundamental.min() > 0 else -(2**40)
        quoting = np.array([(*distances, self.maker_levels, inputs.origin, inputs.instrument.tick, min_ticks)], QUOTING)
        world = World(
            traders,
            create_streams(seed, len(traders)),
            quoting,
            np.ones(2),
            inputs.knots,
            inputs.fundamental.copy(),
            limit_sizes,
            market_sizes,
        )
        market = Market(
            inputs.instrument,
            inputs.date,
            start=int(inputs.knots[0]),
            end=int(inputs.knots[-1]),
            depth=inputs.prices.shape[1],
            script=build_opening_script(inputs.prices, inputs.sizes, int(inputs.knots[0])),
            agents=len(traders),
            drive=drive,
            world=world,
            burst=4 * self.maker_levels + 1,
            fitted_on=fitted_on,
        )
        latency_jitter = np.random.default_rng([seed, 2]).random(len(roles))
        market.exchange.agents["latency"][1:] = self.latency_ns * (1 + latency_jitter)
        schedule_first_wakeups(market.exchange, world)
        return market

    def _calibrate(
        self, targets: CalibrationTargets, event_gain: float, volume_gain: float, spread_gain: float
    ) -> Self:
        """Return these settings, with each None derived from `targets` and the pilots' three gains."""
        market_order_rate = volume_gain * targets.volume_rate / targets.market_size
        orders_per_level = max(1, targets.level_size / targets.limit_size)
        estimates = {
            "noise_rate": market_order_rate * (0.8 if self.mix == "full" else 1),
            "noise_size": targets.market_size,
            "value_rate": event_gain * targets.event_rate * 2,
            "value_size": targets.limit_size,
            "value_noise": spread_gain * targets.spread / 10,
            "value_margin": spread_gain * (targets.spread - 1) / 2,
            "value_reach": math.sqrt(spread_gain)
            * max(1, targets.level_gap * self.value_agents / 4 / orders_per_level),
            "maker_rate": targets.event_rate / 100,
            "maker_size": targets.limit_size,
            "maker_margin": targets.spread / 2,
            "maker_step": targets.level_gap,
            "momentum_rate": market_order_rate * 0.2,
            "momentum_size": targets.market_size,
        }
        return self.model_copy(update={k: float(v) for k, v in estimates.items() if getattr(self, k) is None})


def _draw_random_walk(model: Model, seed: int, second_count: int) -> Floats:
    return np.random.default_rng([seed, 1]).normal(0, model.facts["volatility"], second_count).cumsum()


def _get_remaining_fundamental(market: Market) -> Floats:
    """Return a view of the fundamental from the current second on."""
    fundamental: Floats = market.world.fundamental[(market.now - market.start) // SECOND :]
    return fundamental
