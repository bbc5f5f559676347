"""Builds a date's tables from its manifest."""

import datetime as dt
import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, chain
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from pulsecheck_core.errors import InputError
from pulsecheck_core.lake.concurrency import update_files
from pulsecheck_core.lake.current_rows import CurrentRows, rename_simulator
from pulsecheck_core.lake.layout import VERSION, Layout
from pulsecheck_core.lake.manifests import (
    Changes,
    Manifest,
    Receipt,
    change_manifest,
    get_receipt_path,
    read_manifest,
    read_receipt,
)
from pulsecheck_core.lake.ownership import Entries, Owner
from pulsecheck_core.lake.units import compute_fingerprint
from pulsecheck_core.storage.paths import list_files, read_bytes_or_none
from pulsecheck_core.validation.tables import Tables

FAILURES = pa.schema({"simulator": pa.string(), "run": pa.int64(), "stage": pa.string(), "reason": pa.string()})
_CONCURRENT_READS = 8
_ROW_GROUP_SIZE = 20_000


class Collection(NamedTuple):
    """Tables that are published together, from one manifest. The lake puts `symbol` and `date` before their columns."""

    name: str
    schemas: Mapping[str, pa.Schema]
    failures: str = "failures"
    """The table, with the schema FAILURES, that says what is missing from the others."""
    scope: str = ""
    """Entries replace only those of the same scope, so the tables hold the rows of every scope."""


def publish(
    layout: Layout, collection: Collection, date: dt.date, changes: Changes, owner: Owner | None = None
) -> Manifest:
    """Apply `changes` to the manifest of `date`, and rebuild its tables if they are outdated or damaged.

    The receipt is written last, so the next call completes an interrupted publication. Return the published manifest.
    """
    change_manifest(layout, collection.name, date, changes, owner or Owner(), collection.scope)
    source = layout.manifest(collection.name, date)
    receipt_path = get_receipt_path(source)
    paths, manifests = {name: layout.table(name, date) for name in collection.schemas}, []

    def build() -> dict[UPath, bytes | memoryview]:
        manifests.append(manifest := read_manifest(source))
        content = manifest.model_dump(include={"entries"}, exclude={"entries": {"__all__": {"__all__": {"owner"}}}})
        digest = compute_fingerprint(content, [str(schema) for schema in collection.schemas.values()])
        with ThreadPoolExecutor(_CONCURRENT_READS) as pool:
            hashes = dict(zip(paths, pool.map(_hash_file, paths.values()), strict=True))
        receipt = read_receipt(source)
        files: dict[str, memoryview] = {}
        if not receipt or (receipt.digest, receipt.hashes) != (digest, hashes):
            known = receipt.hashes if receipt else {}
            check_replaceable_tables(
                layout, collection, date, [n for n in paths if hashes[n] not in ("", known.get(n))]
            )
            files, has_damage = _serialise_tables(layout, collection, date, manifest, digest)
            hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
            digest = "" if has_damage else digest  # So that they are built again once the units are whole.
        new_receipt = Receipt(digest=digest, hashes=hashes, manifest=manifest)
        if not files and receipt and receipt.manifest.model_dump() == manifest.model_dump():
            return {}
        receipt_data = new_receipt.model_dump_json(exclude_defaults=True).encode()
        return {**{paths[name]: data for name, data in files.items()}, receipt_path: receipt_data}

    update_files(layout, [receipt_path, *paths.values()], build)
    return manifests[-1]


def check_new_dates(layout: Layout, collection: Collection, dates: Iterable[dt.date]) -> None:
    """Raise InputError now, and not after all the work, if a user's file would stop the publication of `dates`."""
    published = {path.name for path in list_files(layout.manifests / collection.name)}
    new_files = {f"{date}.parquet": date for date in dates if f"{date}.json" not in published}
    for name in collection.schemas if new_files else ():
        for file_name in new_files.keys() & {path.name for path in list_files(layout.tables_directory / name)}:
            check_replaceable_tables(layout, collection, new_files[file_name], [name])


