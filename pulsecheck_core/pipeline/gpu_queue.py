"""The flow's side of GPU jobs: runs from all days and sweep points wait here, and leave as one batch.

The GPU only stores each run's log. The day's own calls then read it on CPU workers, in place of simulating the run.
"""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from threading import Condition, Lock

from pulsecheck_core.alignment.footings import Footing
from pulsecheck_core.exchange.devices import is_gpu_faster
from pulsecheck_core.pipeline.calls import Call, Failure
from pulsecheck_core.pipeline.day_pipeline import Prefetched
from pulsecheck_core.pipeline.executor import Executor
from pulsecheck_core.pipeline.gpu_runs import GpuRequest, RunResult, create_request, simulate_requests
from pulsecheck_core.pipeline.plans import RunGroup, ScoringSpec
from pulsecheck_core.pipeline.scheduler import Step, Task
from pulsecheck_core.pipeline.simulation import Simulation
from pulsecheck_core.pipeline.store import LakeStore

_QUIET_SECONDS = 1.0  # A batch leaves when no request has come for this long,
_MAX_WAIT_SECONDS = 5.0  # or when it has waited for this long.


@dataclass
class _Ticket:
    """A request in the queue. `done` is set once each of its runs has a log, has failed, or is left to the CPU."""

    request: GpuRequest
    done: Future[None] = field(default_factory=Future)
    finished_runs: set[int] = field(default_factory=set)
    failures: dict[int, Failure] = field(default_factory=dict)


class GpuQueue:
    """Gathers requests into batches, one at a time for each GPU of `executor`."""

    def __init__(self, store: LakeStore, executor: Executor) -> None:
        self._store, self._executor = store, executor
        self._waiting: list[_Ticket] = []
        self._arrival, self._results_lock = Condition(), Lock()
        self._dispatchers = ThreadPoolExecutor(executor.gpu_count)

    def prefetch_runs(
        self, spec: ScoringSpec, groups: Sequence[RunGroup], footing: Footing | None
    ) -> Task[list[Prefetched]]:
        """Queue those of `groups` that are simulated in this step.

        Runs whose tapes are kept are simulated before the footing is known, and the others as they are scored.
        """
        calls = {
            index: Call("simulate", partial(create_request, self._store, spec, runs, numbers, footing))
            for index, (runs, numbers) in enumerate(groups)
            if isinstance(runs, Simulation) and runs.device != "cpu" and runs.keep_tapes == (footing is None)
        }
        requests = zip(calls, (yield Step(list(calls.values()))), strict=True)
        # A request that could not be created fails again, for the same reason, in the day's own call.
        tickets = {index: _Ticket(request) for index, request in requests if isinstance(request, GpuRequest)}
        if tickets:
            with self._arrival:
                self._waiting += tickets.values()
                self._arrival.notify_all()
            self._dispatchers.submit(self._dispatch_tickets)
        return [(own.done, own.failures) if (own := tickets.get(index)) else (None, {}) for index in range(len(groups))]

    def _dispatch_tickets(self) -> None:
        """Run whatever is waiting, which an earlier call may have taken already."""
        with self._arrival:
            deadline = time.monotonic() + _MAX_WAIT_SECONDS
            while self._waiting and self._arrival.wait(min(_QUIET_SECONDS, deadline - time.monotonic())):
                pass
            tickets, self._waiting = self._waiting, []
        for batch_key in dict.fromkeys(ticket.request.workload.batch_key for ticket in tickets):
            self._run_batch([ticket for ticket in tickets if ticket.request.workload.batch_key == batch_key])

    def _run_batch(self, tickets: list[_Ticket]) -> None:
        """Runs that the GPU does not simulate are left to the CPU workers, unless they ask for `cuda`."""
        requests, failure = [ticket.request for ticket in tickets], None
        cuda_batch = min(request.workload.cuda_batch for request in requests)
        row_counts = [request.workload.expected_rows for request in requests for _ in request.numbers]
        is_required = any(request.simulation.device == "cuda" for request in requests)
        try:
            if is_required or is_gpu_faster(row_counts, self._executor.get_worker_count(), cuda_batch):
                send = self._executor.open_channel(partial(self._receive_result, tickets))
                work = partial(simulate_requests, self._store, requests, cuda_batch, send)
                for result in self._executor.submit(
                    work, gpu=True
                ).result():  # Their messages may still be on their way.
                    self._receive_result(tickets, result)
        except Exception as error:
            failure = Failure.from_error("simulate", error)
            logging.getLogger("pulsecheck").warning("A batch failed on the GPU: %s", failure.reason)
        finally:
            for ticket in tickets:
                for run in ticket.request.numbers:
                    self._record_result(ticket, run, failure if ticket.request.simulation.device == "cuda" else None)

    def _receive_result(self, tickets: list[_Ticket], result: RunResult) -> None:
        request_index, run, reason = result
        self._record_result(tickets[request_index], run, None if reason is None else Failure("simulate", reason))

    def _record_result(self, ticket: _Ticket, run: int, failure: Failure | None) -> None:
        """The first result of each run stands."""
        with self._results_lock:
            if run not in ticket.finished_runs:
                ticket.finished_runs.add(run)
                ticket.failures |= {run: failure} if failure else {}
                if len(ticket.finished_runs) == len(ticket.request.numbers):
                    ticket.done.set_result(None)
