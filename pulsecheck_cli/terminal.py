"""Terminal output. Rich markup is disabled, so user-supplied text is printed literally."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Annotated

import typer
from rich.console import Console

from pulsecheck_core.formatting import escape_unprintable

_stdout = Console(markup=False, emoji=False, highlight=False)
_stderr = Console(markup=False, emoji=False, highlight=False, stderr=True)
_wide_stdout = Console(markup=False, emoji=False, highlight=False, width=10_000)

JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


class ExitStatus(IntEnum):
    """Exit statuses."""

    DONE = 0
    WORK_FAILED = 1
    BAD_INPUT = 2
    GATE_FAILED = 3


def print_result(message: str) -> None:
    """Print `message` to stdout, with control characters escaped."""
    _stdout.print(escape_unprintable(message), soft_wrap=True)


def print_error(message: str) -> None:
    """Print `message` to stderr, with control characters escaped."""
    _stderr.print(escape_unprintable(message), style="red", soft_wrap=True)


@contextmanager
def show_progress() -> Iterator[Callable[[float, str], None]]:
    """Yield a callback that takes the completed fraction and a description.

    It updates a progress bar if stderr is a terminal, and otherwise prints a line every 10%.
    """
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=_stderr, transient=True, disable=not _stderr.is_terminal) as bar:
        task, logged_decile = bar.add_task("", total=1), -1

        def update(fraction: float, description: str) -> None:
            nonlocal logged_decile
            bar.update(task, completed=fraction, description=escape_unprintable(description))
            if not _stderr.is_terminal and int(fraction * 10) != logged_decile:
                logged_decile = int(fraction * 10)
                _stderr.print(f"{fraction:4.0%}  {escape_unprintable(description)}", soft_wrap=True)

        yield update


def print_table(rows: Iterable[Iterable[object]], *headers: str, title: str | None = None) -> None:
    """Print `rows` as a table. A header prefixed with > is right-aligned. Cells wrap only on a terminal."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        show_edge=False,
        title=title and Text(escape_unprintable(title)),
        title_justify="left",
    )
    for header in headers:
        is_right_aligned = header.startswith(">")
        table.add_column(
            Text(escape_unprintable(header.removeprefix(">"))),
            justify="right" if is_right_aligned else "left",
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(Text(escape_unprintable(_format_cell(value))) for value in row))
    (_stdout if _stdout.is_terminal else _wide_stdout).print(table)


def print_json(value: object) -> None:
    """Print `value` to stdout as one line of ASCII JSON, with NaN and infinity as null."""
    from pydantic_core import to_json

    sys.stdout.write(to_json(value, inf_nan_mode="null", fallback=str, ensure_ascii=True).decode() + "\n")


def _format_cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.3f}" if value == 0 or 0.001 <= abs(value) < 1e6 else f"{value:.3g}"
    return "–" if value is None else value
