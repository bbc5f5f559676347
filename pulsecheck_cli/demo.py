"""The whole pipeline on generated data."""

import datetime as dt
from typing import Annotated

import typer

import pulsecheck_core as pc
from pulsecheck_cli.jobs import run
from pulsecheck_cli.terminal import print_result

_DATES = (dt.date(2024, 1, 5), dt.date(2024, 1, 8))
_CONFIG = f"""\
# The history here is synthetic: PulseCheck generated it. Point `data` at real files to validate against a market.
data = "history/"
lake = "lake/"
dates = [{_DATES[-1]}]

[simulators.cgan]
kind = "cgan"
runs = 4
steps = 1000  # Far fewer than the default, to keep the demo short.

[simulators.abm]
kind = "abm"
runs = 4

[simulators.abm-full]
kind = "abm"
mix = "full"
runs = 4
"""


def demo(
    out: Annotated[str, typer.Option(help="The output directory for the data, config and lake.")] = "pulsecheck-demo",
) -> None:
    """Generate two synthetic days, train a small CGAN on the first, and score three simulators on the second."""
    from pulsecheck_core.storage.paths import resolve_path, write_atomically

    output_directory = resolve_path(out)
    config = output_directory / "demo.toml"
    print_result("The demo's history is synthetic, so its scores say nothing about any real market.")
    for date in _DATES:
        if not (path := output_directory / "history" / f"DEMO_{date}.parquet").exists():
            pc.write(pc.synthetic_day("DEMO", date), path)
    if not config.exists():
        write_atomically(config, _CONFIG.encode())
    print_result(f"Running the main job: pulsecheck run {config}")
    run(str(config))
