"""The stylised facts: each tape's verdict at each scale, and the statistics behind them."""

from pulsecheck_core.alignment.footings import HISTORY
from pulsecheck_core.formatting import MISSING, format_number
from pulsecheck_core.report.blocks import Cell, Chart, Charts, Details, Section, Strip, Table, Text
from pulsecheck_core.report.charts import build_layout, limit_y_axis, round_significant
from pulsecheck_core.report.scorecard.view_model import ScorecardViewModel
from pulsecheck_core.validation.parts.facts import get_fact_label
from pulsecheck_core.validation.tables import Row, group_rows

_FACTS = {  # What it says, and what its statistic is.
    "no_autocorrelation": ("Returns cannot be foretold from earlier ones.", "portmanteau statistic"),
    "heavy_tails": ("Large returns are commoner than under a normal law.", "excess kurtosis"),
    "aggregational_gaussianity": ("Tails thin out at coarser scales.", "excess kurtosis"),
    "conditional_heavy_tails": ("Tails stay heavy after allowing for local volatility.", "excess kurtosis"),
    "volatility_clustering": ("Large returns follow large returns.", "autocorrelation of |return|"),
    "slow_decay": ("Volatility's memory fades slowly.", "autocorrelation at far lags"),
    "intermittency": ("Extreme returns come in bursts.", "Fano factor"),
    "gain_loss_asymmetry": ("Large falls outweigh large rises.", "skew"),
    "leverage_effect": ("Falls are followed by more volatility than rises.", "correlation"),
    "time_scale_asymmetry": ("Coarse volatility foretells fine, more than the reverse.", "difference of correlations"),
    "volume_volatility": ("More is traded when the price moves more.", "rank correlation"),
}
_INTRO = (
    "Each mark is the overall verdict, and each square after it is a time scale. Dark blue passes. Pale blue passes "
    "alone, but the fact does not, once all its scales are allowed for. Orange fails, and an empty square has too "
    "few returns. A simulator's runs are pooled. A cross on red is a fact that history passes; one that history "
    "fails is not held against a simulator."
)


def build_facts_section(view_model: ScorecardViewModel) -> Section:
    """A row per fact and a column per tape."""
    real = [rows[-1] for (name, _), rows in view_model.facts.items() if name == HISTORY]
    if not real:
        return Section("Facts", [])
    rows: list[list[Cell]] = []
    for group, members in group_rows(real, "group").items():
        rows.append([group])
        for fact in (row["fact"] for row in members):
            strips = (_build_strip(view_model.facts.get((name, fact))) for name in view_model.series)
            rows.append([Text(get_fact_label(fact).capitalize(), hint=_FACTS[fact][0]), *strips])
    table = Table(["fact", *(Text(name, series=name) for name in view_model.series)], rows)
    note = "The mean and standard deviation over runs. A filled marker passes at that scale."
    charts = Charts([_build_chart(view_model, row["fact"]) for row in real], "third")
    return Section("Facts", [table, Details("The statistics behind them", [Text(note, tone="quiet"), charts])], _INTRO)


def _build_strip(rows: list[Row] | None) -> Cell:
    if rows is None:
        return MISSING
    *scales, overall = rows
    missed = (overall["history_verdict"], overall["verdict"]) == ("pass", "fail")
    verdict = Text(overall["verdict"], tone="bad" if missed else "", hint=f"Overall: {_format_evidence(overall)}")
    squares = [
        Text(
            "weak" if row["verdict"] == "pass" != overall["verdict"] else row["verdict"],
            _format_scale(row["scale_s"]),
            hint=f"At {row['scale_s']:,} s: {_format_evidence(row)}",
        )
        for row in scales
    ]
    return Strip(verdict, squares)


def _format_scale(seconds: int) -> str:
    return f"{seconds}s" if seconds % 60 else f"{seconds // 60}m"


def _format_evidence(row: Row) -> str:
    parts = [row["verdict"]]
    if row["p_value"] is not None:
        parts.append("p < 0.001" if row["p_value"] < 0.001 else f"p = {row['p_value']:.2g}")
    if row["runs"] > 1 and row["decided"]:
        parts.append(f"{round(row['pass_share'] * row['decided'])} of {row['decided']} runs pass")
    return ", ".join(parts)


def _build_chart(view_model: ScorecardViewModel, fact: str) -> Chart:
    data = []
    for name, series in view_model.series.items():
        if scales := view_model.facts.get((name, fact), [])[:-1]:
            spreads = round_significant((row["statistic_std"] for row in scales), 2)
            bars = {"error_y": {"array": spreads, "thickness": 1, "width": 0}} if any(spreads) else {}
            fills = [series.colour if row["verdict"] == "pass" else "#fff" for row in scales]
            data.append(
                series.trace(
                    x=[format_number(row["scale_s"]) for row in scales],
                    y=round_significant(row["statistic_mean"] for row in scales),
                    mode="lines+markers",
                    marker={"color": fills, "size": 7, "line": {"color": series.colour, "width": 1.5}},
                    width=1.4,
                    **bars,
                )
            )
    meaning, statistic = _FACTS[fact]
    layout = build_layout("scale, s", xaxis={"type": "category", "tickangle": 0, "nticks": 5}, hovermode="x unified")
    title = get_fact_label(fact).capitalize()
    return limit_y_axis(Chart(f"fact/{fact}", title, data, layout, f"{meaning} Shown: {statistic}."))


SECTIONS = {50: build_facts_section}
