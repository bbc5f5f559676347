"""Commands that measure the market impact of an agent."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

import pulsecheck_core as pc
from pulsecheck_cli.files import ReadOption, parse_read_options
from pulsecheck_cli.jobs import ConfigPath, run_flow, validate_config
from pulsecheck_cli.outcomes import exit_with_outcome, read_rows
from pulsecheck_cli.simulation import SetOption, fit_model, load_saved_model
from pulsecheck_cli.terminal import ExitStatus, JsonOption, print_result, print_table, show_progress

if TYPE_CHECKING:
    from pulsecheck_core.pipeline.outcome import Outcome
    from pulsecheck_core.validation.tables import Row

_MAX_ROWS = 60
_MAX_SENTENCES = 10
_MAX_FULL_DAY_RUNS = 10


def impact(config: ConfigPath, json: JsonOption = False) -> None:
    """Run the market impact study: each simulator with and without an agent, in pairs."""
    from pulsecheck_core.config.loading import load_config
    from pulsecheck_core.pipeline.impact import StudySpec

    settings = load_config(config)
    names = list(settings.get_studied_simulators())
    StudySpec.from_config(settings)
    outcome = run_flow("impact", validate_config(config))
    exit_with_outcome(
        outcome, json=json, print_results=lambda outcome: _print_impact(outcome, names, settings.impact.label)
    )


def paper(
    history: Annotated[str, typer.Argument(help="A day of market data, such as a LOBSTER file.")],
    out: Annotated[str, typer.Option(help="The output directory, for paper.html and any trained model.")],
    model: Annotated[str, typer.Option(help="cgan or cgan-paper to train, or a model directory.")] = "cgan",
    runs: Annotated[int, typer.Option(min=1, max=10_000, help="Of the impact study; at most 10 are whole days.")] = 50,
    start: Annotated[str, typer.Option(help="When the agent starts to buy.")] = "10:30",
    end: Annotated[str, typer.Option(help="When it stops.")] = "11:00",
    seed: int = 0,
    settings: SetOption = None,
    read: ReadOption = None,
) -> None:
    """Redraw the figures of Coletta et al. (2021) from one day."""
    from pulsecheck_core.report.paper import build_paper_page
    from pulsecheck_core.simulators.discovery import create_simulator
    from pulsecheck_core.storage.outputs import PAGE, check_replaceable
    from pulsecheck_core.storage.paths import is_local, resolve_path
    from pulsecheck_core.strategies.pairs import Experiment
    from pulsecheck_core.strategies.study import Study

    day, output_directory = pc.read(history, **parse_read_options(read)), resolve_path(out)
    Experiment.from_study(Study.from_values(start=start, end=end), day, {})  # Validate the day before training.
    saved_model = load_saved_model(model, settings)
    if not (saved_model.simulator if saved_model else create_simulator(model)).learns:
        raise pc.InputError(f"The paper's figures need a CGAN, and {model} is not one.")
    check_replaceable(output_directory / "paper.html", PAGE)
    if is_local(output_directory):
        output_directory.mkdir(parents=True, exist_ok=True)
    agent = saved_model or fit_model(model, [day], settings, str(output_directory / "model"))
    kind = agent.simulator.kind
    models = {kind: agent} | {f"abm {mix}": pc.fit("abm", day, mix=mix) for mix in ("basic", "full")}
    with show_progress() as progress:
        study = pc.impact_study(
            day,
            {"replay": "replay", kind: agent},
            seed=seed,
            threads=min(8, os.cpu_count() or 1),
            progress=progress,
            runs=runs,
            start=start,
            end=end,
        )

    def simulate_lazily(fitted_model: pc.Model) -> Iterator[pc.Tape | pc.RunError]:
        yield from pc.simulate(fitted_model, day, runs=min(runs, _MAX_FULL_DAY_RUNS), seed=seed)

    days = {name: simulate_lazily(fitted_model) for name, fitted_model in models.items()}
    page = build_paper_page(day, agent, days, study)
    page.save(output_directory / "paper.html")
    print_result(f"Figures: {output_directory / 'paper.html'}")
    failed = study["executions"]["failure"].null_count < len(study["executions"]) or any(
        tag.tone == "bad" for tag in page.tags
    )
    raise typer.Exit(ExitStatus.WORK_FAILED if failed else ExitStatus.DONE)


def _print_impact(outcome: Outcome, simulators: list[str], study: str) -> None:
    from pulsecheck_core.strategies.intervals import format_with_interval
    from pulsecheck_core.strategies.wording import describe_exponent, describe_impact, select_headline_rows

    def format_label(row: Row) -> str:
        return f"{row['symbol']} {row['date']} {row['simulator']}" if len(outcome.days) > 1 else str(row["simulator"])

    summary, fits = (
        [
            row | {"simulator": format_label(row)}
            for row in read_rows(outcome, table)
            if row["simulator"] in simulators and row["study"] == study
        ]
        for table in ("impact_summary", "impact_fits")
    )
    for label, row in list(select_headline_rows(summary).items())[:_MAX_SENTENCES]:
        print_result(f"{label}: {describe_impact(row)}")
    print_result("")
    print_table(
        (
            [
                *(row["simulator"], row["participation"] and f"{row['participation']:g}", row["runs"]),
                *(format_with_interval(row, "impact_end_bps"), format_with_interval(row, "impact_30min_bps")),
                *(
                    None if row[key] is None else f"{row[key]:.1f}"
                    for key in ("peak_of_mean_bps", "sqrt_law_bps", "shortfall_bps")
                ),
            ]
            for row in summary[:_MAX_ROWS]
        ),
        *("simulator", ">λ", ">pairs", ">at the end", ">30 min later", ">peak", ">√ law", ">shortfall"),
        title="Mean impact in basis points, with 95% intervals",
    )
    if len(summary) > _MAX_ROWS:
        print_result(f"and {len(summary) - _MAX_ROWS:,} more, all in the table `impact_summary`")
    for row in fits[:_MAX_SENTENCES]:
        if row["runs"]:
            print_result(f"{row['simulator']}: {describe_exponent(row)}")
