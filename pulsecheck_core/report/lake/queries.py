"""What the lake's page needs of its tables. However large the lake, the rows read and kept are bounded."""

import datetime as dt
import re
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from pulsecheck_core.lake.history_names import IS_HISTORY_SQL
from pulsecheck_core.lake.reading import Lake
from pulsecheck_core.lake.sql import run_query
from pulsecheck_core.pipeline.gate_status import BREACHED, HELD, UNJUDGED
from pulsecheck_core.pipeline.trends.standings import compare_simulators
from pulsecheck_core.report.scorecard.view_model import MAX_SIMULATORS
from pulsecheck_core.validation.tables import Row

MAX_DATES = 260
MAX_LISTED = 200
_HEAT_DAYS, _MAX_HEAT_DAYS = 3000, 20_000
"""The heat map goes back until it has this many symbol-days, and never has more than that."""
_FILE_PREFIX = re.compile(r"/([^/_]+)[_/]\d{4}-?\d\d-?\d\d")
"""As in data/AAPL_2024-01-02.csv or data/AAPL/20240102.csv."""

_TRENDS = """
select date, simulator, footing, count(*) as symbols, avg(l1_mean) as l1_mean, avg(l1_floor) as l1_floor,
    avg(impact_gap) as impact_gap, avg(impact_floor) as impact_floor, bool_or(in_sample) as in_sample
from overview group by all order by all
"""
_DAYS = f"""
select symbol, date, (row_number() over (order by date desc, max(l1_mean) desc nulls last, symbol) - 1) as day
from overview group by symbol, date order by day limit {_MAX_HEAT_DAYS}
"""
_SCORES = """
select day, symbol, date, simulator, l1_mean, l1_floor, verdict, change from (
    select *, l1_mean - lag(l1_mean) over (partition by symbol, simulator, footing order by date) as change
    from (from overview union all by name select null::text as verdict where false) -- 0.1.0 has no verdicts.
    where list_contains($simulators, simulator)
) join days using (symbol, date) order by day, simulator
"""
_CELLS = """
select day, list_position($simulators, simulator) - 1 as simulator, list_position($metrics, metric) - 1 as metric,
    l1_mean, l1_floor
from summary join days using (symbol, date)
where list_contains($simulators, summary.simulator) and list_contains($metrics, summary.metric) and l1_mean is not null
"""
_METRICS = 'select metric, any_value("group") as "group" from summary where l1_mean is not null group by all'
_SYMBOL_SCORES = """
select symbol_index, list_position($simulators, simulator) - 1 as simulator_index, date_index,
    dense_rank() over (order by footing) as footing_index, l1_mean, l1_floor
from overview join symbols using (symbol) join dates using (date) where list_contains($simulators, simulator)
"""
_GATE_RULES = f"""
select simulator, metric, measure, rule, if(rule in ('min', 'max'), "limit", null) as "limit",
    count(*) filter (status = '{HELD}') as held,
    count(*) filter (status = '{BREACHED}') as breached, count(*) filter (status = '{UNJUDGED}') as unjudged
from gates group by all order by breached desc, metric nulls first, measure, rule, "limit", simulator
"""
_LATEST_CHANGES = """
from changes qualify date = max(date) over (partition by symbol, simulator, cause) order by p_value, metric
"""
_PROBLEMS = """
select date, symbol, simulator, min(reason) as reason from problems
group by date, symbol, simulator, if(symbol is null, reason, null) order by date, symbol nulls first, simulator
"""
_LISTED = f"""
select date, symbol, simulator, reason, count(*) as count from problems group by all
order by date desc, symbol nulls first, simulator, reason limit {MAX_LISTED}
"""


class ProblemRows(NamedTuple):
    """Rows of `failures` or `breaches`."""

    by_date: dict[dt.date, int]
    recent: list[Row]
    """One reason for each symbol, date and simulator, on the heat map's dates."""
    newest: list[Row]

    def get_rows(self, date: dt.date) -> list[Row]:
        """Return those of `recent` that are on `date`."""
        return [row for row in self.recent if row["date"] == date]


