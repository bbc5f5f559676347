import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulsecheck_core.errors import RunError
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.exchange.state import ALL, BACKGROUND, Op
from pulsecheck_core.market_data.tape import Instrument, Kind, Side
from tests.exchange.reference_exchange import Order, ReferenceExchange
from tests.tapes import OPEN, assert_same_rows, create_tape


def create_market(depth=3, **options):
    return Market(Instrument(), None, start=OPEN, end=OPEN + 10**12, depth=depth, agents=3, **options)


def run_on_both_exchanges(messages, depth):
    market, reference, orders = create_market(depth), ReferenceExchange(), []
    reference.trade(Order(1, 1, Side.BID, 0, 1), rests=True)
    orders.append(market.send(1, Op.LIMIT, Side.BID, 0, 1))
    for op, agent, side, price, size, order_offset in messages:
        if op == Op.CANCEL:
            order = orders[-1 - order_offset % len(orders)]
            market.send(agent, op, size=size, order=order)
            reference.cancel(agent, order + 1, size)
        else:
            order = market.send(agent, op, side, price, size)
            orders += [order] * (op == Op.LIMIT)
            reference.trade(Order(order + 1, agent, side, price, size), rests=op == Op.LIMIT)
    market.run()
    return market, reference


def assert_matches_reference(market, reference, depth):
    tape = market.build_tape()
    assert_same_rows(tape, create_tape(reference.rows, depth=500).truncate_depth(depth))
    positions = market.exchange.agents["position"]
    assert positions.tolist() == [reference.positions[agent] for agent in range(3)]
    assert positions.sum() == 0
    quoted = (tape.sizes[:, 0] > 0).all(axis=0)
    assert (tape.prices[Side.BID, 0] < tape.prices[Side.ASK, 0])[quoted].all()


MESSAGES = st.tuples(
    st.sampled_from([Op.LIMIT, Op.LIMIT, Op.TAKE, Op.CANCEL]),
    st.integers(0, 2),
    st.sampled_from(Side),
    st.integers(-4, 4) | st.sampled_from([-(2**60), 2**31, 2**60]),
    st.integers(1, 9) | st.just(2**40),
    st.integers(0, 20),
)


@given(st.lists(MESSAGES, max_size=60), st.sampled_from([1, 3, 100]))
def test_random_messages_match_reference(messages, depth):
    assert_matches_reference(*run_on_both_exchanges(messages, depth), depth)


def test_growing_arrays_match_reference():
    rng = np.random.default_rng(1)
    messages = [
        (op, int(rng.integers(3)), side, (2 * side - 1) * int(rng.integers(-3, 200)), *rng.integers(1, 30, 2).tolist())
        for op, side in zip(
            map(Op, rng.choice(3, 2500, p=[0.6, 0.1, 0.3])), rng.integers(2, size=2500).tolist(), strict=True
        )
    ]
    market, reference = run_on_both_exchanges(messages, 250)
    assert market.exchange.book.depth.min() > 64
    assert len(reference.rows) > 1500
    assert_matches_reference(market, reference, 250)


def test_sweep_longer_than_log_capacity_fills_every_level():
    market = create_market()
    for price in range(5000):
        market.send(1, Op.LIMIT, Side.ASK, 10_000 - price, 1)
    market.send(2, Op.TAKE, Side.BID, ALL, ALL)
    market.run()
    events = market.build_tape().events
    assert events.price[events.kind == Kind.EXECUTE].tolist() == list(range(5001, 10_001))


def test_lower_latency_gets_queue_priority():
    market = create_market()
    slow, fast = market.add_agent(latency=500), market.add_agent(latency=20)
    market.send(slow, Op.LIMIT, Side.BID, 10, 7)
    market.send(fast, Op.LIMIT, Side.BID, 10, 3)
    market.wake_at(1, OPEN + 600)
    assert (market.run(), market.now) == (1, OPEN + 600)
    market.send(1, Op.TAKE, Side.ASK, -ALL, 4)
    assert market.run() is None
    tape = market.build_tape()
    assert (tape.time - OPEN).tolist() == [20, 500, 600, 600]
    assert tape.events.size.tolist() == [3, 7, 3, 1]


def test_run_until_defers_only_later_messages():
    market = create_market()
    market.send(market.add_agent(latency=5), Op.LIMIT, Side.BID, 10, 1)
    market.send(market.add_agent(latency=6), Op.LIMIT, Side.BID, 10, 1)
    market.run(until=OPEN + 5)
    assert len(market.build_tape()) == 1
    market.run()
    assert market.build_tape().sizes[Side.BID, 0].tolist() == [1, 2]


def test_reveal_and_withdraw_write_no_row_and_leave_agent_orders_unchanged():
    market = create_market()
    agent_order = market.send(1, Op.LIMIT, Side.BID, 10, 5)
    market.send(BACKGROUND, Op.REVEAL, Side.ASK, 10, 5)
    market.send(BACKGROUND, Op.WITHDRAW, size=5, order=agent_order)
    market.send(BACKGROUND, Op.WITHDRAW, size=2, order=market.send(BACKGROUND, Op.REVEAL, Side.ASK, 12, 9))
    market.send(1, Op.CANCEL, size=1, order=agent_order)
    market.run()
    rows = [
        (0, Kind.ADD, Side.BID, 1, 10, 5, [(10, 5)], []),
        (0, Kind.CANCEL, Side.BID, 1, 10, 1, [(10, 4)], [(12, 7)]),
    ]
    assert_same_rows(market.build_tape(), create_tape(rows, depth=3))


@pytest.mark.parametrize(("size", "order", "cause"), [(0, -1, "positive size"), (1, 7, "never sent")])
def test_invalid_message_raises_value_error(size, order, cause):
    with pytest.raises(ValueError, match=cause):
        create_market().send(1, Op.CANCEL, size=size, order=order)


def test_exceeding_max_rows_raises_run_error():
    market = create_market(max_rows=100)
    for _ in range(2000):
        market.send(1, Op.LIMIT, Side.BID, 1, 1)
    with pytest.raises(RunError, match="runaway"):
        market.run()


def test_notices_reach_both_parties_before_other_messages():
    market = create_market()
    maker, taker = market.add_agent(notified=True), market.add_agent(notified=True)
    order = market.send(maker, Op.LIMIT, Side.ASK, 10, 7)
    market.send(maker, Op.CANCEL, size=2, order=order)
    market.send(taker, Op.TAKE, Side.BID, ALL, 8)
    market.wake_at(maker, OPEN)
    notices = []
    while (agent := market.run()) is not None:
        notices.append((agent, *market.exchange.working[["op", "order", "size"]].item()))
    assert notices[:-1] == [
        (maker, Op.DROPPED, order, 2),
        (maker, Op.FILLED, order, 5),
        (taker, Op.FILLED, -1, 5),
        (taker, Op.DROPPED, -1, 3),
    ]
    assert notices[-1][:2] == (maker, Op.WAKE)
    assert (market.now, market.volume) == (OPEN, 5)


def test_rows_after_returns_later_rows_after_log_grows():
    market = create_market()
    for time in range(3000):
        market.send(market.add_agent(latency=time // 2), Op.LIMIT, Side.BID, 1, 1)
    market.run()
    for after in (-1, 0, 515, 516, 1031, 1400, 1499):
        assert (market.get_rows_after(OPEN + after)["time"] - OPEN).tolist() == [
            t // 2 for t in range(2 * after + 2, 3000)
        ]
