"""Run time of the published impact study after training, of a comparison, and the overhead of a Python strategy.

    python benchmarks/impact.py MODEL HISTORY

MODEL is the directory of a trained `cgan`, and HISTORY the one file of its day. The study is timed end to end:
`pulsecheck impact` from start to exit, in wall time, into a new lake, with two workers. The days are timed in CPU time.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pulsecheck_core as pc

CONFIG = """
data = "data"
lake = "lake"
workers = 2

[simulators.replay]
kind = "replay"

[simulators.cgan]
kind = "cgan"
model = {model}
"""


class QuoteObserver(pc.Strategy):
    """Reads the quotes and its position every second. It sends nothing, so the market's own work is the same."""

    def on_start(self, desk):
        self.average = 0
        desk.wake_every(1)

    def on_wake(self, desk):
        if (mid := desk.mid) is not None and desk.position == 0:
            self.average += (mid - self.average) / 60


def time_day(strategy, model, history, seed):
    start_time = time.process_time()
    pc.simulate(model, history, seed=seed) if strategy is None else pc.backtest(strategy, model, history, seed=seed)
    return time.process_time() - start_time


def time_study(model, history):
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "data").mkdir()
        (directory / "data" / history.name).symlink_to(history.resolve())
        (directory / "study.toml").write_text(CONFIG.format(model=json.dumps(str(model.resolve()))))
        start_time = time.perf_counter()
        command = [sys.executable, "-m", "pulsecheck_cli", "impact", directory / "study.toml"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start_time


def time_comparison(history, path):
    """Return the wall seconds of one comparison from Python, and of the same command from start to exit."""
    order = {"target": 20_000, "start": "10:30", "end": "11:00"}
    options = [f"--{name}={value}" for name, value in order.items()]
    start_time = time.perf_counter()
    pc.compare_strategies(["twap", "pov"], ["replay", "abm"], history, **order)
    middle_time = time.perf_counter()
    command = [sys.executable, "-m", "pulsecheck_cli", "backtest", path, "twap", "pov", *options]
    subprocess.run(command, check=True, capture_output=True)
    return middle_time - start_time, time.perf_counter() - middle_time


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("history", type=Path)
    parser.add_argument("--no-study", action="store_true")
    arguments = parser.parse_args()
    model, history = pc.load_model(arguments.model), pc.read(arguments.history)
    pc.impact_study(history, {"replay": "replay", "cgan": model}, runs=1)  # Compiles.
    strategies = {"no strategy": None, "a watcher": QuoteObserver(), "the market maker": pc.MarketMaker()}
    times = [[time_day(strategy, model, history, seed) for strategy in strategies.values()] for seed in range(7)]
    print("| a day with, woken every second | seconds | slower by |\n|---|---|---|")
    for index, name in enumerate(strategies):
        seconds = statistics.median(day[index] for day in times)
        print(f"| {name} | {seconds:.2f} | {statistics.median(day[index] / day[0] - 1 for day in times):.0%} |")
    _, seconds = (time_comparison(history, arguments.history) for _ in range(2))  # The first compiles.
    print("\nTwo strategies, replay and abm, 20 runs: {:.1f} s from Python, {:.1f} s as a command".format(*seconds))
    if not arguments.no_study:
        print(f"\nThe published study, replay and cgan: {time_study(arguments.model, arguments.history):.0f} s")


if __name__ == "__main__":
    main()
