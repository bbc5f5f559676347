"""Every feature through every interface, on a small and a large day, in seconds of wall time.

    python -m benchmarks.interfaces HISTORY MODEL

The small day is 30 synthetic minutes, and the large one HISTORY. MODEL is a `cgan` trained on that. Python is timed on
its second call. Commands and flows are whole processes; "first" has an empty cache of compiled code.
"""

import argparse
import json
import os
import shlex
import shutil
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import pulsecheck_core as pc
from benchmarks.flows import COMMAND, time_command

STUDY = {"start": "09:40", "end": "09:50", "runs": 5}
IMPACT = "[impact]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in STUDY.items())


def build_features(day, runs, model):
    """Return each feature's Python call, command line and flow (command and config), by feature name."""
    abm, cgan = "kind = 'abm'\nruns = 4\n", "kind = 'cgan'\nruns = 4\n"
    return {
        "read LOBSTER, write Parquet": (lambda: pc.write(pc.read("csv"), "own.parquet"), "convert csv out.parquet"),
        "inspect": (lambda: pc.inspect("day.parquet"), "inspect day.parquet"),
        "score 4 runs, with the page": (
            lambda: pc.page(pc.score(day, {"runs": runs})).html(),
            "score day.parquet runs --out out",
            ("run", "kind = 'files'\npath = 'runs/*.parquet'\n"),
        ),
        "fit `abm`, 4 runs": (
            lambda: pc.simulate("abm", day, runs=4),
            "simulate abm day.parquet --runs 4 --out out",
            ("run", abm),
        ),
        "4 runs of `cgan`": (
            lambda: pc.simulate(model, day, runs=4),
            "simulate model day.parquet --runs 4 --out out",
            ("run", cgan + "model = 'model'\n"),
        ),
        "train `cgan`, 200 steps": (
            lambda: pc.fit("cgan", day, steps=200),
            "fit cgan day.parquet --set steps=200 --out out",
            ("run", "kind = 'cgan'\nruns = 1\nsteps = 200\n"),
        ),
        "impact study, `abm`, 5 runs": (
            lambda: pc.impact_study(day, {"a": "abm"}, **STUDY),
            None,
            ("impact", abm + IMPACT),
        ),
        "sweep, 4 points × 4 runs": (
            None,
            None,
            ("sweep", abm + "[sweep]\ngrid = { value_size = [50, 99, 150, 200] }"),
        ),
    }


def time_command_line(line):
    shutil.rmtree("out", ignore_errors=True)
    return time_command(*COMMAND, *shlex.split(line))[0]


def measure_feature(call, line, flow=None, *, first):
    seconds = [None] * 4
    if call:
        call()
        start_time = time.perf_counter()
        call()
        seconds[0] = time.perf_counter() - start_time
    if line and first:
        with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
            seconds[3] = time_command_line(line)
    if line:
        seconds[1] = time_command_line(line)
    if flow:
        Path("job.toml").write_text(f"data = 'day.parquet'\nlake = 'out'\n[simulators.a]\n{flow[1]}")
        seconds[2] = time_command_line(f"{flow[0]} job.toml")
    return seconds[: 3 + first]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("history")
    parser.add_argument("model")
    options = parser.parse_args()
    small = pc.synthetic_day(minutes=30)
    days = [(pc.read(options.history), pc.load_model(options.model)), (small, pc.fit("cgan", small, steps=200))]
    table = {}
    for day, model in days:
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            runs = pc.simulate("abm", day, runs=4)
            for tape, path in [
                (day, "day.parquet"),
                (day, "csv"),
                *((r, f"runs/{n}.parquet") for n, r in enumerate(runs)),
            ]:
                pc.write(tape, path)
            pc.save_model(model, "model")
            for name, interfaces in build_features(day, runs, model).items():
                table.setdefault(name, []).append(measure_feature(*interfaces, first=day is small))
    print("| small / large | Python | command | flow | first command, small |\n" + "|---" * 5 + "|")
    for name, (large, (*small, first)) in table.items():
        cells = [
            "" if small_seconds is None else f"{small_seconds:.2g} / {large_seconds:.2g}"
            for small_seconds, large_seconds in zip(small, large, strict=True)
        ]
        print(f"| {name} | {' | '.join(cells)} | {'' if first is None else f'{first:.2g}'} |")


if __name__ == "__main__":
    main()