def check_replaceable_tables(layout: Layout, collection: Collection, date: dt.date, names: Iterable[str]) -> None:
    """Raise InputError if a user's file is at the path of one of the tables `names` of `date`.

    A file that is not Parquet counts as a damaged table, if the date has been published.
    """
    for name in names:
        if (data := read_bytes_or_none(path := layout.table(name, date))) is None:
            continue
        try:
            is_own = b"pulsecheck.manifest" in (pq.read_metadata(pa.BufferReader(data)).metadata or {})
        except (pa.ArrowException, OSError):
            manifest_path = layout.manifest(collection.name, date)
            is_own = manifest_path.exists() or get_receipt_path(manifest_path).exists()
        if not is_own:
            raise InputError(
                f"{path} is not a table of this lake, so it is not overwritten. "
                "Give the lake a directory of its own, or move that file."
            )


def _hash_file(path: UPath) -> str:
    return "" if (data := read_bytes_or_none(path)) is None else hashlib.sha256(data).hexdigest()


def _serialise_tables(
    layout: Layout, collection: Collection, date: dt.date, manifest: Manifest, digest: str
) -> tuple[dict[str, memoryview], bool]:
    """Return each table as Parquet, and whether a unit was damaged.

    `digest` in the footer changes the ETag even if the rows are unchanged.
    """
    footer = {"pulsecheck.lake": str(VERSION), "pulsecheck.manifest": digest}
    schemas = {
        name: pa.schema([("symbol", pa.string()), ("date", pa.date32()), *schema], footer)
        for name, schema in collection.schemas.items()
    }
    sinks = {name: pa.BufferOutputStream() for name in schemas}
    writers = {name: pq.ParquetWriter(sinks[name], schema, compression="zstd") for name, schema in schemas.items()}

    buffers: dict[str, list[pa.Table]] = {name: [] for name in schemas}
    counts = Counter[str]()

    def flush(name: str) -> None:
        # A unit of another release may lack a column, or have one more.
        table = pa.concat_tables([schemas[name].empty_table(), *buffers[name]], promote_options="default")
        table = table.set_column(1, "date", pa.repeat(pa.scalar(date), len(table)))
        writers[name].write_table(table.select(schemas[name].names))
        buffers[name], counts[name] = [], 0

    unit_tables = [name for name in schemas if name != collection.failures]
    readers = [CurrentRows(layout, symbol, date, unit_tables) for symbol in manifest.entries]

    def read_symbol(rows: CurrentRows) -> tuple[str, list[Tables]]:
        return rows.symbol, _read_symbol_tables(rows, collection, manifest.entries[rows.symbol])

    with ThreadPoolExecutor(_CONCURRENT_READS) as pool:
        for symbol, pieces in chain.from_iterable(
            pool.map(read_symbol, b) for b in batched(readers, _CONCURRENT_READS)
        ):
            for name, piece in (item for tables in pieces for item in tables.items() if len(item[1])):
                symbols = pa.repeat(pa.scalar(symbol or None, pa.string()), len(piece))
                buffers[name].append(piece.add_column(0, "symbol", symbols))
                counts[name] += len(piece)
                if counts[name] >= _ROW_GROUP_SIZE:
                    flush(name)
    for name, writer in writers.items():
        if counts[name]:
            flush(name)
        writer.close()
    return {name: memoryview(sink.getvalue()) for name, sink in sinks.items()}, any(rows.has_damage for rows in readers)


def _read_symbol_tables(rows: CurrentRows, collection: Collection, entries: Entries) -> list[Tables]:
    """Return the tables of the units of `entries`, followed by the distinct rows stored in the entries themselves."""
    pieces: list[Tables] = []
    for baseline in rows.read_baselines(entries):
        pieces += [rename_simulator(baseline.history, baseline.history_name), *baseline.pieces]
    stored = {compute_fingerprint(entry.rows): entry.rows for entry in entries.values()}
    return pieces + [
        {name: pa.Table.from_pylist(records, collection.schemas[name]) for name, records in by_table.items()}
        for by_table in stored.values()
    ]
