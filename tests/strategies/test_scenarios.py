"""Scenarios under every kind of interactive simulator."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pulsecheck_core as pc
from pulsecheck_core.exchange.loop import advance, send, wake_at
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.exchange.state import ALL, Op
from pulsecheck_core.exchange.streams import create_streams, draw_uniform
from pulsecheck_core.market_data.clock import SECOND
from pulsecheck_core.market_data.tape import Kind, Side, Trading
from tests.tapes import OPEN, assert_same_rows, create_tape

pytestmark = pytest.mark.xdist_group("tests.strategies.test_backtest")  # It has fitted the same models.

START, END = OPEN + 480 * SECOND, OPEN + 840 * SECOND
WINDOW = {"start": "09:38", "end": "09:44"}


class QuoterWorld(NamedTuple):
    streams: np.ndarray
    orders: list


class Quoter(pc.Interactive):
    """A user's simulator. Each second it replaces quotes of 100 shares, around a mid that moves a tick up or down."""

    def open(self, model, history, seed):
        world = QuoterWorld(create_streams(seed, 1), [])
        market = Market(
            history.instrument, None, start=OPEN, end=END + 60 * SECOND, depth=5, drive=_drive, world=world, burst=9
        )
        market.wake_at(0, OPEN)
        return market


def _drive(exchange, world):
    while (agent := advance(exchange)) == 0:
        _, levels, depth = exchange.book
        mid = sum(int(levels[side, depth[side] - 1]["price"]) for side in Side) // 200 * 100 if all(depth) else 10**6
        mid += 100 if draw_uniform(world.streams, 0) < 0.5 else -100
        for order in world.orders:
            send(exchange, 0, Op.CANCEL.value, 0, 0, ALL, order, 0)
        world.orders[:] = [
            send(exchange, 0, Op.LIMIT.value, side, mid + 200 * (2 * side - 1), 100, -1, 0) for side in (0, 1)
        ]
        wake_at(exchange, 0, int(exchange.status["now"][0]) + SECOND)
    return agent


@pytest.fixture(scope="module", params=["replay", "abm", "user"])
def known_model(request, day):
    """Those whose normal behaviour is known. A CGAN of a few training steps has no steady levels."""
    return Quoter(kind="quoter").fit([day]) if request.param == "user" else pc.fit(request.param, day)


def simulate(model, day, scenario=None, until=END + 30 * SECOND):
    market = replace(model, scenario=tuple(scenario or ())).open_market(day, 1)
    market.run(until)
    return market.build_tape()


def get_rows(tape, times):
    quoted = np.flatnonzero(tape.compute_quoted_mask())
    return quoted[np.searchsorted(tape.time[quoted], times, "right") - 1]


def get_mids(tape, times):
    return tape.prices[:, 0, get_rows(tape, times)].mean(axis=0)


def take_before(tape, time):
    return tape.take(slice(np.searchsorted(tape.time, time)))


def create_static_day():
    book = [(99, 50), (98, 31)], [(101, 10), (103, 50)]
    return create_tape([(second, Kind.CROSS, Side.BID, 0, 100, 1, *book) for second in (0, 60)])


def test_halt_has_no_rows_and_drops_new_orders_but_applies_cancels(model, day):
    class Probe(pc.Strategy):
        def on_start(self, desk):
            self.states = []
            desk.wake_every(2, "09:35:59", "09:36:04")

        def on_wake(self, desk):
            self.states.append((desk.is_halted, len(desk.pending)))
            desk.cancel_all()
            desk.buy(7, desk.bid - desk.tick)

    (run,) = pc.backtest(Probe(), model, day, scenario=pc.Halt(start="09:36", end="09:36:30"), until="09:37")
    time, events = run.tape.time, run.tape.events
    first, last = np.flatnonzero(events.kind == Kind.HALT)
    assert (time[[first, last]] - OPEN).tolist() == [360 * SECOND, 390 * SECOND]
    assert events.price[[first, last]].tolist() == [Trading.HALTED, Trading.RESUMED]
    resting_count = run.account.strategy.states[1][1]
    assert events.kind[first + 1 : last].tolist() == [Kind.DELETE] * resting_count
    assert run.account.strategy.states == [(False, 0), (True, resting_count), (True, 0)]
    assert (np.diff(time) >= 0).all()
    assert time[-1] > time[last]


