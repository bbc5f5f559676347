"""The `score` command, which runs in one process."""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import chain
from threading import Lock
from typing import TYPE_CHECKING, Annotated, Any

import typer

import pulsecheck_core as pc
from pulsecheck_cli.files import ReadOption, parse_read_options
from pulsecheck_cli.scorecards import print_findings, print_overview, print_verdicts
from pulsecheck_cli.terminal import ExitStatus, JsonOption, print_json, print_result, show_progress

if TYPE_CHECKING:
    from upath import UPath

    from pulsecheck_core.formats import Source

_REPORT_FILE = "report.html"


def _create_scoring_option(metavar: str, help_text: str) -> Any:
    return typer.Option(metavar=metavar, help=help_text, rich_help_panel="Scoring", show_default=False)


def score(
    history: Annotated[str, typer.Argument(metavar="HISTORY", help="A file or URL of real market data.")],
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="[NAME=]RUN...",
            help="A file, a directory or a pattern with * and ?. NAME defaults to the name of the run's directory.",
        ),
    ],
    *,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help=f"The output directory, for {_REPORT_FILE} and the tables.")
    ] = None,
    window: Annotated[
        str | None, _create_scoring_option("shared|none", "Cut all to the hours they share (default), or not.")
    ] = None,
    start: Annotated[str | None, _create_scoring_option("HH:MM", "Score nothing earlier.")] = None,
    end: Annotated[str | None, _create_scoring_option("HH:MM", "Score nothing later.")] = None,
    hours: Annotated[
        list[str] | None, _create_scoring_option("HH:MM-HH:MM", "Overrides the venue's calendar. Repeatable.")
    ] = None,
    depth: Annotated[int | None, _create_scoring_option("LEVELS", "The most levels to compare (default 10).")] = None,
    warmup: Annotated[
        list[str] | None,
        _create_scoring_option("[NAME=]WHEN", "Runs replay history until 09:45, or for 15min. Repeatable."),
    ] = None,
    metrics: Annotated[str | None, _create_scoring_option("FILE", "A Python file of your own metrics.")] = None,
    other: Annotated[
        list[str] | None,
        _create_scoring_option("DAY", "Other real days, as the yardstick: a file, directory or pattern. Repeatable."),
    ] = None,
    previous: Annotated[
        str | None, _create_scoring_option("FILE", "The day before history, as a second baseline.")
    ] = None,
    parts: Annotated[
        str | None, _create_scoring_option("A,B", "Only these beside the distances, such as floors,impact.")
    ] = None,
    read: ReadOption = None,
    read_runs: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="The same, for the runs alone. Repeatable.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Score simulated runs against a real day, and say what is wrong with them."""
    from pulsecheck_cli.runs import find_runs, read_run
    from pulsecheck_core.alignment.footings import HISTORY
    from pulsecheck_core.lake.saved_scorecards import list_table_paths
    from pulsecheck_core.storage.outputs import PAGE, TABLE, check_replaceable
    from pulsecheck_core.storage.paths import resolve_path
    from pulsecheck_core.storage.user_code import UserCode
    from pulsecheck_core.validation.metrics import find_metrics

    history_path, output_directory, read_options = (
        resolve_path(history),
        None if out is None else resolve_path(out),
        parse_read_options(read),
    )
    output_files = list(list_table_paths(output_directory).values()) if output_directory else []
    run_options = read_options | parse_read_options(read_runs)
    simulators = find_runs(runs, exclude=[history_path, *output_files], options=run_options)
    if output_directory and output_directory.is_file():
        raise pc.InputError(f"--out takes a directory, and {out} is a file.")
    for path in output_files:
        check_replaceable(path, TABLE)
    if output_directory:
        check_replaceable(output_directory / _REPORT_FILE, PAGE)
    overrides = {"window": window, "start": start, "end": end, "depth": depth}
    options: dict[str, Any] = {name: value for name, value in overrides.items() if value is not None}
    options |= {"hours": list(map(_parse_hours, hours))} if hours else {}
    options |= {"parts": parts.replace(",", " ").split()} if parts is not None else {}
    options |= {"warmup": _parse_warmups(warmup, list(simulators))} if warmup else {}
    options |= {"metrics": find_metrics(UserCode.read(metrics).load())} if metrics else {}
    other_options = {name: value for name, value in read_options.items() if name != "date"}
    options |= {"previous": partial(pc.read, previous, **other_options)} if previous else {}
    other_days = chain(*find_runs(other or (), exclude=[history_path], options=other_options).values())
    options["others"] = [partial(read_run, day, **other_options) for day in other_days]

    with show_progress() as progress:
        load = _create_run_loader(sum(map(len, simulators.values())), partial(read_run, **run_options), progress)
        loaders = {name: [partial(load, run) for run in sources] for name, sources in simulators.items()}
        scorecard = pc.score(partial(pc.read, history_path, **read_options), loaders, **options)
    origins = [{"simulator": HISTORY, "run": 0, "file": str(history_path)}] + [
        {"simulator": name, "run": index, "file": str(run.path)}
        for name, sources in simulators.items()
        for index, run in enumerate(sources)
    ]
    if output_directory:
        _save_scorecard(scorecard, origins, output_directory)
    report = str(output_directory / _REPORT_FILE) if output_directory else None
    if json:
        tables = {
            name: scorecard.tables[name].to_pylist() for name in ("overview", "summary", "footing", "skipped", "notes")
        }
        print_json(tables | {"findings": pc.findings(scorecard), "files": origins, "report": report})
    else:
        print_verdicts(scorecard)
        print_result(f"Compared on {scorecard.footing['description'][0]}\n")
        print_overview(scorecard.overview.to_pylist())
        print_findings(scorecard)
        print_result(f"\nReport: {report}" if report else "\nAdd --out DIR for the full report and its tables.")
    raise typer.Exit(ExitStatus.WORK_FAILED if any(scorecard.overview["failed"].to_pylist()) else ExitStatus.DONE)


