"""What a flow returns."""

import datetime as dt
from collections import Counter
from dataclasses import dataclass, field

from pulsecheck_core.validation.tables import Row

_MAX_FULL_REASONS = 2  # Later ones are cut to their first and last lines.


@dataclass
class Outcome:
    """The requested days, the computed units and the failures of a flow. The scores are in the lake."""

    lake: str
    sweep: str | None = None
    days: list[tuple[str, dt.date]] = field(default_factory=list)
    """Each requested symbol and date."""
    worked_on: list[tuple[str, dt.date]] = field(default_factory=list)
    """Those of them that were not up to date."""
    computed: dict[str, int] = field(default_factory=dict)
    """How many units of each kind are new."""
    failures: list[Row] = field(default_factory=list)
    """Rows of the table `failures`."""
    breaches: list[Row] = field(default_factory=list)
    """Rows of the table `breaches`."""
    unjudged: list[Row] = field(default_factory=list)
    """Rows of the table `gates` whose limits have too few earlier dates."""
    only_bad_input: bool = False
    """Whether all the work failed, and only because of invalid input."""
    busy_seconds: float = 0.0
    """The time that workers spent in calls, summed."""
    warnings: list[str] = field(default_factory=list)
    report: str | None = None
    ranking: list[Row] = field(default_factory=list)
    """A sweep's points, best first."""
    best_table: str | None = None
    """The TOML table of the simulator at a sweep's best point, if it has one."""

    @property
    def dates(self) -> list[dt.date]:
        return sorted({date for _, date in self.days})

    def format_failures(self, max_lines: int = 20) -> list[str]:
        """Return up to `max_lines` lines, each for one failure or for the runs that share a reason."""
        runs = Counter(
            (row["symbol"], row["date"], row["simulator"], row["stage"], row["reason"]) for row in self.failures
        )
        first = {
            (r["symbol"], r["date"], r["simulator"], r["stage"], r["reason"]): r["run"] for r in self.failures[::-1]
        }
        lines: dict[str, None] = {}
        for key, count in runs.items():
            symbol, date, simulator, stage, reason = key
            run_label = None if first[key] is None else f"run {first[key]}" if count == 1 else f"{count} runs"
            subject = (symbol, date, None if stage == "history" else simulator, run_label)
            if len(lines) >= _MAX_FULL_REASONS and len(parts := reason.splitlines()) > 2:
                reason = f"{parts[0]} … {parts[-1]}"
            lines[f"{' '.join(str(part) for part in subject if part)}: {reason}".removeprefix(": ")] = None
        remainder = [f"and {len(lines) - max_lines:,} more, all in the lake"] if len(lines) > max_lines else []
        return [*list(lines)[:max_lines], *remainder]


class IncompleteError(RuntimeError):
    """Some of a flow's work failed. All the rest is in the lake, and running it again retries only this."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__("\n".join(outcome.format_failures()))
        self.outcome = outcome

    def __reduce__(self) -> tuple[type, tuple[Outcome]]:
        return type(self), (self.outcome,)
