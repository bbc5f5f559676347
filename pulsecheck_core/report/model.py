"""A model's page: its training, and what it generates at each stage of it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsecheck_core.formatting import MISSING, format_count, format_duration, format_fixed, format_list, format_number
from pulsecheck_core.report.blocks import Card, Cards, Chart, Charts, Section, Spec, Table, Text
from pulsecheck_core.report.charts import (
    DURATION_AXIS,
    REAL,
    Series,
    build_duration_hover,
    build_layout,
    limit_y_axis,
    round_significant,
)
from pulsecheck_core.report.rendering import Page
from pulsecheck_core.simulators.base import Model

_LOSSES = {
    "likelihood": ("Likelihood loss", "The surprise of a real event, in nats. Lower is better."),
    "held_out": ("Held-out loss", "The same, on blocks of events that it is not trained on."),
    "critic_accuracy": ("Critic's accuracy", "On the windows that it was trained on. Chance is 0.5."),
    "wasserstein": ("Critic's distance", "How far apart the critic finds real and generated events."),
    "generator": ("Generator's loss", "Minus the critic's score. Its level means nothing."),
    "penalty": ("Gradient penalty", "It stays near zero while the critic's slope is near 1."),
}
_SAMPLES = {  # A title, a unit, and whether it is drawn on a log scale.
    "price": ("Price", "price", False),
    "depth": ("Distance from the mid", "ticks", False),
    "size": ("Size", "size", True),
    "wait": ("Wait since the order before", "seconds", True),
}
_STAGES = {
    "real": REAL,
    "early": Series("early", "#e69f00", "dot"),
    "middle": Series("middle", "#009e73", "dash"),
    "late": Series("late", "#cc79a7", "dashdot"),
    "kept": Series("kept", "#0072b2"),
}
_TRAINING = Series("training", "#0072b2")
_BINS = 30


def build_model_page(model: Model) -> Page:
    """Return the page of `model`: its training, or only its settings if it is calibrated."""
    kind, log = model.simulator.kind, model.facts.get("training")
    settings = [[name, _format_value(value)] for name, value in model.simulator.model_dump().items()]
    settings += [[name, _format_value(log[name])] for name in ("threads", "torch") if log]
    last = Section("Settings", [Table(["setting", "value"], settings)])
    subtitle = f"Fitted on {format_list(model.fitted_on)}"
    if not log:
        lead = f"{kind} is not trained. These settings are all that it took from history."
        return Page("Model", kind, [Section("Summary", [], lead=lead), last], subtitle)
    losses = [
        limit_y_axis(
            Chart(f"loss/{name}", title, [_build_loss_trace(log["losses"], name)], build_layout("step"), caption)
        )
        for name, (title, caption) in _LOSSES.items()
        if any(name in row for row in log["losses"])
    ]
    stages = {name: series for name, series in _STAGES.items() if len(model.arrays.get(f"samples/{name}/size", ()))}
    intro = "New limit orders from closed-loop runs during training, over the real ones. "
    intro += (
        f"Those of the checkpoint that was kept, at step {log['kept_step']:,}, are the solid line."
        if "kept" in stages
        else "The model has none from the checkpoint that was kept."
    )
    charts = _build_sample_charts(model.arrays, stages) if "real" in stages else []
    sections = [
        _build_summary_section(log),
        Section("Training", [Charts([_build_checks_chart(log), *losses], "third")]),
        Section("Orders", [Charts(charts, "third")] if charts else [], intro),
        last,
    ]
    tags = [Text("not converged", tone="bad")] * (log.get("converged") is False)
    return Page("Model", kind, sections, subtitle, list(stages.values()), tags)


def _build_summary_section(log: dict[str, Any]) -> Section:
    kept = next(check for check in log["checks"] if check["step"] == log["kept_step"])
    lead = "The model does not record whether its training converged."
    if "converged" in log:
        lead = f"Training {'converged' if log['converged'] else 'did not converge'}. {log['convergence']}"
    is_best = kept["score"] == min(check["score"] for check in log["checks"])
    reason = "they did best in closed loop" if is_best else "they are the latest that did nearly as well as the best"
    choice = Text(f"The weights of step {kept['step']:,} were kept: {reason}.")
    if kept["failure"]:
        choice = Text("Every closed-loop check failed, so this model's runs are likely to diverge.", tone="bad")
    figures = [
        Text(format_fixed(kept["l1"]), "mean L1, in-sample"),
        Text(f"{log['steps']:,}", "steps"),
        Text(format_duration(log["seconds"]), f"on {log['device']}"),
        Text(f"{log['events']:,}", "events learnt from"),
    ]
    failed = [Text(f"Step {one['step']:,} failed", one["failure"], "bad") for one in log["checks"] if one["failure"]]
    title = f"After {format_count(len(log['checks']), 'check')} against the days that it was trained on"
    limit = Text("These scores are in-sample. Score the model on a later day to see whether it holds.", tone="warn")
    return Section("Summary", [choice, limit, Cards([Card(title, figures, failed)])], lead=lead)


def _build_checks_chart(log: dict[str, Any]) -> Chart:
    checks = log["checks"]
    marker = {"size": [14 if one["step"] == log["kept_step"] else 6 for one in checks]}
    line = {"x": [one["step"] for one in checks], "y": round_significant(one["l1"] for one in checks)}
    data = [_TRAINING.trace(**line, mode="lines+markers", marker=marker)]
    caption = "Whole runs against history. The large dot was kept."
    return Chart("checks", "Mean L1 in closed loop", data, build_layout("step", yaxis={"rangemode": "tozero"}), caption)


def _build_loss_trace(rows: list[dict[str, Any]], name: str) -> Spec:
    rows = [row for row in rows if name in row]
    line = {"x": [row["step"] for row in rows], "y": round_significant((row[name] for row in rows), 4)}
    return _TRAINING.trace(**line, mode="lines" if rows[1:] else "markers")


def _build_sample_charts(arrays: dict[str, NDArray[Any]], stages: dict[str, Series]) -> list[Chart]:
    charts, yaxis = [], {"tickformat": ".1~%", "rangemode": "tozero"}
    for column, (title, unit, logarithmic) in _SAMPLES.items():
        samples = {name: arrays[f"samples/{name}/{column}"].astype(np.float64) for name in stages}
        if logarithmic:
            samples = {name: np.log10(np.maximum(values, 1e-9)) for name, values in samples.items()}
        low, high = np.quantile(np.concatenate(list(samples.values())), [0.005, 0.995])
        edges = np.histogram_bin_edges([low, high], _BINS)
        centres = (edges[:-1] + edges[1:]) / 2
        data = [
            series.trace(
                x=round_significant(10**centres if logarithmic else centres, 7),
                y=round_significant(np.histogram(np.clip(samples[name], low, high), edges)[0] / len(samples[name])),
                line={"shape": "hvh"},
                **({"fill": "tozeroy", "fillcolor": REAL.get_rgba(0.16), "width": 0.6} if series is REAL else {}),
                **(build_duration_hover(series, 10**centres) if unit == "seconds" else {}),
            )
            for name, series in stages.items()
        ]
        xaxis = {"type": "log", "exponentformat": "power", "dtick": 1 + int(high - low) // 6} if logarithmic else {}
        xaxis |= DURATION_AXIS if unit == "seconds" else {}
        layout = build_layout(unit, xaxis=xaxis, yaxis=yaxis, hovermode="x unified")
        charts.append(Chart(f"orders/{column}", title, data, layout))
    bars = []
    for name, series in stages.items():
        buys = float((arrays[f"samples/{name}/direction"] > 0).mean())
        bar = {"type": "bar", "name": series.key, "legendgroup": series.key, "marker": {"color": series.colour}}
        bars.append(bar | {"x": ["buy", "sell"], "y": round_significant([buys, 1 - buys])})
    return [*charts, Chart("orders/direction", "Direction", bars, build_layout(yaxis=yaxis))]


def _format_value(value: object) -> str:
    return format_number(value) if isinstance(value, float) else MISSING if value is None else str(value)
