"""Terminal output and exit status for a flow's outcome."""

from dataclasses import asdict
from typing import TYPE_CHECKING, NoReturn

import typer

import pulsecheck_core as pc
from pulsecheck_cli.scorecards import print_notes, print_overview
from pulsecheck_cli.terminal import ExitStatus, print_error, print_json, print_result

if TYPE_CHECKING:
    from collections.abc import Callable

    from pulsecheck_core.pipeline.outcome import Outcome
    from pulsecheck_core.validation.tables import Row

_MAX_LINES = 20


def exit_with_outcome(
    outcome: Outcome, *, json: bool = False, print_results: Callable[[Outcome], None] | None = None
) -> NoReturn:
    """Print the results and failures of `outcome`, and exit. `print_results` replaces the default results table."""
    if json:
        print_json(
            asdict(outcome)
            | ({} if print_results else {name: read_rows(outcome, name) for name in ("overview", "notes")})
        )
    elif not outcome.only_bad_input:
        if print_results:
            print_results(outcome)
        else:
            print_overview(read_rows(outcome, "overview"))
            print_notes(read_rows(outcome, "notes"))
        unit_counts = ", ".join(f"{count:,} {kind}" for kind, count in sorted(outcome.computed.items()))
        up_to_date_count = len(outcome.days) - len(outcome.worked_on)
        print_result(
            f"New units: {unit_counts or 'none'}. "
            f"Up to date already: {up_to_date_count:,} of {len(outcome.days):,} symbol-days."
        )
        print_result(f"Lake: {outcome.lake}" + (f"\nReport: {outcome.report}" if outcome.report else ""))
    for warning in outcome.warnings:
        print_error(f"Warning: {warning}")
    for row in outcome.breaches[:_MAX_LINES]:
        print_error(f"Gate breached: {row['symbol']} {row['date']} {row['simulator']}: {row['reason']}")
    if (omitted_count := len(outcome.breaches) - _MAX_LINES) > 0:
        print_error(f"and {omitted_count:,} more, all in the table `breaches`")
    if unjudged := outcome.unjudged:
        row, others = unjudged[-1], f" (and {len(unjudged) - 1:,} more, in the table `gates`)" * (len(unjudged) > 1)
        print_error(f"Gate unjudged: {row['symbol']} {row['date']} {row['simulator']}: {row['reason']}{others}")
    for line in outcome.format_failures(_MAX_LINES):
        print_error(f"Failed: {line}")
    if has_no_best_point := bool(outcome.ranking) and not outcome.best_table:
        print_error("No point can be chosen: each is excluded.")
    if outcome.failures:
        raise typer.Exit(ExitStatus.BAD_INPUT if outcome.only_bad_input else ExitStatus.WORK_FAILED)
    raise typer.Exit(ExitStatus.GATE_FAILED if outcome.breaches or has_no_best_point else ExitStatus.DONE)


def read_rows(outcome: Outcome, table: str) -> list[Row]:
    """Return the rows of the lake's `table` for the days of `outcome`."""
    if not outcome.days:
        return []
    days, symbols = set(outcome.days), {symbol for symbol, _ in outcome.days}
    rows = pc.Lake(outcome.lake).table(table, symbols=symbols, dates=outcome.dates).to_pylist()
    return [row for row in rows if (row["symbol"], row["date"]) in days]
