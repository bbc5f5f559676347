"""Judging a job's gates, and storing their results."""

import datetime as dt
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from operator import itemgetter

import pyarrow as pa

from pulsecheck_core.config.gates import Gate
from pulsecheck_core.errors import DamagedFileError
from pulsecheck_core.lake.layout import Layout
from pulsecheck_core.lake.manifests import read_manifest
from pulsecheck_core.lake.ownership import Entry, Owner
from pulsecheck_core.lake.publishing import Collection
from pulsecheck_core.lake.reading import Lake
from pulsecheck_core.lake.units import read_bundle
from pulsecheck_core.pipeline.gate_rules import GATED_TABLES, Scores, judge_rules
from pulsecheck_core.pipeline.gate_status import BREACHED
from pulsecheck_core.pipeline.trailing import Subject, compute_trailing_medians
from pulsecheck_core.pipeline.trends.changes import judge_changes
from pulsecheck_core.validation.tables import FLAG, FLOAT, TEXT, Row, TableRows

_BREACHES = pa.schema(
    dict.fromkeys(("simulator", "metric", "measure", "rule"), TEXT) | {"value": FLOAT, "limit": FLOAT, "reason": TEXT}
)
GATES = Collection(
    "gates",
    {"breaches": _BREACHES, "gates": pa.schema([*_BREACHES, ("status", TEXT), ("eligible", FLAG), ("footing", TEXT)])},
)

_get_identity = itemgetter("simulator", "metric", "measure", "rule", "value", "status")
_CONCURRENT_READS = 16


def judge_gates(lake: Lake, gates: Sequence[Gate], entries: Mapping[Subject, Entry | None]) -> list[Row]:
    """Return the rows of the table `gates` for the subjects of `entries`. One with no entry has not been scored."""

    def select_gates(subject: Subject) -> list[Gate]:
        return [gate for gate in gates if gate.applies_to(subject.symbol, subject.simulator)]

    def read_scores(subject: Subject) -> Scores:
        with suppress(FileNotFoundError, DamagedFileError):
            if (entry := entries[subject]) and entry.gated_unit:
                rows = TableRows(read_bundle(lake.layout.units / entry.gated_unit, GATED_TABLES))
                return Scores.from_rows(rows, subject.simulator, select_gates(subject), entry.shortfall)
        return Scores()

    subjects, results = sorted(filter(select_gates, entries)), list[Row]()
    with ThreadPoolExecutor(_CONCURRENT_READS) as pool:
        scores = dict(zip(subjects, pool.map(read_scores, subjects), strict=True))
    for gate in gates:
        own = {subject: scores[subject] for subject in subjects if gate.applies_to(subject.symbol, subject.simulator)}
        values = {subject: None if one.objection else one.get_score(gate)[0] for subject, one in own.items()}
        medians = compute_trailing_medians(lake, gate, values) if gate.max_rise and values else {}
        changes = judge_changes(lake, own) if gate.unchanged else {}
        for subject, one in own.items():
            results += (
                subject._asdict() | row for row in judge_rules(gate, one, medians.get(subject), changes.get(subject))
            )
    return results


def create_gate_entries(
    rows: Sequence[Row], entries: Mapping[Subject, Entry | None]
) -> dict[dt.date, dict[str, dict[str, Entry]]]:
    """Return the manifest's changes by date, for the `rows` that `judge_gates` gave for `entries`."""
    stored: dict[Subject, dict[str, list[Row]]] = {subject: {"gates": [], "breaches": []} for subject in entries}
    for row in rows:
        tables = stored[Subject(row["date"], row["symbol"], row["simulator"])]
        for name in ("gates", "breaches") if row["status"] == BREACHED else ("gates",):
            tables[name].append({column: row[column] for column in GATES.schemas[name].names})
    changes: dict[dt.date, dict[str, dict[str, Entry]]] = {}
    for subject, entry in entries.items():
        changes.setdefault(subject.date, {}).setdefault(subject.symbol, {})[subject.simulator] = Entry(
            plan=entry and entry.unit, rows=stored[subject], is_failure=entry is None
        )
    return changes


def select_new_results(layout: Layout, owner: Owner, rows: Sequence[Row], settled: Iterable[dt.date]) -> list[Row]:
    """Return `rows`, without those of `settled` dates that `owner` has published with the same value and status."""
    published = {
        (date, symbol, *_get_identity(row))
        for date in settled
        for symbol, entries in read_manifest(layout.manifest(GATES.name, date)).entries.items()
        for entry in entries.values()
        if entry.owner == owner.id
        for row in entry.rows.get("gates", ())
    }
    return [row for row in rows if (row["date"], row["symbol"], *_get_identity(row)) not in published]
