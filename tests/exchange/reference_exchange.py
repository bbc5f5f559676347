"""A reference matcher: one list of orders, sorted again for every query."""

from collections import Counter
from dataclasses import dataclass

from pulsecheck_core.market_data.tape import Kind, Side


@dataclass
class Order:
    id: int
    owner: int
    side: int
    price: int
    size: int


class ReferenceExchange:
    def __init__(self):
        self.orders, self.rows, self.positions = [], [], Counter()

    def get_queue(self, side):
        resting = (order for order in self.orders if order.side == side and order.size)
        return sorted(resting, key=lambda order: -order.price if side == Side.BID else order.price)

    def get_levels(self, side):
        sizes = Counter()
        for order in self.get_queue(side):
            sizes[order.price] += order.size
        return list(sizes.items())

    def trade(self, order, rests):
        sign = 1 if order.side == Side.BID else -1
        for maker in self.get_queue(1 - order.side):
            if order.size and sign * (order.price - maker.price) >= 0:
                size = min(order.size, maker.size)
                order.size -= size
                maker.size -= size
                self.positions[order.owner] += sign * size
                self.positions[maker.owner] -= sign * size
                self.append_row(Kind.EXECUTE, maker, size)
        if order.size and rests:
            self.orders.append(order)
            self.append_row(Kind.ADD, order, order.size)

    def cancel(self, owner, order_id, size):
        for order in self.orders:
            if (order.id, order.owner) == (order_id, owner) and order.size:
                size = min(size, order.size)
                order.size -= size
                self.append_row(Kind.CANCEL if order.size else Kind.DELETE, order, size)

    def append_row(self, kind, order, size):
        self.rows.append((0, kind, order.side, order.id, order.price, size, *map(self.get_levels, Side)))
