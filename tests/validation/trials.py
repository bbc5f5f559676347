"""Repeated trials on generated markets, which the tests run briefly and a benchmark at length."""

from collections import Counter
from functools import cache

import numpy as np
from scipy.stats import norm

import pulsecheck_core as pc
from tests.validation import processes


@cache
def pass_rates(process, seeds):
    """The share of days on which each fact passes overall."""
    passes = Counter()
    for seed in range(seeds):
        for row in pc.stylised_facts(process(np.random.default_rng(seed))).to_pylist():
            passes[row["fact"]] += row["scale_s"] is None and row["verdict"] == "pass"
    return {fact: count / seeds for fact, count in passes.items()}


def impact_coverage(trials, events, persistence=0.9):
    """The share of intervals that hold the true response, by lag."""
    covered = []
    for seed in range(trials):
        tape, truth = processes.propagator(np.random.default_rng(seed), events, persistence)
        rows = [row for row in pc.score(tape, {}, parts=["impact"]).impact.to_pylist() if row["event"] == "MO_1"]
        covered.append([row["low"] <= value <= row["high"] for row, value in zip(rows, truth, strict=True)])
    return np.mean(covered, axis=0)


def distance_coverage(trials, shift, count=processes.DAY):
    """By metric and distance, the share of intervals that hold the true distance, and the mean estimate."""
    rows = []
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        history, run = processes.sticky_book(rng, 0, count), processes.sticky_book(rng, shift, count)
        rows += pc.score(history, {"run": run}, parts=["intervals"]).distances.to_pylist()
    # Two normal laws, `shift` deviations apart. The spread's are rounded to half a deviation.
    grid = np.arange(-20.5, 21) / 2
    truth = {
        ("spread", "l1"): np.abs(np.diff(norm.cdf(grid) - norm.cdf(grid - shift))).sum() / 2,
        ("spread", "wasserstein"): shift / np.sqrt(1 + 1 / 48),
        ("ask_volume_touch", "l1"): 2 * norm.cdf(shift / 2) - 1,
        ("ask_volume_touch", "wasserstein"): shift,
    }
    found = {}
    for (metric, distance), value in truth.items():
        own = [row for row in rows if row["metric"] == metric]
        estimate, low, high = (np.array([row[distance + end] for row in own]) for end in ("", "_low", "_high"))
        found[metric, distance] = tuple(np.mean((low <= x) & (x <= high)) for x in (value, estimate.mean()))
    return found
