"""The two spider plots, with zero on the rim: the larger a polygon, the more realistic its simulator."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from pulsecheck_core.formatting import format_fixed, format_mean_and_std, format_number
from pulsecheck_core.report.blocks import Chart, Charts, Spec
from pulsecheck_core.report.charts import FLOOR, GREY, RULE, Series, label, round_significant
from pulsecheck_core.validation.metrics import Group
from pulsecheck_core.validation.parts.distances.labels import get_metric_labels, sort_metrics
from pulsecheck_core.validation.tables import Row, get_non_null_values, group_rows

_DISTANCES = {
    "l1": ("L1", "The share of samples that fall in the wrong bins."),
    "wasserstein": ("Wasserstein", "How far the samples are off, in standard deviations of history."),
}
_MAX_STRETCH = 5
"""If the centre is this multiple of the values' 90th percentile, a zoomed plot is added."""
_GROUPS = {  # A corner for its name, and the colour of its sector.
    Group.BOOK_SHAPE: (1, 1, "rgba(0,90,190,0.06)"),
    Group.ORDER_FLOW: (1, 0, "rgba(215,150,0,0.08)"),
    Group.ORDER_BEHAVIOUR: (0, 0, "rgba(0,130,60,0.06)"),
    Group.OWN: (0, 1, "rgba(140,40,160,0.06)"),
}


def build_spider_charts(summary: Sequence[Row], simulators: Mapping[str, Series], prefix: str = "") -> Charts:
    """Return the L1 and Wasserstein spider plots of the `summary` rows. `prefix` starts their names."""
    charts, zoomed = [], []
    for distance, (title, caption) in _DISTANCES.items():
        if not (rows := [row for row in summary if row[f"{distance}_mean"] is not None]):
            continue
        values = get_non_null_values(rows, f"{distance}_mean") + get_non_null_values(rows, f"{distance}_floor")
        centre = 1.0 if distance == "l1" else max(values) or 1.0
        figure = _build_figure(rows, simulators, distance, centre)
        charts.append(Chart(f"{prefix}spider/{distance}", title, *figure, f"{caption} Zero is on the rim."))
        if distance != "l1" and 0 < _MAX_STRETCH * (limit := float(np.quantile(values, 0.9))) < centre:
            figure = _build_figure(rows, simulators, distance, limit)
            note = f"Values over {format_number(limit)} are drawn at the centre."
            zoomed.append(Chart(f"{prefix}zoomed/{distance}", f"{title}, without its outliers", *figure, note))
    return Charts(charts + zoomed, "spider")


def _build_figure(
    rows: Sequence[Row], simulators: Mapping[str, Series], distance: str, centre: float
) -> tuple[list[Spec], Spec]:
    """Return the traces and layout of a spider plot with the value `centre` at its centre."""
    by_metric = group_rows(rows, "metric")
    metrics = {name: by_metric[name][0] for name in sort_metrics(by_metric)}
    angles = dict(zip(metrics, _compute_angles(len(metrics)), strict=True))
    floors = [row[f"{distance}_floor"] for row in metrics.values()]

    def polygon(series: Series, values: Sequence[float | None], texts: Sequence[str], **fields: object) -> Spec:
        r, theta = [value and min(value, centre) for value in round_significant(values, 4)], list(angles.values())
        closed = {"r": r + r[:1], "theta": theta + theta[:1], "text": [*texts, texts[0]]}
        hover = f"<b>{series.key}</b><br>%{{text}}<extra></extra>"
        return series.trace(type="scatterpolar", hovertemplate=hover, width=1.8, **closed) | fields

    groups = group_rows(metrics.values(), "group")
    data = _build_sectors([str(row["group"]) for row in metrics.values()], list(angles.values()), centre)
    if any(floor is not None for floor in floors):
        texts = [f"{label(name)}: {format_fixed(floor)}" for name, floor in zip(metrics, floors, strict=True)]
        data.append(polygon(FLOOR, floors, texts))
    by_simulator = group_rows(rows, "simulator")
    for name, series in list(simulators.items())[::-1]:
        if own := {row["metric"]: row for row in by_simulator.get(name, ())}:
            means = [own[metric][f"{distance}_mean"] if metric in own else None for metric in metrics]
            texts = [
                f"{label(metric)}: {format_mean_and_std(mean, own.get(metric, {}).get(f'{distance}_std'))}"
                + "<br>mean ± standard deviation over runs" * (own.get(metric, {}).get(f"{distance}_std") is not None)
                + ("" if floor is None else f"<br>floor {format_fixed(floor)}")
                for metric, mean, floor in zip(metrics, means, floors, strict=True)
            ]
            fill = {} if None in means else {"fill": "toself", "fillcolor": series.get_rgba(0.1 / len(simulators) ** 2)}
            marker = {"size": 6, "symbol": series.marker}
            data.append(polygon(series, means, texts, mode="lines+markers", marker=marker, hoveron="points", **fill))
    ticks = [centre * share for share in (0, 0.25, 0.5, 0.75, 1)]
    layout = {
        "polar": {
            "barmode": "overlay",
            "radialaxis": {
                "range": [centre, 0],
                "angle": 90,
                "tickangle": 90,
                "tickvals": ticks[1:],
                "ticktext": [f"{tick:.2g}" for tick in ticks[1:]],
                "tickfont": {"size": 9},
                "ticks": "",
                "showline": False,
                "gridcolor": "#d9dee5",
            },
            "angularaxis": {
                "direction": "clockwise",
                "ticks": "outside",
                "ticklen": 3,
                "tickcolor": "#aab2bd",
                "tickvals": list(angles.values()),
                "ticktext": [label(get_metric_labels(name).short) for name in metrics],
                "gridcolor": RULE,
                "linecolor": "#aab2bd",
            },
        },
        "annotations": [_build_group_label(group) for group in groups],
    }
    return data, layout


def _compute_angles(count: int) -> list[float]:
    """Clockwise from the top. Axes are further apart near the top and the bottom, where labels would collide."""

    def half(axes: int) -> list[float]:
        shares = ((index + 0.5) / axes for index in range(axes))
        return [round(90 * share + math.degrees(math.acos(1 - 2 * share)) / 2, 1) for share in shares]

    return half(count - count // 2) + [180 + angle for angle in half(count // 2)]


def _build_sectors(groups: list[str], angles: list[float], centre: float) -> list[Spec]:
    """A tinted wedge behind each group."""
    edges = [0, *((before + after) / 2 for before, after in pairwise(angles)), 360]
    spans = {group: (edges[groups.index(group)], edges[len(groups) - groups[::-1].index(group)]) for group in groups}
    return [
        {
            "type": "barpolar",
            "r": [centre] * len(spans),
            "theta": [(first + last) / 2 for first, last in spans.values()],
            "width": [last - first for first, last in spans.values()],
            "marker": {"color": [_GROUPS[Group(group)][2] for group in spans], "line": {"width": 0}},
            "hoverinfo": "skip",
            "showlegend": False,
        }
    ]


def _build_group_label(group: str) -> Spec:
    x, y, tint = _GROUPS[Group(group)]
    return {
        "text": group.upper(),
        "font": {"size": 10, "color": GREY},
        "bgcolor": tint,
        "borderpad": 3,
        "showarrow": False,
        "xref": "paper",
        "yref": "paper",
        "x": x,
        "y": y,
        "xshift": 66 if x else -66,
        "yshift": 26 if y else -26,
    }
