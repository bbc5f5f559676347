"""The distances: as spider plots, and as numbers."""

from pulsecheck_core.formatting import MISSING, format_count, format_fixed, format_list, format_mean_and_std
from pulsecheck_core.report.blocks import Block, Cell, Details, Heading, Section, Table, Text, Tone
from pulsecheck_core.report.scorecard.spiders import build_spider_charts
from pulsecheck_core.report.scorecard.view_model import ScorecardViewModel
from pulsecheck_core.validation.metrics import Group
from pulsecheck_core.validation.tables import group_rows

_DISTANCES = {"l1": "L1", "wasserstein": "Wasserstein"}
_NOTATION = "A value after ± is the standard deviation over runs, and one in red is a fault."
_INTRO = (
    "The larger a polygon, the more realistic its simulator. The dotted ring is the noise floor: "
    "the distance between history's own alternate five-minute blocks. "
    f"{_NOTATION}"
)


def build_distances_section(view_model: ScorecardViewModel) -> Section:
    """Return the spider plots, each simulator's means, and collapsed tables of the details."""
    plots = build_spider_charts(view_model.rows("summary"), view_model.simulators)
    if not plots.charts:
        return Section("Distances", [])
    tables: list[Block] = [
        block
        for key, name in _DISTANCES.items()
        for block in (Heading(name), build_metric_table(view_model, view_model.spider_metrics, key))
    ]
    return Section(
        "Distances",
        [plots, _build_means_table(view_model), Details("Every metric", tables), *_build_comparisons(view_model)],
        _INTRO,
    )


def build_conditional_section(view_model: ScorecardViewModel) -> Section:
    """Both distances of the three conditional scores."""
    metrics = [
        metric for metric, row in view_model.metrics.items() if row["group"] == Group.CONDITIONAL and row["samples"]
    ]
    if not metrics:
        return Section("Conditional", [])
    l1, wasserstein = (build_metric_table(view_model, metrics, key, heading=name) for key, name in _DISTANCES.items())
    intro = (
        "A distribution can be right over the day and wrong in each state of the market. These compare like states. "
        f"{_NOTATION}"
    )
    return Section("Conditional", [Table(l1.headers, [*l1.rows, *wasserstein.rows])], intro)


def build_metric_table(view_model: ScorecardViewModel, metrics: list[str], distance: str, heading: str = "") -> Table:
    """Return a table of `distance` with a row per metric, and columns for the baselines and each simulator."""
    baselines = {f"{distance}_floor": "noise floor"}
    if any(row["l1_previous"] is not None for row in view_model.metrics.values()):
        baselines[f"{distance}_previous"] = "previous day"
    rows: list[list[Cell]] = []
    for group, members in group_rows((view_model.metrics[metric] for metric in metrics), "group").items():
        rows.append([heading or group])
        rows += (
            [
                Text(real["metric"], hint=real["definition"]),
                *(format_fixed(real[column]) for column in baselines),
                *(_build_score_cell(view_model, name, real["metric"], distance) for name in view_model.simulators),
            ]
            for real in members
        )
    return Table(["metric", *baselines.values(), *(Text(name, series=name) for name in view_model.simulators)], rows)


def _build_score_cell(view_model: ScorecardViewModel, simulator: str, metric: str, distance: str) -> Cell:
    score = view_model.diagnostics.scores.get((simulator, metric))
    if score is None or score[f"{distance}_mean"] is None:
        return Text(MISSING, hint=(score or {}).get("reason") or "")
    text = format_mean_and_std(score[f"{distance}_mean"], score[f"{distance}_std"])
    tone: Tone = "bad" if view_model.has_fault(simulator, f"{metric}/{distance}") else ""
    if distance != "l1" or score["l1_low"] is None:
        return Text(text, tone=tone)
    hint = f"A run's 99% interval is {format_fixed(score['l1_low'])} to {format_fixed(score['l1_high'])} on average"
    return Text(text, tone=tone, hint=hint)


def _build_means_table(view_model: ScorecardViewModel) -> Table:
    rows: list[list[Cell]] = [
        [
            Text(name, series=name),
            f"{row['runs']:,}",
            format_mean_and_std(row["l1_mean"], row["l1_std"]),
            MISSING if row["l1_low"] is None else f"{format_fixed(row['l1_low'])} to {format_fixed(row['l1_high'])}",
            format_fixed(row["wasserstein_mean"]),
            format_fixed(row["wasserstein_median"]),
        ]
        for name, row in view_model.overview.items()
    ]
    first = next(iter(view_model.overview.values()))
    for name, l1, wasserstein in (
        ("noise floor", first["l1_floor"], first["wasserstein_floor"]),
        ("previous day", first["l1_previous"], None),
    ):
        if l1 is not None:
            rows.append(
                [Text(name, tone="quiet", series=name), "", format_fixed(l1), "", format_fixed(wasserstein), ""]
            )
    headers = (">runs", ">mean L1", ">99% interval", ">mean Wasserstein", ">median Wasserstein")
    return Table([f"over {format_count(first['metrics'], 'metric')}", *headers], rows)


def _build_comparisons(view_model: ScorecardViewModel) -> list[Block]:
    """Return the comparison of each simulator with the next best."""
    pairs = group_rows((row for row in view_model.rows("comparisons") if row["distance"] == "l1"), "simulator", "other")
    names = [name for name, row in view_model.overview.items() if not row["exclusion_reason"]]
    rows = list[list[Cell]]()
    for index, name in enumerate(names[:-1]):
        if (matches := pairs.get((name, names[index + 1]))) and matches[0]["low"] is not None:
            overall, *metrics = matches
            verdicts = group_rows(sorted(metrics, key=lambda row: -abs(row["difference"])), "verdict")
            rows.append(
                [
                    Text(name, f"against {overall['other']}", series=name),
                    Text(f"{overall['difference']:+.3f}", f"{overall['low']:+.3f} to {overall['high']:+.3f}"),
                    *(
                        format_list(row["metric"] for row in verdicts.get(direction, ())) or MISSING
                        for direction in ("better", "worse")
                    ),
                ]
            )
    table = Table(["simulator", ">difference in mean L1", "better on", "worse on"], rows)
    note = "A metric is listed, largest difference first, if its 99% interval over runs leaves out zero."
    return [Details("Each simulator against the next best", [table, Text(note, tone="quiet")])] if rows else []


SECTIONS = {20: build_distances_section, 80: build_conditional_section}
