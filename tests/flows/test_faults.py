"""Each fault ends with the tables of a fault-free run, and a reader never sees a partial file or a duplicate row."""

import os
import signal
import subprocess
import time
from contextlib import ExitStack

import psutil
import pytest

import pulsecheck_core as pc
from flows.backfill import backfill
from flows.validate import validate
from pulsecheck_core.pipeline.outcome import IncompleteError
from pulsecheck_core.storage.paths import list_files, resolve_path
from tests.jobs import ABM, DATES, all_tables, assert_same_tables, watched, write_config, write_history
from tests.servers import BIN, SECRET, find_free_port, run_process, run_s3_server, wait_until

BODY = ABM.replace("2", "4")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    write_history(directory := tmp_path_factory.mktemp("data"), dates=DATES)
    return str(directory)


@pytest.fixture(scope="module")
def reference_tables(data, scheduler, tmp_path_factory):
    validate(
        write_config(directory := tmp_path_factory.mktemp("reference_tables"), BODY, data=data, scheduler=scheduler)
    )
    return all_tables(directory / "lake")


def has_units(lake, kind):
    return lambda: any(path.name.startswith(kind) for path in list_files(resolve_path(lake) / "units"))


def list_worker_processes(process):
    return [child for child in psutil.Process(process.pid).children() if "spawn_main" in " ".join(child.cmdline())]


def test_killed_worker_leaves_tables_unchanged(data, reference_tables, prefect, tmp_path):
    config, lake = write_config(tmp_path, BODY, data=data, workers=2), tmp_path / "lake"
    with watched(lake), run_process(BIN / "pulsecheck", "run", config, log=tmp_path / "log", env=prefect) as flow:
        wait_until(has_units(lake, "tape"))
        list_worker_processes(flow)[0].kill()
        assert flow.wait(120) == 0, (tmp_path / "log").read_text()
    assert_same_tables(lake, reference_tables)


def test_killed_flow_leaves_no_process_and_resumes(data, reference_tables, tmp_path, scheduler):
    """It runs its own Prefect and Dask, from a directory whose `tasks` and `flows` are the user's."""
    (tmp_path / "flows").mkdir()
    for module in ("tasks.py", "flows/__init__.py"):
        (tmp_path / module).write_text("raise SystemExit('this is the user\\'s own module')")
    config, lake = write_config(tmp_path, BODY, data=data, workers=2), tmp_path / "lake"
    with watched(lake):
        with run_process(BIN / "pulsecheck", "run", config, log=tmp_path / "log") as flow:
            wait_until(has_units(lake, "score"))
            family = [psutil.Process(flow.pid), *psutil.Process(flow.pid).children(recursive=True)]
            hosts = {c.laddr.ip for member in family for c in member.net_connections() if c.status == "LISTEN"}
            flow.kill()
            wait_until(lambda: not any(m.is_running() and m.status() != psutil.STATUS_ZOMBIE for m in family))
        kept = len(list(lake.rglob("tape-*")))
        outcome = validate(write_config(tmp_path, BODY, data=data, scheduler=scheduler))
    assert hosts == {"127.0.0.1"}
    assert outcome.computed.get("tape", 0) == 24 - kept < 24
    assert_same_tables(lake, reference_tables)


def test_call_that_always_kills_its_worker_fails_alone(scheduler, tmp_path):
    write_history(tmp_path / "data")
    (tmp_path / "poison").touch()
    (tmp_path / "mine.py").write_text(f"""
import os
import pulsecheck_core as pc

@pc.metric
def poison(view):
    if os.path.exists({str(tmp_path / "poison")!r}) and view.tape.instrument.symbol == "BBB" and view.tape.fitted_on:
        os.kill(os.getpid(), 9)
    return view.spread
""")
    config = write_config(tmp_path, ABM.replace("2", "1"), scheduler=scheduler, metrics="mine.py")
    with pytest.raises(IncompleteError, match=f"^BBB {DATES[0]} abm run 0: it kills its worker") as stop:
        validate(config)
    assert len(stop.value.outcome.failures) == 1
    assert pc.Lake(tmp_path / "lake").table("overview")["runs"].to_pylist() == [1, 0]
    (tmp_path / "poison").unlink()
    assert validate(config).computed == {"score": 1, "scorecard": 1}


