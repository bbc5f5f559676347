"""The `report` command."""

from typing import TYPE_CHECKING, Annotated

import typer

import pulsecheck_core as pc
from pulsecheck_cli.lake import is_saved_scorecard
from pulsecheck_cli.terminal import JsonOption, print_json, print_result, show_progress

if TYPE_CHECKING:
    import datetime as dt

    from upath import UPath

    from pulsecheck_core.report.rendering import Page


def report(
    source: Annotated[str, typer.Argument(metavar="LAKE", help="A lake, a sweep, a model, or the output of score.")],
    symbol: Annotated[str | None, typer.Option(help="This symbol's scorecard, as a standalone file.")] = None,
    date: Annotated[str | None, typer.Option(help="The scorecard's date, or the lake as of this date.")] = None,
    sweep: Annotated[str | None, typer.Option(metavar="NAME", help="This sweep's page.")] = None,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="The output file. The lake is not modified.")] = None,
    json: JsonOption = False,
) -> None:
    """Write the page of a lake, one of its scorecards, a sweep or a model."""
    from urllib.parse import unquote

    from pulsecheck_core.market_data.dates import parse_date
    from pulsecheck_core.storage.paths import resolve_path

    path, day = resolve_path(source), None if date is None else parse_date(date)
    file = None if out is None else resolve_path(out)
    if file and file.suffix.lower() not in (".html", ".htm"):
        file /= "report.html"
    if (path / "model.json").exists():
        if symbol or date or sweep:
            raise pc.InputError(f"{source} is a model, so --symbol, --date and --sweep do not apply.")
        _save_page(pc.page(pc.load_model(path)), file := file or path / "report.html")
    elif is_saved_scorecard(path):
        if symbol or date or sweep:
            raise pc.InputError(f"{source} is one scorecard, so --symbol, --date and --sweep do not apply.")
        _save_page(_build_saved_page(path), file := file or path / "report.html")
    else:
        if path.parent.name == "sweeps" and sweep is None:
            path, sweep = path.parent.parent, unquote(path.name)
        file = _write_lake_page(pc.Lake(path, sweep=sweep), symbol, day, file)
    if json:
        print_json({"report": str(file)})
    else:
        print_result(f"Report: {file}")


def _write_lake_page(lake: pc.Lake, symbol: str | None, date: dt.date | None, file: UPath | None) -> UPath:
    from pulsecheck_core.report.lake.day_pages import INDEX
    from pulsecheck_core.report.lake.index import restore_days
    from pulsecheck_core.report.lake.page import build_lake_page

    layout = lake.layout
    if symbol is not None:
        date, page = _build_scorecard_page(lake, symbol, date, in_place=file is None)
        default_path = layout.page(symbol, date)
    elif date and layout.sweep is not None:
        raise pc.InputError("A sweep's page covers all its dates. --date goes with --symbol.")
    else:
        if date and date not in (dates := lake.dates()):
            date_range = f"Its dates run from {dates[0]} to {dates[-1]}." if dates else "It has no dates yet."
            raise pc.InputError(f"{layout.tables_directory} has nothing on {date}. {date_range}")
        if file is None and layout.sweep is None:
            with show_progress() as progress:
                restore_days(lake, date, progress)
        page = build_lake_page(lake, until=date, in_place=file is None)
        default_path = layout.report / (f"{date}.html" if date else INDEX)
    if file:
        _save_page(page, file)
    else:
        layout.write_page(default_path, page.html())
    return file or default_path


def _build_saved_page(directory: UPath) -> Page:
    from pulsecheck_core.lake.saved_scorecards import PROVENANCE, load_tables
    from pulsecheck_core.report.scorecard.page import build_scorecard_page

    tables = load_tables(directory)
    provenance = tables[PROVENANCE].to_pylist() if PROVENANCE in tables else []
    return build_scorecard_page(pc.Scorecard(tables), provenance=provenance)


def _save_page(page: Page, file: UPath) -> None:
    from pulsecheck_core.storage.outputs import protect_files

    with protect_files("report"):
        page.save(file)


def _build_scorecard_page(lake: pc.Lake, symbol: str, date: dt.date | None, *, in_place: bool) -> tuple[dt.date, Page]:
    """Return the date and the scorecard page of `symbol` on `date`, which defaults to its latest date."""
    from pulsecheck_core.lake.manifests import read_manifest
    from pulsecheck_core.lake.reading import SCORECARDS
    from pulsecheck_core.report.lake.day_pages import build_day_pages, read_gate_rows
    from pulsecheck_core.settings import describe_unknown_name

    dates = lake.table("overview", symbols=symbol, columns=["date"])["date"].to_pylist()
    if not dates:
        symbols = lake.query("select distinct symbol from overview order by 1")["symbol"].to_pylist()
        hint = str(describe_unknown_name([symbol], symbols, "symbol"))
        raise pc.InputError(f"{lake.layout.tables_directory}: {hint[:300]}{'…' * (len(hint) > 300)}")
    date = date or dates[-1]
    entries = read_manifest(lake.layout.manifest(SCORECARDS, date)).entries.get(symbol, {})
    gates = read_gate_rows(lake.layout, date).get(symbol, [])
    if not (pages := build_day_pages(lake.layout, symbol, date, entries, gates, in_place=in_place)):
        raise pc.InputError(f"{symbol} has no scorecard on {date}. Its dates run from {dates[0]} to {dates[-1]}.")
    return date, pages[symbol]
