"""Shared figure styles and helpers. Figures are dicts, because Plotly's classes are slow to construct."""

import datetime as dt
import html
import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

import numpy as np

from pulsecheck_core.formatting import escape_unprintable, format_duration, format_list, format_number
from pulsecheck_core.report.blocks import Chart, Spec, Text

INK, GREY, RULE = "#1c2330", "#626c7a", "#e6e9ee"
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#999933", "#882255")
"""The first six are those of Okabe and Ito, which colour-blind readers can tell apart."""
_RESERVED_STYLES = {"abm": 0, "cgan": 1, "replay": 2, "cgan-paper": 3}
DIVERGING = [[0, "#b35806"], [0.35, "#fbd9ae"], [0.5, "#ffffff"], [0.65, "#bcd7ea"], [1, "#08519c"]]
_DASHES = ("solid", "dash", "dashdot")
_MARKERS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x")
_FENCE_WIDTH, _MAX_STRETCH = 3, 6
"""In interquartile ranges; and the most that outliers may stretch an axis."""
_AXIS = {
    "gridcolor": RULE,
    "zerolinecolor": "#c3c9d2",
    "linecolor": "#c3c9d2",
    "automargin": True,
    "title": {"font": {"size": 11}, "standoff": 6},
}
TEMPLATE = {
    "layout": {
        "font": {"family": "system-ui, 'Segoe UI', 'Liberation Sans', Arial, sans-serif", "size": 11, "color": GREY},
        "colorway": COLOURS,
        "paper_bgcolor": "#fff",
        "plot_bgcolor": "#fff",
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "#fff", "font": {"color": INK, "size": 12}, "namelength": -1, "align": "left"},
        "xaxis": _AXIS | {"showgrid": False, "showline": True, "zeroline": False, "ticks": "outside", "ticklen": 3},
        "yaxis": _AXIS | {"ticklabelstandoff": 4},
    }
}
CLOCK_AXIS = {"type": "date", "tickformat": "%H:%M", "hoverformat": "%H:%M:%S"}
DURATION_AXIS: Spec = {"unifiedhovertitle": {"text": "Share of samples"}}
"""For traces with `build_duration_hover`, in place of the raw coordinate."""


def label(text: object) -> str:
    """Return `text` escaped for Plotly, which interprets tags, %{fields} and $formulas$."""
    return html.escape(escape_unprintable(text), quote=False).replace("%", "&#37;").replace("$", "&#36;")


class Series(NamedTuple):
    """A named line style, shared by all figures of a page and toggled from its legend."""

    name: str
    colour: str
    dash: str = "solid"
    marker: str = "circle"

    @property
    def key(self) -> str:
        return label(self.name)

    def trace(self, **fields: Any) -> Spec:
        """Return a line trace, with `fields` as overrides. `width` sets the line width."""
        line = {"color": self.colour, "width": fields.pop("width", 2)} | (
            {} if self.dash == "solid" else {"dash": self.dash}
        )
        line |= fields.pop("line", {})
        return {"name": self.key, "legendgroup": self.key, "mode": "lines", "line": line} | fields

    def band(self, x: Sequence[Any], low: Sequence[Any], high: Sequence[Any], opacity: float = 0.15) -> Spec:
        """Return a filled trace between `low` and `high`, omitting points where either is null."""
        points = [
            point for point in zip(x, round_significant(low), round_significant(high), strict=True) if None not in point
        ]
        return self.trace(
            x=[point[0] for point in points + points[::-1]],
            y=[point[1] for point in points] + [point[2] for point in points[::-1]],
            width=0,
            fill="toself",
            fillcolor=self.get_rgba(opacity),
            hoverinfo="skip",
            showlegend=False,
        )

    def get_rgba(self, opacity: float) -> str:
        """Return the colour as an rgba() string with `opacity`."""
        return "rgba({},{},{},{})".format(*bytes.fromhex(self.colour[1:]), opacity)


REAL = Series("historical", INK)
FLOOR = Series("noise floor", GREY, "dot")


