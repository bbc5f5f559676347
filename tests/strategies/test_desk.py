"""A strategy on a small day written out by hand, in which prices are cents."""

import datetime as dt
import math

import pytest

import pulsecheck_core as pc
from pulsecheck_core.market_data.tape import Instrument, Kind, Side
from tests.tapes import create_tape

OPEN = 34_200
ROWS = [
    (0, Kind.ADD, Side.BID, 1, 1000, 10, [(1000, 10), (990, 20)], [(1020, 5), (1030, 30)]),
    (2, Kind.EXECUTE, Side.BID, 1, 1000, 4, [(1000, 6), (990, 20)], [(1020, 5), (1030, 30)]),
    (3, Kind.HIDDEN, Side.ASK, 0, 1015, 7, [(1000, 6), (990, 20)], [(1020, 5), (1030, 30)]),
    (4, Kind.CROSS, Side.ASK, -1, 1010, 99, [(1000, 6), (990, 20)], [(1020, 5), (1030, 30)]),
    (10, Kind.ADD, Side.BID, 2, 990, 1, [(1000, 6), (990, 21)], [(1020, 5), (1030, 30)]),
]
CENTS = Instrument("TEST", tick=10, price_decimals=2)


class Scripted(pc.Strategy):
    """Does each step at its second after the open, and keeps what the step returns."""

    def __init__(self, steps, latency=0.25):
        self.steps, self.latency, self.results, self.heard = steps, latency, [], []

    def on_start(self, desk):
        for second in self.steps:
            desk.wake_at(OPEN + second)

    def on_wake(self, desk):
        self.results.append(self.steps[round(desk.now - OPEN, 6)](desk))

    def on_fill(self, desk, fill):
        self.heard.append((fill.time - OPEN, fill.price, fill.size, desk.position, desk.cash))


def run_script(steps, instrument=CENTS, **options):
    (run,) = pc.backtest(Scripted(steps, **options), "replay", create_tape(ROWS, instrument=instrument))
    if isinstance(run, pc.RunError):
        raise run
    return run.account


def test_desk_reports_book_and_trades_in_currency():
    def look(desk):
        return desk.bid, desk.ask, desk.mid, desk.bids, desk.asks, desk.volume, desk.trades(9), desk.trades(3)

    trades = [(OPEN + 2, 10.0, 4, "sell"), (OPEN + 3, 10.15, 7, None)]
    book = [(10.0, 6), (9.9, 20)], [(10.2, 5), (10.3, 30)]
    assert run_script({5: look}).strategy.results == [(10.0, 10.2, 10.1, *book, 11, trades, trades[1:])]


def test_market_order_walks_the_book_after_the_latency():
    account = run_script({1: lambda desk: desk.buy(8), 1.2: lambda desk: (desk.position, len(desk.pending))})
    assert account.strategy.results[1] == (0, 1)
    assert account.strategy.heard == [(1.25, 10.2, 5, 5, -51.0), (1.25, 10.3, 3, 8, -81.9)]
    assert account.fills.select(range(5)).to_pydict() == {
        "time_s": [OPEN + 1.25] * 2,
        "order": [0, 0],
        "side": ["buy"] * 2,
        "price": [10.2, 10.3],
        "size": [5, 3],
    }


def test_profit_values_the_position_at_the_mid():
    account = run_script({5: lambda desk: desk.buy(8), 6: lambda desk: desk.profit})
    assert account.strategy.results[1] == pytest.approx(8 * 10.15 - 81.9)


def test_unfilled_remainder_of_market_order_is_dropped():
    order, after = run_script(
        {1: lambda desk: desk.buy(50), 1.5: lambda desk: (desk.pending, desk.mid)}
    ).strategy.results
    assert (order.size, order.filled, order.remaining, after) == (50, 35, 0, ([], None))


def test_immediate_or_cancel_order_stops_at_its_price():
    order, bid = run_script(
        {1: lambda desk: desk.buy(9, 10.2, rest=False), 1.5: lambda desk: desk.bid}
    ).strategy.results
    assert (order.filled, order.remaining, bid) == (5, 0, 10.0)


@pytest.mark.parametrize(("price", "filled"), [(10.1, 3), (10.0, 0)])
def test_resting_order_trades_only_if_it_is_ahead(price, filled):
    assert run_script({1: lambda desk: desk.buy(3, price)}).position == filled


@pytest.mark.parametrize(("cancelled_at", "filled"), [(1.7, 0), (1.8, 4)])
def test_order_fills_before_its_delayed_cancel(cancelled_at, filled):
    order, _ = run_script({1: lambda desk: desk.buy(9, 10.1), cancelled_at: pc.Desk.cancel_all}).strategy.results
    assert (order.filled, order.remaining) == (filled, 0)


def test_part_of_an_order_can_be_cancelled():
    steps = {5: lambda desk: desk.sell(9, 11), 6: lambda desk: desk.cancel(desk.pending[0], 4)}
    order, _ = run_script(steps).strategy.results
    assert (order.size, order.filled, order.remaining) == (9, 0, 5)


def test_prices_round_away_from_the_other_side_and_sizes_down():
    def send(desk):
        return (
            desk.buy(0.29 * 100, 9.59),
            desk.sell(2.9, 10.41),
            desk.sell(1, 10.1 + 0.2),
            desk.buy(0.9),
            desk.buy(1, -0.05),
        )

    (orders,) = run_script({5: send}).strategy.results
    assert [(order.size, order.price) for order in orders] == [(29, 9.5), (2, 10.5), (1, 10.3), (0, None), (1, -0.1)]


def test_fractional_sizes_and_cash_past_64_bits_are_exact():
    fine = Instrument(tick=10, price_decimals=2, size_decimals=1)
    assert (run_script({1: lambda desk: desk.buy(0.3)}, fine).cash) == -3.06
    steps = {5: lambda desk: desk.buy(35), 6: lambda desk: desk.sell(2**50, 2**40), 7: lambda desk: desk.buy(2**50)}
    account = run_script(steps)
    assert (account.position, account.cash, len(account.fills)) == (35, -360.0, 4)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((2.5,), [0, 2.5, 5, 7.5, 10]),
        ((2, "9:30:01", dt.time(9, 30, 5)), [1, 3]),
        ((4, OPEN - 1), [3, 7]),
    ],
)
def test_periodic_timer_fires_at_its_interval(arguments, expected):
    class Beat(Scripted):
        def on_start(self, desk):
            desk.wake_every(0.7, OPEN + 0.1)
            desk.wake_every(*arguments)
            desk.wake_in(expected[-1])

        def on_wake(self, desk):
            self.results.append(desk.now - OPEN)

    assert pc.backtest(Beat({}), "replay", create_tape(ROWS))[0].account.strategy.results == expected


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda desk: desk.buy(-1), "size is from 0"),
        (lambda desk: desk.buy(math.nan), "size is from 0"),
        (lambda desk: desk.buy(1, math.inf), "price is a number"),
        (lambda desk: desk.order("BUY", 1), '"buy" or "sell"'),
        (lambda desk: desk.cancel(0), "takes the Order"),
        (lambda desk: desk.wake_at("half past ten"), "not a time"),
        (lambda desk: desk.wake_every(0), "above 0"),
        (lambda desk: desk.wake_in(-1), "duration"),
        (lambda desk: desk.wake_in(0), "is stuck at 09:30:01"),
    ],
)
def test_invalid_request_fails_the_run_with_its_cause(step, cause):
    with pytest.raises(pc.RunError, match=cause):
        run_script({1: step})
