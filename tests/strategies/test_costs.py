import pytest

import pulsecheck_core as pc
from pulsecheck_core.market_data.clock import SECOND
from pulsecheck_core.market_data.tape import Kind, Side
from pulsecheck_core.strategies.costs import compute_completion_price
from pulsecheck_core.strategies.session import Session
from tests.tapes import OPEN, assert_same_rows, create_tape

BOOK = [(999, 10), (997, 50)], [(1001, 10), (1003, 50)]


def open_session(model, history, seconds=1):
    session = Session(model.simulator.open(model, history, 0), {"idle": pc.Strategy()}, 0)
    session.run(OPEN + seconds * SECOND)
    return session, session.desks["idle"]


def open_static_book():
    history = create_tape([(0, Kind.ADD, Side.BID, 1, 999, 10, *BOOK), (99, Kind.CROSS, Side.BID, 0, 1000, 5, *BOOK)])
    return open_session(pc.fit("replay", history), history)


@pytest.mark.parametrize(("side", "sign"), [("buy", 1), ("sell", -1)])
@pytest.mark.parametrize(("size", "ticks"), [(4, 1), (20, 2), (100, (10 * 1 + 50 * 3 + 20 * 4 + 20 * 5) / 100)])
def test_completion_price_matches_hand_calculation(side, sign, size, ticks):
    """Each side has 60 shares over 3 ticks, so it continues with 20 shares a tick."""
    _, desk = open_static_book()
    assert compute_completion_price(desk, side, size) == pytest.approx(1000 + sign * ticks)


def test_completion_price_ignores_own_orders():
    session, desk = open_static_book()
    desk.sell(500, 1000)
    session.run(OPEN + 2 * SECOND)
    desk.sell(500, 1000)
    assert (desk.ask, compute_completion_price(desk, "buy", 20)) == (1000, 1002)


def test_completion_price_in_a_halt_is_that_of_the_book():
    session, desk = open_static_book()
    session.market.exchange.status["is_halted"] = True
    assert (compute_completion_price(desk, "buy", 20), session.market.is_halted) == (1002, True)


def test_empty_side_continues_from_the_last_trade():
    session, desk = open_static_book()
    desk.buy(60)
    session.run(OPEN + 2 * SECOND)
    assert (desk.ask, compute_completion_price(desk, "buy", 40)) == (None, 1004.5)
    desk.sell(60)
    session.run(OPEN + 3 * SECOND)
    with pytest.raises(pc.RunError, match="both sides of the book are empty"):
        compute_completion_price(desk, "buy", 40)


def test_completion_price_rises_with_size_and_leaves_the_market_unchanged(model, day):
    (session, desk), (untouched, _) = (open_session(model, day, 600) for _ in range(2))
    visible_size = sum(level.size for level in desk.asks)
    prices = [compute_completion_price(desk, "buy", size) for size in (1, visible_size, 30 * visible_size)]
    assert prices[:2] == pytest.approx([desk.ask, sum(level.price * level.size for level in desk.asks) / visible_size])
    assert prices[2] > desk.asks[-1].price
    for one in (session, untouched):
        one.run(OPEN + 660 * SECOND)
    assert_same_rows(session.market.build_tape(), untouched.market.build_tape())
