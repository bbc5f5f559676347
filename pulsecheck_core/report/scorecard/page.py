"""A scorecard's page. A part's module declares its sections in `SECTIONS`, by position on the page."""

from collections import Counter
from collections.abc import Sequence

from pulsecheck_core.formatting import format_count, format_number
from pulsecheck_core.plugins import load_declarations
from pulsecheck_core.report.blocks import Block, Heading, Section, Table, Text
from pulsecheck_core.report.caveats import build_synthetic_tags
from pulsecheck_core.report.charts import FLOOR
from pulsecheck_core.report.rendering import Page
from pulsecheck_core.report.scorecard.findings import build_findings_section
from pulsecheck_core.report.scorecard.gates import build_gate_tags, build_gates_section
from pulsecheck_core.report.scorecard.method import build_method_section
from pulsecheck_core.report.scorecard.view_model import ScorecardViewModel
from pulsecheck_core.validation.registry import AnyPart, list_parts
from pulsecheck_core.validation.scorecard import Scorecard
from pulsecheck_core.validation.tables import Row

_MAX_TABLE_ROWS = 200
_BUILT_IN = "pulsecheck_core."


def build_scorecard_page(
    card: Scorecard,
    *,
    provenance: Sequence[Row] = (),
    failures: Sequence[Row] = (),
    gates: Sequence[Row] = (),
    other_simulators: Sequence[str] = (),
) -> Page:
    """Return the page of `card`.

    `provenance`, `failures` and `gates` are rows of the lake's tables, which `card` lacks. `other_simulators` are on
    related pages, so their colours are reserved.
    """
    view_model = ScorecardViewModel(card, other_simulators)
    builders = dict(item for declared in load_declarations(__package__, "SECTIONS") for item in declared.items())
    sections = [build_findings_section(view_model, failures, gates), build_gates_section(gates)]
    sections += (builders[position](view_model) for position in sorted(builders))
    sections += (
        _build_table_section(view_model, part) for part in list_parts() if not part.__module__.startswith(_BUILT_IN)
    )
    tags = [
        *[Text(format_count(len(failures), "failure"), tone="bad", link="#method")] * bool(failures),
        *build_gate_tags(Counter(row["status"] for row in gates)),
        *build_synthetic_tags(view_model.history["synthetic"]),
    ]
    floor = [FLOOR] * any(row["l1_floor"] is not None for row in view_model.metrics.values())
    return Page(
        "Scorecard",
        view_model.history["label"],
        [*sections, build_method_section(view_model, provenance, failures)],
        subtitle=f"Compared on {view_model.footing[0]['description']}",
        series=[*view_model.series.values(), *floor],
        tags=tags,
    )


def _build_table_section(view_model: ScorecardViewModel, part: AnyPart) -> Section:
    """Return the section of a part from another package: the first rows of each of its tables."""
    blocks: list[Block] = []
    for name, schema in part.schemas.items():
        rows = view_model.rows(name, *schema.names)[:_MAX_TABLE_ROWS]
        cells = [[format_number(v) if isinstance(v, float | None) else str(v) for v in row.values()] for row in rows]
        blocks += [Heading(name), Table([Text(column) for column in rows[0]], cells)] if rows else []
    return Section(part.name.capitalize(), blocks)
