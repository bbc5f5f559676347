"""The batch engine through each launcher. On a GPU image with Python 3.12: pytest --noconftest tests/cuda"""

import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import pulsecheck_core as pc
from pulsecheck_core.exchange import spool
from pulsecheck_core.exchange.batch import LOG_CAPACITY, Batch, launch_on_cpu, run_markets
from pulsecheck_core.exchange.devices import find_cuda_problem
from pulsecheck_core.exchange.log import ENTRY
from pulsecheck_core.exchange.loop import FULL
from pulsecheck_core.market_data.clock import MINUTE
from tests.tapes import assert_same_rows

KINDS = ("cgan", "cgan-paper")
needs_gpu = pytest.mark.skipif(find_cuda_problem() is not None, reason="needs a CUDA device")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The models that the first release stored, from a day of three minutes."""
    directory = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(Path(__file__).parent.parent / "stored-v1.zip", directory)
    return {kind: pc.load_model(directory / kind) for kind in KINDS}


@cache
def get_history(symbol, large_tick=False):
    return pc.synthetic_day(symbol, minutes=3, large_tick=large_tick)


def extend_day(model, minutes):
    symbols = [facts | {"closes": facts["opens"] + minutes * MINUTE} for facts in model.facts["symbols"]]
    return replace(model, facts=model.facts | {"symbols": symbols})


def open_market(model, seed, history=None):
    return model.simulator.open(model, history, seed)


def run_alone(market):
    try:
        market.run()
    except pc.RunError as error:
        return error
    return market.build_tape()


def create_launcher(device):
    if device == "cpu":
        return launch_on_cpu
    from pulsecheck_core.exchange.cuda import CudaLauncher

    return CudaLauncher()


def run_in_batches(markets, device, batch_count, slot_count):
    launchers = [create_launcher(device) for _ in range(batch_count)]
    results = dict(run_markets(enumerate(markets), launchers, slot_count))
    return [result if isinstance(result, pc.RunError) else result.pop_tape() for _, result in sorted(results.items())]


@on_each_device
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("batch_count", "slot_count"), [(1, 7), (1, 2), (3, 1)])
def test_run_does_not_depend_on_its_batch_or_device(models, kind, device, batch_count, slot_count):
    model = extend_day(models[kind], 20 if kind == "cgan" else 8)
    expected = [run_alone(open_market(model, seed)) for seed in range(7)]
    results = run_in_batches((open_market(model, seed) for seed in range(7)), device, batch_count, slot_count)
    for result, alone in zip(results, expected, strict=True):
        assert len(alone) > LOG_CAPACITY
        assert_same_rows(result, alone)


@on_each_device
def test_batch_spans_models_days_depths_and_warmups(models, device):
    stored = models["cgan"]
    slower = replace(stored, arrays=stored.arrays | {"habits/waits": 3 * stored.arrays["habits/waits"]})
    warmed = replace(stored, simulator=stored.simulator.model_copy(update={"warmup_minutes": 1}))
    shallow = replace(
        stored,
        arrays=stored.arrays
        | {"habits/depth": np.array([3]), "opening_books": stored.arrays["opening_books"][..., :3]},
    )
    cases = [
        (stored, get_history("AAA")),
        (stored, get_history("BBB", large_tick=True)),
        (slower, get_history("AAA")),
        (warmed, get_history("CCC")),
        (shallow, None),
    ] * 3
    expected = [run_alone(open_market(model, seed, history)) for seed, (model, history) in enumerate(cases)]
    markets = (open_market(model, seed, history) for seed, (model, history) in enumerate(cases))
    for result, alone in zip(run_in_batches(markets, device, 1, 4), expected, strict=True):
        assert_same_rows(result, alone)
        assert (result.instrument, result.depth, result.warmup_end) == (alone.instrument, alone.depth, alone.warmup_end)


def open_failing_market(model, reason):
    """Return a run that fails for `reason`, some time after its opening."""
    market = open_market(model, 0)
    market.run(int(market.exchange.script["time"].max()) + 10**9)
    state, parameters = market.world.states, market.world.parameters.copy()
    market.world = market.world._replace(parameters=parameters)
    if reason == "runaway event rate":
        market.exchange.status["max_rows"] = len(market.log) + LOG_CAPACITY + 10
    elif reason == "runaway price":
        state["scheduler"]["max_price"] = market.get_level(1, 0)[0] - 1000 * market.instrument.tick
    elif reason == "NaN":
        parameters["head_scorers" if model.simulator.kind == "cgan" else "biases"] = np.nan
    elif model.simulator.kind == "cgan":
        # Always an execution of a whole bid, with no positive price for a level to replace it.
        parameters["head_scorers"][0, 1:3, -1, 4] = parameters["head_scorers"][0, 4, -1, 0] = 1000
        parameters["symbol_stats"]["tick"], state["scheduler"]["min_price"] = 2**40, -(2**60)
    else:  # Always the largest order to buy, at the highest price.
        parameters["biases"][0, -1, :3], state["scheduler"]["empty_book_timeout"] = 1000, 0
        parameters["scales"]["high"][0, 0], state["scheduler"]["max_price"] = 10**6, 2**60
    return market


@on_each_device
@pytest.mark.parametrize("kind", KINDS)
def test_failed_run_returns_its_reason_and_leaves_the_others_unchanged(models, kind, device):
    model, reasons = extend_day(models[kind], 20), ["runaway event rate", "runaway price", "NaN", "empty book"]
    markets = [*(open_failing_market(model, reason) for reason in reasons), open_market(model, 1)]
    *errors, tape = run_in_batches(markets, device, 1, 5)
    assert [str(error).partition(":")[0] for error in errors] == reasons
    assert list(map(str, errors)) == [str(run_alone(open_failing_market(model, reason))) for reason in reasons]
    assert_same_rows(tape, run_alone(open_market(model, 1)))


@on_each_device
def test_batch_memory_does_not_grow_with_the_day(models, device):
    market = open_market(extend_day(models["cgan"], 390), 0)
    market.run(market.start)
    batch, launcher, launch_count = Batch(market, 1), create_launcher(device), 1
    batch.load(0, market)
    while batch.launch(launcher)[0] == [FULL]:
        launch_count += 1
    status = batch.exchanges.status[0, 0]
    assert launch_count > 20
    assert batch.exchanges.log.shape == (1, LOG_CAPACITY)
    assert batch.exchanges.book.orders.shape[1] < status["arrival_count"] / 10


def test_runs_stream_through_a_spool_that_reuses_its_blocks(models, monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_LIMIT", 1)
    model, opened = extend_day(models["cgan"], 20), []
    markets = ((opened.append(seed) or seed, open_market(model, seed)) for seed in range(12))
    longest = 0
    for index, (seed, recording) in enumerate(run_markets(markets, [launch_on_cpu], 2)):
        assert len(opened) <= index + 2
        longest = max(longest, len(recording.chunks))
        assert_same_rows(recording.pop_tape(), run_alone(open_market(model, seed)))
    assert recording.spool.size <= 2 * longest * LOG_CAPACITY * ENTRY.itemsize


def test_error_in_one_launcher_stops_all_batches(models):
    def fail_launch(*_):
        raise OSError("out of device memory")

    opened = []
    markets = ((opened.append(seed) or seed, open_market(models["cgan"], seed)) for seed in range(100_000))
    with pytest.raises(OSError, match="out of device memory"):
        list(run_markets(markets, [launch_on_cpu, fail_launch], 1))
    assert len(opened) < 100_000


@needs_gpu
def test_large_batch_on_gpu_equals_the_cpus_runs(models):
    model = extend_day(models["cgan"], 20)
    on_gpu, on_cpu = (pc.simulate(model, runs=600, device=device, cuda_batch=256) for device in ("cuda", "cpu"))
    for result, expected in zip(on_gpu, on_cpu, strict=True):
        assert_same_rows(result, expected)


@needs_gpu
@pytest.mark.parametrize(
    ("kind", "settings"), [("cgan", {"steps": 40, "width": 136}), ("cgan-paper", {"steps": 4, "warmup_minutes": 1})]
)
def test_model_trained_on_gpu_gives_the_same_runs_on_both_devices(kind, settings):
    history = get_history("AAA")
    model = pc.fit(kind, history, device="cuda", **settings)
    assert model.facts["training"]["device"] == "cuda"
    for result, expected in zip(*(pc.simulate(model, history, runs=3, device=d) for d in ("cuda", "cpu")), strict=True):
        assert len(result) > 100
        assert_same_rows(result, expected)
