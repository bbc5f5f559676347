"""Book events a second: `abm` beside ABIDES's RMSC-4 configuration, on one core, in CPU time.

    python benchmarks/abm.py HISTORY... [--abides CHECKOUT --python ITS_INTERPRETER]

A book event is a row of the record: an add, a cancel or an execution. Both sides time the set-up of the agents and
one whole day, with ten levels recorded (or as many as HISTORY has). ABIDES counts events at every depth, and has its
agents' own logs turned off; `abm` counts only those within the levels recorded. Its calibration is timed apart.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import pulsecheck_core as pc

ABIDES_SCRIPT = """
import time
from abides_core import abides
from abides_markets.configs import rmsc04

start = time.process_time()
config = rmsc04.build_config(
    seed=0, end_time="16:00:00", log_orders=False, exchange_log_orders=False, stdout_log_level="ERROR"
)
book = abides.run(config)["agents"][0].order_books["ABM"]
print(len(book.history), time.process_time() - start)
"""


def measure_abides(checkout, python):
    paths = os.pathsep.join(str(checkout.resolve() / part) for part in ("abides-core", "abides-markets"))
    environment = os.environ | {"PYTHONPATH": paths, "PYTHONDONTWRITEBYTECODE": "1", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as directory:
        output = subprocess.check_output(
            [python.absolute(), "-c", ABIDES_SCRIPT], cwd=directory, env=environment, text=True
        )
    event_count, seconds = output.split()[-2:]
    return int(event_count), float(seconds)


def time_call(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", nargs="+")
    parser.add_argument("--abides", type=Path, help="A checkout of jpmorganchase/abides-jpmc-public.")
    parser.add_argument("--python", type=Path, help="An interpreter that has its dependencies.")
    arguments = parser.parse_args()
    if bool(arguments.abides) != bool(arguments.python):
        parser.error("give both --abides and --python, or neither")
    print(
        "| simulator | levels | events | seconds | events a second | times ABIDES | calibration, s |\n"
        + "|---" * 7
        + "|"
    )
    abides_rate = None
    if arguments.abides:
        event_count, seconds = measure_abides(arguments.abides, arguments.python)
        abides_rate = event_count / seconds
        print(f"| ABIDES RMSC-4 | 10 | {event_count:,} | {seconds:.1f} | {abides_rate:,.0f} | 1 | |")
    pc.synthetic_day(minutes=1)  # Compiles.
    for history in map(pc.read, arguments.history):
        for mix in ("basic", "full"):
            model, fit_seconds = time_call(pc.fit, "abm", history, mix=mix)
            runs = [time_call(pc.simulate, model, history, seed=seed) for seed in range(5)]
            event_count = statistics.median(len(tapes[0]) for tapes, _ in runs)
            seconds = statistics.median(seconds for _, seconds in runs)
            ratio = f"{event_count / seconds / abides_rate:.0f}" if abides_rate else ""
            print(
                f"| abm {mix}, {history.label} | {min(10, history.depth)} | {event_count:,} | {seconds:.3f} "
                f"| {event_count / seconds:,.0f} | {ratio} | {fit_seconds:.2f} |"
            )


if __name__ == "__main__":
    main()
