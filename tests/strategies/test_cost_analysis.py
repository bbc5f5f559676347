from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pulsecheck_core as pc
from pulsecheck_core.market_data.clock import SECOND
from pulsecheck_core.market_data.tape import Kind, Side
from pulsecheck_core.strategies.cost_analysis import COMPONENTS
from tests.strategies.test_backtest import RandomStrategy
from tests.tapes import OPEN, assert_same_rows, create_tape

FEES = {"maker": -0.25, "taker": 0.5}


@dataclass
class Scripted(pc.Strategy):
    """Sends each of `orders`, which are (seconds after the open, size, ticks above 1,000 for a buyer)."""

    orders: list
    target: float
    side: str
    start: str = "09:30:10"
    end: str = "09:31:00"
    latency: float = 0

    def on_start(self, desk):
        for seconds, _, _ in self.orders:
            desk.wake_at(OPEN / SECOND + seconds)

    def on_wake(self, desk):
        _, size, ticks = self.orders.pop(0)
        desk.order(self.side, size, None if ticks is None else 1000 + ticks * (1 if self.side == "buy" else -1))


def create_history(sign):
    """For a buyer, the mid is 1,000, and 1,001 from second 20. A seller's book is the mirror image."""
    near, far = (Side.BID, Side.ASK)[::sign]

    def create_row(seconds, kind, side, order_id, ticks, size, bids, asks):
        book = [[(1000 + sign * ticks, size) for ticks, size in levels] for levels in (bids, asks)][::sign]
        return seconds, kind, side, order_id, 1000 + sign * ticks, size, *book

    asks = [(4, 10), (6, 10), (10, 100)]
    rows = [
        (0, Kind.ADD, near, 1, -4, 100, [(-4, 100)], asks),
        (20, Kind.ADD, near, 2, -2, 100, [(-2, 100), (-4, 100)], asks),
        (45, Kind.EXECUTE, near, 2, -2, 5, [(-2, 95), (-4, 100)], asks),
        (50, Kind.HIDDEN, far, 0, 3, 10, [(-2, 95), (-4, 100)], asks),
        (95, Kind.CROSS, far, 0, 0, 1, [(-2, 95), (-4, 100)], asks),
    ]
    return create_tape([create_row(*row) for row in rows], depth=3)


@pytest.mark.parametrize(("side", "sign"), [("buy", 1), ("sell", -1)])
def test_costs_match_hand_calculation(side, sign):
    """In ticks above the arrival mid, for a target of 40.

    At 30 s it takes 10 at 4 and 5 at 6, from a mid of 1, which leaves the mid at 2. At 40 s it bids 0, which makes the
    mid 3, and at 45 s sells to it fill 5. The other 20 would cost 5 at 6 and 15 at 10.
    """
    strategy = Scripted([(30, 15, None), (40, 5, 0)], 40, side)
    account = pc.backtest(strategy, "replay", create_history(sign), fees=FEES)[0].account
    components = {
        "spread_cost_bps": 15 * (4 - 1) + 5 * (0 - 3),
        "impact_cost_bps": 5 * (6 - 4) + 5 * (3 - 1),
        "timing_cost_bps": 20 * 1,
        "opportunity_cost_bps": 5 * 6 + 15 * 10 + 20 * 0.5,
        "fee_cost_bps": 15 * 0.5 - 5 * 0.25,
    }
    paid = 10 * 4 + 5 * 6 + 5 * 0
    shortfall = paid + 6.25 + (5 * 6 + 15 * 10) + 20 * 0.5
    assert sum(components.values()) == shortfall == account.costs["shortfall"]
    expected = {name: value / 4 for name, value in components.items()} | {"shortfall_bps": shortfall / 4}
    assert {name: account.costs[name] for name in expected} == expected
    vwap = 1000 + sign * (paid + 10 * 3) / 30
    expected = {"target": 40, "filled": 20, "unfilled": 20, "fills": 3, "maker_share": 0.25, "fees": 6.25, "vwap": vwap}
    expected |= {"arrival_price": 1000, "average_price": 1000 + 3.5 * sign, "completion_price": 1000 + 9 * sign}
    expected |= {"arrival_slippage_bps": 35, "vwap_slippage_bps": 1e4 * (3.5 - 100 / 30) / vwap}
    expected |= {"participation_achieved": 20 / 30, "position": 20 * sign, "profit": 20 * 2 - paid - 6.25}
    assert {name: account.costs[name] for name in expected} == pytest.approx(expected)

    fills = account.fills.to_pydict()
    assert (fills["maker"], fills["fee"]) == ([False, False, True], [5, 2.5, -1.25])
    assert fills["mid"] == [1000 + sign * ticks for ticks in (1, 1, 3)]
    prices = np.array(fills["price"])
    assert fills["markout_1s_bps"] == pytest.approx(1e4 * np.array([2 - 4, 2 - 6, 2 - 0]) / prices)
    assert fills["markout_10s_bps"] == pytest.approx(1e4 * np.array([3 - 4, 3 - 6, 2 - 0]) / prices)
    assert fills["markout_60s_bps"][2] is None
    assert account.costs["markout_60s_bps"] == pytest.approx(1e4 * np.array([-20, -20]) @ (1 / prices[:2]) / 15)
    timeline = {row["time_s"] - OPEN / SECOND: row for row in account.timeline.to_pylist()}
    assert [sign * timeline[seconds]["position"] for seconds in (10, 29, 30, 45, 95)] == [0, 0, 15, 20, 20]
    assert [timeline[seconds]["profit"] for seconds in (29, 30, 95)] == [0, 15 * 2 - paid - 7.5, account.profit]


