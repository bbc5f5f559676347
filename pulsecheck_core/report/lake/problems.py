"""A lake's failures and gate results: in sentences for its latest date, and in tables."""

import re
from collections.abc import Sequence

from pulsecheck_core.formatting import MISSING, format_count, format_list
from pulsecheck_core.report.blocks import Block, Cell, Details, Section, Table, Text
from pulsecheck_core.report.lake.day_pages import get_day_link
from pulsecheck_core.report.lake.queries import MAX_LISTED, LakeQueries
from pulsecheck_core.report.scorecard.gates import format_gate_counts
from pulsecheck_core.validation.tables import Row

_EXPANDED_ROWS = 10
_DIRECTORY = re.compile(r"(?<!\S)(?:s3:/)?/\S*/")
_CLAUSE_END = re.compile(r"(?:[:.]\s|\n|\.$)")
_MIN_CAUSE_LENGTH, _MAX_CAUSE_LENGTH = 40, 160


def format_status(lake_queries: LakeQueries) -> str:
    """Return the latest date's count of scored symbols, its first failure, and the counts of its gates' results."""
    date = lake_queries.dates[-1]
    failures = lake_queries.failures.get_rows(date)
    rows = [row for row in lake_queries.scores if row["date"] == date]
    scored = {row["symbol"] for row in rows if row["l1_mean"] is not None}
    expected = {row["symbol"] for row in (*rows, *failures)}
    # An unreadable file may hold any number of symbols.
    total = "" if None in expected else f" of {len(expected):,}"
    noun = "symbol" if len(expected if total else scored) == 1 else "symbols"
    counts = lake_queries.gate_counts
    return " ".join(
        [
            f"On {date}, {len(scored):,}{total} {noun} scored.",
            _describe_problems(failures, "failed") if failures else "Nothing failed.",
            f"{format_gate_counts(counts)}." if counts else "No gate applied.",
        ]
    )


def build_breach_answers(lake_queries: LakeQueries) -> list[Text]:
    """Return a paragraph on the latest date's breaches, or none."""
    breaches = lake_queries.breaches.get_rows(lake_queries.dates[-1])
    return [Text(_describe_problems(breaches, "breached a gate"), tone="bad")] if breaches else []


def _describe_problems(rows: Sequence[Row], predicate: str) -> str:
    """Return a sentence with the subject and cause of the first of `rows`, and one that names the other symbols."""
    first = rows[0]
    simulators = dict.fromkeys(
        row["simulator"] for row in rows if (row["symbol"], row["reason"]) == (first["symbol"], first["reason"])
    )
    subject = (
        " on ".join(filter(None, [format_list(filter(None, simulators), 3), first["symbol"]])) or "Reading history"
    )
    others = sorted({row["symbol"] or "an unknown symbol" for row in rows if row["symbol"] != first["symbol"]})
    return f"{subject} {predicate}: {_shorten_reason(first['reason'])}." + (
        f" So did {format_list(others, 4)}." if others else ""
    )


def _shorten_reason(reason: str) -> str:
    """Return the first clauses of `reason`, without the directories of its paths."""
    text = _DIRECTORY.sub("", reason)
    end = _CLAUSE_END.search(text, min(_MIN_CAUSE_LENGTH, len(text) - 1))
    text = text[: end.start()] if end else text
    return text if len(text) <= _MAX_CAUSE_LENGTH else f"{text[:_MAX_CAUSE_LENGTH]}…"


def build_failures_section(lake_queries: LakeQueries, base: str) -> Section:
    """Return the newest failures. `base` prefixes each link."""
    return Section("Failures", *_list_problems("failures", lake_queries, base))


def build_lake_gates_section(lake_queries: LakeQueries, base: str) -> Section:
    """Return the latest date's results for each rule of the gates, and the newest breaches."""
    blocks, intro = _list_problems("breaches", lake_queries, base)
    rows: list[list[Cell]] = [
        [
            Text(
                " ".join(dict.fromkeys(filter(None, (row["metric"], row["measure"], row["rule"])))),
                "" if row["limit"] is None else f"{row['limit']:g}",
            ),
            Text(row["simulator"], series=row["simulator"]),
            Text(f"{row['held']:,}", tone="good" if row["held"] else ""),
            Text(f"{row['breached']:,}", tone="bad" if row["breached"] else ""),
            f"{row['unjudged']:,}",
        ]
        for row in lake_queries.gate_rules[:MAX_LISTED]
    ]
    table = Table([f"rule, on {lake_queries.dates[-1]}", "simulator", ">held", ">breached", ">unjudged"], rows)
    return Section(
        "Gates", [*[table] * bool(rows), *[Text(f"Breaches: {intro}", tone="quiet")] * bool(blocks), *blocks]
    )


def _list_problems(table: str, lake_queries: LakeQueries, base: str) -> tuple[list[Block], str]:
    """Return the newest rows of `table`, which is `failures` or `breaches`, and a sentence that counts all."""
    problems = lake_queries.failures if table == "failures" else lake_queries.breaches
    scored = {(row["symbol"], row["date"]) for row in lake_queries.scores}
    rows: list[list[Cell]] = []
    for row in problems.newest:
        symbol, date = row["symbol"], row["date"]
        has_page = (symbol, date) in scored or (table == "breaches" and date < lake_queries.heat_dates[0])
        rows.append(
            [
                Text(symbol or "unknown", link=base + get_day_link(symbol, date) if has_page else ""),
                Text(str(date), tone="quiet" if date < lake_queries.dates[-1] else ""),
                Text(row["simulator"] or MISSING, series=row["simulator"]),
                Text(row["reason"], f"{row['count']:,} times" * (row["count"] > 1)),
            ]
        )
    headers = ["symbol", "date", "simulator", "reason"]
    blocks: list[Block] = [Table(headers, rows[:_EXPANDED_ROWS])] if rows else []
    if more := rows[_EXPANDED_ROWS:]:
        blocks.append(Details(f"{len(more)} more", [Table(headers, more)]))
    rest = f" The lake's table {table} has them all." * (len(rows) == MAX_LISTED)
    total, date_count = sum(problems.by_date.values()), format_count(len(problems.by_date), "date")
    return blocks, f"{total:,} on {date_count}, newest first.{rest}"
