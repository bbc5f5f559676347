"""How like one real day each simulator is, in-sample, over ten closed-loop days.

    python benchmarks/realism.py HISTORY [--models DIR]

Models are kept in, and reused from, `--models`.
"""

import argparse
import time
from pathlib import Path

import pulsecheck_core as pc

RUNS = 10
SIMULATORS = {
    "replay": ("replay", {}),
    "abm, basic": ("abm", {}),
    "abm, full": ("abm", {"mix": "full"}),
    "cgan-paper": ("cgan-paper", {}),
    "cgan": ("cgan", {}),
}
COLUMNS = {
    "l1_mean": "mean L1",
    "wasserstein_mean": "mean Wasserstein",
    "pooled_impact_gap": "pooled impact gap",
    "volatility_ratio": "volatility",
    "event_rate_ratio": "event rate",
    "traded_volume_ratio": "volume",
}


def load_or_fit_model(options, name, kind, history, **settings):
    if options.models and (options.models / name / "model.json").exists():
        return pc.load_model(options.models / name)
    start_time = time.perf_counter()
    model = pc.fit(kind, history, out=options.models and options.models / name, **settings)
    print(f"{name} was fitted in {time.perf_counter() - start_time:.0f} s")
    return model


def print_overview(scorecard):
    print("| simulator | failed runs | " + " | ".join(COLUMNS.values()) + " | facts agree |\n" + "|---" * 9 + "|")
    for row in scorecard.overview.to_pylist():
        figures = ("" if row[column] is None else f"{row[column]:.3f}" for column in COLUMNS)
        agreement = "" if row["facts_agreement"] is None else f"{row['facts_agreement']:.0%}"
        print(f"| {row['simulator']} | {row['failed']} | {' | '.join(figures)} | {agreement} |")
    print("Floors:", {column: row[column] for column in ("l1_floor", "wasserstein_floor", "impact_floor")})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("history")
    parser.add_argument("--models", type=Path)
    options = parser.parse_args()
    history = pc.read(options.history)
    models = {
        name: load_or_fit_model(options, name, kind, history, **settings)
        for name, (kind, settings) in SIMULATORS.items()
    }
    print_overview(pc.score(history, {name: pc.simulate(model, history, runs=RUNS) for name, model in models.items()}))


if __name__ == "__main__":
    main()
