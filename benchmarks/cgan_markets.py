"""`cgan` on every real market: one fit for each training seed, and ten closed-loop days of each fit.

    python -m benchmarks.cgan_markets DATA OUT [--seeds 0 1 2] [--markets GOOG ...] [--adversarial WEIGHT]

DATA is the directory of PULSECHECK_TEST_DATA. OUT keeps each model and its figures, and what it holds is not computed
again, so several processes can share the work. Each cell is the range over the seeds.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import pulsecheck_core as pc
from benchmarks.markets import read_market
from pulsecheck_core.market_data.clock import MINUTE
from pulsecheck_core.market_data.quotes import Quotes

RUN_COUNT = 10
MARKETS = ("GOOG", "FARO", "ANA", "CSCO", "ORCL", "E-mini")
LATER_DAYS = {"ANA": "ANA, second day"}
PARTS = ("floors", "vitals", "impact", "dynamics", "classifier", "copies")
COLUMNS = {
    "seconds": ("fit, s", 0),
    "l1_mean": ("mean L1", 3),
    "floors": ("in noise floors", 2),
    "volatility_ratio": ("volatility", 2),
    "event_rate_ratio": ("event rate", 2),
    "traded_volume_ratio": ("volume", 2),
    "classifier_auc": ("AUC", 2),
    "impact_floors": ("pooled impact gap, in floors", 2),
    "correlation": ("returns' correlation", 2),
}


def compute_return_correlation(history, runs):
    minutes = np.arange(max(tape.time[0] for tape in (history, *runs)) + MINUTE, runs[0].time[-1], MINUTE)
    return np.corrcoef([np.diff(Quotes.from_tape(tape).mid(minutes)) for tape in (history, *runs)])[0, 1:].mean()


def list_dynamics_misses(scorecard):
    """Return the sign memories, bursts and markouts whose mean over runs is outside history's interval."""
    rows = [row for row in scorecard.dynamics.to_pylist() if row["measure"] in ("sign_memory", "bursts", "markout")]
    misses = []
    for real in (row for row in rows if row["simulator"] != "cgan" and row["low"] is not None):
        key = "cgan", real["measure"], real["scale"]
        mean = np.mean([row["value"] for row in rows if (row["simulator"], row["measure"], row["scale"]) == key])
        if not real["low"] <= mean <= real["high"]:
            misses.append(f"{key[1]} {key[2]:g}: {mean:.3g}, not {real['low']:.3g} to {real['high']:.3g}")
    return misses


def measure_market(data, name, directory, settings):
    history = read_market(data, name)
    model = pc.fit("cgan", history, out=directory, **settings)
    runs = pc.simulate(model, history, runs=RUN_COUNT, seed=settings["seed"])
    scorecard = pc.score(history, {"cgan": runs}, parts=PARTS)
    (row,) = scorecard.overview.to_pylist()
    row |= {key: model.facts["training"][key] for key in ("seconds", "steps", "converged")}
    row["floors"], row["impact_floors"] = (
        row["l1_mean"] / row["l1_floor"],
        row["pooled_impact_gap"] / row["impact_floor"],
    )
    row["correlation"] = compute_return_correlation(history, [run for run in runs if isinstance(run, pc.Tape)])
    row["misses"] = list_dynamics_misses(scorecard)
    if name in LATER_DAYS:
        later = read_market(data, LATER_DAYS[name])
        compared = {"cgan": pc.simulate(model, later, runs=RUN_COUNT, seed=settings["seed"]), "earlier day": history}
        row["later_day"] = pc.score(later, compared, parts=()).overview["l1_mean"].to_pylist()
    return row


def format_range(values, digits):
    return " to ".join(dict.fromkeys(f"{value:.{digits}f}" for value in (min(values), max(values))))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--markets", nargs="+", choices=MARKETS, default=MARKETS)
    parser.add_argument("--adversarial", type=float)
    options = parser.parse_args()
    settings = {} if options.adversarial is None else {"adversarial": options.adversarial}
    print(
        "| market | " + " | ".join(title for title, _ in COLUMNS.values()) + " |\n" + "|---" * (1 + len(COLUMNS)) + "|"
    )
    notes = []
    for name in options.markets:
        rows = []
        for seed in options.seeds:
            directory = options.out / "-".join(map(str, (name, seed, *settings.values())))
            if not (path := directory / "figures.json").exists():
                path.write_text(json.dumps(measure_market(options.data, name, directory, settings | {"seed": seed})))
            rows.append(row := json.loads(path.read_text()))
            keys = ("failed", "copies", "converged", "steps", "verdict", "later_day", "misses")
            notes.append(f"{name}, seed {seed}: " + ", ".join(f"{key} {row[key]}" for key in keys if key in row))
        cells = (format_range([row[key] for row in rows], digits) for key, (_, digits) in COLUMNS.items())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
