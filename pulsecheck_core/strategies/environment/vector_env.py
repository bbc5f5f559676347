"""Many episodes at once, on the batch engine."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from pulsecheck_core.errors import InputError
from pulsecheck_core.exchange.lockstep import Lockstep
from pulsecheck_core.strategies.environment.execution_env import ExecutionEnv
from pulsecheck_core.strategies.environment.market_env import Info, MarketEnv


class MarketVectorEnv(VectorEnv[Any, Any, Any]):
    """`num_envs` copies of `env`, which share its model and stored states.

    The results are those of a SyncVectorEnv of the copies. The markets of a CGAN advance together, in one batch.
    """

    def __init__(
        self, env: MarketEnv[Any, Any], num_envs: int, autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP
    ) -> None:
        if not isinstance(env, MarketEnv):
            raise InputError(f"env must be a MarketEnv with no wrapper, and is {env!r}. Wrap the vector env instead.")
        if not (isinstance(num_envs, int | np.integer) and num_envs > 0):
            raise InputError(f"num_envs must be a positive integer, and is {num_envs!r}.")
        self.num_envs, self.metadata = num_envs, env.metadata | {"autoreset_mode": AutoresetMode(autoreset_mode)}
        # A copy has no episode in progress, and seeds its own generator.
        omitted = [id(vars(env).get(name)) for name in ("desk", "_np_random")]
        self.envs = [deepcopy(env, dict.fromkeys(omitted)) for _ in range(num_envs)]
        for copy in self.envs:
            copy._is_running = False
        self.single_action_space, self.single_observation_space = env.action_space, env.observation_space
        self.action_space = batch_space(env.action_space, num_envs)
        self.observation_space = batch_space(env.observation_space, num_envs)
        self._lockstep, self._observations = Lockstep(num_envs), list[Any]([None] * num_envs)
        self._needs_reset = np.zeros(num_envs, np.bool_)

    def reset(self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Copy i gets `seed` + i, or `seed[i]`. `options["reset_mask"]` selects copies, and the rest go to them."""
        options, infos = dict(options or {}), dict[str, Any]()
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            seed = range(seed, seed + self.num_envs)
        seeds = [None] * self.num_envs if seed is None else [one if one is None else int(one) for one in seed]
        mask = np.asarray(options.pop("reset_mask", np.ones(self.num_envs)), np.bool_)
        if (len(seeds), *mask.shape) != (self.num_envs, self.num_envs):
            raise InputError(f"seed and reset_mask must have one value for each of the {self.num_envs} environments.")
        for index in np.flatnonzero(mask).tolist():
            self._observations[index], info = self.envs[index].reset(seed=seeds[index], options=options)
            infos = self._add_info(infos, info, index)
        self._needs_reset &= ~mask
        return self._stack_observations(), infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        mode, infos, actions = (
            self.metadata["autoreset_mode"],
            dict[str, Any](),
            list(iterate(self.action_space, actions)),
        )
        if len(actions) != self.num_envs:
            raise InputError(f"step needs an action for each of {self.num_envs} environments, and has {len(actions)}.")
        stepped = np.flatnonzero(~self._needs_reset).tolist()
        errors = self._lockstep.run({index: self.envs[index]._request_step(actions[index]) for index in stepped})
        rewards, (terminations, truncations) = np.zeros(self.num_envs), np.zeros((2, self.num_envs), np.bool_)
        for index, env in enumerate(self.envs):
            if index in errors:
                observation, rewards[index], terminations[index], truncations[index], info = env._complete_step(
                    errors[index]
                )
                if mode == AutoresetMode.SAME_STEP and not env._is_running:
                    infos = self._add_info(infos, {"final_obs": observation, "final_info": info}, index)
                    observation, info = env.reset()
            else:
                observation, info = env.reset()
            self._observations[index], infos = observation, self._add_info(infos, info, index)
        self._needs_reset = (terminations | truncations) & (mode == AutoresetMode.NEXT_STEP)
        return self._stack_observations(), rewards, terminations, truncations, infos

    def _stack_observations(self) -> Any:
        space = self.single_observation_space
        output: Any = create_empty_array(space, self.num_envs)
        return concatenate(space, self._observations, output)


def create_execution_vector_env(
    num_envs: int, autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP, **settings: Any
) -> MarketVectorEnv:
    """Return `num_envs` copies of `ExecutionEnv(**settings)`. It is what `gymnasium.make_vec` calls."""
    return MarketVectorEnv(ExecutionEnv(**settings), num_envs, autoreset_mode)
