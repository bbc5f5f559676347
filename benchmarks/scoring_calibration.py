"""How often intervals cover the truth and facts are judged rightly, on generated markets; and what real days pass.

python -m benchmarks.scoring_calibration [TAPE...] [--trials 200]
"""

import argparse

import pulsecheck_core as pc
from tests.validation.processes import CASES, IMPOSTORS, MEMORY_AND_ASYMMETRY
from tests.validation.trials import distance_coverage, impact_coverage, pass_rates

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tapes", nargs="*")
parser.add_argument("--trials", type=int, default=200)
options = parser.parse_args()
trials = options.trials

for path in options.tapes:
    tape = pc.read(path)
    verdicts = [row for row in pc.stylised_facts(tape).to_pylist() if row["scale_s"] is None]
    print(tape, *(f"  {row['fact']}: {row['verdict']}" for row in verdicts), sep="\n")

print("\nShare of days on which a fact passes")
for fact, pair in CASES.items():
    print(f"  {fact}:", *(f"{process.__name__} {pass_rates(process, trials)[fact]:.1%}" for process in pair))
for process in IMPOSTORS:
    print(
        f"  {process.__name__}:", *(f"{fact} {pass_rates(process, trials)[fact]:.1%}" for fact in MEMORY_AND_ASYMMETRY)
    )

print("\nImpact: coverage over all lags, and at the worst")
for events, persistence in (5_000, 0.9), (20_000, 0.9), (20_000, 0.99):
    coverage = impact_coverage(2 * trials, events, persistence)
    print(f"  {events} orders, signs' autocorrelation {persistence}: {coverage.mean():.1%} {coverage.min():.1%}")

print("\nDistances: coverage of the true distance, and of the mean estimate")
for shift in 0, 0.5, 1:
    for (metric, distance), (truth, mean) in distance_coverage(trials, shift).items():
        print(f"  shift {shift} {metric} {distance}: {truth:.1%} {mean:.1%}")
