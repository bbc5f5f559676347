"""Reads market data files as tapes, and writes tapes. Each format is a module or package that defines `FORMAT`."""

import datetime as dt
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from upath import UPath

from pulsecheck_core.errors import InputError
from pulsecheck_core.formats import discovery, filenames
from pulsecheck_core.formats.discovery import Readable, get_format_versions, get_label, list_formats
from pulsecheck_core.formats.files import File
from pulsecheck_core.formats.fixed_point import with_tick
from pulsecheck_core.formats.interface import Contents, Entry, Format, MissingDependencyError, Source, SourceFiles
from pulsecheck_core.formats.options import ReadOptions
from pulsecheck_core.formats.writing import write
from pulsecheck_core.market_data.tape import Tape
from pulsecheck_core.market_data.time_gaps import describe_excess_span

__all__ = [
    "Contents",
    "Entry",
    "File",
    "Format",
    "MissingDependencyError",
    "ReadOptions",
    "Source",
    "SourceFiles",
    "get_format_versions",
    "group_sources",
    "list_contents",
    "list_formats",
    "parse_date_from_name",
    "read",
    "write",
]


def group_sources(files: Iterable[UPath]) -> list[Source]:
    """Group `files` into sources by name, without I/O. Files that no format matches are omitted.

    A daily Databento file is a source, and also one of the files of its neighbours' sources.
    """
    files_by_name = {str(file): file for file in files}
    groups = (tuple(files_by_name[name] for name in group) for group in discovery.group_data_paths(files_by_name))
    sources = []
    for group in groups:
        neighbours = (files_by_name[name] for name in filenames.list_neighbours(str(group[0])) if name in files_by_name)
        sources.append(
            Source(group[0].parent if filenames.is_sequence(group[0].name) else group[0], (*group, *neighbours))
        )
    return sorted(sources, key=lambda source: str(source.path))


def list_contents(source: Readable, **options: Any) -> list[Contents]:
    """Return the symbol, date and depth of each tape in `source`, reading as little as its format allows.

    A tape that spans two daily files is listed for one of them.
    """
    read_options = ReadOptions.from_values(**options)
    entries = discovery.list_entries(source, read_options)
    tapes = (_resolve_contents(entry, read_options) for entry in entries if entry.is_primary)
    return [contents._replace(depth=min(contents.depth, read_options.levels or contents.depth)) for contents in tapes]


def parse_date_from_name(path: UPath) -> dt.date | None:
    """Return the date in the name of `path` or of its two parent directories, or None."""
    return filenames.parse_symbol_and_date(str(path))[1]


def read(source: Readable, *, symbol: str | None = None, date: dt.date | str | None = None, **options: Any) -> Tape:
    """Read one tape of market data.

    Args:
        source: A file, directory or URL in any supported format, or a pandas, Polars or Arrow frame.
        symbol: Selects among several tapes, or names a tape whose data has no symbol.
        date: Selects among several tapes, or dates a tape whose data has no date.
        **options: For any format: `levels` (the number to keep), `tick`, `venue` (such as "XNAS") and `zone`. For text
            files: `encoding` (UTF-8 by default) and `decimal_mark`. For files with no book: `rebuild`. For Databento:
            `publisher`. For tables: `columns`, `ignore`, `codes`, `kinds`, `sides`, `trade_side`, `exchange`, `sort`,
            `time_unit`, `day_first`, `price_unit` and `size_unit`. The docstring of
            `pulsecheck_core.formats.ReadOptions` describes each.

    Returns:
        The tape. If several have the same symbol and date, the one with the most levels.

    Raises:
        InputError: `source` is missing or invalid, or `symbol` and `date` do not select exactly one tape.
    """
    read_options = ReadOptions.from_values(symbol=symbol, date=date, **options)
    entries = select_entries(source, read_options)
    depth = max(entry.contents.depth for entry in entries)
    if len({_resolve_contents(entry, read_options)[:2] for entry in entries}) > 1:
        raise InputError(f"{get_label(source)} contains {_format_entries(entries)}. Select one with symbol or date.")
    deepest = [entry for entry in entries if entry.contents.depth == depth]
    if len(deepest) > 1:
        raise InputError(f"{deepest[0].label} and {deepest[1].label} have the same symbol and date. Specify one file.")
    tape = load_entry(deepest[0], read_options)
    if message := describe_excess_span(tape):
        raise InputError(f"{deepest[0].label}: {message}")
    return tape


def select_entries(source: Readable, options: ReadOptions) -> list[Entry]:
    """Return the entries of `source` that match `options.symbol` and `options.date`. Raise InputError if none does."""
    if not (entries := discovery.list_entries(source, options)):
        raise InputError(f"{get_label(source)} contains no market data in any supported format.")
    # A symbol or date parsed from a file name selects among several entries, but never excludes the only one.
    overrides = options if len(entries) == 1 else ReadOptions()
    requested = (options.symbol, options.date)
    selected = [
        entry
        for entry in entries.select_symbol(options.symbol)
        if all(
            None in (actual, expected) or actual == expected
            for actual, expected in zip(_resolve_contents(entry, overrides), requested, strict=False)
        )
    ]
    if not selected:
        request = " on ".join(str(part) for part in requested if part)
        raise InputError(f"{get_label(source)} has no data for {request}. It contains {_format_entries(entries)}.")
    return [entry for entry in selected if entry.is_primary] or selected


def load_entry(entry: Entry, options: ReadOptions) -> Tape:
    """Return the tape of `entry`, with the `symbol`, `date`, `tick` and `levels` of `options` applied."""
    symbol, date, _ = _resolve_contents(entry, options)
    tape = entry.load()
    tape = replace(tape, instrument=replace(tape.instrument, symbol=symbol), date=date)
    if options.tick:
        tape = with_tick(tape, options.tick, entry.label)
    return tape.truncate_depth(options.levels) if options.levels else tape


def _resolve_contents(entry: Entry, options: ReadOptions) -> Contents:
    """Return `entry.contents`, with a missing symbol or date taken from `options`, or else from the file name."""
    contents, (symbol, date) = entry.contents, filenames.parse_symbol_and_date(entry.label)
    return Contents(contents.symbol or options.symbol or symbol, contents.date or options.date or date, contents.depth)


def _format_entries(entries: list[Entry]) -> str:
    contents = (_resolve_contents(entry, ReadOptions()) for entry in entries)
    labels = sorted({f"{symbol or 'unnamed'} {date or 'undated'}" for symbol, date, _ in contents})
    return ", ".join(labels[:6]) + (f" and {len(labels) - 6:,} more" if len(labels) > 6 else "")
