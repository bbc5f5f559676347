"""The number of pairs that an impact study needs for a given interval.

    python benchmarks/noise.py MODEL|KIND HISTORY [--runs 200] [--no-mirror]

It runs the published study, and scales each 95% interval of `impact_summary` to a half-width of 2 bps. It uses only
`pc.impact_study`, so with PYTHONPATH set to an earlier checkout it measures that one.
"""

import argparse
import time
from pathlib import Path

from scipy import stats

import pulsecheck_core as pc

HALF_WIDTH_BPS = 2
COLUMNS = ("impact_end_bps", "impact_30min_bps", "shortfall_bps")


def format_noise(row, column):
    """Return the mean, the standard deviation of one pair's estimate, and the pairs needed."""
    deviation = (row[f"{column}_high"] - row[column]) * row["runs"] ** 0.5 / stats.t.ppf(0.975, row["runs"] - 1)
    return f"{row[column]:.1f}, {deviation:.2f}, {max(2, (1.96 * deviation / HALF_WIDTH_BPS) ** 2):.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("history")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-mirror", action="store_true")
    arguments = parser.parse_args()
    history = pc.read(arguments.history)
    model = pc.load_model(arguments.model) if Path(arguments.model).is_dir() else pc.fit(arguments.model, history)
    settings = {"until": "11:30", "step": 600, "seed": arguments.seed} | (
        {"mirror": False} if arguments.no_mirror else {}
    )
    simulators = {model.simulator.kind: model}
    pc.impact_study(history, simulators, runs=1, **settings)  # Compiles.
    start_time = time.process_time()
    summary = pc.impact_study(history, simulators, runs=arguments.runs, **settings)["impact_summary"]
    print(f"{(time.process_time() - start_time) / arguments.runs:.2f} s of CPU a run, for all three values of λ.")
    print(f"Each cell has the mean, one pair's standard deviation, and the pairs needed for ±{HALF_WIDTH_BPS} bps.\n")
    print(f"| λ | {' | '.join(COLUMNS)} |\n|---|---|---|---|")
    for row in summary.to_pylist():
        print(f"| {row['participation']} | {' | '.join(format_noise(row, column) for column in COLUMNS)} |")


if __name__ == "__main__":
    main()
