"""A sweep's page: its best point, and each setting's effect."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pulsecheck_core.errors import InputError
from pulsecheck_core.formatting import MISSING, format_count, format_fixed, format_list, format_percent
from pulsecheck_core.lake.history_names import IS_HISTORY_SQL
from pulsecheck_core.lake.reading import Lake
from pulsecheck_core.lake.sql import Tables, run_query
from pulsecheck_core.pipeline.sweep.calibration import Calibration
from pulsecheck_core.pipeline.sweep.effects import Effect, compute_effect
from pulsecheck_core.pipeline.sweep.in_lake import BEST_TABLE, SCOPE_KEY
from pulsecheck_core.pipeline.sweep.ranking import RANKING, describe_exclusions, get_best_point
from pulsecheck_core.report.blocks import Block, Cell, Chart, Charts, Code, Section, Spec, Table, Text
from pulsecheck_core.report.caveats import build_caveats, build_synthetic_tags
from pulsecheck_core.report.charts import (
    COLOURS,
    FLOOR,
    INK,
    Series,
    build_layout,
    label,
    limit_y_axis,
    round_significant,
)
from pulsecheck_core.report.rendering import Page
from pulsecheck_core.report.scorecard.spiders import build_spider_charts
from pulsecheck_core.storage.paths import read_bytes, read_bytes_or_none
from pulsecheck_core.validation.tables import Row, compute_column_mean

_MEASURES = {"l1": "mean L1", "wasserstein": "mean Wasserstein", "impact_gap": "impact gap", "checks": "check score"}
_MAX_DRAWN, _MAX_LISTED = 1500, 15
_SIGNIFICANCE = {True: ", which is more than chance.", False: ", which may be chance.", None: "."}
_POINT, _MEAN = Series("points", "#8a94a3"), Series("mean", INK)
_BEST, _WORST = Series("best", COLOURS[0]), Series("worst", COLOURS[1], marker="square")
_IS_SELECTED = "($symbols::text[] is null or list_contains($symbols::text[], symbol))"
_SUMMARY = f"""
select simulator, metric, any_value("group") as "group", avg(l1_mean) as l1_mean, avg(l1_std) as l1_std,
    avg(l1_floor) as l1_floor, avg(wasserstein_mean) as wasserstein_mean, avg(wasserstein_std) as wasserstein_std,
    avg(wasserstein_floor) as wasserstein_floor
from summary where list_contains($points, simulator) and {_IS_SELECTED} group by all
"""
_SCOPE = f"""
select coalesce(list(distinct label order by label) filter ({IS_HISTORY_SQL}), []) as labels,
    coalesce(bool_or(synthetic) filter ({IS_HISTORY_SQL}), false) as is_synthetic,
    coalesce(bool_or(in_sample) filter (simulator = $point), false) as in_sample
