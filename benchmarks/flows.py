"""Time and memory of flows, as whole `pulsecheck` processes with their own Prefect server and Dask cluster.

    python -m benchmarks.flows night HISTORY [--symbols 50]   one and two workers, and then with nothing to do
    python -m benchmarks.flows sweep [--runs 20000]           the flow's and the scheduler's memory as it goes
    python -m benchmarks.flows trend                          one metric over 250 dates × 500 symbols

A night's symbols are copies of HISTORY under other names, with ten `abm` runs each. The trend's lake is synthetic: one
real scorecard's rows, with noise.
"""

import argparse
import datetime as dt
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq

import pulsecheck_core as pc
from benchmarks.report import set_columns
from pulsecheck_core.lake.layout import Layout
from pulsecheck_core.storage.paths import resolve_path

COMMAND = (sys.executable, "-m", "pulsecheck_cli")
ABM = '[simulators.abm]\nkind = "abm"\nruns = {runs}\n'
TREND = "select date, symbol, l1_mean from summary where metric = 'spread'"
EMPTY_FLOW = """
import flows.server, prefect
with flows.server.prefect_server():
    prefect.flow(lambda: None)()
"""


def time_command(*command):
    start_time = time.perf_counter()
    stdout = subprocess.run(command, check=True, capture_output=True).stdout
    return time.perf_counter() - start_time, stdout


def write_config(directory, name, body, workers=2):
    (path := directory / f"{name}.toml").write_text(f'data = "data"\nlake = "{name}"\nworkers = {workers}\n{body}')
    return path


def measure_night(directory, options):
    history = pc.read(options.history)
    for index in range(options.symbols):
        copy = replace(history, instrument=replace(history.instrument, symbol=f"S{index}"))
        pc.write(copy, directory / f"data/S{index}.parquet")
    time_command(*COMMAND, "run", write_config(directory, "warm", 'symbols = ["S0"]\n' + ABM.format(runs=1)))
    start = min(time_command(sys.executable, "-c", EMPTY_FLOW)[0] for _ in range(3))
    print(f"Prefect's start, with an empty flow: {start:.1f} s")
    seconds = {}
    for workers in (2, 1):
        path = write_config(directory, f"lake{workers}", ABM.format(runs=10), workers)
        seconds[workers], stdout = time_command(*COMMAND, "run", path, "--json")
        busy = json.loads(stdout)["busy_seconds"]
        utilisation = busy / workers / seconds[workers]
        print(
            f"{workers} workers: {seconds[workers]:.1f} s from start to exit, {busy:.1f} s in calls, {utilisation:.0%}"
        )
    print(f"Two are {seconds[1] / seconds[2]:.2f}× as fast as one")
    print(f"Again, with nothing to do: {time_command(*COMMAND, 'run', path)[0]:.1f} s")
    sizes = {file: file.stat().st_size / options.symbols / 1e6 for file in (directory / "lake1").rglob("*.*")}
    tapes = sum(size for file, size in sizes.items() if file.name.startswith("tape-"))
    print(f"A symbol's day takes {sum(sizes.values()) - tapes:.2f} MB, and {tapes:.1f} MB more for its tapes")


def measure_sweep(directory, options):
    """A local cluster's scheduler is in the flow's process."""
    pc.write(pc.synthetic_day(minutes=2), directory / "data/day.parquet")
    body = ABM.format(runs=200) + f"[sweep]\npoints = {options.runs // 200}\nranges = {{ value_size = [50, 500] }}\n"
    start_time, samples = time.perf_counter(), []
    with psutil.Popen([*COMMAND, "sweep", write_config(directory, "lake", body)], stdout=subprocess.DEVNULL) as flow:
        while flow.poll() is None:
            samples.append(flow.memory_info().rss >> 20)
            time.sleep(0.5)
    assert flow.returncode == 0
    print(f"{options.runs:,} runs in {time.perf_counter() - start_time:.0f} s")
    print("Peak MiB in each tenth of that time:", *(part.max() for part in np.array_split(samples, 10)))


def measure_trend(directory, _):
    history, rng = pc.synthetic_day(minutes=40), np.random.default_rng(0)
    summary = pc.score(history, {"abm": pc.simulate("abm", history, runs=2)}).summary
    (layout := Layout(resolve_path(directory))).create()
    (directory / "summary").mkdir()
    table = summary.take(np.tile(np.arange(len(summary)), 500))
    symbols = np.array([f"S{index}" for index in range(500)]).repeat(len(summary))
    for date in np.busday_offset(dt.date(2024, 1, 2), np.arange(250)).tolist():
        noisy = {name: rng.random(len(table)) for name in table.column_names if table[name].type == "double"}
        columns = noisy | {"symbol": symbols, "date": date}
        pq.write_table(set_columns(table, columns), layout.table("summary", date).path, compression="zstd")
    start_time = time.perf_counter()
    row_count = len(pc.Lake(directory).query(TREND))
    print(f"{row_count:,} rows: {time.perf_counter() - start_time:.2f} s in Python")
    print(
        f"pulsecheck query --csv, whole process: {time_command(*COMMAND, 'query', directory, TREND, '--csv')[0]:.2f} s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    studies = {"night": measure_night, "sweep": measure_sweep, "trend": measure_trend}
    parser.add_argument("study", choices=studies)
    parser.add_argument("history", nargs="?")
    parser.add_argument("--symbols", type=int, default=50)
    parser.add_argument("--runs", type=int, default=20_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        studies[options.study](Path(directory), options)


if __name__ == "__main__":
    main()
