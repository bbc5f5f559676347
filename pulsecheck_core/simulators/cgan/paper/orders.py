"""The condition of `cgan-paper`: the last 50 orders, each as ten numbers scaled to [−1, 1].

An order is an add, or the executions of one instant and side with any add of what was left: a limit order that
crossed. Prices count ticks from the day's opening bid, which lets one model serve days at different prices.
"""

import math
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from pulsecheck_core.exchange.book import Record, Records
from pulsecheck_core.jit import inline, kernel
from pulsecheck_core.market_data.tape import Floats, Ints, Kind, Side, Tape


class Feature(IntEnum):
    """An order's features. The generator emits the first four."""

    PRICE = 0
    VOLUME = 1
    DIRECTION = 2
    WAIT = 3
    BID = 4
    BID_VOLUME = 5
    ASK = 6
    ASK_VOLUME = 7
    MID = 8
    PERIOD = 9


WINDOW, FEATURE_COUNT, OUTPUT_COUNT, NOISE_SIZE = 50, len(Feature), 4, 50
BOX_COX = (Feature.VOLUME, Feature.WAIT, Feature.BID_VOLUME, Feature.ASK_VOLUME)

SCALES = np.dtype(
    [(name, np.float64, (FEATURE_COUNT,)) for name in ("power", "low", "high")]
    + [("transformed", np.int64, (FEATURE_COUNT,))],
    align=True,
)
LAST_ORDER = np.dtype(
    [("order", np.float64, (FEATURE_COUNT,))]
    + [(name, np.int64) for name in ("time", "origin", "tick", "size_unit", "crossing")],
    align=True,
)
"""The most recent order, unscaled, with its units."""


def create_last_order(time: int, bid: int, tick: int, size_unit: int) -> Records:
    """Return one LAST_ORDER record for the start of a day, at `time` and with `bid` as the price origin."""
    last = np.zeros(1, LAST_ORDER)
    last["time"], last["origin"], last["tick"], last["size_unit"] = time, bid, tick, size_unit
    last["order"][0, list(BOX_COX)] = 1
    return last


def extract_orders(segment: Tape, bid: int) -> Floats:
    """Return a row of unscaled features for each order in `segment`, with prices in ticks from `bid`."""
    assert segment.events is not None
    columns = segment.events
    events = np.stack([segment.time, columns.kind, columns.side, columns.price, columns.size], axis=1).astype(np.int64)
    touches = np.stack([segment.prices[:, 0].T, segment.sizes[:, 0].T], axis=1).astype(np.int64)
    orders = np.zeros((len(segment), FEATURE_COUNT))
    last = create_last_order(int(segment.time[0]), bid, segment.instrument.tick, 1)
    return orders[: _extract_orders(last, events, touches, orders)]


@kernel(allocates=False)
def _extract_orders(last: Records, events: Ints, touches: Ints, orders: Floats) -> int:
    count = 0
    for row in range(len(events)):
        event = events[row]
        count += update_last_order(last[0], event[0], event[1], event[2], event[3], event[4], touches[row])
        if count and (event[1] == Kind.ADD or event[1] == Kind.EXECUTE):
            for feature in range(FEATURE_COUNT):
                orders[count - 1, feature] = last[0].order[feature]
    return count


@inline
def update_last_order(last: Record, time: int, kind: int, side: int, price: int, size: int, touch: Ints) -> bool:
    """Update `last` with one event, and `touch`, indexed [price or size, side]. Return whether an order starts."""
    if size <= 0 or (kind != Kind.ADD and kind != Kind.EXECUTE):
        return False
    order = last.order
    direction = 1 if (side == Side.BID) == (kind == Kind.ADD) else -1
    is_new = not (last.crossing and time == last.time and direction == order[Feature.DIRECTION.value])
    if is_new:
        order[Feature.VOLUME.value], order[Feature.WAIT.value] = 0, time - last.time + 1
    order[Feature.PRICE.value], order[Feature.DIRECTION.value] = (price - last.origin) / last.tick, direction
    order[Feature.VOLUME.value] += size / last.size_unit
    for book_side in range(2):
        if touch[1, book_side]:
            order[Feature.BID.value + 2 * book_side] = (touch[0, book_side] - last.origin) / last.tick
            order[Feature.BID_VOLUME.value + 2 * book_side] = touch[1, book_side] / last.size_unit
    order[Feature.MID.value] = (order[Feature.BID.value] + order[Feature.ASK.value]) / 2
    order[Feature.PERIOD.value] = time
    last.time, last.crossing = time, kind == Kind.EXECUTE
    return is_new


@inline
def scale_order(out: NDArray[np.float32], order: Floats, scales: Record) -> None:
    """Write `order` to `out` in [−1, 1], after a Box-Cox transform of the volumes and the wait."""
    for feature in range(FEATURE_COUNT):
        value, power = order[feature], scales.power[feature]
        if scales.transformed[feature]:
            value = math.expm1(power * math.log(value)) / power
        fraction = (value - scales.low[feature]) / (scales.high[feature] - scales.low[feature])
        out[feature] = min(max(2 * fraction - 1, -1), 1)


@kernel(allocates=False)
def scale_orders(out: NDArray[np.float32], orders: Floats, scales: Records) -> None:
    """Apply `scale_order` to each row of `orders`."""
    for row in range(len(orders)):
        scale_order(out[row], orders[row], scales[0])


@inline
def unscale_feature(scaled: float, feature: int, scales: Record) -> float:
    """Return the inverse of `scale_order` for one `feature`."""
    value: float = scales.low[feature] + (scaled + 1) / 2 * (scales.high[feature] - scales.low[feature])
    if scales.transformed[feature]:
        return math.exp(math.log1p(scales.power[feature] * value) / scales.power[feature])
    return value
