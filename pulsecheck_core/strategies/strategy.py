"""The class that users extend."""

from pulsecheck_core.strategies.desk import Desk
from pulsecheck_core.strategies.orders import Fill


class Strategy:
    """Override the hooks that you need. Each run gets its own copy, so keep any state on `self`."""

    latency: float = 0.001
    """Seconds from what it sees to the arrival of what it sends: the round trip."""

    def on_start(self, desk: Desk) -> None:
        """Called once, as it joins the market. Set a timer here."""

    def on_wake(self, desk: Desk) -> None:
        """Called when a timer is due."""

    def on_fill(self, desk: Desk, fill: Fill) -> None:
        """Called when one of its orders trades, with the position and cash already up to date."""
