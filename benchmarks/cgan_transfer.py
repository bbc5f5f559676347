"""`cgan` with little data, and fine-tuned from another model: CPU time, and the realism of ten closed-loop days.

    python -m benchmarks.cgan_transfer DATA

DATA is the directory of PULSECHECK_TEST_DATA. Each model is scored on the day that it was last fitted to.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import pulsecheck_core as pc
from benchmarks.markets import read_market

SMALL_DAY_EVENTS = 7000
BASE_MARKETS = ("ORCL", "ANA", "FARO", "E-mini")


def measure_fit(title, start, history):
    start_time = time.process_time()
    model = pc.fit(start, history)
    seconds = time.process_time() - start_time
    scorecard = pc.score(history, {"cgan": pc.simulate(model, history, runs=10)}, parts=("floors", "classifier"))
    (row,) = scorecard.overview.to_pylist()
    print(f"| {title} | {seconds:.0f} | {row['l1_mean'] / row['l1_floor']:.2f} | {row['classifier_auc']:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    read_day = partial(read_market, parser.parse_args().data)
    first_day = pc.fit("cgan", read_day("ANA"))  # It also compiles the kernels.
    print("| fit | CPU seconds | mean L1, in floors | AUC |\n|---|---|---|---|")
    for name in ("ANA", "FARO"):
        measure_fit(f"{name}, {SMALL_DAY_EVENTS:,} events", "cgan", read_day(name).take(slice(SMALL_DAY_EVENTS)))
    measure_fit("ANA's second day", "cgan", read_day("ANA, second day"))
    measure_fit("the same, from the first day's model", first_day, read_day("ANA, second day"))
    base = pc.fit("cgan", list(map(read_day, BASE_MARKETS)))
    for name in ("GOOG", "CSCO"):
        measure_fit(f"{name}, from a model of {', '.join(BASE_MARKETS)}", base, read_day(name))


if __name__ == "__main__":
    main()
