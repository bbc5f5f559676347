"""Command registration, and the mapping from exceptions to exit statuses."""

import atexit
import gc
import os
import sys

import typer

from pulsecheck_cli import backtest, check, demo, files, impact, jobs, lake, report, score, simulation, sweep, trends
from pulsecheck_cli.terminal import ExitStatus, print_error
from pulsecheck_core.errors import InputError

app = typer.Typer(
    help="Tells whether a simulated market behaves like the real one.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    score.score,
    simulation.simulate,
    simulation.fit,
    check.check,
    files.convert,
    files.inspect,
    jobs.run,
    jobs.backfill,
    sweep.sweep,
    jobs.serve,
    backtest.backtest,
    impact.impact,
    impact.paper,
    report.report,
    trends.compare,
    trends.changes,
    lake.query,
    lake.prune,
):
    app.command()(command)


def main() -> None:
    """Run the command line."""
    # Imports allocate millions of long-lived objects. At the default threshold, garbage collection takes a fifth of
    # the startup time, and over a second at exit.
    gc.set_threshold(50_000)
    # PyTorch's optimisers import Triton, which prints a list of leaks at exit if its objects are frozen.
    atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())
    # OpenBLAS starts a spinning thread per core when NumPy or SciPy is imported. No command gains from them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app()
    except InputError as error:
        print_error(str(error))
        sys.exit(ExitStatus.BAD_INPUT)
    except OSError as error:
        print_error(str(error))
        unusable_path = isinstance(error, FileExistsError | IsADirectoryError | NotADirectoryError | PermissionError)
        sys.exit(ExitStatus.BAD_INPUT if unusable_path else ExitStatus.WORK_FAILED)
