"""What the pages call each metric, and its being too high or too low."""

from collections.abc import Collection
from typing import NamedTuple

from pulsecheck_core.validation.parts.distances.distributions import METRICS


class MetricLabels(NamedTuple):
    """A metric's words."""

    short: str
    """For an axis of a spider plot."""
    subject: str
    """The start of a sentence, with its verb."""
    high: str = "high"
    low: str = "low"
    unit: str = ""
    signed: bool = False
    """Whether zero is in the middle of its range, so that a ratio of means says nothing."""
    log_of: float | None = None
    """If it is the log of a time, the seconds in that time's unit."""
    values: str = ""
    """The start of a sentence about its shape, where `subject` will not do."""


_TERMS = {
    "spread": MetricLabels("spread", "Spread is", "wide", "narrow", "ticks"),
    "orderbook_imbalance": MetricLabels("imbalance", "Imbalance at the touch is", unit="imbalance", signed=True),
    "log_inter_arrival_time": MetricLabels(
        "event gap", "Gaps between events are", "long", "short", "log scale", log_of=1e-3
    ),
    "vol_per_min": MetricLabels(
        "traded volume", "Volume in a second with trades is", "large", "small", "size a minute"
    ),
    "ofi": MetricLabels("OFI", "Order flow imbalance is", unit="size a row", signed=True),
    "ofi_up": MetricLabels("OFI up", "Order flow imbalance before a rise is", unit="size a row", signed=True),
    "ofi_stay": MetricLabels("OFI stay", "Order flow imbalance before no move is", unit="size a row", signed=True),
    "ofi_down": MetricLabels("OFI down", "Order flow imbalance before a fall is", unit="size a row", signed=True),
    "log_time_to_cancel": MetricLabels("time to cancel", "Times to cancel are", "long", "short", "log scale", log_of=1),
    "order_size": MetricLabels("order size", "Sizes of new orders are", "large", "small", "size"),
    "one_minute_return": MetricLabels("1-minute return", "One-minute returns are", unit="return", signed=True),
    "ask_volume_touch_given_spread": MetricLabels(
        "ask touch size | spread", "Size at the best ask, at equal spreads, is", "large", "small", "size"
    ),
    "spread_given_hour": MetricLabels("spread | hour", "Spread, at equal hours, is", "wide", "narrow", "ticks"),
    "spread_given_volatility": MetricLabels(
        "spread | volatility", "Spread, at equal volatilities, is", "wide", "narrow", "ticks"
    ),
}
_DISTANCE_LABELS = {
    "depth": ("far from the mid", "near the mid", "ticks"),
    "level": ("deep in the book", "near the touch", "level"),
}
for side in ("ask", "bid"):
    _TERMS[f"{side}_volume_touch"] = MetricLabels(
        f"{side} touch size", f"Size at the best {side} is", "large", "small", "size"
    )
    _TERMS[f"{side}_volume"] = MetricLabels(
        f"{side} book size", f"Size over the {side} levels is", "large", "small", "size"
    )
    for stem, event, orders in ((f"limit_{side}_order", "add", "new"), (f"{side}_cancellation", "cancel", "cancelled")):
        for suffix, measure in (("depth", "depth"), ("levels", "level")):
            _TERMS[f"{stem}_{suffix}"] = MetricLabels(
                f"{side} {event} {measure}",
                f"{orders.title()} {side}s are",
                *_DISTANCE_LABELS[measure],
                values=f"{measure.title()}s of {orders} {side}s are",
            )
_LONGEST = 16


def get_metric_labels(metric: str) -> MetricLabels:
    """A user's own metric goes by its name."""
    short = metric if len(metric) <= _LONGEST else metric[: _LONGEST - 1] + "…"
    return _TERMS.get(metric) or MetricLabels(short, f"{metric} is")


def sort_metrics(metrics: Collection[str]) -> list[str]:
    """The 21 in their groups, and then the user's own by name."""
    built_in = [metric.name for metric in METRICS if metric.name in metrics]
    return built_in + sorted(set(metrics) - set(built_in))
