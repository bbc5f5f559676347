"""A scorecard's tables as the rows that one page shows."""

from collections.abc import Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from pulsecheck_core.alignment.footings import HISTORY
from pulsecheck_core.formatting import format_count, format_list
from pulsecheck_core.report.charts import REAL, Series, assign_colours
from pulsecheck_core.validation.metrics import Group
from pulsecheck_core.validation.parts.distances.diagnostics import Diagnostics
from pulsecheck_core.validation.scorecard import Scorecard
from pulsecheck_core.validation.tables import Row, group_rows

MAX_SIMULATORS = 12


class ScorecardViewModel:
    """The rows of `card` for history and the best `MAX_SIMULATORS` simulators on history's footing."""

    def __init__(self, card: Scorecard, other_simulators: Sequence[str] = ()) -> None:
        self.card = card
        self.footing: list[Row] = card.footing.to_pylist()
        ranked = sorted(
            card.overview.to_pylist(),
            key=lambda row: (bool(row["exclusion_reason"]), row["l1_mean"] is None, row["l1_mean"]),
        )
        same_footing = [row for row in ranked if any(row["footing"] == aspect["id"] for aspect in self.footing)]
        self.overview: dict[str, Row] = {row["simulator"]: row for row in same_footing[:MAX_SIMULATORS]}
        """Best first, and last those that are excluded from ranking."""
        self.omitted_simulators = [row["simulator"] for row in same_footing[MAX_SIMULATORS:]]
        self.on_other_footings = [row["simulator"] for row in ranked if row["footing"] != self.footing[0]["id"]]
        colours = assign_colours([*self.overview, *other_simulators])
        self.simulators: dict[str, Series] = {name: colours[name] for name in self.overview}
        self.series = {HISTORY: REAL} | self.simulators
        self.history = next(row for row in self.rows("runs", "label", "synthetic") if row["simulator"] == HISTORY)
        self.diagnostics = Diagnostics({name: self.table(name) for name in card.tables})
        self.metrics = self.diagnostics.metrics
        self.spider_metrics = [metric for metric, row in self.metrics.items() if not Group(row["group"]).extra]

    def table(self, name: str) -> pa.Table:
        """Return the table `name`, filtered to history and the simulators shown."""
        table = self.card.tables[name]
        return table.filter(pc.is_in(table["simulator"], pa.array(list(self.series))))

    def rows(self, name: str, *columns: str) -> list[Row]:
        """Return `table(name)` as dicts, restricted to `simulator` and `columns` if any are given."""
        table = self.table(name)
        rows: list[Row] = (table.select(["simulator", *columns]) if columns else table).to_pylist()
        return rows

    def has_fault(self, simulator: str, *checks: str) -> bool:
        """Return whether any of the named `checks` of `simulator` is a fault."""
        return any((simulator, check) in self._faults for check in checks)

    def has_metric_fault(self, simulator: str, metric: str) -> bool:
        """Return whether either distance of `metric` is a fault."""
        return self.has_fault(simulator, f"{metric}/l1", f"{metric}/wasserstein")

    def describe_faults(self, part: str) -> str:
        """Return sentences with each simulator's count of faults among the checks of `part`, or "" if it has none."""
        checks = group_rows((row for row in self.rows("checks", "part", "fault") if row["part"] == part), "simulator")
        names_by_count: dict[str, list[str]] = {}
        for name in self.overview:
            if rows := checks.get(name):
                faults = format_count(sum(row["fault"] for row in rows), "fault")
                names_by_count.setdefault(f"{faults} in {format_count(len(rows), 'check')}", []).append(name)
        return " ".join(
            f"{format_list(names)} {'each have' if names[1:] else 'has'} {count}."
            for count, names in names_by_count.items()
        )

    @cached_property
    def _faults(self) -> set[tuple[str, str]]:
        return {(row["simulator"], row["check"]) for row in self.rows("checks", "check", "fault") if row["fault"]}

    @cached_property
    def facts(self) -> dict[tuple[str, str], list[Row]]:
        """By simulator and fact, each scale's row of the profile and then the overall one."""
        return group_rows(self.rows("fact_profile"), "simulator", "fact")

    @cached_property
    def curves(self) -> dict[tuple[str, str], list[Row]]:
        """By simulator and event, each lag's pooled response."""
        return group_rows(self.rows("pooled_impact"), "simulator", "event")