def assign_colours(names: Iterable[str]) -> dict[str, Series]:
    """Return a Series for each of `names`, chosen by a hash of the name, so that it is the same on every page.

    Of two names with one colour, the later in sorted order takes the next free one. Built-in names have priority.
    """
    preferred = {name: _RESERVED_STYLES.get(name, zlib.crc32(ascii(name).encode()) % len(COLOURS)) for name in names}
    ordered = sorted(preferred, key=lambda name: (name not in _RESERVED_STYLES, name))
    owners = {preferred[name]: name for name in ordered[::-1]}
    for name in ordered:
        if owners[index := preferred[name]] != name:
            candidates = [*range(index, len(COLOURS)), *range(index), *range(len(COLOURS), len(ordered))]
            owners[next(candidate for candidate in candidates if candidate not in owners)] = name
    styles = {
        name: Series(
            name, COLOURS[n % len(COLOURS)], _DASHES[n // len(COLOURS) % len(_DASHES)], _MARKERS[n % len(_MARKERS)]
        )
        for n, name in owners.items()
    }
    return {name: styles[name] for name in preferred}


def limit_y_axis(chart: Chart) -> Chart:
    """Return `chart` with a y range that omits outliers and long error bars, if those would flatten the rest.

    A note lists the values that are off the scale. The traces are unchanged.
    """
    points = [
        (trace["name"], value, error or 0)
        for trace in chart.data
        if trace.get("hoverinfo") != "skip"
        for value, error in zip_longest(trace["y"], trace.get("error_y", {}).get("array", ()))
        if value is not None
    ]
    if not points:
        return chart
    values, errors = np.array([point[1:] for point in points], float).T
    first, third = np.quantile(values, [0.25, 0.75])
    is_inside = np.abs(values - np.clip(values, first, third)) <= _FENCE_WIDTH * (third - first)
    low, high = float(values[is_inside].min()), float(values[is_inside].max())
    if chart.layout["yaxis"].get("rangemode") == "tozero":
        low = min(low, 0)
    if low == high or np.ptp([values - errors, values + errors]) <= _MAX_STRETCH * (high - low):
        return chart
    low, high = low - (high - low) / 8 * bool(low), high + (high - low) / 8
    outliers = sorted((point for point in points if not low <= point[1] <= high), key=lambda point: -abs(point[1]))
    listed = format_list(
        (format_number(value) + f" ({html.unescape(name)})" * (len(chart.data) > 1) for name, value, _ in outliers), 3
    )
    return replace(
        chart,
        layout=chart.layout | {"yaxis": chart.layout["yaxis"] | {"range": [low, high]}},
        notes=[*chart.notes, *[Text(f"Off the scale: {listed}.", tone="quiet")] * bool(outliers)],
    )


def build_layout(
    x: str = "", y: str = "", *, xaxis: Spec | None = None, yaxis: Spec | None = None, **layout: Any
) -> Spec:
    """Return a Plotly layout with the axis titles `x` and `y`."""
    titled = {"xaxis": (x, xaxis), "yaxis": (y, yaxis)}
    return layout | {
        name: ({"title": {"text": label(title)}} if title else {}) | (overrides or {})
        for name, (title, overrides) in titled.items()
    }


def build_duration_hover(series: Series, seconds: Iterable[float]) -> Spec:
    """Return the trace fields that show each bin's share and its duration in `seconds` on hover."""
    template = f"{series.key}: %{{y}} near %{{text}}<extra></extra>"
    return {"text": list(map(format_duration, seconds)), "hovertemplate": template}


def round_significant(values: Iterable[float | None], digits: int = 3) -> list[float | None]:
    """Return `values` rounded to `digits` significant digits, with None for NaN and infinity."""
    return [None if value is None or not math.isfinite(value) else float(f"{value:.{digits}g}") for value in values]


def build_time_coordinates(seconds: Sequence[float]) -> Spec:
    """Return a trace's x fields for CLOCK_AXIS, from `seconds` since midnight."""

    def format_timestamp(second: float) -> str:
        return str(dt.datetime(2000, 1, 2) + dt.timedelta(seconds=second))

    steps = {later - earlier for earlier, later in pairwise(seconds)}
    if len(steps) == 1:
        return {"x0": format_timestamp(seconds[0]), "dx": 1000 * steps.pop()}
    return {"x": list(map(format_timestamp, seconds))}
