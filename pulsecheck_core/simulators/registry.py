"""Fitting and simulating by simulator kind."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

from pulsecheck_core.errors import InputError, RunError
from pulsecheck_core.market_data.tape import Tape
from pulsecheck_core.simulators.base import Model, Progress, compute_run_seed, fit_model
from pulsecheck_core.simulators.discovery import Kind, create_simulator
from pulsecheck_core.simulators.scenarios.interventions import ScenarioLike, parse_scenario
from pulsecheck_core.simulators.store import check_model_directory, fit_and_save
from pulsecheck_core.storage.paths import Location

MAX_RUNS = 100_000


def fit(
    kind: Kind | Model,
    history: Tape | Sequence[Tape],
    *,
    out: Location | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Model:
    """Fit a simulator to history.

    Args:
        kind: "replay", "abm", "cgan", "cgan-paper", or the kind of an installed simulator; or a `cgan` Model, which
            is fine-tuned to `history` in a fraction of the time, and keeps its settings but for those given.
        history: One day, or several with the oldest first.
        out: A directory or S3 URL to save the model in. An interrupted fit resumes from its checkpoint there.
        progress: A callback that takes the completed fraction and a status message.
        **settings: The simulator's settings, such as `steps=600`.

    Returns:
        The Model, for `simulate` or `save_model`.
    """
    days = [history] if isinstance(history, Tape) else list(history)
    if not all(isinstance(day, Tape) for day in days):
        raise TypeError("history must be a Tape, or several.")
    base = kind if isinstance(kind, Model) else None
    simulator = (
        kind.simulator.replace_settings(settings) if isinstance(kind, Model) else create_simulator(kind, **settings)
    )
    if not days:
        raise InputError(f"{simulator.kind} needs at least one day of history to be fitted to.")
    if out is None:
        return fit_model(simulator, days, progress, base=base)
    check_model_directory(out)
    return fit_and_save(out, simulator, days, progress, base)


def simulate(
    model: Model | Kind,
    history: Tape | None = None,
    *,
    runs: int = 1,
    seed: int = 0,
    scenario: ScenarioLike = None,
    **settings: Any,
) -> list[Tape | RunError]:
    """Simulate a trading day.

    Args:
        model: A fitted Model; a simulator kind, which is first fitted to `history`; or your own function of
            `(history, seed, **settings)`, which returns a Tape or anything that `read` takes.
        history: The day to simulate, or None for a day like those that `model` was fitted to.
        runs: The number of runs.
        seed: The base seed. A run's seed depends on it, the symbol, the date, the kind and the run's index.
        scenario: Interventions in each run, such as `[pc.Halt(start="10:30", end="10:35")]`. Seeds do not depend on it.
        **settings: For a kind, any of its settings. For a Model, those that its fit does not read, and `device`.

    Returns:
        A Tape for each run, or its RunError if it failed. `score` counts those as failed runs.
    """
    check_run_count(runs)
    model = resolve_model(model, history, settings, scenario)
    results = dict(model.iterate_runs(history, compute_run_seeds(model, history, runs, seed)))
    return [results[run] for run in range(runs)]


def check_run_count(runs: int) -> None:
    """Raise InputError if `runs` exceeds MAX_RUNS."""
    if runs > MAX_RUNS:
        raise InputError(f"runs is {runs:,}, and the limit is {MAX_RUNS:,}.")


def compute_run_seeds(model: Model, history: Tape | None, runs: int, seed: int) -> list[int]:
    """Return the seeds of `runs` runs from the base `seed`, with the simulator's kind as its name."""
    if not isinstance(seed, Integral):
        raise InputError(f"seed must be an integer, and is {seed!r}.")
    day = model if history is None else history
    symbol, kind, bits = day.instrument.symbol, model.simulator.kind, model.simulator.seed_bits
    return [compute_run_seed(int(seed), symbol, day.date, kind, run, bits) for run in range(runs)]


def resolve_model(
    model: Model | Kind, history: Tape | None, settings: dict[str, Any], scenario: ScenarioLike = None
) -> Model:
    """Return the kind `model` fitted to `history` with `settings`, or the Model `model` with `settings` replaced.

    Its runs have the interventions of `scenario`.
    """
    if interventions := parse_scenario(scenario):
        return replace(resolve_model(model, history, settings), scenario=interventions)
    if not isinstance(model, Model):
        return fit(model, [] if history is None else history, **settings)
    simulator = model.simulator
    if simulator.stores_model and (fit_settings := settings.keys() - simulator.rollout_settings - {"device"}):
        raise InputError(f"{min(fit_settings)} cannot be changed in a fitted model. Fit it again.")
    return replace(model, simulator=simulator.replace_settings(settings)) if settings else model
