"""Learns to execute an order by the cross-entropy method, and compares the result with TWAP on held-out seeds.

    python strategy_gym.py [MODEL HISTORY]

With no arguments it is a short run under `abm`, on a synthetic day. Needs `pip install 'pulsecheck[gym]'`.
"""

import sys

import numpy as np
from scipy import stats

import pulsecheck_core as pc
from pulsecheck_core.strategies.environment import ExecutionEnv, MarketVectorEnv

STEP_COUNT, POPULATION, ELITE_COUNT = 15, 12, 3
if len(sys.argv) == 3:
    model, history = pc.load_model(sys.argv[1]), pc.read(sys.argv[2])
    target, hours, generation_count, episode_count, test_count = 3000, (10, 12, 14), 12, 32, 1024
else:
    history = pc.synthetic_day(minutes=40)
    model = pc.fit("abm", history)
    target, hours, generation_count, episode_count, test_count = 1000, (9.625, 9.875), 4, 4, 32


def create_env(state_seed):
    windows = [(3600 * hour, 3600 * hour + 20 * STEP_COUNT) for hour in hours]
    settings = {"windows": windows, "interval": 20, "states": 4, "state_seed": state_seed}
    return MarketVectorEnv(ExecutionEnv(model, history, target=target, limit_orders=True, **settings), episode_count)


def select_actions(parameters, observations):
    """Take what is over `lag` behind an even schedule, and rest up to `lead` ahead of it. Zeros are TWAP."""
    lag, lead, offset, imbalance_weight = parameters
    time_left, shares_left, imbalance = observations[:, :3].T
    behind, shares_left = shares_left - (time_left - 1 / STEP_COUNT), np.maximum(shares_left, 1e-9)
    taken = np.clip((behind - max(lag, 0)) / shares_left, 0, 1)
    rested = np.clip((behind + lead - taken * shares_left) / np.maximum(shares_left * (1 - taken), 1e-9), 0, 1)
    return np.column_stack([taken, rested, np.clip(offset + imbalance_weight * imbalance, -1, 1)])


def compute_shortfalls(env, parameters, seed):
    """Return the shortfall of each environment's first episode, in basis points."""
    (observations, _), shortfalls, is_running = env.reset(seed=seed), 0, np.ones(env.num_envs, bool)
    while is_running.any():
        observations, rewards, terminated, truncated, _ = env.step(select_actions(parameters, observations))
        shortfalls, is_running = shortfalls - rewards * is_running, is_running & ~(terminated | truncated)
    return shortfalls


rng, env, mean, deviation = np.random.default_rng(0), create_env(state_seed=0), np.zeros(4), np.full(4, 0.4)
for generation in range(generation_count):
    candidates = rng.normal(mean, deviation, (POPULATION, len(mean)))
    costs = [compute_shortfalls(env, candidate, generation * episode_count).mean() for candidate in candidates]
    elite = candidates[np.argsort(costs)[:ELITE_COUNT]]
    mean, deviation = elite.mean(axis=0), (deviation + elite.std(axis=0)) / 2

# Each batch has its own seeds and stored states. Its episodes share those states, so the interval is over batches.
results = []
for batch in range(1, test_count // episode_count + 1):
    env = create_env(state_seed=batch)
    results.append([compute_shortfalls(env, policy, batch * 10**6).mean() for policy in (np.zeros(4), mean)])
twap, learned = np.transpose(results)
low, high = stats.ttest_rel(twap, learned).confidence_interval()
print(f"Shortfall in {test_count} held-out episodes: TWAP {twap.mean():.2f}, learned {learned.mean():.2f} basis points")
print(f"Saving: {twap.mean() - learned.mean():.2f} (95% interval {low:.2f} to {high:.2f}); parameters {mean.round(2)}")
