"""The results of a config's gates on one scorecard."""

from collections.abc import Sequence

from pulsecheck_core.formatting import format_count, format_list
from pulsecheck_core.pipeline.gate_status import BREACHED, HELD, UNJUDGED
from pulsecheck_core.report.blocks import Cell, Section, Table, Text, Tone
from pulsecheck_core.validation.tables import Row

_TONES: dict[str, Tone] = {BREACHED: "bad", UNJUDGED: "warn", HELD: "good"}


def format_gate_counts(counts: dict[str, int]) -> str:
    """Return `counts`, which are by status, as "1 gate limit breached and 3 held"."""
    first, *others = (status for status in _TONES if counts.get(status))
    return format_list(
        [f"{format_count(counts[first], 'gate limit')} {first}", *(f"{counts[one]:,} {one}" for one in others)]
    )


def build_gates_section(gates: Sequence[Row]) -> Section:
    """Return a table of `gates`, which are rows of the lake's table of that name, with breaches first."""
    rows: list[list[Cell]] = [
        [Text(row["simulator"], series=row["simulator"]), Text(status, tone=tone), row["reason"]]
        for status, tone in _TONES.items()
        for row in gates
        if row["status"] == status
    ]
    return Section("Gates", [Table(["simulator", "status", "reason"], rows)] * bool(rows))


def build_gate_tags(counts: dict[str, int]) -> list[Text]:
    """Return the tag for `counts`, which are by status, or none if there are no gates."""
    tones = [tone for status, tone in _TONES.items() if counts.get(status)]
    return [Text(format_gate_counts(counts), tone=tone, link="#gates") for tone in tones[:1]]
