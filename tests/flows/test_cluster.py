import os
import shutil
from contextlib import closing, contextmanager
from functools import partial

import dask
import pytest
from distributed import Client

from pulsecheck_core.config.loading import load_config
from pulsecheck_core.pipeline.calls import Call, Failure
from pulsecheck_core.pipeline.scheduler import Scheduler, Step
from pulsecheck_core.simulators.discovery import create_simulator
from tasks.cluster import DaskExecutor
from tests.jobs import write_config, write_history
from tests.servers import BIN, ROOT, find_free_port, run_dask_cluster, run_process, wait_until

CUDA = '[simulators.gan]\nkind = "cgan"\ndevice = "cuda"\n'


@contextmanager
def connect_executor(directory, address):
    with closing(DaskExecutor(load_config(write_config(directory, scheduler=address)))) as executor:
        executor.connect()
        yield executor


def run_step(executor, step):
    def task():
        return (yield step)

    ((_, results),) = Scheduler(executor).run_tasks([(None, task())])
    return results


def test_results_come_in_order_and_a_failed_call_affects_no_other(scheduler, tmp_path):
    with connect_executor(tmp_path, scheduler) as executor:
        failure, *results = run_step(executor, Step([Call("sum", partial(pow, n, -1)) for n in range(3000)]))
    assert (type(failure), failure.stage, failure.reason.partition(":")[0]) == (Failure, "sum", "ZeroDivisionError")
    assert results == pytest.approx([1 / number for number in range(1, 3000)])


def test_worker_count_follows_a_cluster_that_grows(tmp_path):
    with run_dask_cluster(tmp_path, workers=1) as address, connect_executor(tmp_path, address) as executor:
        assert executor.get_worker_count() == 1
        options = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0", "--nthreads=7")
        with run_process(BIN / "dask", "worker", address, *options, log=tmp_path / "added.log"):
            wait_until(lambda: executor.get_worker_count() == 8)


def test_workers_do_not_import_prefect(scheduler, tmp_path, cli):
    write_history(tmp_path / "data")
    assert cli("run", write_config(tmp_path, scheduler=scheduler))[0] == 0
    with Client(scheduler, set_as_default=False) as client:
        loaded = client.run(
            eval, "[name in __import__('sys').modules for name in ('pulsecheck_core.pipeline.scoring', 'prefect')]", {}
        )
    assert [True, False] in loaded.values()
    assert not any(prefect for _, prefect in loaded.values())


def test_cuda_with_no_gpu_worker_is_refused_at_once(scheduler, tmp_path, cli):
    write_history(tmp_path / "data", ["AAA"])
    status, printed = cli("run", write_config(tmp_path, CUDA, scheduler=scheduler))
    assert status == 2
    assert "needs a worker started with --resources GPU=1" in printed
    with connect_executor(tmp_path, scheduler) as executor:
        assert executor.assign_device(create_simulator("cgan")).device == "cpu"


def test_gpu_calls_go_only_to_gpu_workers(tmp_path):
    with run_dask_cluster(tmp_path, workers=1) as address:
        options = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0", "--resources=GPU=1")
        with run_process(BIN / "dask", "worker", address, *options, log=tmp_path / "gpu.log", env={"MARK": "gpu"}):
            wait_until(lambda: "Registered to" in (tmp_path / "gpu.log").read_text())
            with connect_executor(tmp_path, address) as executor:
                assert executor.assign_device(create_simulator("cgan")).device == "auto"
                calls = [Call("fit", partial(os.getenv, "MARK"), "gpu")] * 12
                assert set(run_step(executor, Step(calls, is_chunked=False))) == {"gpu"}


def test_worker_with_different_code_is_refused(prefect, tmp_path, cli):
    for package in ("pulsecheck_core", "tasks"):
        shutil.copytree(ROOT / package, tmp_path / "other" / package)
    with (tmp_path / "other/pulsecheck_core/validation/statistics/distances.py").open("a") as module:
        module.write("# Changed.\n")
    write_history(tmp_path / "data", ["AAA"])
    with run_dask_cluster(tmp_path, workers=1, env={"PYTHONPATH": str(tmp_path / "other")}) as address:
        status, printed = cli("run", write_config(tmp_path, scheduler=address))
    assert status == 2
    assert "has another version of PulseCheck" in printed


def test_unreachable_scheduler_is_named_in_the_error(prefect, tmp_path, cli):
    write_history(tmp_path / "data", ["AAA"])
    address = f"tcp://127.0.0.1:{find_free_port()}"
    with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        status, printed = cli("run", write_config(tmp_path, scheduler=address))
    assert status == 2
    assert f"The Dask scheduler at {address} cannot be used" in printed
