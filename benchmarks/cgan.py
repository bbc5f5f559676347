"""Events a second that a trained CGAN simulates, from the call until the last tape is in memory.

    python benchmarks/cgan.py MODEL HISTORY [--baseline CHECKOUT]
    python benchmarks/cgan.py MODEL HISTORY --cuda RUN_COUNT... [--models COUNT]

On the CPU, each figure is the median of `--repeats` wall times, once compiled. With `--baseline`, the checkout of
another release alternates with this one, in a separate process. With `--cuda`, tapes are dropped as they arrive, and
the same runs are spread over `--models` copies of the model, as a night's symbols would be.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pulsecheck_core as pc

RUN_COUNT = 16
_SERVE = """
import sys, time, pulsecheck_core as pc
model, history = pc.load_model(sys.argv[1]), pc.read(sys.argv[2])
for line in sys.stdin:
    start = time.perf_counter()
    row_count = sum(map(len, pc.simulate(model, history, runs=int(line), device="cpu")))
    print(row_count / (time.perf_counter() - start), flush=True)
"""


def start_simulator(checkout, options, thread_count):
    """Return a function that measures the event rate of `run_count` runs, in a process that imports `checkout`."""
    paths = [Path(options.model).resolve(), Path(options.history).resolve()]
    process = subprocess.Popen(
        [sys.executable, "-c", _SERVE, *paths],
        cwd=checkout,
        env=os.environ | {"NUMBA_NUM_THREADS": str(thread_count)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )

    def measure_rate(run_count):
        print(run_count, file=process.stdin, flush=True)
        return float(process.stdout.readline())

    measure_rate(1)
    return measure_rate


def measure_cpu(options):
    root, core_count = Path(__file__).parent.parent, len(os.sched_getaffinity(0))
    one_core = start_simulator(root, options, 1)
    cases = {
        "one run, one core": (one_core, 1),
        f"{RUN_COUNT} runs, one core": (one_core, RUN_COUNT),
        f"{8 * core_count} runs, {core_count} cores": (start_simulator(root, options, core_count), 8 * core_count),
    }
    if options.baseline:
        cases[f"baseline, {RUN_COUNT} runs, one core"] = start_simulator(options.baseline, options, 1), RUN_COUNT
    rates = [[measure_rate(count) for measure_rate, count in cases.values()] for _ in range(options.repeats)]
    for name, values in zip(cases, zip(*rates, strict=True), strict=True):
        print(f"{name}: {statistics.median(values):,.0f} events a second ({min(values):,.0f} to {max(values):,.0f})")


def measure_cuda(options):
    from pulsecheck_core.exchange.devices import run_on_device
    from pulsecheck_core.parallel import map_in_threads

    model, history = pc.load_model(options.model), pc.read(options.history)
    simulator = model.simulator.model_copy(update={"device": "cuda"})
    copies = [replace(model) for _ in range(options.models)]
    list(simulator.simulate(model, history, [0]))

    def count_rows(result):
        return 0 if isinstance(result, pc.RunError) else len(result)

    for run_count in options.cuda:
        start = time.perf_counter()
        if options.models == 1:
            row_count = sum(count_rows(result) for _, result in simulator.simulate(model, history, range(run_count)))
        else:
            markets = ((s, simulator.open(copies[s * len(copies) // run_count], None, s)) for s in range(run_count))
            results = run_on_device(markets, run_count, "cuda", simulator.cuda_batch)
            recordings = (result for _, result in results if not isinstance(result, pc.RunError))
            row_count = sum(map_in_threads(lambda recording: len(recording.pop_tape()), recordings))
        seconds = time.perf_counter() - start
        print(
            f"{run_count:,} runs, {options.models} models: {row_count / seconds:,.0f} events a second, {seconds:.1f} s"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("history")
    parser.add_argument("--baseline")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--cuda", type=int, nargs="+")
    parser.add_argument("--models", type=int, default=1)
    options = parser.parse_args()
    (measure_cuda if options.cuda else measure_cpu)(options)


if __name__ == "__main__":
    main()
