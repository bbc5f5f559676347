"""Regimes under `replay`: the rest of history's script, with its times, prices and sizes transformed."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pulsecheck_core.exchange.book import NONE, Records
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.exchange.state import ALL, BACKGROUND, MESSAGE, Op
from pulsecheck_core.market_data.tape import Ints, Kind, Side


@dataclass(frozen=True, eq=False)
class ScriptTransform:
    """Maps history's `source` messages to those of a market's script.

    A time t becomes `time_origin` + (t − `source_origin`) / `speed`. A price p becomes `price_origin` +
    (p − `price_origin`) × `stretch` + `shift`, in whole ticks from p. A size is multiplied by `depth`.
    """

    source: Records
    tick: int
    first_index: int = 0
    time_origin: int = 0
    source_origin: int = 0
    speed: float = 1
    price_origin: float = 0
    stretch: float = 1
    shift: int = 0
    depth: float = 1

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def map_prices(self, prices: Ints, sides: Ints) -> Ints:
        """`sides` are those of the resting orders. Where levels merge, rounding outward keeps the book uncrossed."""
        ticks = (prices - self.price_origin) * (self.stretch - 1) / self.tick
        ticks = np.where(sides == Side.BID, np.floor(ticks), np.ceil(ticks)) if self.stretch < 1 else np.round(ticks)
        mapped = prices + ticks.astype(np.int64) * self.tick + self.shift
        return np.where(prices > 0, np.maximum(mapped, (prices - 1) % self.tick + 1), mapped)

    def map_sizes(self, sizes: Ints, is_removal: Ints | bool = False) -> Ints:
        """Removals are rounded up and additions down, so that no order outlasts its last message."""
        scaled = np.where(is_removal, np.ceil(sizes * self.depth), np.floor(sizes * self.depth)).astype(np.int64)
        return np.maximum(scaled, np.sign(sizes))

    def map_messages(self) -> Records:
        """Return the transformed `source` from `first_index` on."""
        messages = self.source[self.first_index :].copy()
        op = messages["op"]
        elapsed = np.maximum(messages["time"] - self.source_origin, 0)
        messages["time"] = self.time_origin + np.round(elapsed / self.speed).astype(np.int64)
        prices = self.map_prices(messages["price"], messages["side"] ^ (op == Op.TAKE))
        messages["price"] = np.where(messages["kind"] == Kind.HALT, messages["price"], prices)
        messages["size"] = self.map_sizes(messages["size"], (op != Op.LIMIT) & (op != Op.REVEAL))
        return messages


def set_replay_regime(market: Market, *, activity: float, volatility: float, depth: float) -> None:
    """Play the rest of history `activity` times as fast, with prices stretched about the mid and sizes scaled.

    At an `activity` of 1, what is left of history is spread over what is left of the day.
    """
    previous: ScriptTransform = market.world
    exchange, now, status = market.exchange, market.now, market.exchange.status[0]
    source, unplayed = previous.source, exchange.script[status["script_index"] :]
    if len(unplayed) == 0:
        return
    first_index = max(previous.first_index, len(source) - len(unplayed))
    source_now = min(previous.source_origin + round((now - previous.time_origin) * previous.speed), market.end)
    speed = activity if activity != 1 else max(1, market.end - source_now) / max(1, market.end - now)
    resting = _find_resting_orders(source[:first_index])
    bids, asks = (resting["price"][resting["side"] == side] for side in Side)
    source_mid = (bids.max() + asks.min()) / 2 if len(bids) and len(asks) else source["price"][first_index]
    shift = previous.shift + previous.tick * round(
        (source_mid - previous.price_origin) * (previous.stretch - 1) / previous.tick
    )
    market.world = transform = replace(
        previous,
        first_index=first_index,
        time_origin=now,
        source_origin=source_now,
        speed=speed,
        price_origin=source_mid,
        stretch=volatility,
        shift=shift,
        depth=depth,
    )
    parts = [transform.map_messages()]
    if (volatility, depth) != (1, 1) or (previous.stretch, previous.depth) != (1, 1):
        parts[:0] = _replace_book(market, resting, previous, transform)
        status["has_agent_orders"] = True  # Rounded sizes no longer fit the book, so messages must be matched.
    status["script_index"] = 0
    market.set_exchange(exchange._replace(script=np.concatenate(parts, dtype=MESSAGE)))


def _find_resting_orders(played: Records) -> Records:
    """Return the message that added each order which `played` leaves resting, with the size that is left."""
    played = played[played["order"] != NONE]
    is_add = (played["op"] == Op.LIMIT) | (played["op"] == Op.REVEAL)
    sizes = np.zeros(played["order"].max(initial=NONE) + 1, np.int64)
    np.add.at(sizes, played["order"], np.where(is_add, played["size"], -played["size"]))
    adds = played[is_add]
    adds["size"] = sizes[adds["order"]]
    resting: Records = adds[adds["size"] > 0]
    return resting


def _replace_book(
    market: Market, resting: Records, previous: ScriptTransform, transform: ScriptTransform
) -> list[Records]:
    """Return messages that withdraw history's orders, and reveal `resting` again less what agents have taken."""
    orders = market.exchange.book.orders
    indices = np.flatnonzero((orders["size"] > 0) & (orders["owner"] == BACKGROUND))
    withdrawals = np.zeros(len(indices), MESSAGE)
    withdrawals["op"], withdrawals["order"], withdrawals["size"] = Op.WITHDRAW, indices, ALL
    status = market.exchange.status[0]
    scales = status["size_scales"][resting["side"]] if status["scaled_agent_count"] else 1
    expected_sizes = np.maximum(1, previous.map_sizes(resting["size"]) * scales)
    fractions = np.minimum(1, orders["size"][resting["order"]] / expected_sizes)
    reveals = resting[fractions > 0]
    reveals["op"], reveals["price"] = Op.REVEAL, transform.map_prices(reveals["price"], reveals["side"])
    reveals["size"] = np.maximum(1, transform.map_sizes(reveals["size"]) * fractions[fractions > 0])
    withdrawals["time"] = reveals["time"] = market.now
    return [withdrawals, reveals]