def _create_run_loader(
    runs: int, read_run: Callable[[Source], pc.Tape], progress: Callable[[float, str], None]
) -> Callable[[Source], pc.Tape]:
    """Return a function that calls `read_run` and reports progress. It caches the most recent tape.

    Scoring loads each of the `runs` runs twice: to compute the footing, and to score it.
    """
    call_count, progress_lock, read = 0, Lock(), lru_cache(maxsize=1)(read_run)

    def load(run: Source) -> pc.Tape:
        nonlocal call_count
        with progress_lock:
            scoring, done = divmod(call_count, runs)
            fraction = 0.25 + 0.75 * done / runs if scoring else 0.25 * done / runs
            progress(fraction, f"{'scoring' if scoring else 'reading'} run {done + 1:,} of {runs:,}")
            call_count += 1
        return read(run)

    return load


def _parse_hours(text: str) -> list[str]:
    if len(pair := text.replace("–", "-").split("-")) != 2:
        raise pc.InputError(f"--hours takes an open and a close, such as 09:30-16:00, not {text!r}.")
    return pair


def _parse_warmups(texts: list[str], simulators: list[str]) -> dict[str, str]:
    """Return each simulator's warm-up from the `--warmup` values `texts`. An unnamed value is the default."""
    named = {name: warmup_end for name, _, warmup_end in (text.rpartition("=") for text in texts)}
    return (dict.fromkeys(simulators, named.pop("")) if "" in named else {}) | named


def _save_scorecard(scorecard: pc.Scorecard, origins: list[dict[str, Any]], output_directory: UPath) -> None:
    import pyarrow as pa

    from pulsecheck_core.lake.saved_scorecards import PROVENANCE, save_tables
    from pulsecheck_core.report.scorecard.page import build_scorecard_page

    save_tables(scorecard.tables | {PROVENANCE: pa.Table.from_pylist(origins)}, output_directory)
    build_scorecard_page(scorecard, provenance=origins).save(output_directory / _REPORT_FILE)