def test_flash_crash_reaches_its_move_and_leaves_earlier_rows_unchanged(model, day):
    start = OPEN + 360 * SECOND
    tape = simulate(model, day, [pc.FlashCrash(start="09:36", end="09:36:10", move=0.02)], start + 9 * SECOND)
    assert_same_rows(take_before(tape, start), take_before(simulate(model, day, until=start), start))
    asks = tape.prices[Side.ASK, 0, get_rows(tape, [start - 1, start + 9 * SECOND])]
    assert asks[1] / asks[0] <= 0.9801


def test_large_order_makes_up_what_earlier_slices_missed():
    book = [(99, 5)], [(101, 10)]
    rows = [
        (0, Kind.ADD, Side.BID, 1, 99, 5, *book),
        (2.5, Kind.ADD, Side.BID, 2, 98, 90, [(99, 5), (98, 90)], book[1]),
    ]
    history = create_tape([*rows, (9, Kind.CROSS, Side.BID, 0, 100, 1, *rows[1][-2:])])
    (tape,) = pc.simulate("replay", history, scenario=pc.LargeOrder(start="09:30:01", end="09:30:05", size=40))
    trades = tape.events.kind == Kind.EXECUTE
    assert ((tape.time[trades] - OPEN) // SECOND).tolist() == [1, 3, 4]
    assert tape.events.size[trades].tolist() == [5, 25, 10]


def test_large_order_trades_its_fraction_of_historys_volume(day):
    order = pc.LargeOrder(**WINDOW, side="buy", volume_fraction=0.1)
    market = replace(pc.fit("abm", day), scenario=(order,)).open_market(day, 0)
    market.run()
    volume = day.events.size[np.isin(day.events.kind, [Kind.EXECUTE, Kind.HIDDEN])].sum()
    assert market.exchange.agents["position"][-1] == round(0.1 * volume)


def test_withdrawal_cuts_one_side_and_spares_strategies():
    class Bid(pc.Strategy):
        def on_start(self, desk):
            desk.wake_at("09:30:01")

        def on_wake(self, desk):
            desk.buy(20, 99)

    scenario = [
        {"kind": "withdrawal", "start": f"09:30:{second}", "side": "bid", "fraction": 0.5} for second in (10, 20)
    ]
    (run,) = pc.backtest(Bid(), "replay", create_static_day(), scenario=scenario)
    assert run.tape.sizes[:, :, -1].tolist() == [[13 + 20, 8], [10, 50]]


@pytest.mark.parametrize(
    ("intervention", "measure", "expected"),
    [
        (pc.Regime(**WINDOW, activity=2), "events", 2),
        (pc.Regime(**WINDOW, volatility=3), "volatility", 3),
        (pc.Regime(**WINDOW, depth=0.5), "depth", 0.5),
        (pc.Regime(**WINDOW, depth=2), "depth", 2),
        (pc.Withdrawal(**WINDOW, fraction=0.75), "depth", 0.25),
    ],
)
def test_multiplier_is_met(known_model, day, intervention, measure, expected):
    def compute_measures(tape):
        seconds = np.arange(START + 10 * SECOND, END, SECOND)
        return {
            "events": np.diff(np.searchsorted(tape.time, [START, END])).item(),
            "volatility": np.diff(get_mids(tape, seconds[::10])).std(),
            "depth": tape.sizes[:, :, get_rows(tape, seconds)].sum(),
        }

    run, baseline = (compute_measures(simulate(known_model, day, one)) for one in ([intervention], None))
    assert run[measure] / baseline[measure] == pytest.approx(expected, rel=0.3)


def test_replay_after_a_regime_is_history_at_another_price(day):
    tape = simulate(pc.fit("replay", day), day, [pc.Regime(**WINDOW, volatility=2, depth=3)], None)
    later = slice(np.searchsorted(day.time, END, "right"), None)
    mids = get_mids(day, [START, END])
    shifts = tape.prices[:, 0, later] - day.prices[:, 0, later]
    assert shifts.min() == shifts.max() == pytest.approx(mids[1] - mids[0], abs=day.instrument.tick)
    np.testing.assert_array_equal(tape.sizes[:, :, later], day.sizes[:, :, later])


def test_replay_after_a_halt_is_history(day):
    (tape,) = pc.simulate("replay", day, scenario=pc.Halt(**WINDOW))
    rows = np.flatnonzero(tape.events.kind != Kind.HALT)
    np.testing.assert_array_equal(tape.sizes[:, :, rows], day.sizes)
    np.testing.assert_array_equal(tape.time[rows], np.where((day.time > START) & (day.time < END), END, day.time))


def test_abm_does_not_make_up_a_halts_events(day):
    tape, baseline = (simulate(pc.fit("abm", day), day, one) for one in ([pc.Halt(**WINDOW)], None))
    assert np.sum(tape.time >= END) == pytest.approx(np.sum(baseline.time >= END), rel=0.5)


_windows = st.builds(
    lambda start, length: {"start": 34_300 + start, "end": 34_301 + start + length},
    st.integers(0, 60),
    st.integers(0, 40),
)
_interventions = st.builds(
    lambda create, window: create(**window),
    st.sampled_from(
        [
            pc.Halt,
            partial(pc.FlashCrash, side="buy"),
            partial(pc.LargeOrder, size=5000),
            partial(pc.Withdrawal, fraction=1),
            partial(pc.Regime, activity=2, volatility=1.5, depth=0.3),
            partial(pc.Regime, volatility=2.5, depth=1.7),
        ]
    ),
    _windows,
)


@settings(max_examples=25)
@given(scenario=st.lists(_interventions, min_size=1, max_size=4), fork_second=st.integers(100, 200))
def test_any_scenario_gives_an_ordered_uncrossed_tape_that_a_fork_repeats(known_model, day, scenario, fork_second):
    market = replace(known_model, scenario=tuple(scenario)).open_market(day, 1)
    market.run(OPEN + fork_second * SECOND)
    fork = market.fork()
    for one in (market, fork):
        one.run(OPEN + 220 * SECOND)
    tape = market.build_tape()
    assert_same_rows(fork.build_tape(), tape)
    assert (np.diff(tape.time) >= 0).all()
    assert ((tape.prices[Side.BID, 0] < tape.prices[Side.ASK, 0]) | (tape.sizes[:, 0] == 0).any(axis=0)).all()


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ("halt", "lists interventions"),
        ({"kind": "hault"}, "did you mean 'halt'"),
        ({"kind": "halt", "start": "09:31"}, "end: Field required"),
        ({"kind": "halt", "start": "09:32", "end": "09:31"}, "start before end"),
        ({"kind": "regime", "start": "11:00"}, "starts at 11:00, but the market runs"),
        ({"kind": "regime", "start": "soon"}, "not a time"),
        ({"kind": "regime", "start": "09:35", "depth": 0}, "depth: Input should be greater"),
        ({"kind": "regime", "start": "09:35", "activity": 0.5}, "cannot lower"),
        ({"kind": "regime", "start": "09:30", "activity": 2}, "Start it later"),
        ({"kind": "large-order", "start": "09:35"}, "exactly one of size and volume_fraction"),
        ({"kind": "large-order", "start": "09:35", "size": 0.1}, "cannot be traded"),
    ],
)
def test_invalid_scenario_is_refused(day, scenario, message):
    with pytest.raises(pc.InputError, match=message):
        pc.simulate(Quoter(kind="quoter").fit([day]), day, scenario=scenario)