def test_not_trading_costs_what_finishing_at_the_deadline_would():
    idle, late = (
        pc.backtest(Scripted(orders, 40, "buy"), "replay", create_history(1), fees=FEES)[0].account.costs
        for orders in ([], [(60, 40, None)])
    )
    assert idle["shortfall"] == late["shortfall"] == 10 * 4 + 10 * 6 + 20 * 10 + 40 * 0.5
    assert (idle["unfilled"], idle["average_price"], late["unfilled"], late["opportunity_cost_bps"]) == (40, None, 0, 0)


def test_crossing_limit_order_takes_and_then_makes():
    strategy = Scripted([(30, 15, 4)], 15, "buy")
    fees = pc.Fees(maker_bps=-1, taker_bps=2)
    fills = pc.backtest(strategy, "replay", create_history(1), fees=fees)[0].account.fills.to_pydict()
    assert (fills["size"], fills["maker"]) == ([10, 5], [False, True])
    assert fills["mid"] == [(998 + 1004) / 2, (1004 + 1006) / 2]
    assert fills["fee"] == pytest.approx([10 * 1004 * 2e-4, -5 * 1004 * 1e-4])


@settings(max_examples=4)
@given(seed=st.integers(0, 1000), target=st.integers(1, 30_000), side=st.sampled_from(["buy", "sell"]))
def test_components_add_up_to_the_shortfall_of_the_cash_account(model, day, seed, target, side):
    strategy, sign = RandomStrategy(), 1 if side == "buy" else -1
    strategy.target, strategy.side, strategy.end = target, side, "09:38"
    account = pc.backtest(strategy, model, day, seed=seed, until="09:39", fees=FEES)[0].account
    costs, unfilled = account.costs, max(0, target - sign * account.position)
    arrival = costs["arrival_price"]
    remainder = unfilled and unfilled * (sign * (costs["completion_price"] - arrival) + FEES["taker"])
    shortfall = -account.cash - account.position * arrival + remainder
    assert (costs["unfilled"], costs["shortfall"]) == pytest.approx((unfilled, shortfall))
    assert sum(costs[name] for name in COMPONENTS) == costs["shortfall_bps"]
    assert costs["shortfall_bps"] == pytest.approx(1e4 * shortfall / ((costs["filled"] + unfilled) * arrival))


@settings(max_examples=2)
@given(seed=st.integers(0, 1000))
def test_fill_is_by_a_maker_if_it_is_later_than_the_orders_arrival(model, day, seed):
    class Timed(RandomStrategy):
        def act(self, desk):
            super().act(desk)
            self.sent_times += [desk.now] * (len(self.orders) - len(self.sent_times))

    strategy = Timed(pace=1)
    strategy.sent_times = []
    account = pc.backtest(strategy, model, day, seed=seed, until="09:36")[0].account
    fills = account.fills.to_pandas()
    fills = fills[fills.groupby("time_s").side.transform("nunique") == 1]  # A trade with itself can be at once.
    delays = fills.time_s - np.array(account.strategy.sent_times)[fills.order]
    assert fills.maker.tolist() == (delays > strategy.latency + 1e-10).tolist()
    assert set(fills.maker) == {False, True}


def test_backtest_stops_at_until_with_the_same_rows(day):
    strategy = pc.Twap(500, "09:31", "09:45")
    (whole,), (cut,) = (pc.backtest(strategy, "replay", day, until=until) for until in (None, "09:38"))
    assert_same_rows(cut.tape, whole.tape.take(slice(np.count_nonzero(whole.tape.time <= OPEN + 480 * SECOND))))
    assert (cut.account.costs["filled"], cut.account.costs["unfilled"]) == (4 * 35 + 3 * 36, 252)


@pytest.mark.parametrize("attributes", [{"target": "high", "side": 1, "start": len, "end": "soon"}, {"start": None}])
def test_attributes_of_other_types_give_no_target(day, attributes):
    strategy = pc.Strategy()
    vars(strategy).update(attributes)
    costs = pc.backtest(strategy, "replay", day, until="09:31")[0].account.costs
    assert (costs["target"], costs["shortfall"], costs["shortfall_bps"], costs["end_s"]) == (None, 0, None, 34_260)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"until": "09:00"}, "before the market opens"), ({"fees": {"takr": 1}}, "did you mean 'taker'")],
)
def test_invalid_argument_is_refused(day, arguments, cause):
    with pytest.raises(pc.InputError, match=cause):
        pc.backtest(pc.Strategy(), "replay", day, **arguments)


def test_page_opens_with_the_shortfall_and_draws_the_fills():
    name = "<b>x"
    (run,) = pc.backtest({name: Scripted([(30, 15, None)], 40, "buy")}, "replay", create_history(1))
    page = pc.page(run)
    assert page.sections[0].lead == (
        f"{name} fills 15 of 40 shares. Its shortfall, with the unfilled shares, is 75.0 bps, or 300.00."
    )
    assert name not in page.html(script="none.js")
    assert (page.figures["fills"].data[1].y, page.figures["position"].data[0].y[-1]) == ((1004, 1006), 15)
    assert pc.page(pc.backtest(pc.Strategy(), "replay", create_history(1))[0]).sections[0].lead.endswith("not trade.")
