"""The section on alignment, skipped parts, failures and provenance."""

from collections.abc import Iterator, Sequence
from itertools import starmap

import pyarrow as pa

from pulsecheck_core.alignment.footings import HISTORY
from pulsecheck_core.formatting import MISSING, format_count, format_list
from pulsecheck_core.report.blocks import Block, Cell, Details, Heading, Section, Table, Text
from pulsecheck_core.report.scorecard.view_model import ScorecardViewModel
from pulsecheck_core.validation.registry import list_parts
from pulsecheck_core.validation.tables import Row, group_rows

_MAX_ROWS = 300
_ORIGINS = ("kind", "seed", "file", "sha256", "model", "tape", "release")


def build_method_section(view_model: ScorecardViewModel, provenance: Sequence[Row], failures: Sequence[Row]) -> Section:
    """`provenance` and `failures` are rows of the lake's tables of those names, with any of their columns."""
    runs = view_model.rows("runs")
    aspects = [[row["aspect"], row["value"], row["narrowed_by"] or MISSING] for row in view_model.footing]
    blocks: list[Block] = [
        *_iterate_caveats(view_model, runs, provenance),
        Table(["footing", "for every tape", "narrowed by"], aspects),
    ]
    failed = [row | {"reason": row["failure"]} for row in runs if row["failure"]]
    if failed := [*failures, *failed]:
        rows: list[list[Cell]] = [
            [Text(name or MISSING, series=name), _format_runs(matches), reason]
            for (name, reason), matches in group_rows(failed, "simulator", "reason").items()
        ]
        blocks += [Heading("Failed"), Table(["simulator", "runs", "reason"], rows[:_MAX_ROWS])]
    if skipped := view_model.rows("skipped"):
        rows = [
            [
                format_list(dict.fromkeys(row["part"] for row in matches), 40),
                "every tape" if name == HISTORY else f"{name}, {_format_runs(matches)}",
                reason,
            ]
            for (name, reason), matches in group_rows(skipped, "simulator", "reason").items()
        ]
        blocks += [Heading("Skipped"), Table(["part", "for", "reason"], rows[:_MAX_ROWS])]
    intro = "All tapes are cut to one depth, window and clock before they are compared."
    if omitted := _list_omitted_parts(view_model):
        intro += f" Not computed: {format_list(omitted)}."
    intro += " Nothing was skipped." * (not skipped and not omitted) + " No run failed." * (not failed)
    return Section("Method", [*blocks, _build_provenance(runs, provenance)], intro)


def _list_omitted_parts(view_model: ScorecardViewModel) -> list[str]:
    """Return the parts that have no metric, no value in a table and no reason for it, as when `parts` omits them."""

    def has_values(table_name: str, schema: pa.Schema) -> bool:
        return any(
            len(column) > column.null_count for column in view_model.card.tables[table_name].select(schema.names)
        )

    skipped = {row["part"] for row in view_model.rows("skipped")}
    return [
        part.name
        for part in list_parts()
        if part.name not in skipped
        and view_model.metrics.keys().isdisjoint(metric.name for metric in part.metrics)
        and not any(starmap(has_values, part.schemas.items()))
    ]


def _iterate_caveats(view_model: ScorecardViewModel, runs: list[Row], provenance: Sequence[Row]) -> Iterator[str]:
    kinds = {row["simulator"]: row.get("kind") for row in provenance}
    # Runs from files or from memory have no kind, so their simulator's name stands for it.
    in_sample = {
        name: name if kinds.get(name) in ("files", None) else kinds[name]
        for name, row in view_model.overview.items()
        if row["in_sample"]
    }
    effect = "so its path and volatility are no evidence of realism."
    if names := [name for name, kind in in_sample.items() if kind == "abm"]:
        subject = f"Each of {format_list(names)}" if names[1:] else names[0]
        yield f"{subject} follows history's price: its value agents take history's mid as the fundamental, {effect}"
    if any(kinds.get(name) in ("files", None) and name not in ("abm", "cgan") for name in in_sample):
        yield f"If a simulator here is the built-in abm, it follows history's price, {effect}"
    warmed = group_rows((row for row in runs if row["warmup_end"]), "simulator", "warmup_end", "warmup_source")
    for (name, end, source), matches in list(warmed.items())[:12]:
        yield f"Warm-up ({source}): {name}, {_format_runs(matches)}, replayed history until {end}, which is not scored."
    for name, matches in group_rows(
        (row for row in runs if row["copy"] and row["simulator"] != HISTORY), "simulator"
    ).items():
        yield f"Identical to history: {name}, {_format_runs(matches)}."
    if view_model.on_other_footings:
        yield f"Not shown, since they were scored on another footing: {format_list(view_model.on_other_footings)}."
    if view_model.omitted_simulators:
        yield (
            f"Only the best {len(view_model.overview)} simulators are shown, "
            f"and not {format_list(view_model.omitted_simulators)}."
        )


def _format_runs(rows: Sequence[Row]) -> str:
    numbers = sorted({row["run"] for row in rows} - {None})
    return f"run{'s' * (len(numbers) > 1)} {format_list(numbers, 6)}" if numbers else "all"


def _build_provenance(runs: list[Row], provenance: Sequence[Row]) -> Details:
    origins = {(row["simulator"], row["run"] or 0): row for row in provenance}
    columns = [column for column in _ORIGINS if any(row.get(column) is not None for row in provenance)]
    rows: list[list[Cell]] = []
    for run in runs[:_MAX_ROWS]:
        origin = origins.get((run["simulator"], run["run"]), {})
        counts = (MISSING if run[column] is None else f"{run[column]:,}" for column in ("rows", "scored_rows"))
        rows.append(
            [run["simulator"], str(run["run"]), *counts, *(_build_origin_cell(origin, column) for column in columns)]
        )
    blocks: list[Block] = [Table(["simulator", ">run", ">rows", ">scored", *columns], rows)]
    if settings := {row["simulator"]: row["settings"] for row in provenance if row.get("settings")}:
        blocks.append(
            Table(["simulator", "settings"], [[name, text.replace(',"', ', "')] for name, text in settings.items()])
        )
    subset = f"the first {_MAX_ROWS} of " * (len(runs) > _MAX_ROWS)
    return Details(f"The provenance of {subset}{format_count(len(runs), 'tape')}", blocks)


def _build_origin_cell(row: Row, column: str) -> Cell:
    if (value := row.get(column)) is None:
        return MISSING
    if column == "sha256":
        return Text(value[:12], hint=value)
    return value.rpartition("/")[2] if column in ("model", "tape") else str(value)
