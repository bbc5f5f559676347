"""Scoring in several threads, with BLAS limited to one."""

import subprocess
import sys
import weakref
from contextlib import suppress
from dataclasses import replace
from threading import Barrier, BrokenBarrierError

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

import pulsecheck_core as pc
from pulsecheck_core.blas import limit_blas_threads
from pulsecheck_core.parallel import limit_threads
from tests.validation.processes import sticky_book
from tests.validation.scorecard_helpers import index_rows

HISTORY, *RUNS = (sticky_book(np.random.default_rng(seed), count=12_000) for seed in range(5))
TIMEOUT_SECONDS = 60


@pc.metric
def doubled_spread(view):
    return 2 * view.spread


def test_tables_are_identical_for_any_thread_count():
    simulators = {"first": [RUNS[0], pc.RunError("no orders"), lambda: RUNS[1]], "second": RUNS[2:]}
    tables = []
    for thread_count in (1, 2, 5):
        with limit_threads(thread_count), ThreadpoolController().limit(limits=thread_count, user_api="blas"):
            card = pc.score(HISTORY, simulators, metrics=doubled_spread, previous=RUNS[0])
        tables.append({name: repr(table.to_pylist()) for name, table in card.tables.items()})
    assert tables[0] == tables[1] == tables[2]
    assert index_rows(card.runs, "simulator", "run")["first", 1]["failure"] == "no orders"


@limit_threads(2)
def test_history_and_a_single_run_are_processed_concurrently():
    """Each loader returns only while another is running: history's in the first pass, `previous` in the second."""
    barrier = Barrier(2, timeout=TIMEOUT_SECONDS)

    def create_loader(tape):
        def load_tape():
            barrier.wait()
            return tape

        return load_tape

    card = pc.score(create_loader(HISTORY), {"run": create_loader(RUNS[0])}, previous=create_loader(RUNS[1]), parts=())
    assert card.overview["runs"].to_pylist() == [1]


@pytest.mark.parametrize("thread_count", [1, 3])
def test_loaded_tapes_are_bounded_by_the_thread_count(thread_count):
    references, live_counts = [], []

    def load_tape():
        tape = replace(RUNS[0], time=RUNS[0].time.copy())
        references.append(weakref.ref(tape.time))
        live_counts.append(sum(reference() is not None for reference in references))
        return tape

    with limit_threads(thread_count):
        pc.score(HISTORY, {"run": [load_tape] * 12}, parts=())
    assert len(live_counts) == 2 * 12
    assert max(live_counts) <= thread_count


@limit_threads(3)
def test_a_users_metric_is_never_called_concurrently():
    barrier, overlaps = Barrier(2, timeout=0.5), []

    @pc.metric
    def exclusive_spread(view):
        with suppress(BrokenBarrierError):
            overlaps.append(barrier.wait())
        return view.spread

    rows = index_rows(pc.score(HISTORY, {"run": RUNS}, metrics=exclusive_spread, parts=()).summary, "metric")
    assert overlaps == []
    assert rows["exclusive_spread"]["l1_mean"] == rows["spread"]["l1_mean"]


@limit_threads(3)
@pytest.mark.parametrize("error", [pc.InputError("truncated"), pc.RunError("truncated")])
def test_an_error_in_loading_history_is_raised(error):
    def load_history():
        raise error

    with pytest.raises(type(error), match="truncated"):
        pc.score(load_history, {"run": RUNS})


def test_blas_is_limited_until_the_last_caller_returns():
    blas = ThreadpoolController().select(user_api="blas")
    if not blas.info():
        pytest.skip("needs a BLAS library that threadpoolctl controls")

    def get_blas_thread_count():
        return min(library["num_threads"] for library in blas.info())

    counts_while_scoring = []

    def load_history():
        counts_while_scoring.append(get_blas_thread_count())
        return HISTORY

    with blas.limit(limits=2):
        pc.score(load_history, {}, parts=())
        assert (counts_while_scoring, get_blas_thread_count()) == ([1], 2)

        first, second = limit_blas_threads(), limit_blas_threads()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert get_blas_thread_count() == 1
        assert get_blas_thread_count() == 2


def test_the_command_starts_no_openblas_threads(tmp_path):
    pc.write(HISTORY, tmp_path / "day.parquet")
    program = """
import atexit, os, threadpoolctl
del os.environ["OMP_NUM_THREADS"], os.environ["OPENBLAS_NUM_THREADS"]
select_openblas = lambda: threadpoolctl.ThreadpoolController().select(internal_api="openblas").info()
atexit.register(lambda: print(max((library["num_threads"] for library in select_openblas()), default=1)))
from pulsecheck_cli.main import main
main()
"""
    command = [sys.executable, "-c", program, "inspect", tmp_path / "day.parquet"]
    assert subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()[-1] == "1"
