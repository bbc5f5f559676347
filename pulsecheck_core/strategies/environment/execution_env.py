"""The task of executing a parent order."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from pulsecheck_core.errors import InputError, RunError
from pulsecheck_core.market_data.tape import Side, Tape
from pulsecheck_core.simulators.base import Model
from pulsecheck_core.strategies.costs import compute_completion_price
from pulsecheck_core.strategies.desk import Desk
from pulsecheck_core.strategies.environment.market_env import Info, MarketEnv
from pulsecheck_core.strategies.orders import SIGN, Direction

Vector = NDArray[np.float32]

_PRICE_UNIT = 50e-4  # Observed prices are in units of this fraction of the arrival price.


class ExecutionEnv(MarketEnv[Vector, Vector]):
    """Buy or sell `target` shares at the least cost. An episode's return is minus its shortfall, in basis points.

    The action is the fraction of the remaining shares to send now, as a market order. With `limit_orders` it also has
    the fraction of the rest to keep in the book, and that order's price: 0 is the best quote of its own side, 1 is one
    tick short of the opposite quote, and −1 is the deepest visible level.

    The observation is the time left and the shares left (from 1 to 0), the imbalance at the touch (from −1 to 1), and
    the spread and the mid's move since the start, both as tanh(basis points / 50). With `limit_orders` it also has the
    fraction of `target` that rests in the book.

    When the episode ends, the remaining shares are bought or sold at the price of one market order for them all.
    """

    option_names = (*MarketEnv.option_names, "target", "side")

    def __init__(
        self,
        model: Model | str = "abm",
        history: Tape | Sequence[Tape] | None = None,
        *,
        target: float = 5000,
        side: Direction = "buy",
        limit_orders: bool = False,
        **settings: Any,
    ) -> None:
        self.target, self.side = self._default_order = _check_order(target, side)
        super().__init__(model, history, **settings)
        self.limit_orders = limit_orders
        self.action_space = gymnasium.spaces.Box(np.array([0, 0, -1] if limit_orders else [0], np.float32), 1)
        self.observation_space = gymnasium.spaces.Box(-1, 1, (5 + limit_orders,), np.float32)

    def begin(self, desk: Desk) -> None:
        target, side = self._default_order
        self.target, self.side = _check_order(self.options.get("target", target), self.options.get("side", side))
        if not desk.mid:
            raise RunError("the episode has no price to start from: one side of the book is empty")
        self._arrival = self._mid = desk.mid
        self._settled_position = self._settled_cash = 0.0

    def observe(self, desk: Desk) -> Vector:
        bid, ask = desk._market.get_level(Side.BID, 0), desk._market.get_level(Side.ASK, 0)
        imbalance, spread, unit = 0.0, math.inf, abs(self._arrival) * _PRICE_UNIT
        if bid and ask:
            imbalance, spread = (bid[1] - ask[1]) / (bid[1] + ask[1]), (ask[0] - bid[0]) / desk._price_scale
        values = [
            (self.end - desk.now) / (self.end - self.start),
            max(0, self._get_remaining_size(desk)) / self.target,
            imbalance,
            math.tanh(spread / unit),
            math.tanh((self._update_mid(desk) - self._arrival) / unit),
        ]
        if self.limit_orders:
            values.append(min(1, sum(order.remaining for order in desk.pending) / self.target))
        return np.array(values, np.float32)

    def act(self, desk: Desk, action: Vector) -> None:
        values = np.ravel(action).tolist()
        if len(values) != (3 if self.limit_orders else 1) or math.isnan(sum(values)):
            raise InputError(f"An action must be numbers in {self.action_space}, and is {action!r}.")
        remaining_size = max(0, self._get_remaining_size(desk))
        market_size = _clip(values[0], 0) * remaining_size
        if self.limit_orders:
            self._replace_limit_order(desk, _clip(values[1], 0) * (remaining_size - market_size), _clip(values[2], -1))
        desk.order(self.side, market_size)

    def settle(self, desk: Desk) -> None:
        """An overfill, by an order that traded while its cancel was in flight, is traded back likewise."""
        if position_change := SIGN[self.side] * self._get_remaining_size(desk):
            size, price = abs(position_change), self._update_mid(desk)
            with suppress(RunError):  # The book is empty, so the last mid stands.
                price = compute_completion_price(desk, "buy" if position_change > 0 else "sell", size)
            fee = self._fees.compute_fee(price, size, is_maker=False)
            self._settled_position, self._settled_cash = position_change, -position_change * price - fee

    def value(self, desk: Desk) -> float:
        """Minus the shortfall so far. Until the episode ends, the remaining shares count at the mid."""
        sign = SIGN[self.side]
        cost = sign * self._get_remaining_size(desk) * self._update_mid(desk) - desk.cash - self._settled_cash
        return -1e4 * (cost - sign * self.target * self._arrival) / (self.target * abs(self._arrival))

    def finished(self, desk: Desk) -> bool:
        """The deadline is part of the task, and the time left is observed, so it terminates the episode."""
        return desk.now >= self.end or self._get_remaining_size(desk) <= 0

    def get_info(self, desk: Desk) -> Info:
        position, cash = desk.position + self._settled_position, desk.cash + self._settled_cash
        return super().get_info(desk) | {"position": position, "cash": cash}

    def _replace_limit_order(self, desk: Desk, size: float, offset: float) -> None:
        """Leave `size` resting at the price of `offset`. Orders already at that price keep their priority."""
        price = self._compute_limit_price(desk, offset)
        for order in desk.pending:
            kept_size = min(size, order.remaining) if abs((order.price or 0) - price) < desk.tick / 2 else 0
            desk.cancel(order, order.remaining - kept_size)
            size -= kept_size
        desk.order(self.side, size, price)

    def _compute_limit_price(self, desk: Desk, offset: float) -> float:
        sign = SIGN[self.side]
        best, opposite = (desk.bid, desk.ask)[::sign]
        if best is None or opposite is None:
            return self._mid if best is None else best
        bound = opposite - sign * desk.tick if offset >= 0 else (desk.bids if sign > 0 else desk.asks)[-1].price
        return best + round(abs(offset) * (bound - best) / desk.tick) * desk.tick

    def _get_remaining_size(self, desk: Desk) -> float:
        remaining_size = self.target - SIGN[self.side] * (desk.position + self._settled_position)
        return remaining_size if abs(remaining_size) > 1e-9 * self.target else 0

    def _update_mid(self, desk: Desk) -> float:
        self._mid = self._mid if (mid := desk.mid) is None else mid
        return self._mid


def _check_order(target: float, side: Direction) -> tuple[float, Direction]:
    if not (isinstance(target, int | float | np.number) and 0 < target < math.inf) or side not in SIGN:
        raise InputError(f'target is a number of shares and side is "buy" or "sell", not {target!r} and {side!r}.')
    return target, side


def _clip(value: float, low: float) -> float:
    return min(max(value, low), 1)
