"""Preloaded by a worker that has the resource GPU and no device: its batches go through the CPU launcher."""

import json
import os
from pathlib import Path

from pulsecheck_core.exchange.batch import launch_on_cpu, run_markets
from pulsecheck_core.pipeline import gpu_runs
from tests.servers import wait_until

DIRECTORY = Path(os.environ["GPU_STAND_IN_DIRECTORY"])


def run_on_stand_in(markets, run_count, device, cuda_batch):
    """Record each batch's runs. The files `broken` and `paused` make it fail, or wait after its first 8 runs."""
    if (DIRECTORY / "broken").exists():
        raise OSError("out of device memory")
    markets = list(markets)
    with (DIRECTORY / "batches.jsonl").open("a") as file:
        print(json.dumps([[market.instrument.symbol, str(market.date)] for _, market in markets]), file=file)
    for index, result in enumerate(run_markets(markets, [launch_on_cpu], 2)):
        if index == 8:
            wait_until(lambda: not (DIRECTORY / "paused").exists())
        yield result


gpu_runs.run_on_device = run_on_stand_in
