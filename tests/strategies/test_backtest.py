from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pulsecheck_core as pc
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.market_data.clock import SECOND
from pulsecheck_core.market_data.tape import Instrument, Kind
from pulsecheck_core.strategies.session import Session
from tests.tapes import OPEN, assert_same_rows


class RandomStrategy(pc.Strategy):
    """Does anything at random, and writes down all that it can see."""

    def __init__(self, latency=0.001, pace=5.0):
        self.latency, self.pace, self.seen, self.orders = latency, pace, [], []

    def on_start(self, desk):
        self.on_wake(desk)

    def on_wake(self, desk):
        desk.wake_in(desk.random.exponential(self.pace))
        self.act(desk)

    def on_fill(self, desk, fill):
        if desk.random.random() < 0.2:
            self.act(desk)

    def act(self, desk):
        self.seen.append((desk.now, desk.bids, desk.asks, desk.trades(30), desk.volume, desk.position, desk.profit))
        choice, size, ticks = desk.random.integers([0, 1, -4], [12, 200, 5]).tolist()
        side, price = ("buy", "sell")[choice % 2], (desk.mid or 100) + ticks * desk.tick
        if choice < 10:
            self.orders.append(desk.order(side, size, None if ticks == 0 else price, rest=choice < 8))
        elif self.orders:
            desk.cancel(self.orders[-1 - size % len(self.orders)], size if choice == 10 else None)


LATENCIES = st.lists(st.sampled_from([0, 1e-6, 0.5, 20]), min_size=1, max_size=4)


@settings(max_examples=40)
@given(LATENCIES, st.integers(0, 2**32))
def test_strategies_alone_conserve_shares_and_cash(latencies, seed):
    market = Market(Instrument(), None, start=OPEN, end=OPEN + 200 * SECOND, depth=1000)
    monkeys = {str(number): RandomStrategy(latency) for number, latency in enumerate(latencies)}
    session = Session(market, monkeys, seed)
    session.run()
    desks, events = session.desks.values(), market.build_tape().events
    assert sum(desk.position for desk in desks) == 0
    assert sum(desk.cash for desk in desks) == 0
    traded = events.kind == Kind.EXECUTE
    fills = [fill for desk in desks for fill in desk.fills]
    assert sum(fill.price * fill.size for fill in fills) == 2 * events.price[traded] @ events.size[traded]
    for desk, monkey in zip(desks, monkeys.values(), strict=True):
        assert desk.pending == [order for order in monkey.orders if order.remaining]
        assert sum(order.filled for order in monkey.orders) == sum(fill.size for fill in desk.fills)


@settings(max_examples=8)
@given(latencies=LATENCIES, seed=st.integers(0, 2**32))
def test_accounts_agree_with_the_exchange_and_the_tape(model, day, latencies, seed):
    market = model.simulator.open(model, day, seed)
    session = Session(market, {str(number): RandomStrategy(latency) for number, latency in enumerate(latencies)}, seed)
    session.run()
    tape, positions = market.build_tape(), market.exchange.agents["position"]
    assert positions.sum() == 0
    assert positions[-len(latencies) :].tolist() == [desk.position for desk in session.desks.values()]
    traded = tape.take(np.flatnonzero(tape.events.kind == Kind.EXECUTE))
    printed = set(zip(traded.time / SECOND, traded.events.price / 1e4, traded.events.size, strict=True))
    for desk in session.desks.values():
        assert {(fill.time, fill.price, fill.size) for fill in desk.fills} <= printed
        flows = [fill.price * fill.size * (1 if fill.order.side == "sell" else -1) for fill in desk.fills]
        assert desk.cash == pytest.approx(sum(flows), abs=1e-6)


@settings(max_examples=10)
@given(share=st.floats(0.1, 0.9), seed=st.integers(0, 100), depth=st.sampled_from([1, 3, 10]))
def test_strategy_cannot_see_the_future(day, share, seed, depth):
    """Nothing that it sees or gets before some time depends on what history holds after it."""
    history = day.truncate_depth(depth)
    kept = int(share * len(history))
    whole, cut = (
        pc.backtest(RandomStrategy(), "replay", tape, seed=seed)[0].account.strategy.seen
        for tape in (history, history.take(slice(kept)))
    )
    before = history.time[kept - 1] / SECOND
    assert len(cut) > 1
    assert [seen for seen in whole if seen[0] < before] == [seen for seen in cut if seen[0] < before]


def test_abm_does_not_leak_the_future_of_its_fundamental(day):
    model, kept = pc.fit("abm", day), len(day) // 2
    moved = replace(day, prices=day.prices + 5000 * (np.arange(len(day)) >= kept))
    one, other = (pc.backtest(RandomStrategy(), model, tape)[0].account.strategy.seen for tape in (day, moved))
    count = sum(seen[0] < day.time[kept] / SECOND for seen in one)
    assert one[:count] == other[:count]
    assert one[count:] != other[count:]


def test_passive_strategy_does_not_change_the_run(model, day):
    class Watcher(pc.Strategy):
        def on_start(self, desk):
            desk.wake_every(0.3)

    for run, tape in zip(pc.backtest(Watcher(), model, day, runs=2), pc.simulate(model, day, runs=2), strict=True):
        assert_same_rows(run.tape, tape)


def test_fork_continues_identically_and_does_not_affect_its_parent(model, day):
    market = model.simulator.open(model, day, 3)
    market.run(OPEN + 600 * SECOND)
    twin, disturbed = market.fork(), market.fork()
    Session(disturbed, {"monkey": RandomStrategy()}, 0).run()
    twin.run()
    market.run()
    ((_, expected),) = model.simulator.simulate(model, day, [3])
    assert_same_rows(twin.build_tape(), expected)
    assert_same_rows(market.build_tape(), expected)
    assert len(disturbed.build_tape()) != len(expected)


def test_exception_fails_its_run_and_shows_the_users_traceback(day, caplog):
    class Unlucky(pc.Strategy):
        def on_start(self, desk):
            self.odds = 1 / int(desk.random.integers(2))

    runs = pc.backtest(Unlucky(), "replay", day, runs=8)
    failed = [str(run) for run in runs if isinstance(run, pc.RunError)]
    assert 0 < len(failed) < 8
    for text in (failed[0], caplog.text):
        assert "strategy 'Unlucky' failed at 09:30" in text
        assert "self.odds = 1 / int(desk.random.integers(2))" in text
        assert "ZeroDivisionError" in text
    assert "session.py" not in failed[0]


def test_class_in_place_of_an_instance_is_refused(day):
    with pytest.raises(pc.InputError, match="instance of a Strategy"):
        pc.backtest(RandomStrategy, "replay", day)


def test_run_count_over_limit_is_rejected_before_fitting():
    message = "runs is 100,001, and the limit is 100,000"
    with pytest.raises(pc.InputError, match=message):
        pc.simulate("abm", runs=100_001)
    with pytest.raises(pc.InputError, match=message):
        pc.backtest(pc.Strategy(), "abm", runs=100_001)
