"""Read access to a lake's tables."""

import datetime as dt
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.dataset as ds

from pulsecheck_core.arguments import explain_wrong_types
from pulsecheck_core.errors import InputError
from pulsecheck_core.lake.layout import Layout
from pulsecheck_core.lake.manifests import read_manifest
from pulsecheck_core.lake.sql import retry_if_changed, run_query
from pulsecheck_core.market_data.dates import parse_date
from pulsecheck_core.storage.paths import Location, is_local, resolve_path

if TYPE_CHECKING:
    from pulsecheck_core.validation.scorecard import Scorecard

SCORECARDS = "scorecards"
"""The collection that validation publishes."""
_DATE = re.compile(r"\d{4}-[01]\d-[0-3]\d")
_CATALOG_QUERY = re.compile(r"\b(show|describe|pragma|information_schema|duckdb_|sqlite_|pg_)", re.IGNORECASE)
_NOT_TABLES = {"cache", "manifests", "receipts", "report", "scratch", "sweeps", "units"}


class Lake:
    """The published tables of a lake, or of one of its sweeps.

    Args:
        location: The lake's directory or s3:// URL.
        sweep: The name of a sweep, to read its tables instead of the lake's.

    Raises:
        InputError: If `location` is not a lake, or has no such sweep.
    """

    def __init__(self, location: Location, *, sweep: str | None = None) -> None:
        self.layout = Layout(resolve_path(location), sweep)
        self.layout.require()

    def __repr__(self) -> str:
        return f"<Lake {self.layout.tables_directory}>"

    def tables(self) -> list[str]:
        """Return the sorted names of the published tables."""
        directories = (
            path for path in self.layout.tables_directory.iterdir() if path.name not in _NOT_TABLES and path.is_dir()
        )
        return sorted(directory.name for directory in directories if self.dates(directory.name))

    @explain_wrong_types
    def dates(self, table: str = "summary") -> list[dt.date]:
        """Return the sorted dates on which `table` has been published."""
        directory = self.layout.tables_directory / table
        stems = (path.stem for path in directory.glob("????-??-??.parquet"))
        return sorted(dt.date.fromisoformat(stem) for stem in stems if _DATE.fullmatch(stem))

    @explain_wrong_types
    def table(
        self,
        name: str,
        *,
        symbols: Iterable[str] | None = None,
        dates: Iterable[dt.date | str] | None = None,
        columns: Sequence[str] | None = None,
    ) -> pa.Table:
        """Return the rows of a table, ordered by date and symbol.

        Args:
            name: One of `tables()`.
            symbols: The symbols to read. Default: all.
            dates: The dates to read, as dates or ISO strings. Default: all.
            columns: The columns to read. Default: all.
        """
        symbol_filter = None if symbols is None else ds.field("symbol").isin(pa.array(_to_list(symbols), pa.string()))
        dataset = {name: self.dataset(name, dates)}
        return retry_if_changed(
            dataset, lambda reopened: reopened[name].to_table(columns=columns and list(columns), filter=symbol_filter)
        )

    def dataset(self, name: str, dates: Iterable[dt.date | str] | None = None) -> ds.Dataset:
        """Return the table `name` as an Arrow dataset, restricted to `dates` if given."""
        if name in _NOT_TABLES or not name.isidentifier() or not (published_dates := self.dates(name)):
            raise InputError(
                f"{self.layout.tables_directory} has no table {name!r}. It has {', '.join(self.tables()) or 'none'}."
            )
        selected = None if dates is None else set(map(str, _to_list(dates)))
        paths = [
            self.layout.table(name, date).path for date in published_dates if selected is None or str(date) in selected
        ]
        filesystem = None if is_local(self.layout.root) else self.layout.root.fs
        # A date that an earlier release published may lack columns, which are then null.
        samples = dict.fromkeys([*paths[-1:], *paths[:1]] or [self.layout.table(name, published_dates[-1]).path])
        schema = retry_if_changed(
            {name: ds.dataset(list(samples), pa.schema([]), "parquet", filesystem)},
            lambda reopened: pa.unify_schemas([one.physical_schema for one in reopened[name].get_fragments()]),
        )
        return ds.dataset(paths, schema.remove_metadata(), "parquet", filesystem)

    @explain_wrong_types
    def query(self, sql: str, parameters: Sequence[Any] | Mapping[str, Any] | None = None) -> pa.Table:
        """Run the DuckDB query `sql` over the tables, binding `parameters` to its placeholders. Return the result."""
        names = self.tables()
        # Opening a table lists its files, so only those that the query can read are opened.
        used = names if _CATALOG_QUERY.search(sql) else [name for name in names if name in sql.lower()]
        return run_query(sql, {name: self.dataset(name) for name in used}, parameters, known=names)

    @explain_wrong_types
    def scorecard(self, symbol: str, date: dt.date | str, *, simulator: str | None = None) -> "Scorecard":
        """Return the scorecard of `symbol` on `date`, including the unpublished histograms and paths.

        If configs have scored that day on several footings, it has the simulators on the widest one, or on that of
        `simulator`.
        """
        from pulsecheck_core.lake.current_rows import read_scorecard_baselines
        from pulsecheck_core.validation.scorecard import Scorecard

        day = parse_date(str(date))
        entries = read_manifest(self.layout.manifest(SCORECARDS, day)).entries.get(symbol, {})
        for baseline in read_scorecard_baselines(self.layout, symbol, day, entries):
            if simulator is None or simulator in baseline.simulators:
                return Scorecard(baseline.history, *baseline.pieces)
        subject = symbol if simulator is None else f"{simulator} for {symbol}"
        raise InputError(f"{self.layout.tables_directory} has no scorecard of {subject} on {date}.")


def _to_list(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | dt.date) else list(values)