from runs where {_IS_SELECTED}
"""


def build_sweep_page(lake: Lake) -> Page:
    """Return the page of the sweep that `lake` was opened on."""
    name, path = str(lake.layout.sweep), lake.layout.tables_directory / RANKING
    if not path.exists():
        raise InputError(f"The sweep {name!r} has not finished, so it has no ranking. Run it again to finish it.")
    ranking = pq.read_table(pa.BufferReader(read_bytes(path)), use_threads=False)
    points, scope = ranking.to_pylist(), json.loads((ranking.schema.metadata or {}).get(SCOPE_KEY, "{}"))
    if table := read_bytes_or_none(lake.layout.tables_directory / BEST_TABLE):
        usage = [f"Replace the simulator's table in your config with this, which is in {BEST_TABLE}.", table.decode()]
    else:
        lines = (f"{key} = {json.dumps(value)}" for key, value in points[0]["settings"].items())
        usage = ["Set these in the swept simulator's [simulators.NAME] table, in your config.", "\n".join(lines)]
    tables = {table: lake.dataset(table, scope.get("dates")) for table in ("summary", "runs")}
    return _build_page("Sweep", name, points, tables, [usage[0], Code(usage[1])], scope.get("symbols"))


def build_calibration_page(calibration: Calibration) -> Page:
    """Return the page of a result of `pc.calibrate`."""
    keywords = ",\n".join(f"{key}={value!r}" for key, value in calibration.settings.items())
    usage: list[Block] = ["Pass these keywords to pc.simulate. They are the result's settings.", Code(keywords)]
    tables = {
        name: table.append_column("symbol", pa.nulls(len(table), pa.string()))
        for name, table in (("summary", calibration.summary), ("runs", calibration.runs))
    }
    return _build_page("Calibration", calibration.simulator, calibration.points.to_pylist(), tables, usage)


def _build_page(
    kind: str, name: str, points: list[Row], tables: Tables, usage: list[Block], symbols: list[str] | None = None
) -> Page:
    """`points` are the rows of a ranking. One from release 0.1.0 has no `exclusion_reason` or `search_` columns.

    `usage` says how to apply the best point. Only the rows of `symbols` in `tables` count, or else all.
    """
    measure, is_adaptive = _MEASURES[points[0]["measure"]], points[0].get("search_index") is not None
    sound = [point for point in points if not point.get("exclusion_reason")]
    # A point that lost runs has only its survivors' score.
    whole = [point for point in sound if point["score"] is not None and point["runs"] == points[0]["runs"]]
    subtitle = f"{format_count(len(points), 'point')}, ranked by {measure}; lower is more realistic"
    counts = {"lost runs": sum(bool(point["failed"]) for point in points), "excluded": len(points) - len(sound)}
    tags = [Text(f"{format_count(count, 'point')} {text}", tone="bad") for text, count in counts.items() if count]
    listings = [_build_ranking_section(points, measure), *_build_exclusion_sections(points)]
    if (best := get_best_point(points)) is None:
        lead = f"{describe_exclusions(points)}." if len(sound) < len(points) else "No point can be chosen."
        return Page(kind, name, [Section("Best", [], lead=lead), *listings], subtitle, tags=tags)
    ends = ({} if is_adaptive else {whole[-1]["simulator"]: _WORST}) | {best["simulator"]: _BEST}
    summary = run_query(_SUMMARY, tables, {"points": list(ends), "symbols": symbols}).to_pylist()
    (scope,) = run_query(_SCOPE, tables, {"point": best["simulator"], "symbols": symbols}).to_pylist()
    days = format_list(scope["labels"]) if len(scope["labels"]) <= 2 else f"{len(scope['labels']):,} symbol-days"
    drawn = [point | {"score": point["search_score"]} for point in sound] if is_adaptive else whole
    effects = sorted((compute_effect(drawn, key) for key in best["settings"]), key=lambda one: -one.variance_share)
    answers: list[Block] = [
        _format_scope(best, days),
        *([] if is_adaptive else [_format_effects(effects)]),
        *build_caveats(
            is_synthetic=scope["is_synthetic"],
            in_sample_names=[name] * (scope["in_sample"] and bool(best.get("held_out"))),
        ),
    ]
    charts = [_build_effect_chart(drawn, effect, measure, is_adaptive) for effect in effects]
    intro = "Each dot is a point, and the line is the mean over the other settings."
    shown = "The best point" + " and the worst" * (len(ends) > 1)
    sections = [
        Section("Best", [*answers, *usage], lead=_format_lead(whole, measure, summary)),
        Section("Effects", [Charts(charts, "third" if effects[2:] else "half")], intro),
        *([_build_search_section(sound, measure)] if is_adaptive else []),
        *listings,
        Section("Metrics", [build_spider_charts(summary, ends)], f"{shown}, on {days}."),
    ]
    tags += build_synthetic_tags(scope["is_synthetic"])
    return Page(kind, name, sections, subtitle, [_POINT, _MEAN, *ends.values(), FLOOR], tags)


def _format_lead(points: list[Row], measure: str, summary: list[Row]) -> str:
    """Return the score of the first of `points`, its distance in noise floors, and whether its lead is significant."""
    best, *others = points
    lead = f"The best point has {'an' if measure[0] == 'i' else 'a'} {measure} of {format_fixed(best['score'], 4)}"
    lead += "." if best["low"] is None else f" (95% interval {_format_interval(best['low'], best['high'])})."
    own = [row for row in summary if row["simulator"] == best["simulator"] and row["l1_mean"] is not None]
    if floor := compute_column_mean(own, "l1_floor"):
        ratio = (compute_column_mean(own, "l1_mean") or 0) / floor
        lead += f" Its mean L1 over all metrics is {ratio:.1f}× the noise floor, history's distance from itself."
    if not others:
        return lead
    if best["low"] is None:
        return f"{lead} Its lead cannot be tested without two scores of each point."
    ties = sum(point["behind_low"] is not None and point["behind_low"] <= 0 for point in others)
    tied = format_count(ties, "other point is", "other points are")
    return f"{lead} {tied} within chance of it." if ties else f"{lead} Its lead is more than chance."


def _format_scope(best: Row, days: str) -> str:
    scope = f"Scored with {format_count(best['runs'], 'run')} on {days}"
    if best.get("held_out"):
        return f"{scope}, which the search did not see, and on fresh seeds."
    seeds = ", on fresh seeds" * (best.get("search_index") is not None)
    return f"{scope}{seeds}. The point was chosen on the same data, so its score is in-sample."


def _format_effects(effects: list[Effect]) -> str:
    if effects[0].is_significant is None:
        return "Whether a setting matters cannot be tested without two scores of each point."
    if not (names := [effect.setting for effect in effects if effect.is_significant]):
        return "No setting's effect is more than chance."
    return f"The effect of {format_list(names)} is more than chance." + f" {names[0]} matters most." * (len(names) > 1)


def _build_effect_chart(points: list[Row], effect: Effect, measure: str, is_adaptive: bool) -> Chart:
    is_numeric = all(type(level) in (int, float) for level in effect.levels)

    def get_coordinates(values: list[Any]) -> list[Any]:
        return round_significant(values, 6) if is_numeric else [label(_format_value(value)) for value in values]

    def build_dots(series: Series, shown: list[Row], **marker: object) -> Spec:
        return series.trace(
            x=get_coordinates([point["settings"][effect.setting] for point in shown]),
            y=round_significant((point["score"] for point in shown), 4),
            text=[label(point["simulator"]).replace(", ", "<br>") for point in shown],
            mode="markers",
            marker=marker,
            hovertemplate="%{text}<br>%{y}<extra></extra>",
        )

    data = [
        build_dots(_POINT, points[:: -(-len(points) // _MAX_DRAWN)], size=6, opacity=0.6),
        _MEAN.trace(x=get_coordinates(effect.levels), y=round_significant(effect.means, 4), mode="lines+markers"),
        build_dots(_BEST, points[:1], size=14, symbol="star"),
    ]
    x = data[0]["x"]
    xaxis = (
        {"type": "log", "dtick": "D2" if max(x) < 200 * min(x) else 1, "minorloglabels": "complete"}
        if is_numeric and 0 < 10 * min(x) < max(x) and np.median(x) < max(x) / 4
        else {"type": "linear" if is_numeric else "category"}
    )
    caption = f"Accounts for {format_percent(effect.variance_share)} of the variance between points"
    caption += ". The search chose them, so this is no test." if is_adaptive else _SIGNIFICANCE[effect.is_significant]
    layout = build_layout(y=measure, xaxis=xaxis)
    return limit_y_axis(Chart(f"effect/{effect.setting}", effect.setting, data, layout, caption))


def _format_interval(low: float | None, high: float | None) -> str:
    return MISSING if low is None else f"{format_fixed(low, 4)} to {format_fixed(high, 4)}"


def _build_ranking_section(points: list[Row], measure: str) -> Section:
    listed = [point for point in points if point["runs"] or point.get("search_index") is None][:_MAX_LISTED]
    rows: list[list[Cell]] = [
        [
            str(point["rank"]),
            *map(_format_value, point["settings"].values()),
            "excluded" if point.get("exclusion_reason") else format_fixed(point["score"], 4),
            _format_interval(point["low"], point["high"]),
            MISSING if point is points[0] else _format_interval(point["behind_low"], point["behind_high"]),
            Text(f"{point['runs']:,}", f"{point['failed']:,} failed" * bool(point["failed"])),
        ]
        for point in listed
    ]
    settings = (f">{name}" for name in points[0]["settings"])
    blocks: list[Block] = [
        Table([">rank", *settings, f">{measure}", ">95% interval", ">behind the best", ">runs"], rows)
    ]
    intro = "Every point has the same seeds, so the gap to the best is taken run by run."
    return Section("Ranking", blocks, intro + f" These are {len(listed)} of {len(points):,}." * (points != listed))


def _build_search_section(points: list[Row], measure: str) -> Section:
    ordered = sorted(points, key=lambda point: point["search_index"])
    indices, scores = [point["search_index"] for point in ordered], [point["search_score"] for point in ordered]
    drawn = slice(None, None, -(-len(points) // _MAX_DRAWN))
    data = [
        _POINT.trace(x=indices[drawn], y=round_significant(scores[drawn], 4), mode="markers"),
        _BEST.trace(x=indices[drawn], y=round_significant(np.minimum.accumulate(scores)[drawn], 4), mode="lines"),
    ]
    chart = limit_y_axis(Chart("search", "Points in the order tried", data, build_layout(x="point", y=measure)))
    intro = "These scores are on the search's own seeds and dates, so the lowest are optimistic."
    return Section("Search", [Charts([chart], "half")], intro)


def _build_exclusion_sections(points: list[Row]) -> list[Section]:
    rows: list[list[Cell]] = [
        [point["simulator"], point["exclusion_reason"]] for point in points if point.get("exclusion_reason")
    ]
    intro = "These points rank after all the others, whatever their scores."
    return [Section("Excluded", [Table(["point", "reason"], rows[:_MAX_LISTED])], intro)] if rows else []


def _format_value(value: object) -> str:
    return json.dumps(value) if isinstance(value, bool) else str(value)
