"""The verdict's error rates: how often it faults what is real, and how often it passes a fake.

    python -m benchmarks.verdict DATA [--model DIR] [--pairs 10] [--suites size days power]

DATA is the directory of PULSECHECK_TEST_DATA. `--model` is a `cgan` fitted to its GOOG day.
"""

import argparse
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import permutations, product
from pathlib import Path

import pulsecheck_core as pc
from benchmarks.markets import MARKETS, read_market
from tests.validation.disguises import scale_sizes
from tests.validation.fakes import FAKES

DAY_FAKES = {
    name: FAKES[name]
    for name in FAKES
    if name.startswith(("sizes", "prices", "forced", "shuffled", "reversed", "first hour"))
} | {"sizes × 1.5": scale_sizes}
"""A real day that is only shifted or mirrored is still a plausible day."""
MIXES = ("basic", "full")
SYNTHETIC_MARKETS = {
    "40 minutes": {"minutes": 40},
    "2 hours, large tick": {"minutes": 120, "large_tick": True},
    "15 minutes": {"minutes": 15},
    "a day": {},
}


def iterate_size_cases(options):
    """Yield pairs of independent runs of one simulator. No run is in two pairs."""

    def simulate(model, history, seed):
        return pc.simulate(model, history, seed=seed)[0]

    sources = {
        f"synthetic, {name}": lambda seed, settings=settings: pc.synthetic_day(seed=seed, **settings)
        for name, settings in SYNTHETIC_MARKETS.items()
    }
    sources["synthetic, book-only"] = lambda seed: replace(pc.synthetic_day(seed=seed, minutes=120), events=None)
    for name, mix in product(MARKETS, MIXES):
        history = read_market(options.data, name)
        sources[f"abm ({mix}), {name}"] = partial(simulate, pc.fit("abm", history, mix=mix), history)
    if options.model:
        sources["cgan, GOOG"] = partial(simulate, pc.load_model(options.model), read_market(options.data, "GOOG"))
    for index in range(options.first_pair, options.first_pair + options.pairs):
        for name, create_run in sources.items():
            first, second = create_run(2 * index), create_run(2 * index + 1)
            yield name, pc.score(first, {"run": second})


def iterate_day_cases(options):
    """Yield each AMZN day against each other day, and against fakes of its neighbour, with the rest as `others`."""
    days = [pc.read(path, venue="XNAS") for path in sorted((options.data / "amzn-days").glob("*.parquet"))]
    for index, other_index in permutations(range(len(days)), 2):
        history, day = days[index], days[other_index]
        runs = {"a neighbouring day" if abs(index - other_index) == 1 else "any other day": day}
        if other_index == abs(index - 1):
            runs |= {fake: partial(create_fake, day) for fake, create_fake in DAY_FAKES.items()}
        yield "AMZN", pc.score(history, runs, others=[one for one in days if one is not history and one is not day])


def iterate_power_cases(options):
    """Yield each order-level day against each fake of it, and against the built-in simulators."""
    for name in MARKETS:
        history = read_market(options.data, name)
        runs = {fake: partial(create_fake, history) for fake, create_fake in FAKES.items()}
        runs |= {f"abm ({mix})": partial(pc.simulate, "abm", history, mix=mix) for mix in MIXES}
        if name == "GOOG" and options.model:
            runs["cgan"] = partial(pc.simulate, pc.load_model(options.model), history)
        for fake, create_runs in runs.items():
            yield name, pc.score(history, {fake: create_runs()})


SUITES = {"size": iterate_size_cases, "days": iterate_day_cases, "power": iterate_power_cases}


def print_verdicts(cases, *, by_simulator):
    counts = {}
    for name, card in cases:
        for row in card.overview.to_pylist():
            for key in (row["simulator"] if by_simulator else name, "all"):
                counts.setdefault(key, Counter())[row["verdict"]] += 1
    for key in sorted(counts, key=lambda key: key == "all"):
        print(f"  {key}:", ", ".join(f"{count} {verdict}" for verdict, count in counts[key].most_common()), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--pairs", type=int, default=10, help="for each simulator and market")
    parser.add_argument("--first-pair", type=int, default=200, help="the constants were chosen on pairs below 200")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    arguments = parser.parse_args()
    for suite in arguments.suites:
        print(suite)
        print_verdicts(SUITES[suite](arguments), by_simulator=suite != "size")
