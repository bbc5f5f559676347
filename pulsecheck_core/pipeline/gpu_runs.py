"""The workers' side of GPU jobs: finding the runs that are missing, and simulating a batch of them."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pulsecheck_core.alignment.footings import Footing
from pulsecheck_core.errors import InputError, RunError
from pulsecheck_core.exchange.batch import Recording
from pulsecheck_core.exchange.devices import run_on_device
from pulsecheck_core.exchange.log import serialise_log
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.parallel import limit_threads, map_in_threads
from pulsecheck_core.pipeline.calls import RESTART_TIMEOUT
from pulsecheck_core.pipeline.plans import ScoringSpec
from pulsecheck_core.pipeline.simulation import Simulation
from pulsecheck_core.pipeline.store import LakeStore
from pulsecheck_core.simulators.base import Workload, require_interactive

RunId = tuple[int, int]
"""The index of a request, and the number of one of its runs."""
RunResult = tuple[int, int, str | None]
"""The same, and why the run failed, if it did."""

_HOST_THREADS = 8  # For reading history and storing logs, which would otherwise keep the GPU waiting.
_RUNS_PER_READ = 64


@dataclass(frozen=True)
class GpuRequest:
    """Runs of one simulation that have still to be simulated."""

    simulation: Simulation
    numbers: Sequence[int]
    workload: Workload


def create_request(
    store: LakeStore, spec: ScoringSpec, runs: Simulation, numbers: Sequence[int], footing: Footing | None
) -> GpuRequest | None:
    """Return a request for those of `numbers` that have no log, and no tape or, given a `footing`, no score."""
    missing = [
        run
        for run in numbers
        if not store.contains(spec.get_score_unit(runs, run, footing) if footing else runs.get_tape_unit(run))
        and not store.contains(runs.get_log_unit(run))
    ]
    if not missing or runs.scenario:  # A scenario's actions are Python calls, which a batch cannot make.
        return None
    model = runs.load_model(store)
    workload = model.simulator.estimate_workload(model)
    return workload and GpuRequest(runs, missing, workload)


def simulate_requests(
    store: LakeStore, requests: Sequence[GpuRequest], cuda_batch: int, send: Callable[[RunResult], None]
) -> list[RunResult]:
    """Simulate all runs of `requests` on the GPU. As each ends, store its log and `send` its result.

    Runs that cannot be opened get no result, and fail for the same reason on a CPU worker.
    """

    def open_markets(run_ids: Sequence[RunId]) -> list[tuple[RunId, Market]]:
        simulation = requests[run_ids[0][0]].simulation
        try:
            model, history = simulation.load_model(store), simulation.history.load_history(store)
            simulator = require_interactive(model.simulator)
            return [(run_id, simulator.open(model, history, simulation.get_seed(run_id[1]))) for run_id in run_ids]
        except InputError:
            return []

    def store_log(ended: tuple[RunId, Recording | RunError]) -> RunResult:
        (request_index, run), result = ended
        if isinstance(result, RunError):
            return request_index, run, str(result)
        unit = requests[request_index].simulation.get_log_unit(run)
        store.layout.write(store.layout.units / unit, serialise_log(result.pop_log()))
        return request_index, run, None

    run_ids = [(index, run) for index, request in enumerate(requests) for run in request.numbers]
    reads = (
        chunk
        for _, same_day in itertools.groupby(run_ids, lambda run_id: requests[run_id[0]].simulation)
        for chunk in itertools.batched(same_day, _RUNS_PER_READ)
    )
    results = []
    with limit_threads(_HOST_THREADS):
        markets = itertools.chain.from_iterable(map_in_threads(open_markets, reads))
        for result in map_in_threads(store_log, run_on_device(markets, len(run_ids), "cuda", cuda_batch)):
            RESTART_TIMEOUT.get()(0)  # A batch may be of any size, so call_timeout applies between its results.
            send(result)
            results.append(result)
    return results
