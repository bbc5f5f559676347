"""The effect of each intervention under each simulator, against the same seeds without it.

python benchmarks/scenarios.py HISTORY [MODEL ...] [--runs N]

`replay` and `abm` are fitted to HISTORY, which must cover 09:30 to 11:30. Each MODEL is a fitted CGAN's directory.
"""

import argparse
from dataclasses import replace

import numpy as np

import pulsecheck_core as pc
from pulsecheck_core.market_data.clock import SECOND
from pulsecheck_core.simulators.registry import compute_run_seeds

START, END, LATER = 10.5 * 3600, 11 * 3600, 11.5 * 3600


def get_rows(tape, times):
    """Return the index of the last two-sided row at each of `times`, in seconds."""
    quoted = np.flatnonzero(tape.compute_quoted_mask())
    return quoted[np.searchsorted(tape.time[quoted], np.multiply(times, SECOND), "right") - 1]


def get_mids(tape, times):
    return tape.prices[:, 0, get_rows(tape, times)].mean(axis=0)


def count_events(tape):
    return np.diff(np.searchsorted(tape.time, [START * SECOND, END * SECOND])).item()


def compute_variance(tape):
    return np.mean(np.diff(get_mids(tape, np.arange(START, END + 1, 60))) ** 2)


def compute_depth(tape):
    return tape.sizes[:, :, get_rows(tape, np.arange(START + 1, END))].sum(axis=(0, 1)).mean()


def describe_ratio(measure, power=1):
    return lambda pairs: f"{np.divide(*np.sum([list(map(measure, pair)) for pair in pairs], axis=0)) ** power:.2f}×"


def describe_moves(*times):
    def describe(pairs):
        moves = np.mean([get_mids(run, times) / get_mids(baseline, times) - 1 for run, baseline in pairs], axis=0)
        return ", ".join(f"{100 * move:.2f}%" for move in moves)

    return describe


WINDOW = {"start": START, "end": END}
CASES = {
    "activity 2: events": (pc.Regime(**WINDOW, activity=2), describe_ratio(count_events)),
    "volatility 2: one-minute returns": (pc.Regime(**WINDOW, volatility=2), describe_ratio(compute_variance, 0.5)),
    "depth 0.5: visible size": (pc.Regime(**WINDOW, depth=0.5), describe_ratio(compute_depth)),
    "withdrawal of 0.8: visible size": (pc.Withdrawal(**WINDOW), describe_ratio(compute_depth)),
    "crash of 3% in a minute: mid at its end, 30 minutes later": (
        pc.FlashCrash(start=END - 60, end=END),
        describe_moves(END - 0.99, LATER),
    ),
    "sale of 5% of the volume: mid at its end, 30 minutes later": (
        pc.LargeOrder(**WINDOW, volume_fraction=0.05),
        describe_moves(END - 0.99, LATER),
    ),
    "halt of 5 minutes before: events": (pc.Halt(start=START - 300, end=START - 1), describe_ratio(count_events)),
}


def simulate_until_later(model, history, seed):
    market = model.open_market(history, seed)
    try:
        market.run(round(LATER * SECOND))
    except pc.RunError:
        return None
    return market.build_tape()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history")
    parser.add_argument("models", nargs="*")
    parser.add_argument("--runs", type=int, default=10)
    arguments = parser.parse_args()
    history = pc.read(arguments.history)
    for model in (pc.fit("replay", history), pc.fit("abm", history), *map(pc.load_model, arguments.models)):
        seeds = compute_run_seeds(model, history, 1 if model.simulator.kind == "replay" else arguments.runs, 0)
        baselines = [simulate_until_later(model, history, seed) for seed in seeds]
        for name, (intervention, describe) in CASES.items():
            runs = (simulate_until_later(replace(model, scenario=(intervention,)), history, seed) for seed in seeds)
            pairs = [pair for pair in zip(runs, baselines, strict=True) if None not in pair]
            effect = describe(pairs) if pairs else "none"
            print(f"{model.simulator.kind:<11}{name:<60}{effect:<20}{len(seeds) - len(pairs)} failed", flush=True)


if __name__ == "__main__":
    main()
