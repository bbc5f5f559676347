"""The rows that a symbol's entries stand for, with one set of history's rows for each baseline."""

import datetime as dt
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pulsecheck_core.alignment.footings import HISTORY
from pulsecheck_core.errors import DamagedFileError
from pulsecheck_core.lake.history_names import format_history_name
from pulsecheck_core.lake.layout import Layout
from pulsecheck_core.lake.ownership import Entries, split_key
from pulsecheck_core.lake.units import compute_fingerprint, read_bundle
from pulsecheck_core.storage.paths import read_bytes
from pulsecheck_core.validation.registry import get_schemas
from pulsecheck_core.validation.tables import Tables

DEFAULT_STUDY = "pov"
"""The `study` of the rows of entries that have no scope. Any other is the scope itself."""
_BASELINE_COLUMNS = (("footing", "id"), ("provenance", "sha256"))


class Baseline(NamedTuple):
    """Simulators that were scored against the same history, on the same footing."""

    history_name: str
    """The `simulator` of history's rows in the lake's tables."""
    simulators: list[str]
    history: Tables
    pieces: list[Tables]
    """The simulators' own rows."""


@dataclass
class CurrentRows:
    """Reads the tables `names` of one symbol and date. A unit that is damaged is read from the published tables."""

    layout: Layout
    symbol: str
    date: dt.date
    names: Collection[str]
    has_damage: bool = False

    def read_baselines(self, entries: Entries) -> list[Baseline]:
        """Return the rows of the units of `entries`. The first baseline has the widest footing."""
        by_unit: dict[str, list[str]] = {}
        scopes: dict[str, str] = {}
        for key, entry in entries.items():
            scope, name = split_key(key)
            if entry.unit and name != HISTORY:
                scopes[entry.unit] = scope
                by_unit.setdefault(entry.unit, []).append(name)
        groups: dict[str, list[tuple[list[str], Tables, Tables]]] = {}
        for unit, simulators in by_unit.items():
            if tables := self._read_unit(unit, simulators, scopes[unit]):
                history = _select_simulators(tables, [HISTORY])
                piece = simulators, history, _select_simulators(tables, simulators)
                groups.setdefault(_get_history_name(history), []).append(piece)
        baselines = [
            Baseline(
                key,
                [name for simulators, _, _ in group for name in simulators],
                max((history for _, history, _ in group), key=_count_rows),  # A config may leave parts out.
                [piece for _, _, piece in group],
            )
            for key, group in groups.items()
        ]
        baselines.sort(key=lambda baseline: (_get_narrowness(baseline.history), baseline.history_name))
        return [baseline._replace(history_name=HISTORY) for baseline in baselines[:1]] + baselines[1:]

    def _read_unit(self, unit: str, simulators: list[str], scope: str) -> Tables:
        try:
            return read_bundle(self.layout.units / unit, self.names)
        except (FileNotFoundError, DamagedFileError):
            self.has_damage = True
            message = "%s is missing or damaged. Running %s on %s again with the config of %s restores it."
            logging.getLogger("pulsecheck").warning(
                message, self.layout.units / unit, self.symbol, self.date, simulators[0]
            )
        tables = {name: table for name in self.names if (table := self._read_published(name, scope))}
        if not {"overview", "footing"} <= tables.keys():
            return _select_simulators(tables, simulators) if "overview" not in self.names else {}
        footing_ids = _select_simulators(tables, simulators[:1])["overview"]["footing"]
        history_names = tables["footing"].filter(pc.is_in(tables["footing"]["id"], footing_ids))["simulator"]
        if not len(history_names):
            return {}
        history = rename_simulator(_select_simulators(tables, [history_names[0].as_py()]), HISTORY)
        own = _select_simulators(tables, simulators)
        return {name: pa.concat_tables([history[name], own[name]]) for name in tables}

    def _read_published(self, name: str, scope: str) -> pa.Table | None:
        try:
            table = pq.ParquetFile(pa.BufferReader(read_bytes(self.layout.table(name, self.date)))).read()
        except (FileNotFoundError, pa.ArrowInvalid):
            return None
        if "study" in table.column_names:
            table = table.filter(pc.coalesce(table["study"], DEFAULT_STUDY).to_numpy() == (scope or DEFAULT_STUDY))
        return table.filter(pc.field("symbol") == self.symbol).drop_columns(["symbol", "date"])


def read_scorecard_baselines(layout: Layout, symbol: str, date: dt.date, entries: Entries) -> list[Baseline]:
    """Return the baselines of `entries`, with every table of a scorecard, and `provenance`."""
    return CurrentRows(layout, symbol, date, [*get_schemas(), "provenance"]).read_baselines(entries)


def rename_simulator(tables: Tables, name: str) -> Tables:
    """Return `tables` with `name` as the `simulator` of every row."""
    return {
        key: table.set_column(table.column_names.index("simulator"), "simulator", pa.repeat(name, len(table)))
        for key, table in tables.items()
    }


def _select_simulators(tables: Tables, simulators: Sequence[str]) -> Tables:
    names = pa.array(simulators)
    return {name: table.filter(pc.is_in(table["simulator"], names)) for name, table in tables.items()}


def _get_history_name(history: Tables) -> str:
    columns = [history[name][column][:1].to_pylist() for name, column in _BASELINE_COLUMNS if name in history]
    return format_history_name(compute_fingerprint(columns))


def _get_narrowness(history: Tables) -> int:
    """Return minus the number of history's rows that are scored."""
    return -sum(history["runs"]["scored_rows"].to_pylist()) if "runs" in history else 0


def _count_rows(tables: Tables) -> int:
    return sum(map(len, tables.values()))
