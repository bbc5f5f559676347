"""One-second steps of the execution environment per second of CPU time, with resets and stored states included.

python benchmarks/environments.py MODEL HISTORY [--steps N]

MODEL is a fitted model's directory or a kind. HISTORY must cover 09:30 to 15:00.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from gymnasium.vector import SyncVectorEnv

import pulsecheck_core as pc
from pulsecheck_core.strategies.environment import ExecutionEnv, MarketVectorEnv

HOURS = (10, 12, 14)


def measure_rate(create_env, step_count, episode_seconds):
    """Every step of every episode sends orders of random sizes, at about the pace of an even schedule."""
    rng, started = np.random.default_rng(0), time.process_time()
    env, completed_count = create_env(), 0
    env.reset(seed=0)
    action_limits = np.array([2 / episode_seconds, 0.05, 0.5])[: env.action_space.shape[1]]
    while completed_count < step_count:
        _, _, terminated, truncated, _ = env.step(rng.random(env.action_space.shape) * action_limits)
        completed_count += env.num_envs - np.count_nonzero(terminated | truncated)  # A reset is not a step.
    return completed_count / (time.process_time() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("history")
    parser.add_argument("--steps", type=int, default=40_000)
    arguments = parser.parse_args()
    history = pc.read(arguments.history)
    model = pc.load_model(arguments.model) if Path(arguments.model).is_dir() else pc.fit(arguments.model, history)
    for seconds, limit_orders, env_count in [(300, False, 32), (300, True, 32), (60, False, 32), (300, False, 1)]:
        windows = [(hour * 3600, hour * 3600 + seconds) for hour in HOURS]

        def create_env(windows=windows, limit_orders=limit_orders, env_count=env_count, states=16):
            env = ExecutionEnv(model, history, windows=windows, interval=1, limit_orders=limit_orders, states=states)
            return MarketVectorEnv(env, env_count) if env_count > 1 else SyncVectorEnv([lambda: env])

        measure_rate(lambda: create_env(states=1), 100, seconds)  # Loads the kernels.
        rate = measure_rate(create_env, arguments.steps, seconds)
        print(f"{env_count:>3} environments, episodes of {seconds:>3} s, limit_orders={limit_orders!s:<6}{rate:>8,.0f}")


if __name__ == "__main__":
    main()
