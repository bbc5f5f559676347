"""The heat map of symbols × metrics."""

import datetime as dt
from collections.abc import Mapping

import numpy as np

from pulsecheck_core.formatting import escape_unprintable
from pulsecheck_core.market_data.tape import Floats
from pulsecheck_core.report.blocks import Chart, HeatMap, Tone
from pulsecheck_core.report.charts import Series, build_layout, label
from pulsecheck_core.report.lake.day_pages import get_day_link
from pulsecheck_core.report.lake.queries import LakeQueries
from pulsecheck_core.report.lake.symbol_trends import pack_symbol_trends
from pulsecheck_core.validation.parts.distances.labels import get_metric_labels, sort_metrics
from pulsecheck_core.validation.tables import Row, group_rows

_MAX_REASON = 300


class HeatMapData:
    """`l1` is indexed [simulator, day, metric], and `floors` [day, metric]."""

    def __init__(self, lake_queries: LakeQueries) -> None:
        self._lake_queries = lake_queries
        self._groups = {row["metric"]: row["group"] for row in lake_queries.metrics}
        self.metrics = sort_metrics(self._groups)
        self.l1 = np.full((len(lake_queries.simulators), len(lake_queries.days), len(self.metrics)), np.nan)
        self.floors = np.full(self.l1.shape[1:], np.nan)
        if self.metrics:
            day, simulator, metric, l1, floor = (
                column.to_numpy() for column in lake_queries.cells(self.metrics).columns
            )
            self.l1[simulator, day, metric], self.floors[day, metric] = l1, floor

    def build_block(self, series: Mapping[str, Series], base: str) -> HeatMap:
        """Return the heat map of the simulators in `series`. `base` prefixes each link."""
        lake_queries, charts, simulators = self._lake_queries, [], []
        failures, breaches = (
            {(row["symbol"], row["date"], row["simulator"]): row["reason"] for row in problems.recent}
            for problems in (lake_queries.failures, lake_queries.breaches)
        )
        day_indices = {(day["symbol"], day["date"]): day["day"] for day in lake_queries.days.to_pylist()}
        days = [[escape_unprintable(symbol), str(date), get_day_link(symbol, date)] for symbol, date in day_indices]
        for symbol, date, _ in failures:  # A day with nothing but failures has a row, and no page.
            if symbol and day_indices.setdefault((symbol, date), len(days)) == len(days):
                days.append([escape_unprintable(symbol), str(date), ""])
        padding = [(0, 0), (0, len(days) - len(self.floors)), (0, 0)]
        scores = group_rows(lake_queries.scores, "simulator")
        for name, l1 in zip(series, np.pad(self.l1, padding, constant_values=np.nan), strict=True):
            if name not in scores:
                continue
            by_day: dict[tuple[str, dt.date], Row] = {
                (symbol, date): {} for symbol, date, owner in failures if symbol and owner in (name, None)
            } | {(row["symbol"], row["date"]): row for row in scores[name]}
            keys = sorted(by_day, key=lambda key: (-key[1].toordinal(), day_indices[key]))
            trace = {
                "type": "heatmap",
                "x": list(map(label, self.metrics)),
                "y": [f"{label(symbol)} {date}" for symbol, date in keys],
                "z": _round_cells(l1[[day_indices[key] for key in keys]]),
                "zmin": 0,
                "colorscale": [[0, "#fff"], [1, "#ee7628"]],
            }
            layout = build_layout(yaxis={"type": "category", "autorange": "reversed"})
            charts.append(Chart(f"heat/{name}", f"L1 of {name}", [trace], layout))
            means = [[by_day[key].get(column) for column in ("l1_mean", "l1_floor", "change")] for key in keys]
            lines, newer_symbols = [], set()
            for key, own_means in zip(keys, _round_cells(np.array(means, float), 3), strict=True):
                failure = failures.get((*key, name)) or failures.get((*key, None))
                is_stale = key[0] not in newer_symbols and key[1] < lake_queries.dates[-1]
                newer_symbols.add(key[0])
                status = _describe_status(by_day[key], failure, breaches.get((*key, name)), is_stale)
                lines.append([day_indices[key], *own_means, *status])
            simulators.append({"name": escape_unprintable(name), "figure": charts[-1].name, "rows": lines})
        metrics = [
            [escape_unprintable(name), escape_unprintable(get_metric_labels(name).short), self._groups[name]]
            for name in self.metrics
        ]
        floors = _round_cells(np.pad(self.floors, padding[1:], constant_values=np.nan))
        shared = {"base": base, "days": days, "metrics": metrics, "floors": floors}
        return HeatMap(charts, shared | {"simulators": simulators, "trends": pack_symbol_trends(lake_queries, series)})


def _describe_status(score: Row, failure: str | None, breach: str | None, is_stale: bool) -> tuple[str, Tone, str]:
    """Return the text, tone and tooltip of a row's status. `is_stale` is for a last row before the latest date."""
    if failure or breach:
        return "failed" if failure else "breached", "bad", escape_unprintable((failure or breach or "")[:_MAX_REASON])
    if is_stale:
        return "outdated", "warn", "It has no score on the lake's latest date."
    return score["verdict"] or "scored", "", ""


def _round_cells(values: Floats, decimals: int = 2) -> list[list[float | None]]:
    cells = (values.round(decimals) + 0.0).astype(object)
    cells[np.isnan(values)] = None
    return list(cells.tolist())
