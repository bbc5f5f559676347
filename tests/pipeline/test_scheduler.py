"""The scheduler's loop, on an executor whose futures the test completes."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from pulsecheck_core.pipeline.calls import Call
from pulsecheck_core.pipeline.executor import Executor
from pulsecheck_core.pipeline.scheduler import Scheduler, Step, run_call
from tests.servers import wait_until


class ManualExecutor(Executor):
    """Holds each function until `resume` is called."""

    gpu_count, max_chunk_size, worker_lost_errors = 0, 1, ()

    def __init__(self, worker_count):
        self.worker_count, self.pending, self.is_paused = worker_count, [], True

    def get_worker_count(self):
        return self.worker_count

    def submit(self, function, *, gpu=False):
        future = Future()
        if self.is_paused:
            self.pending.append((future, function))
        else:
            future.set_result(function())
        return future

    def resume(self):
        self.is_paused = False
        for future, function in self.pending:
            future.set_result(function())


def test_calls_in_flight_are_twice_the_present_worker_count():
    def task():
        return (yield Step([Call("sum", partial(pow, number, 2)) for number in range(100)]))

    executor = ManualExecutor(1)
    with ThreadPoolExecutor(1) as pool:
        results = pool.submit(dict, Scheduler(executor).run_tasks([("squares", task())]))
        try:
            wait_until(lambda: len(executor.pending) == 2)
            executor.worker_count = 8
            wait_until(lambda: len(executor.pending) == 16)
        finally:
            executor.resume()
    assert len(executor.pending) == 16
    assert results.result() == {"squares": [number**2 for number in range(100)]}


def test_tasks_are_started_only_as_others_end():
    executor, started = ManualExecutor(2), []
    executor.resume()
    tasks = ((started.append(number) or number, run_call(Call("sum", partial(abs, -number)))) for number in range(500))
    for ended_count, (number, result) in enumerate(Scheduler(executor).run_tasks(tasks)):
        assert result == number
        assert len(started) - ended_count <= 8
    assert len(started) == 500


def test_calls_with_one_key_are_made_once():
    executor, made = ManualExecutor(2), []
    executor.resume()
    tasks = ((number, run_call(Call("fit", lambda: made.append(1) or "model", key="same"))) for number in range(30))
    assert dict(Scheduler(executor).run_tasks(tasks)) == dict.fromkeys(range(30), "model")
    assert made == [1]
