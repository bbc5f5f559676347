"""Transaction cost analysis of one execution. docs/costs.md defines each column."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pulsecheck_core.market_data.clock import SECOND
from pulsecheck_core.market_data.quotes import BPS, Quotes
from pulsecheck_core.market_data.tape import Floats, Ints, Kind, Tape
from pulsecheck_core.strategies.execution import Execution
from pulsecheck_core.strategies.intervals import list_interval_columns, summarise_values
from pulsecheck_core.strategies.orders import SIGN
from pulsecheck_core.validation.tables import FLAG, FLOAT, INT, TEXT, Row, compute_column_mean

COMPONENTS = {
    "spread_cost_bps": "spread",
    "impact_cost_bps": "impact",
    "timing_cost_bps": "timing",
    "opportunity_cost_bps": "opportunity",
    "fee_cost_bps": "fees",
}
"""The columns that add up to `shortfall_bps`, with their labels."""
MARKOUTS = {f"markout_{seconds}s_bps": seconds for seconds in (1, 10, 60)}
"""The markout columns, with their horizons in seconds."""
_BPS_COLUMNS = ("shortfall_bps", *COMPONENTS, "arrival_slippage_bps", "vwap_slippage_bps", *MARKOUTS)
COSTS = {"fills": INT} | dict.fromkeys(
    (
        *("start_s", "end_s", "target", "filled", "unfilled", "maker_share", "participation_achieved", "position"),
        *("profit", "fees", "arrival_price", "average_price", "completion_price", "vwap", "shortfall", *_BPS_COLUMNS),
    ),
    FLOAT,
)
_MEANS = ("start_s", "end_s", "target", "filled", "unfilled", "maker_share", "participation_achieved")
_WITH_INTERVAL = (*_BPS_COLUMNS, "profit")
COST_SUMMARY = {"runs": INT, "failed": INT} | dict.fromkeys((*_MEANS, *list_interval_columns(*_WITH_INTERVAL)), FLOAT)
FILLS = {"time_s": FLOAT, "order": INT, "side": TEXT, "price": FLOAT, "size": FLOAT, "maker": FLAG} | dict.fromkeys(
    ("fee", "mid", *MARKOUTS), FLOAT
)


class MarketRecord(NamedTuple):
    """The quotes and trades of a run that stopped at the time `until`."""

    quotes: Quotes
    trade_times: Ints
    trade_prices: Floats
    trade_sizes: Floats
    until: int

    @classmethod
    def from_tape(cls, tape: Tape, until: int) -> "MarketRecord":
        assert tape.events is not None
        rows = np.flatnonzero((tape.events.kind == Kind.EXECUTE) | (tape.events.kind == Kind.HIDDEN))
        prices = tape.events.price[rows] / 10**tape.instrument.price_decimals
        sizes = tape.events.size[rows] / 10**tape.instrument.size_decimals
        return cls(Quotes.from_tape(tape), tape.time[rows], prices, sizes, until)


class CostAnalysis:
    """The costs of `execution`, in the run that `record` describes."""

    def __init__(self, execution: Execution, record: MarketRecord) -> None:
        self.execution, self.record = execution, record
        values = [
            (fill.time, fill.order.id, SIGN[fill.order.side], fill.price, fill.size, fill.is_maker, fill.fee, fill.mid)
            for fill in execution.fills
        ]
        seconds, orders, self._signs, self._prices, self._sizes, is_maker, self._fees, mids = (
            np.array(values, np.float64).reshape(-1, 8).T
        )
        self._times, self._orders = np.rint(seconds * SECOND).astype(np.int64), orders.astype(np.int64)
        self._is_maker, self._signed_sizes = is_maker > 0, self._signs * self._sizes
        # The fills that an arriving order takes are consecutive, and all are measured from the book that it found.
        first, takers = np.arange(len(orders)), np.flatnonzero(~self._is_maker)
        first[takers] = np.maximum.accumulate(takers * (np.diff(orders[takers], prepend=-1) != 0))
        self._touch_prices = self._prices[first]
        self._mids = np.where(np.isnan(mids), record.quotes.mid(self._times - 1), mids)[first]

    def create_fills_table(self) -> pa.Table:
        """Return a row of FILLS for each fill."""
        sides = [fill.order.side for fill in self.execution.fills]
        columns = (self._times / SECOND, self._orders, sides, self._prices, self._sizes, self._is_maker, self._fees)
        arrays = zip((*columns, self._mids, *self._compute_markouts().values()), FILLS.values(), strict=True)
        return pa.table([pa.array(values, kind, from_pandas=True) for values, kind in arrays], pa.schema(FILLS))

    def compute_timeline(self, times: Ints) -> dict[str, Floats]:
        """Return the `mid`, `position`, `cash` and `profit` at each of `times`."""
        fill_counts, mids = self._times.searchsorted(times, "right"), self.record.quotes.mid(times)
        position, cash = (
            np.concatenate(([0], changes.cumsum()))[fill_counts]
            for changes in (self._signed_sizes, -self._signed_sizes * self._prices - self._fees)
        )
        return {"mid": mids, "position": position, "cash": cash, "profit": cash + position * mids}

    def compute_costs(self, baseline: Quotes) -> Row:
        """Return a row of COSTS, with None where undefined. `baseline` is the same run without the strategy."""
        execution, parent, record = self.execution, self.execution.parent, self.record
        signed, sizes, filled = self._signed_sizes, self._sizes, self._sizes.sum()
        arrival = record.quotes.mid([parent.start - 1])[0]
        # The trade that filled a resting order is in the baseline too, at the same time.
        baseline_mids = baseline.mid(self._times - self._is_maker)
        missed = execution.unfilled and execution.unfilled * (execution.completion_price - arrival)
        components = (
            signed @ (self._touch_prices - self._mids),
            signed @ (self._prices - self._touch_prices + self._mids - baseline_mids),
            signed @ (baseline_mids - arrival),
            SIGN[execution.side] * missed + execution.completion_fee,
            self._fees.sum(),
        )
        in_window = slice(*record.trade_times.searchsorted([parent.start, parent.end + 1]))
        volume = record.trade_sizes[in_window].sum()
        with np.errstate(divide="ignore", invalid="ignore"):
            vwap = record.trade_prices[in_window] @ record.trade_sizes[in_window] / volume
            components_bps = BPS * np.array(components) / ((filled + execution.unfilled) * abs(arrival))
            row = {
                "start_s": parent.start / SECOND,
                "end_s": parent.end / SECOND,
                "target": parent.target or np.nan,
                "filled": filled,
                "unfilled": execution.unfilled,
                "maker_share": sizes[self._is_maker].sum() / filled,
                "participation_achieved": sizes[(parent.start <= self._times) & (self._times <= parent.end)].sum()
                / volume,
                "position": execution.position,
                "profit": execution.profit,
                "fees": self._fees.sum(),
                "arrival_price": arrival,
                "average_price": self._prices @ sizes / filled,
                "completion_price": execution.completion_price,
                "vwap": vwap,
                "shortfall": sum(components),
                "shortfall_bps": sum(components_bps.tolist()),
                **dict(zip(COMPONENTS, components_bps, strict=True)),
                "arrival_slippage_bps": BPS * (signed @ (self._prices - arrival)) / (filled * abs(arrival)),
                "vwap_slippage_bps": BPS * (signed @ (self._prices - vwap)) / (filled * abs(vwap)),
            }
            for name, markouts in self._compute_markouts().items():
                row[name] = np.nansum(markouts * sizes) / sizes[~np.isnan(markouts)].sum()
        return {"fills": len(sizes)} | {
            name: float(value) + 0 if np.isfinite(value) else None for name, value in row.items()
        }

    def _compute_markouts(self) -> dict[str, Floats]:
        markouts = {}
        for name, seconds in MARKOUTS.items():
            times = self._times + seconds * SECOND
            gains = self._signs * (self.record.quotes.mid(times) - self._prices)
            is_defined = (times <= self.record.until) & (self._prices != 0)
            markouts[name] = BPS * gains / np.where(is_defined, np.abs(self._prices), np.nan)
        return markouts


def summarise_costs(executions: list[Row]) -> Row:
    """Return a row of COST_SUMMARY for `executions`, which have the columns of COSTS, and `failure`."""
    failed_count = sum(row["failure"] is not None for row in executions)
    summary: Row = {"runs": len(executions) - failed_count, "failed": failed_count}
    summary |= {name: compute_column_mean(executions, name) for name in _MEANS}
    for name in _WITH_INTERVAL:
        summary |= summarise_values(name, np.array([row[name] for row in executions], np.float64))
    return summary
