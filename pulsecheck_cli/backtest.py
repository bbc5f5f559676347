"""The command that compares strategies, with no cluster."""

import os
import tomllib
from typing import TYPE_CHECKING, Annotated, Any

import typer

import pulsecheck_core as pc
from pulsecheck_cli.files import ReadOption, parse_read_options
from pulsecheck_cli.simulation import load_saved_model
from pulsecheck_cli.terminal import (
    ExitStatus,
    JsonOption,
    print_error,
    print_json,
    print_result,
    print_table,
    show_progress,
)

if TYPE_CHECKING:
    from pulsecheck_core.strategies.comparison_results import Comparison


def backtest(
    history: Annotated[str, typer.Argument(help="A day of market data.")],
    strategies: Annotated[
        list[str], typer.Argument(help="Each a built-in or FILE.py:Class, optionally with (NAME=VALUE, ...).")
    ],
    simulator: Annotated[
        list[str] | None, typer.Option(help="A kind or a model directory. Repeatable.", show_default="replay, abm")
    ] = None,
    target: Annotated[float | None, typer.Option(help="The shares to trade.")] = None,
    side: Annotated[str | None, typer.Option(help="buy or sell.")] = None,
    start: Annotated[str | None, typer.Option(help="When the strategies join, such as 10:30.")] = None,
    end: Annotated[str | None, typer.Option(help="The deadline for the target.")] = None,
    until: Annotated[str | None, typer.Option(help="When the runs stop.", show_default="a minute after end")] = None,
    fee: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="maker, taker, maker_bps or taker_bps. Repeatable.")
    ] = None,
    scenario: Annotated[str | None, typer.Option(help="A TOML file with a `scenario` list of interventions.")] = None,
    runs: Annotated[int, typer.Option(min=1, max=100_000)] = 20,
    seed: int = 0,
    out: Annotated[str | None, typer.Option(help="The HTML file to write the page to.")] = None,
    read: ReadOption = None,
    json: JsonOption = False,
) -> None:
    """Compare strategies' costs and profits on shared seeds, under several simulators."""
    from pulsecheck_core.storage.outputs import PAGE, check_replaceable
    from pulsecheck_core.storage.paths import resolve_path

    if out:
        check_replaceable(resolve_path(out), PAGE)
    day = pc.read(history, **parse_read_options(read))
    with show_progress() as progress:
        comparison = pc.compare_strategies(
            strategies,
            {name: load_saved_model(name, None) or name for name in simulator or ("replay", "abm")},
            day,
            runs=runs,
            seed=seed,
            target=target,
            side=side,  # type: ignore[arg-type]
            start=start,
            end=end,
            until=until,
            fees=dict(setting.partition("=")[::2] for setting in fee or ()),  # type: ignore[misc]
            scenario=None if scenario is None else _read_scenario(scenario),
            threads=min(8, os.cpu_count() or 1),
            progress=progress,
        )
    if out:
        pc.page(comparison).save(out)
    if json:
        print_json({name: table.to_pylist() for name, table in comparison.items()})
    else:
        _print_comparison(comparison)
        if out:
            print_result(f"Page: {out}")
    failed = [row for row in comparison["executions"].to_pylist() if row["failure"]]
    for row in failed[:1]:
        print_error(f"{len(failed):,} failed. The first is run {row['run']} of {row['simulator']}: {row['failure']}")
    raise typer.Exit(ExitStatus.WORK_FAILED if failed else ExitStatus.DONE)


def _read_scenario(path: str) -> Any:
    from pulsecheck_core.storage.paths import read_text, resolve_path

    try:
        return tomllib.loads(read_text(resolve_path(path)))["scenario"]
    except tomllib.TOMLDecodeError as error:
        raise pc.InputError(f"{path} is not valid TOML: {error}") from None
    except KeyError:
        raise pc.InputError(f"{path} has no key `scenario`. Write each intervention as a [[scenario]] table.") from None


def _print_comparison(comparison: Comparison) -> None:
    from pulsecheck_core.formatting import format_fixed, format_number
    from pulsecheck_core.strategies.cost_analysis import COMPONENTS
    from pulsecheck_core.strategies.wording import describe_comparison, format_metric

    print_result("".join(f"{sentence}\n" for _, sentence in describe_comparison(comparison)))
    metric = comparison.metric
    print_table(
        (
            [
                *(row["simulator"], row["strategy"], format_metric(row, metric, metric)),
                *(format_fixed(row[name], 1) for name in COMPONENTS),
                *(format_number(row["filled"]), format_number(row["unfilled"])),
            ]
            for row in comparison["summary"].to_pylist()
        ),
        *("simulator", "strategy", f">{metric.removesuffix('_bps')}"),
        *(f">{header}" for header in (*COMPONENTS.values(), "filled", "unfilled")),
        title="Means over runs, with 95% intervals. The components of shortfall are in basis points.",
    )
