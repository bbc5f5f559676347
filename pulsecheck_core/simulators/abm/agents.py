"""The action of each agent role at a wake-up."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from pulsecheck_core.exchange.book import NONE, Record, Records, get_level
from pulsecheck_core.exchange.capacity import ensure_capacity
from pulsecheck_core.exchange.loop import advance, send, wake_at
from pulsecheck_core.exchange.state import ALL, Exchange, Op
from pulsecheck_core.exchange.streams import Streams, draw_exponential, draw_normal, draw_uniform
from pulsecheck_core.jit import inline, kernel
from pulsecheck_core.market_data.clock import SECOND
from pulsecheck_core.market_data.tape import Floats, Ints, Side

_FAST_SPAN, _SLOW_SPAN = 20, 50  # The spans of a momentum agent's two moving averages, in observations.


class Role(IntEnum):
    """The kinds of agent."""

    NOISE = 0
    VALUE = 1
    MAKER = 2
    MOMENTUM = 3


TRADER = np.dtype(
    [
        ("role", np.int64),
        ("wake_count", np.float64),  # Expected over the whole day.
        ("size", np.float64),  # In the tape's integer units.
        ("activity_time", np.float64),  # The fraction of the day's activity that precedes its next wake-up.
        ("first_order", np.int64),  # Its resting orders are consecutive.
        ("order_count", np.int64),
        ("fast_average", np.float64),
        ("slow_average", np.float64),
    ]
)
QUOTING = np.dtype(
    [(name, np.float64) for name in ("noise", "margin", "reach", "maker_margin", "maker_step")]
    + [(name, np.int64) for name in ("maker_levels", "origin", "tick", "min_ticks")]
)
"""Distances are in ticks, and a price is origin + ticks × tick, never below `min_ticks`."""


class World(NamedTuple):
    """The agents, indexed as on the exchange, and their inputs."""

    traders: Records
    streams: Streams
    quoting: Records
    regime: Floats
    """The multipliers of activity and volatility that `traders` and `fundamental` include."""
    knots: Ints
    """The times that divide the day's activity into equal parts."""
    fundamental: Floats
    """In ticks, for each second from the first knot."""
    limit_sizes: Floats
    """Equally likely sizes, with mean 1."""
    market_sizes: Floats


@kernel(allocates=False)
def schedule_first_wakeups(exchange: Exchange, world: World) -> None:
    """Set a timer for every agent, none of which may have one."""
    for agent in range(len(world.traders)):
        _schedule_wakeup(exchange, world, agent)


def redraw_wakeups(exchange: Exchange, world: World) -> Exchange:
    """Replace every agent's timer with one that is drawn from now. Return `exchange`, grown if need be."""
    exchange = exchange._replace(
        timers=ensure_capacity(exchange.timers, exchange.status["timer_count"][0] + len(world.traders))
    )
    timers = exchange.timers[: exchange.status["timer_count"][0]]
    others = np.sort(timers[timers["agent"] >= len(world.traders)], order=["time", "sequence"])
    timers[: len(others)], exchange.status["timer_count"] = others, len(others)
    world.traders["activity_time"] = 1
    schedule_first_wakeups(exchange, world)
    return exchange


