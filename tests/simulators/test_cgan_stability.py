"""The slow state of `cgan`, its impact, and the migration of format 1."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pulsecheck_core as pc
from pulsecheck_core.market_data.clock import MINUTE, SECOND
from pulsecheck_core.market_data.quotes import Quotes
from pulsecheck_core.market_data.tape import Kind
from pulsecheck_core.simulators.cgan.agent import arithmetic, slow_process
from pulsecheck_core.simulators.cgan.agent.layout import TOKEN_STARTS, Action, Head
from pulsecheck_core.simulators.cgan.agent.slow_state import Level
from pulsecheck_core.simulators.cgan.training_data import group_by_symbol, split_segments

HALF_HOUR = 30 * MINUTE


@pytest.fixture(scope="module")
def day():
    return pc.synthetic_day(minutes=90)


@pytest.fixture(scope="module")
def model(day):
    return pc.fit("cgan", day, steps=200, width=16)


def compute_volume(tape):
    return tape.events.size[np.isin(tape.events.kind, (Kind.EXECUTE, Kind.HIDDEN))].sum()


def shift_biases(model, tokens, shift):
    biases = model.arrays["generator/biases"].copy()
    biases[:, tokens] += shift
    return replace(model, arrays=model.arrays | {"generator/biases": biases})


@given(st.floats(1e-6, 1e12))
def test_logarithm_is_within_its_stated_error(value):
    assert arithmetic.compute_log2.py_func(value) == pytest.approx(np.log2(value), abs=0.008)


def test_profile_recovers_a_known_rate_and_is_too_smooth_to_hold_a_burst(day):
    """Ten times the events fall in the 45th minute. The rate is otherwise constant."""
    weights = np.where(np.arange(90 * 60) // 60 == 45, 10.0, 1.0)
    seconds = np.interp(np.linspace(0, weights.sum(), len(day)), np.cumsum(weights), np.arange(90 * 60))
    burst = replace(day, time=day.time[0] // MINUTE * MINUTE + (seconds * SECOND).astype(np.int64))
    rates = np.exp2(
        slow_process.fit_slow_process(group_by_symbol([burst], "cgan")[0]).process["profile"][0, :, Level.RATE]
    )
    assert rates.mean() == pytest.approx(len(day) / (90 * 60), rel=0.03)
    assert rates.max() < 1.3 * rates.mean()


def test_one_huge_resting_order_barely_moves_the_sizes_of_the_slow_process(day):
    """It makes the ask side eight times as large for ten minutes of ninety, which adds a third to the mean log2."""
    sizes = day.sizes.copy()
    rows = (day.time - day.time[0]) // (10 * MINUTE) == 4
    sizes[1, 5, rows] += 7 * sizes[1, :, rows].sum(axis=1)
    plain, huge = (
        slow_process.fit_slow_process(group_by_symbol([tape], "cgan")[0]).process[0]
        for tape in (day, replace(day, sizes=sizes))
    )
    assert np.abs(huge["profile"] - plain["profile"])[:, Level.ASK_SIZE].mean() < 0.05


def test_loop_of_short_waits_does_not_multiply_the_event_rate(model, day):
    """A wait of zero is made e⁴ times as likely. Stretching the other waits alone could not offset that."""
    (run,) = pc.simulate(shift_biases(model, [0], 4), day)
    assert len(run) < 1.5 * len(day)


def test_touch_gain_reduces_the_imbalance(model, day):
    def measure_imbalance(gain):
        calibration = model.arrays["generator/calibration"].copy()
        calibration[0, -2] = gain
        runs = pc.simulate(replace(model, arrays=model.arrays | {"generator/calibration": calibration}), day, runs=2)
        bids, asks = np.concatenate([run.sizes[:, 0] for run in runs], axis=1)
        return np.mean(np.abs(bids - asks) / (bids + asks))

    assert measure_imbalance(0.6) < 0.97 * measure_imbalance(0)


def test_impact_kernel_is_within_five_percent_of_the_power_law(model):
    steps = np.array([0, 1, 5, 30, 120, 360])[:, None] * MINUTE / model.arrays["slow/step"][0]
    kernel = model.arrays["slow/impact_decays"][0] ** steps @ model.arrays["slow/impact_weights"][0]
    np.testing.assert_allclose(kernel, [1, 15 / 16, 15 / 20, 15 / 45, 15 / 135, 15 / 375], rtol=0.05)


@pytest.mark.parametrize("action", [Action.ADD, Action.CANCEL])
def test_book_stays_bounded_when_the_network_favours_one_action(model, day, action):
    tokens = TOKEN_STARTS[Head.KIND] + 2 * action + np.arange(2)
    (run,) = pc.simulate(shift_biases(model, tokens, 1.5), day)
    sizes = [tape.sizes[..., len(tape) // 2 :].sum(axis=(0, 1)).mean() for tape in (run, day)]
    assert 1 / 3 < sizes[0] / sizes[1] < 3


def test_event_rate_returns_when_the_waits_are_halved(model, day):
    faster = replace(model, arrays=model.arrays | {"habits/waits": model.arrays["habits/waits"] // 2})
    counts = [
        np.mean([(tape.time > day.time[0] + HALF_HOUR).sum() for tape in tapes])
        for tapes in (pc.simulate(faster, day, runs=4), [day])
    ]
    assert counts[0] / counts[1] == pytest.approx(1, abs=0.25)


def test_regime_multiplies_the_event_rate(model, day):
    busy = pc.simulate(model, day, runs=4, scenario=[pc.Regime(start="09:30", end="11:00", activity=2)])
    assert sum(map(len, busy)) / sum(map(len, pc.simulate(model, day, runs=4))) == pytest.approx(2, rel=0.15)


def test_withdrawal_thins_the_book_with_the_levels_that_come_into_view(model, day):
    def measure_size(scenario):
        runs = pc.simulate(model, day, runs=2, scenario=scenario)
        return np.mean([run.between("10:10", "10:40").sizes.sum(axis=(0, 1)).mean() for run in runs])

    assert measure_size(pc.Withdrawal(start="10:00", fraction=0.8)) / measure_size(None) == pytest.approx(0.2, abs=0.1)


def test_regime_multiplies_the_volatility(model, day):
    def measure_volatility(scenario):
        times = np.arange(day.time[0] + 5 * MINUTE, day.time[-1], 5 * MINUTE)
        runs = pc.simulate(model, day, runs=6, scenario=scenario)
        return np.std([np.diff(Quotes.from_tape(run).mid(times)) for run in runs])

    ratio = measure_volatility(pc.Regime(start="09:31", volatility=2)) / measure_volatility(None)
    assert ratio == pytest.approx(2, rel=0.2)


@pytest.mark.parametrize(("side", "sign"), [("buy", 1), pytest.param("sell", -1, marks=pytest.mark.slow)])
def test_impact_follows_the_square_root_law_and_partly_reverts(model, day, side, sign):
    """The strength is raised to 3, so that few runs resolve it."""
    model = replace(model, simulator=model.simulator.replace_settings({"impact": 3}))
    times = day.time[0] // MINUTE * MINUTE + np.array([50, 80]) * MINUTE
    sigma = np.sqrt((np.diff(Quotes.from_tape(day).mid(np.arange(day.time[0], day.time[-1], 5 * MINUTE))) ** 2).sum())
    baseline = np.mean([Quotes.from_tape(run).mid(times) for run in pc.simulate(model, day, runs=12)], axis=0)
    for share in (0.02, 0.08):
        order = pc.LargeOrder(start="09:50", end="10:20", side=side, size=int(share * compute_volume(day)))
        runs = pc.simulate(model, day, runs=12, scenario=[order])
        end, later = sign * (np.mean([Quotes.from_tape(run).mid(times) for run in runs], axis=0) - baseline)
        assert 0.6 < end / (3 * sigma * share**0.5) < 1.4
    assert 0.4 < later / end < 0.9


def test_run_opens_on_the_last_row_of_the_first_timestamp(day):
    time = day.time.copy()
    time[:30] = time[0]
    np.testing.assert_array_equal(split_segments(replace(day, time=time))[0].sizes[..., 0], day.sizes[..., 29])


def test_amended_order_keeps_its_id_if_history_does(model, day):
    def count_reused_ids(share):
        amending = replace(model, arrays=model.arrays | {"habits/amendment_share": np.array([share])})
        events = pc.simulate(shift_biases(amending, [0], 8), day)[0].events
        ids = events.order_id[events.kind == Kind.ADD]
        return len(ids) - len(np.unique(ids))

    assert count_reused_ids(0.0) == 0 < count_reused_ids(1.0)


def test_migrated_model_has_the_statistics_of_the_first_release(tmp_path):
    """The expected values are the means over 200 runs by the engine that stored the model."""
    shutil.unpack_archive(Path(__file__).parent.parent / "stored-v1.zip", tmp_path)
    runs = pc.simulate(pc.load_model(tmp_path / "cgan"), runs=200)
    statistics = [
        [len(run), compute_volume(run), np.diff(run.prices[:, 0], axis=0).mean(), run.sizes.sum(axis=(0, 1)).mean()]
        for run in runs
    ]
    np.testing.assert_allclose(np.mean(statistics, axis=0), [749.8, 10974, 780.9, 9812], rtol=0.1)
