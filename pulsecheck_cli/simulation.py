"""Commands that fit and run simulators, with no cluster."""

import uuid
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

import pulsecheck_core as pc
from pulsecheck_cli.files import ReadOption, parse_read_options
from pulsecheck_cli.terminal import ExitStatus, print_error, print_result, show_progress

if TYPE_CHECKING:
    from pulsecheck_core.simulators.base import IndexedRun

SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="One of the simulator's settings. Repeatable.")
]


def fit(
    kind: Annotated[str, typer.Argument(metavar="KIND|MODEL", help="A kind of simulator, or a model to fine-tune.")],
    history: Annotated[list[str], typer.Argument(help="One or more days of market data.")],
    out: Annotated[str, typer.Option(help="The directory to save the model in.")],
    minutes: Annotated[float | None, typer.Option(help="Train a CGAN for this long, not for its steps.")] = None,
    settings: SetOption = None,
    read: ReadOption = None,
) -> None:
    """Fit a simulator to history, and save the model. If it is interrupted, the same command resumes it."""
    settings = [*(settings or ()), *([] if minutes is None else [f"minutes={minutes}"])]
    base = load_saved_model(kind, None)
    fit_model(base or kind, [pc.read(path, **parse_read_options(read)) for path in history], settings, out)
    print_result(f"Saved the model in {out}")


def simulate(
    model: Annotated[
        str,
        typer.Argument(
            metavar="KIND|MODEL|FILE.py:FUNCTION", help="A kind of simulator, a model directory, or your function."
        ),
    ],
    history: Annotated[str | None, typer.Argument(help="The day to simulate.")] = None,
    *,
    runs: Annotated[int, typer.Option(min=1, max=100_000)] = 1,
    seed: int = 0,
    out: Annotated[str, typer.Option(help="The output directory, for one Parquet tape per run.")],
    settings: SetOption = None,
    read: ReadOption = None,
) -> None:
    """Simulate a day, and write each run as a Parquet tape."""
    from pulsecheck_core.parallel import map_in_threads
    from pulsecheck_core.simulators.base import Trainable, require_history
    from pulsecheck_core.simulators.discovery import get_simulator_class, is_function_reference
    from pulsecheck_core.simulators.registry import compute_run_seeds
    from pulsecheck_core.storage.outputs import check_replaceable, protect_files
    from pulsecheck_core.storage.paths import resolve_path

    output_directory = resolve_path(out)
    names = [f"run-{run:0{max(3, len(str(runs - 1)))}}.parquet" for run in range(runs)]
    if stale := sorted({path.name for path in output_directory.glob("run-*.parquet")} - set(names)):
        raise pc.InputError(f"{out} has runs that these would not replace, such as {stale[0]}. Use a new directory.")
    protect_outputs = partial(protect_files, "simulate", [resolve_path(history)] if history else [])
    with protect_outputs():
        for name in names:
            check_replaceable(output_directory / name, "simulate")
    day = None if history is None else pc.read(history, **parse_read_options(read))
    if not (fitted_model := load_saved_model(model, settings)):
        if is_function_reference(model) or not issubclass(get_simulator_class(model), Trainable):
            require_history(day, model)
        if day is None:
            print_result("No history was given, so the simulator is fitted to a synthetic day.")
        fitted_model = fit_model(model, [pc.synthetic_day() if day is None else day], settings)

    def save_run(result: IndexedRun) -> str | None:
        """Return the run's failure, if it has one."""
        run, tape = result
        path = output_directory / names[run]
        if isinstance(tape, pc.RunError):
            if not path.exists():
                return f"Run {run} failed: {tape}"
            # An earlier command's run must be neither lost nor scored with these.
            path.rename(kept := path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.old"))
            return f"Run {run} failed: {tape}. The earlier {path.name} is now {kept.name}"
        with protect_outputs():
            pc.write(tape, path)
        return None

    results = fitted_model.iterate_runs(day, compute_run_seeds(fitted_model, day, runs, seed))
    failure_count = 0
    with show_progress() as progress:
        for done_count, failure in enumerate(map_in_threads(save_run, results), 1):
            if failure:
                failure_count += 1
                print_error(failure)
            progress(done_count / runs, f"simulated {done_count} of {runs}")
    print_result(f"Wrote {runs - failure_count} of {runs} runs to {out}")
    raise typer.Exit(ExitStatus.WORK_FAILED if failure_count else ExitStatus.DONE)


def fit_model(
    kind: str | pc.Model, days: list[pc.Tape], settings: list[str] | None, out: str | None = None
) -> pc.Model:
    """Return a model of `kind`, fitted to `days` with the `--set` values `settings`, and saved in `out` if given."""
    try:
        with show_progress() as progress:
            return pc.fit(kind, days, out=out, progress=progress, **parse_settings(settings))
    except KeyboardInterrupt:
        if out:
            print_error("Interrupted. The same command resumes from the last checkpoint.")
        raise


def load_saved_model(name: str, settings: list[str] | None) -> pc.Model | None:
    """Return the model in the directory `name`, with the `--set` values `settings`; or None if `name` is a kind."""
    from pulsecheck_core.simulators.discovery import is_function_reference, list_kinds
    from pulsecheck_core.simulators.registry import resolve_model
    from pulsecheck_core.simulators.store import DESCRIPTION_FILE
    from pulsecheck_core.storage.paths import resolve_path

    if (resolve_path(name) / DESCRIPTION_FILE).exists() and name in list_kinds():
        raise pc.InputError(f"{name} is both a kind of simulator and a model directory. For the model, write ./{name}.")
    if name in list_kinds() or is_function_reference(name):
        return None
    if not resolve_path(name).exists():
        raise pc.InputError(
            f"{name} is not a model directory, a FILE.py:FUNCTION or a kind ({', '.join(list_kinds())})."
        )
    return resolve_model(pc.load_model(name), None, parse_settings(settings))


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
    """Return the `--set` values `settings` by name. `read.NAME=VALUE` sets a read option of a user's simulator."""
    values: dict[str, Any] = {}
    for setting in settings or ():
        name, equals, values[name] = setting.partition("=")
        if not equals or name in ("kind", "history", "out", "progress"):
            raise pc.InputError(f"--set takes a setting as NAME=VALUE, not {setting!r}.")
    read = [f"{name.removeprefix('read.')}={values.pop(name)}" for name in list(values) if name.startswith("read.")]
    return values | ({"read": parse_read_options(read)} if read else {})
