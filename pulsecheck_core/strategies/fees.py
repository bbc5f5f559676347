"""An exchange's fee schedule."""

from pulsecheck_core.settings import Settings


class Fees(Settings):
    """The fees of a fill. A negative fee is a rebate.

    Attributes:
        maker: In currency per share, for a fill of a resting order.
        taker: In currency per share, for a fill of an arriving order.
        maker_bps: As `maker`, in basis points of the fill's value. Both are charged.
        taker_bps: As `taker`, in basis points of the fill's value.
    """

    maker: float = 0
    taker: float = 0
    maker_bps: float = 0
    taker_bps: float = 0

    def compute_fee(self, price: float, size: float, *, is_maker: bool) -> float:
        """Return the fee, in currency, of `size` shares at `price`."""
        per_share, bps = (self.maker, self.maker_bps) if is_maker else (self.taker, self.taker_bps)
        return size * (per_share + abs(price) * bps / 1e4)
