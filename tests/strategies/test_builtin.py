import numpy as np
import pytest

import pulsecheck_core as pc
from pulsecheck_core.market_data.tape import Kind, Side
from tests.tapes import create_tape

BOOK = [(99, 1000)], [(101, 1000)]
# 100 shares trade in the middle of each minute.
STEADY = create_tape(
    [(0, Kind.ADD, Side.BID, 1, 99, 1000, *BOOK)]
    + [(30 + 60 * minute, Kind.HIDDEN, Side.ASK, 0, 100, 100, *BOOK) for minute in range(8)]
)


def fills(strategy):
    table = pc.backtest(strategy, "replay", STEADY)[0].account.fills
    return [(round(row["time_s"] - 34_200), row["price"], row["size"]) for row in table.to_pylist()]


def test_pov_counts_its_own_volume_and_stops_at_its_target():
    # Half of 100, of 150, of 175 and of 187 with the half share carried over; then what is left.
    expected = [(120, 101, 50), (180, 101, 75), (240, 101, 87), (300, 101, 94), (360, 101, 14)]
    assert fills(pc.Pov(0.5, target=320, start="09:32")) == expected


def test_pov_carries_fractions_and_stops_before_its_end():
    assert fills(pc.Pov(0.006, side="sell", start="09:31", end="09:35")) == [(120, 99, 1), (240, 99, 1)]


def test_twap_splits_its_target_evenly():
    assert fills(pc.Twap(100, "09:31", "09:33:30")) == [(60, 101, 33), (120, 101, 33), (180, 101, 34)]


def test_market_maker_trades_both_ways_within_its_limit_and_its_hours(model, day):
    strategies = {"maker": pc.MarketMaker(size=80, limit=150, end="09:45"), "buyer": pc.Pov(0.3)}
    accounts = pc.backtest(strategies, model, day)[0].accounts
    made = accounts["maker"].fills.to_pydict()
    positions = np.cumsum(np.where(np.array(made["side"]) == "buy", 1, -1) * made["size"])
    assert np.abs(positions).max() == 150
    assert set(made["side"]) == {"buy", "sell"}
    assert max(made["time_s"]) <= 35_100.001
    assert set(accounts["buyer"].fills["time_s"].to_pylist()) & set(made["time_s"])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: pc.Pov(25), "share from 0 to 1"),
        (lambda: pc.Pov(side="bid"), "buy"),
        (lambda: pc.Twap(-5, "10:00", "11:00"), "To sell"),
        (lambda: pc.MarketMaker(interval=0), "above 0"),
    ],
)
def test_bad_settings_are_refused(make, cause):
    with pytest.raises(pc.InputError, match=cause):
        make()
