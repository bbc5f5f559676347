"""The tables of transaction costs, which the backtest, comparison and impact pages share."""

from collections.abc import Mapping, Sequence

from pulsecheck_core.formatting import MISSING, format_count, format_list, format_number, format_percent
from pulsecheck_core.report.blocks import Block, Cell, Code, Section, Table, Text
from pulsecheck_core.report.caveats import build_synthetic_tags
from pulsecheck_core.report.charts import round_significant
from pulsecheck_core.strategies.cost_analysis import COMPONENTS, MARKOUTS
from pulsecheck_core.strategies.intervals import format_with_interval
from pulsecheck_core.strategies.wording import format_metric
from pulsecheck_core.validation.tables import Row, group_rows

SHORTFALL_INTRO = (
    "In basis points of the arrival value; positive is a cost. The five components add up to the shortfall. "
    "Impact is walking the book, plus the mid's move from that of the same run without the strategy; timing is that "
    "run's own move; opportunity is the cost of finishing the unfilled shares at the deadline."
)
_SLIPPAGES = {"arrival_slippage_bps": "against arrival", "vwap_slippage_bps": "against VWAP"}
_MAX_REASONS = 5


def build_cost_blocks(headers: Sequence[str], rows: Sequence[tuple[Sequence[Cell], Row]]) -> list[Block]:
    """Return the tables of shortfall and of fills. Each of `rows` has its cells under `headers`, and its costs."""

    def build_table(columns: Mapping[str, str]) -> Table:
        return Table(
            [*headers, *(f">{header}" for header in columns.values())],
            [[*labels, *(build_value_cell(row, name) for name in columns)] for labels, row in rows],
        )

    sizes = {name: name for name in ("target", "filled", "unfilled")} | {"maker_share": "as maker"}
    markouts = {name: f"markout {seconds} s" for name, seconds in MARKOUTS.items()}
    return [
        build_table({"shortfall_bps": "shortfall"} | COMPONENTS),
        "Slippage covers the filled shares only. A markout is the mid's gain on the fill's price, in basis points.",
        build_table(sizes | _SLIPPAGES | markouts | {"profit": "profit"}),
    ]


def build_value_cell(row: Row, name: str) -> Cell:
    """Return the column `name` of `row` in its unit, with its interval in small type if it has one."""
    if row[name] is None or not (name.endswith("_bps") or name == "profit"):
        return (format_percent if name == "maker_share" else format_number)(row[name])
    row = dict.fromkeys((f"{name}_low", f"{name}_high")) | row
    text = format_metric(row, name, name) if name == "profit" else format_with_interval(row, name) or MISSING
    value, _, bounds = text.partition(" ")
    return Text(value, bounds.strip("()"))


def compute_half_widths(rows: list[Row], name: str) -> list[float | None]:
    """Return the length of the error bar of the column `name` in each of `rows`."""
    return round_significant(None if row[f"{name}_high"] is None else row[f"{name}_high"] - row[name] for row in rows)


def build_run_count_cell(row: Row) -> Cell:
    """Return the numbers of completed and of failed runs in a summary's `row`."""
    return Text(f"{row['runs']:,}", f"{row['failed']:,} failed" * bool(row["failed"]), "bad" if row["failed"] else "")


def build_failures_section(executions: list[Row], noun: str) -> Section:
    """Return the section that lists the distinct failures among `executions`, each of which is one `noun`."""
    reasons = list(group_rows((row for row in executions if row["failure"]), "simulator", "failure").items())
    blocks: list[Block] = []
    for (name, reason), rows in reasons[:_MAX_REASONS]:
        blocks += [
            Text(f"{name}: {format_count(len(rows), noun)}, first in run {rows[0]['run']}", series=name),
            Code(reason),
        ]
    blocks += ["The table executions has every reason."] * (len(reasons) > _MAX_REASONS)
    return Section("Failures", blocks, f"Failed {noun}s are left out of every figure, which may flatter the rest.")


def build_caveat_tags(executions: list[Row]) -> list[Text]:
    """Return the tags that apply to `executions`: synthetic history, and simulators fitted to the day simulated."""
    names = dict.fromkeys(row["simulator"] for row in executions if row["in_sample"])
    tags = build_synthetic_tags(any(row["synthetic"] for row in executions))
    return tags + [Text("in-sample", tone="warn", hint=f"{format_list(names)}: fitted to this very day")] * bool(names)