@pytest.mark.parametrize("store", ["disk", pytest.param("s3", marks=pytest.mark.slow)])
def test_concurrent_backfills_give_the_tables_of_one(
    data, reference_tables, prefect, scheduler, tmp_path, request, store
):
    lake = f"{request.getfixturevalue('bucket')}/overlap" if store == "s3" else str(tmp_path / "lake")
    config = write_config(tmp_path, BODY, data=data, lake=lake, scheduler=scheduler)
    command = (BIN / "pulsecheck", "backfill", config)
    ranges = [
        ("--from", DATES[0], "--to", DATES[1]),
        ("--from", DATES[1], "--to", DATES[2], "--symbol", "AAA"),
        ("--from", DATES[1], "--to", DATES[2], "--symbol", "BBB"),
    ]
    with watched(lake), ExitStack() as stack:
        flows = [
            stack.enter_context(run_process(*command, *days, log=tmp_path / "log", env=prefect)) for days in ranges
        ]
        assert [flow.wait(180) for flow in flows] == [0, 0, 0], (tmp_path / "log").read_text()
    assert_same_tables(lake, reference_tables)


def test_flow_resumes_after_a_full_disk(data, reference_tables, scheduler, tmp_path, cli):
    (lake := tmp_path / "lake").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=3m", "tmpfs", lake], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        config = write_config(tmp_path, BODY, data=data, scheduler=scheduler)
        with watched(lake):
            status, printed = cli("run", config)
            assert status == 1
            assert "No space left on device" in printed
            subprocess.run(["mount", "-o", "remount,size=200m", lake], check=True)
            assert cli("run", config)[0] == 0
        assert_same_tables(lake, reference_tables)
        assert not list(lake.rglob("*.tmp"))
    finally:
        subprocess.run(["umount", "--lazy", lake], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["tape", "scorecard"])
def test_flow_survives_twenty_second_s3_outage(data, reference_tables, prefect, tmp_path, moment):
    import s3fs

    port = find_free_port()
    env = prefect | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}
    s3 = s3fs.S3FileSystem(endpoint_url=env["AWS_ENDPOINT_URL"], use_listings_cache=False)
    (store := tmp_path / "s3").mkdir()
    config = write_config(tmp_path, BODY, data="s3://away/data", lake="s3://away/lake", workers=2)
    with ExitStack() as stack:
        server = stack.enter_context(run_s3_server(store, port))
        s3.mkdir("away")
        s3.put(f"{data}/", "away/data/", recursive=True)
        flow = stack.enter_context(run_process(BIN / "pulsecheck", "run", config, log=tmp_path / "log", env=env))
        wait_until(lambda: any(f"/{moment}-" in name for name in s3.find("away/lake/units")))
        os.kill(server.pid, signal.SIGKILL)
        time.sleep(20)
        assert flow.poll() is None
        stack.enter_context(run_s3_server(store, port))
        assert flow.wait(300) == 0, (tmp_path / "log").read_text()
        s3.get("away/lake/", f"{tmp_path}/copy/", recursive=True)
    assert_same_tables(tmp_path / "copy", reference_tables)
    assert SECRET not in (tmp_path / "log").read_text()


def test_dry_run_lists_the_days_that_backfill_computes(data, scheduler, tmp_path, cli):
    config = write_config(tmp_path, data=data, scheduler=scheduler)
    dry_run = ("backfill", config, "--from", DATES[0], "--to", DATES[1], "--symbol", "AAA", "--dry-run")

    def states():
        status, printed = cli(*dry_run)
        assert status == 0
        return [line.split()[::3] for line in printed.splitlines()[2:]]

    assert states() == [["2024-01-03", "missing"], ["2024-01-04", "missing"]]
    assert not (tmp_path / "lake").exists()
    assert backfill(config, DATES[0], DATES[0], ["AAA"]).worked_on == [("AAA", DATES[0])]
    assert states() == [["2024-01-04", "missing"]]
    write_config(tmp_path, data=data, scheduler=scheduler, seed=1)
    assert states() == [["2024-01-03", "outdated"], ["2024-01-04", "missing"]]
    assert len(backfill(config, DATES[0], DATES[1], ["AAA"]).worked_on) == 2
    assert cli(*dry_run) == (0, "Nothing is missing or outdated.\n")
