"""The orders and trades that a strategy sees. Prices are in currency, sizes in shares, times in seconds."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Direction = Literal["buy", "sell"]
SIGN: dict[Direction, int] = {"buy": 1, "sell": -1}


@dataclass(eq=False, slots=True)
class Order:
    """One of a strategy's own orders. Its desk keeps it up to date."""

    id: int
    """Counts the strategy's orders from 0."""
    side: Direction
    price: float | None
    """None for a market order."""
    size: float
    filled: float
    remaining: float
    """What may still trade: neither filled nor cancelled."""


class Fill(NamedTuple):
    """A trade by one of a strategy's own orders."""

    time: float
    order: Order
    price: float
    size: float
    is_maker: bool
    """Whether the order was resting."""
    fee: float
    """Negative for a rebate."""
    mid: float | None
    """Just before the trade. None if the other side of the book was empty."""


class Trade(NamedTuple):
    """A trade by anyone."""

    time: float
    price: float
    size: float
    aggressor: Direction | None
    """None for a hidden execution."""


class Level(NamedTuple):
    """All that rests at one price."""

    price: float
    size: float
