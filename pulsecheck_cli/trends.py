"""The `compare` and `changes` commands."""

from typing import Annotated

import typer

import pulsecheck_core as pc
from pulsecheck_cli.lake import LakePath
from pulsecheck_cli.terminal import JsonOption, print_json, print_result, print_table

SymbolsOption = Annotated[
    list[str] | None, typer.Option("--symbol", metavar="SYMBOL", help="Only this symbol. May be repeated.")
]
_MAX_ROWS = 200


def compare(
    lake: LakePath,
    symbols: SymbolsOption = None,
    first: Annotated[str | None, typer.Option("--from", metavar="DATE", help="The first date to use.")] = None,
    last: Annotated[str | None, typer.Option("--to", metavar="DATE", help="The last date to use.")] = None,
    json: JsonOption = False,
) -> None:
    """Tell which simulator is closer to history, over all the symbols and dates of a lake."""
    from pulsecheck_core.market_data.dates import parse_date
    from pulsecheck_core.report.lake.standings import (
        STANDINGS_HEADERS,
        STANDINGS_NOTE,
        describe_standings,
        format_standings,
    )

    opened = _open_lake(lake, symbols)
    dates = [
        date
        for date in opened.dates()
        if (first is None or date >= parse_date(first)) and (last is None or date <= parse_date(last))
    ]
    rows = pc.compare_simulators(opened, symbols=symbols, dates=dates).to_pylist()
    if json:
        print_json(rows)
    elif rows:
        print_result(f"{describe_standings(rows)}\n")
        print_table(format_standings(rows), *STANDINGS_HEADERS)
        print_result(STANDINGS_NOTE)
    else:
        print_result("No two simulators were scored on the same symbol, date and footing.")


def changes(lake: LakePath, symbols: SymbolsOption = None, json: JsonOption = False) -> None:
    """List the dates on which a simulator's behaviour changed, and those on which the market did."""
    from pulsecheck_core.report.lake.standings import CHANGES_HEADERS, describe_no_changes, format_changes

    opened = _open_lake(lake, symbols)
    rows = pc.find_changes(opened, symbols=symbols).to_pylist()
    if json:
        print_json(rows)
    elif lines := format_changes(rows):
        print_table(lines[:_MAX_ROWS], *CHANGES_HEADERS)
        if len(lines) > _MAX_ROWS:
            print_result(f"These are the first {_MAX_ROWS} of {len(lines):,} changes. --json prints all.")
    else:
        print_result(describe_no_changes(len(opened.dates())))


def _open_lake(location: str, symbols: list[str] | None) -> pc.Lake:
    """Return the lake at `location`. Raise InputError unless it has scores of each of `symbols`."""
    lake = pc.Lake(location)
    if symbols:
        scored = lake.table("overview", symbols=symbols, columns=["symbol"])["symbol"].unique().to_pylist()
        if unknown := sorted(set(symbols) - set(scored)):
            raise pc.InputError(f"{location} has no scores of the symbol {unknown[0]!r}.")
    return lake
