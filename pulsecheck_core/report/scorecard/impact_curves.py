"""The six impact curves."""

from pulsecheck_core.alignment.footings import HISTORY
from pulsecheck_core.formatting import format_count, format_fixed, format_list
from pulsecheck_core.report.blocks import Chart, Charts, Section, Spec
from pulsecheck_core.report.charts import build_layout, round_significant
from pulsecheck_core.report.scorecard.view_model import ScorecardViewModel
from pulsecheck_core.validation.parts.impact import EVENTS, get_event_label

_LAG_AXIS = {"type": "log", "tickvals": [1, 3, 10, 30, 100]}


def build_impact_section(view_model: ScorecardViewModel) -> Section:
    """Pooled over each simulator's runs."""
    curves, charts = view_model.curves, []
    for event in EVENTS[1::2] + EVENTS[::2] if curves else ():
        bands, lines = list[Spec](), list[Spec]()
        for name, series in view_model.series.items():
            if rows := curves.get((name, event)):
                lags, low, high, response = ([row[key] for row in rows] for key in ("lag", "low", "high", "response"))
                bands.append(series.band(lags, low, high, 0.13))
                lines.append(series.trace(x=lags, y=round_significant(response)))
        caption = f"{event}: {format_count(curves[HISTORY, event][0]['count'] or 0, 'event')} in history"
        layout = build_layout("events later", "ticks", xaxis=_LAG_AXIS, hovermode="x unified")
        charts.append(Chart(f"impact/{event}", get_event_label(event), bands + lines, layout, caption))
    scored = [row for row in view_model.overview.values() if row["impact_gap"] is not None]
    intro = "How far the mid has moved in an event's own direction, some events later, with 99% intervals."
    if scored:
        gaps = format_list(f"{format_fixed(row['impact_gap'], 2)} for {row['simulator']}" for row in scored)
        intro += f" A run's gap from history, as a share of history's response, is {gaps}"
        intro += (
            "."
            if scored[0]["impact_floor"] is None
            else f"; its floor is {format_fixed(scored[0]['impact_floor'], 2)}."
        )
    return Section("Impact", [Charts(charts, "third")] if charts else [], intro)


SECTIONS = {40: build_impact_section}
