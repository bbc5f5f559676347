"""The standings and changes of a lake, for its page and for the terminal."""

from collections.abc import Iterable

from pulsecheck_core.formatting import MISSING, format_count
from pulsecheck_core.pipeline.trends.changes import describe_metrics
from pulsecheck_core.report.blocks import Section, Table, Text
from pulsecheck_core.report.lake.queries import LakeQueries
from pulsecheck_core.validation.change_points import MIN_EARLIER_DATES
from pulsecheck_core.validation.tables import Row, group_rows

STANDINGS_HEADERS = ("measure", "simulator", "against", "verdict", ">difference", ">95% interval", ">wins", ">dates")
STANDINGS_NOTE = (
    "A negative difference is closer to history, and a win is a symbol-day with the lower score. "
    "Symbols on one date count as one observation, so a verdict needs two dates."
)
CHANGES_HEADERS = ("changed on", "symbol", "what changed", "metrics")
_MAX_ROWS = 30


def format_standings(rows: Iterable[Row]) -> list[list[str]]:
    """Return the cells under STANDINGS_HEADERS. Each pair appears once per measure, with the closer simulator first."""
    leading = (row for row in rows if (row["difference"], row["simulator"]) < (0, row["other"]))
    return [
        [
            *(row[name] for name in ("measure", "simulator", "other", "verdict")),
            f"{row['difference']:.4f}",
            MISSING if row["low"] is None else f"{row['low']:.4f} to {row['high']:.4f}",
            f"{row['wins']:,} of {row['symbol_days']:,}",
            f"{row['dates']:,}",
        ]
        for row in sorted(leading, key=lambda row: (row["measure"] != "l1", row["measure"]))
    ]


def format_changes(rows: Iterable[Row]) -> list[list[str]]:
    """Return the cells under CHANGES_HEADERS: the simulators' changes and then the market's, the newest first."""
    lines: dict[tuple[bool, int, str, str], list[str]] = {}
    for (date, symbol, simulator, cause), own in group_rows(rows, "changed_on", "symbol", "simulator", "cause").items():
        subject = "the market" if cause == "market" else f"simulator {simulator}"
        key = (cause == "market", -date.toordinal(), symbol, subject)
        lines.setdefault(key, [str(date), symbol, subject, describe_metrics(own)])
    return [lines[key] for key in sorted(lines)]


def describe_standings(rows: Iterable[Row]) -> str:
    """Return a sentence on which simulator is closest by mean L1, or "" if `rows` of `standings` have no pair."""
    by_simulator = group_rows((row for row in rows if row["measure"] == "l1"), "simulator")
    if not by_simulator:
        return ""
    name = min(sorted(by_simulator), key=lambda one: max(row["difference"] for row in by_simulator[one]))
    pairs = by_simulator[name]
    closest = max(pairs, key=lambda row: (row["verdict"] != "better", row["difference"]))
    evidence = f"its mean L1 is {abs(closest['difference']):.3f} {'above' if closest['difference'] > 0 else 'below'} "
    evidence += f"that of {closest['other']}"
    if closest["low"] is not None:
        sign = 1 if closest["difference"] > 0 else -1
        evidence += " (95% interval {:.3f} to {:.3f})".format(*sorted(sign * closest[end] for end in ("low", "high")))
    evidence += f", and is lower on {closest['wins']:,} of {format_count(closest['symbol_days'], 'symbol-day')}"
    if closest["verdict"] == "better":
        return f"Overall, {name} is closest to history: {evidence}."
    doubt = "one date cannot show that this is more than chance" if closest["low"] is None else "this may be chance"
    return f"No simulator is clearly closest to history. {name} leads, but {doubt}: {evidence}."


def describe_no_changes(date_count: int) -> str:
    """Return why a lake of `date_count` dates lists no change."""
    if date_count < MIN_EARLIER_DATES + 2:
        return f"A test for a change needs {MIN_EARLIER_DATES + 2} dates, and the lake has {date_count}."
    return "No change is evident in any simulator, or in the market."


def build_standings_answers(lake_queries: LakeQueries) -> list[Text]:
    """Return a paragraph on which current simulator is closest overall, and one on what changed and when."""
    current = [
        row for row in lake_queries.standings if {row["simulator"], row["other"]} <= lake_queries.current_simulators
    ]
    standings = describe_standings(current or lake_queries.standings)
    answers = [Text(standings)] * bool(standings)
    if lake_queries.changes is None:
        return [*answers, Text("Changes have not been tested for. Run: pulsecheck changes LAKE")]
    if not (lines := format_changes(lake_queries.changes)):
        return [*answers, Text(describe_no_changes(len(lake_queries.dates)))]
    date, symbol, subject, metrics = lines[0]
    more = f"and {format_count(len(lines) - 1, 'other change')}" * (len(lines) > 1)
    return [*answers, Text(f"A change in {subject} began on {date}, on {symbol}: {metrics}.", more, link="#changes")]


def build_standings_sections(lake_queries: LakeQueries) -> list[Section]:
    """Return the sections on the latest changes and the standings."""
    changes_note = "The latest of each symbol and simulator. For earlier ones, run: pulsecheck changes LAKE"
    sections = []
    for title, headers, lines, intro in (
        ("Changes", CHANGES_HEADERS, format_changes(lake_queries.changes or ()), changes_note),
        ("Standings", STANDINGS_HEADERS, format_standings(lake_queries.standings), STANDINGS_NOTE),
    ):
        omitted = f"These are {_MAX_ROWS} of {len(lines):,}. " * (len(lines) > _MAX_ROWS)
        sections.append(Section(title, [Table(headers, lines[:_MAX_ROWS])] * bool(lines), omitted + intro))
    return sections