@kernel(allocates=False)
def drive(exchange: Exchange, world: World) -> int:
    """Run the loop, acting for the agents of `world`. Return the first result of `advance` that is not one of them."""
    quoting = world.quoting[0]
    while True:
        agent = advance(exchange)
        if not 0 <= agent < len(world.traders):
            return agent
        trader = world.traders[agent]
        for order in range(trader.first_order, trader.first_order + trader.order_count):
            send(exchange, agent, Op.CANCEL.value, 0, 0, ALL, order, 0)
        trader.first_order = exchange.status[0].order_count
        fundamental = world.fundamental[(exchange.status[0].now - world.knots[0]) // SECOND]
        mid = _get_mid(exchange, quoting, fundamental)
        if trader.role == Role.NOISE:
            _send_market_order(exchange, world, agent, draw_uniform(world.streams, agent) < 0.5)
        elif trader.role == Role.VALUE:
            estimate = fundamental + quoting.noise * draw_normal(world.streams, agent)
            distance = quoting.margin + quoting.reach * draw_exponential(world.streams, agent)
            _send_limit_order(exchange, world, agent, estimate > mid, estimate, distance)
        elif trader.role == Role.MAKER:
            for level in range(2 * quoting.maker_levels):
                distance = quoting.maker_margin + level // 2 * quoting.maker_step
                _send_limit_order(exchange, world, agent, level % 2 == 0, mid, distance)
        elif math.isnan(trader.slow_average):
            trader.fast_average = trader.slow_average = mid
        else:
            trader.fast_average += (mid - trader.fast_average) * 2 / (_FAST_SPAN + 1)
            trader.slow_average += (mid - trader.slow_average) * 2 / (_SLOW_SPAN + 1)
            if trader.fast_average != trader.slow_average:
                _send_market_order(exchange, world, agent, trader.fast_average > trader.slow_average)
        trader.order_count = exchange.status[0].order_count - trader.first_order
        _schedule_wakeup(exchange, world, agent)


@kernel(allocates=False, forceinline=True)
def _get_mid(exchange: Exchange, quoting: Record, default: float) -> float:
    book = exchange.book
    if book.depth[0] == 0 or book.depth[1] == 0:
        return default
    return float((get_level(book, 0, 0).price + get_level(book, 1, 0).price - 2 * quoting.origin) / (2 * quoting.tick))


@kernel(allocates=False, forceinline=True)
def _send_limit_order(
    exchange: Exchange, world: World, agent: int, is_buy: bool, reference: float, distance: float
) -> None:
    quoting = world.quoting[0]
    ticks = math.floor(reference - distance) if is_buy else math.ceil(reference + distance)
    price = quoting.origin + max(ticks, quoting.min_ticks) * quoting.tick
    side = Side.BID.value if is_buy else Side.ASK.value
    send(exchange, agent, Op.LIMIT.value, side, price, _draw_size(world, agent, world.limit_sizes), NONE, 0)


@kernel(allocates=False, forceinline=True)
def _send_market_order(exchange: Exchange, world: World, agent: int, is_buy: bool) -> None:
    side, price = (Side.BID.value, ALL) if is_buy else (Side.ASK.value, -ALL)
    send(exchange, agent, Op.TAKE.value, side, price, _draw_size(world, agent, world.market_sizes), NONE, 0)


@kernel(allocates=False, forceinline=True)
def _draw_size(world: World, agent: int, sizes: Floats) -> int:
    return max(1, int(world.traders[agent].size * sizes[int(draw_uniform(world.streams, agent) * len(sizes))] + 0.5))


@kernel(allocates=False, forceinline=True)
def _schedule_wakeup(exchange: Exchange, world: World, agent: int) -> None:
    """Set `agent`'s next timer. Wake-ups are a Poisson process in activity time."""
    trader, knots = world.traders[agent], world.knots
    now = exchange.status[0].now
    if trader.activity_time >= 1 or _convert_to_clock_time(knots, trader.activity_time) < now:  # As after a halt.
        trader.activity_time = _convert_to_activity_time(knots, now)
    trader.activity_time += draw_exponential(world.streams, agent) / trader.wake_count
    if trader.activity_time < 1:
        wake_at(exchange, agent, _convert_to_clock_time(knots, trader.activity_time))


@inline
def _convert_to_clock_time(knots: Ints, activity_time: float) -> int:
    position = activity_time * (len(knots) - 1)
    knot = int(position)
    return int(knots[knot] + int((position - knot) * (knots[knot + 1] - knots[knot])))


@inline
def _convert_to_activity_time(knots: Ints, time: int) -> float:
    for knot in range(len(knots) - 1):
        if time < knots[knot + 1]:
            return float((knot + (time - knots[knot]) / (knots[knot + 1] - knots[knot])) / (len(knots) - 1))
    return 1.0
