"""Each symbol's mean L1 by date, packed for the heat map's script."""

import base64
from collections.abc import Mapping

import numpy as np

from pulsecheck_core.formatting import escape_unprintable
from pulsecheck_core.report.blocks import Spec
from pulsecheck_core.report.charts import FLOOR, Series, build_layout
from pulsecheck_core.report.lake.queries import LakeQueries
from pulsecheck_core.report.lake.trends import build_date_axis, build_marker

_MAX_SCORES = 600_000
"""Older dates are dropped until symbols × simulators × dates is within this."""
_SCALE = 1000


def pack_symbol_trends(lake_queries: LakeQueries, simulators: Mapping[str, Series]) -> Spec:
    """Return the styles and values that `showTrend` in heat.js draws."""
    symbols = lake_queries.days["symbol"].unique().to_pylist()
    dates = lake_queries.dates[-max(_MAX_SCORES // (len(symbols) * len(simulators)), 2) :]
    symbol, simulator, date, footing, *scores = (
        column.to_numpy() for column in lake_queries.read_symbol_scores(symbols, dates).columns
    )
    values = np.zeros((len(symbols), len(simulators), len(dates), 3), "<u2")
    encoded = (np.nan_to_num(np.round(score * _SCALE) + 1) for score in scores)
    values[symbol, simulator, date] = np.column_stack([*encoded, footing])
    return {
        "dates": list(map(str, dates)),
        "scale": _SCALE,
        "traces": [
            one.trace(mode="lines+markers", marker=build_marker(one, len(dates))) for one in simulators.values()
        ],
        "floor": FLOOR.trace(),
        "layout": build_layout(xaxis=build_date_axis(dates), yaxis={"rangemode": "tozero"}),
        "values": [
            [escape_unprintable(name), base64.b64encode(own.tobytes()).decode()]
            for name, own in zip(symbols, values, strict=True)
        ],
    }
