"""Each metric's distribution over history's."""

import math

import numpy as np

from pulsecheck_core.alignment.footings import HISTORY
from pulsecheck_core.formatting import format_duration, format_fixed
from pulsecheck_core.report.blocks import Block, Chart, Charts, Heading, Section, Spec, Text
from pulsecheck_core.report.charts import DURATION_AXIS, REAL, build_duration_hover, build_layout, round_significant
from pulsecheck_core.report.scorecard.view_model import ScorecardViewModel
from pulsecheck_core.validation.parts.distances.labels import MetricLabels, get_metric_labels
from pulsecheck_core.validation.tables import Row, group_rows

_INTRO = (
    "History is shaded, and each line is a simulator's mean over its runs. The bins cover the middle 99% of history, "
    "and the one at each end holds all that lies beyond. W is the Wasserstein distance."
)


def build_distributions_section(view_model: ScorecardViewModel) -> Section:
    """A small chart for each metric, by group."""
    drawn = (
        row for metric, row in view_model.metrics.items() if (HISTORY, metric) in view_model.diagnostics.histograms
    )
    blocks: list[Block] = []
    for group, metrics in group_rows(drawn, "group").items():
        blocks += [Heading(group.capitalize()), Charts([_build_chart(view_model, real) for real in metrics], "third")]
    return Section("Distributions", blocks, _INTRO)


def _build_chart(view_model: ScorecardViewModel, real: Row) -> Chart:
    metric, data, notes = real["metric"], list[Spec](), []
    metric_labels = get_metric_labels(metric)
    for name, series in view_model.series.items():
        if (name, metric) in view_model.diagnostics.histograms:
            edges, shares = view_model.diagnostics.histograms[name, metric]
            width = float(edges[1] - edges[0])
            bins = {"x0": float(edges[0]) + width / 2, "dx": width, "y": round_significant(shares.round(4))}
            shaded = {"fill": "tozeroy", "fillcolor": REAL.get_rgba(0.16)} if name == HISTORY else {}
            if metric_labels.log_of:
                bins |= build_duration_hover(series, np.exp(edges[:-1] + width / 2) * metric_labels.log_of)
            data.append(series.trace(width=0.6 if shaded else 1.6, line={"shape": "hvh"}, **bins, **shaded))
        if (score := view_model.diagnostics.scores.get((name, metric))) and score["l1_mean"] is not None:
            is_fault = view_model.has_metric_fault(name, metric)
            diagnosis = view_model.diagnostics.diagnose(name, metric) if is_fault else None
            remark = diagnosis.complaint if diagnosis else ""
            distances = f"L1 {format_fixed(score['l1_mean'], 2)}, W {format_fixed(score['wasserstein_mean'], 2)}"
            notes.append(
                Text(distances, remark, hint=f"{name}: {diagnosis.evidence}" if diagnosis else name, series=name)
            )
    if real["l1_floor"] is not None:
        floors = f"L1 {format_fixed(real['l1_floor'], 2)}, W {format_fixed(real['wasserstein_floor'], 2)}"
        notes.append(Text(floors, "noise floor", "quiet", series="noise floor"))
    yaxis = {"tickformat": ".1~%", "rangemode": "tozero", "nticks": 4}
    layout = build_layout(metric_labels.unit, xaxis=_build_ticks(metric_labels), yaxis=yaxis, hovermode="x unified")
    return Chart(f"distribution/{metric}", metric, data, layout, real["definition"], notes)


def _build_ticks(labels: MetricLabels) -> Spec:
    """Return axis ticks that label log-durations as durations."""
    if labels.log_of is None:
        return {"nticks": 6}
    seconds = (1e-9 * labels.log_of, 1e-6, 1e-3, 1, 60, 3600)
    return DURATION_AXIS | {
        "tickvals": [round(math.log(time / labels.log_of), 2) for time in seconds],
        "ticktext": ["0", *map(format_duration, seconds[1:])],
    }


SECTIONS = {30: build_distributions_section}