class LakeQueries:
    """Queries over `lake` up to the date `until` (default: its last date)."""

    def __init__(self, lake: Lake, until: dt.date | None = None) -> None:
        self.lake = lake
        self.dates = [date for date in lake.dates("overview") if until is None or date <= until][-MAX_DATES:]

    @cached_property
    def trends(self) -> list[Row]:
        """Means over symbols, by date, simulator and footing."""
        return self._rows(_TRENDS, overview=self.lake.dataset("overview", self.dates))

    @cached_property
    def simulators(self) -> list[str]:
        """The most recently scored simulators, with those that have scores on the latest date first."""
        names = list(dict.fromkeys(row["simulator"] for row in self.trends[::-1]))[:MAX_SIMULATORS]
        return sorted(names, key=lambda name: (name not in self.current_simulators, name))

    @cached_property
    def current_simulators(self) -> set[str]:
        """The simulators that have a score on the latest date."""
        return {row["simulator"] for row in self.trends if row["date"] == self.dates[-1] and row["l1_mean"] is not None}

    @cached_property
    def heat_dates(self) -> list[dt.date]:
        """The dates whose symbols the heat map has."""
        counts: dict[tuple[dt.date, str], int] = {}
        for row in self.trends:
            counts[row["date"], row["simulator"]] = counts.get((row["date"], row["simulator"]), 0) + row["symbols"]
        dates: list[dt.date] = []
        days = 0
        for date in self.dates[::-1]:
            if days < _HEAT_DAYS:
                dates.insert(0, date)
                days += max((counts.get((date, name), 0) for name in self.simulators), default=0)
        return dates

    @cached_property
    def days(self) -> pa.Table:
        """The heat map's symbols and dates, numbered by `day`: newest first, and then worst first."""
        return run_query(_DAYS, {"overview": self.lake.dataset("overview", self.heat_dates)})

    @cached_property
    def scores(self) -> list[Row]:
        """Each simulator's mean L1 on those days, and its change since the symbol's last day on an equal footing."""
        overview = self.lake.dataset("overview", self.dates[-len(self.heat_dates) - 1 :])
        return self._rows(_SCORES, {"simulators": self.simulators}, overview=overview, days=self.days)

    @cached_property
    def metrics(self) -> list[Row]:
        """Each metric that has a score on those days, with its group."""
        return self._rows(_METRICS, summary=self.lake.dataset("summary", self.heat_dates))

    def cells(self, metrics: list[str]) -> pa.Table:
        """Each L1 and its floor, by the numbers of its day, simulator and metric."""
        tables = {"summary": self.lake.dataset("summary", self.heat_dates), "days": self.days}
        return run_query(_CELLS, tables, {"simulators": self.simulators, "metrics": metrics})

    def footings(self, dates: list[dt.date]) -> dict[str, str]:
        """The footings of these dates in words, by id."""
        sql = "select id, min(description) as words from footing group by all"
        return {row["id"]: row["words"] for row in self._rows(sql, footing=self.lake.dataset("footing", dates))}

    def read_symbol_scores(self, symbols: list[str], dates: list[dt.date]) -> pa.Table:
        """Return each mean L1 and its floor, after the indices of its symbol, simulator, date and footing."""
        tables = {
            "overview": self.lake.dataset("overview", dates),
            "symbols": pa.table({"symbol": symbols, "symbol_index": range(len(symbols))}),
            "dates": pa.table({"date": dates, "date_index": range(len(dates))}),
        }
        return run_query(_SYMBOL_SCORES, tables, {"simulators": self.simulators})

    @cached_property
    def is_synthetic(self) -> bool:
        """Whether any symbol's history is synthetic, on the latest date that has scores."""
        sql = f"select 1 from runs where synthetic and {IS_HISTORY_SQL} limit 1"
        return bool(self._read_if_published(sql, "runs", [row["date"] for row in self.trends[-1:]]))

    @cached_property
    def gate_rules(self) -> list[Row]:
        """The latest date's count of each status, by simulator and rule."""
        return self._read_if_published(_GATE_RULES, "gates", self.dates[-1:])

    @cached_property
    def gate_counts(self) -> dict[str, int]:
        """The latest date's count of each status that occurs. Release 0.1.0 has only the table `breaches`."""
        counts = {status: sum(row[status] for row in self.gate_rules) for status in (HELD, UNJUDGED)}
        counts[BREACHED] = self.breaches.by_date.get(self.dates[-1], 0)
        return {status: count for status, count in counts.items() if count}

    @cached_property
    def standings(self) -> list[Row]:
        """The latest date's rows of `standings`, which are computed if the lake lacks them."""
        is_published = self.dates[-1] in self.lake.dates("standings")
        table = (
            self.lake.table("standings", dates=self.dates[-1:])
            if is_published
            else compare_simulators(self.lake, dates=self.dates)
        )
        rows: list[Row] = table.to_pylist()
        return rows

    @cached_property
    def changes(self) -> list[Row] | None:
        """The latest change of each symbol, simulator and cause. None if the latest date has not been tested."""
        if self.dates[-1] not in self.lake.dates("changes"):
            return None
        return self._read_if_published(_LATEST_CHANGES, "changes", self.dates)

    @cached_property
    def failures(self) -> ProblemRows:
        """A failure that has no symbol is given one of the heat map's, if that is in the name of its file."""
        problems, symbols = self._read_problems("failures"), set(self.days["symbol"].to_pylist())
        for row in (*problems.recent, *problems.newest):
            row["symbol"] = row["symbol"] or _find_symbol(row["reason"], symbols)
        return problems

    @cached_property
    def breaches(self) -> ProblemRows:
        return self._read_problems("breaches")

    def _read_problems(self, table: str) -> ProblemRows:
        if not self.lake.dates(table):
            return ProblemRows({}, [], [])
        every, recent = (self.lake.dataset(table, dates) for dates in (self.dates, self.heat_dates))
        by_date = self._rows("select date, count(*) as count from problems group by all order by date", problems=every)
        return ProblemRows(
            {row["date"]: row["count"] for row in by_date},
            self._rows(_PROBLEMS, problems=recent),
            self._rows(_LISTED, problems=self.lake.dataset(table, [row["date"] for row in by_date])),
        )

    def _read_if_published(self, sql: str, table: str, dates: list[dt.date]) -> list[Row]:
        return self._rows(sql, None, **{table: self.lake.dataset(table, dates)}) if self.lake.dates(table) else []

    def _rows(self, sql: str, parameters: dict[str, Any] | None = None, **tables: Any) -> list[Row]:
        rows: list[Row] = run_query(sql, tables, parameters).to_pylist()
        return rows


def _find_symbol(reason: str, symbols: set[str]) -> str | None:
    """Return the one of `symbols` that starts the name of a file in `reason`, or None unless there is exactly one."""
    found = symbols.intersection(_FILE_PREFIX.findall(reason))
    return found.pop() if len(found) == 1 else None
