"""The impact study on one machine, with no lake."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from pulsecheck_core.market_data.tape import Tape
from pulsecheck_core.simulators.base import Model, Progress
from pulsecheck_core.simulators.registry import compute_run_seeds, resolve_model
from pulsecheck_core.storage.user_code import UserCode
from pulsecheck_core.strategies.pairs import Experiment
from pulsecheck_core.strategies.results import (
    SCHEMAS,
    ImpactStudy,
    concatenate_tables,
    create_run_tables,
    summarise_runs,
)
from pulsecheck_core.strategies.study import Study


def impact_study(
    history: Tape,
    simulators: Mapping[str, Model | str],
    *,
    seed: int = 0,
    threads: int = 1,
    progress: Progress | None = None,
    **settings: Any,
) -> ImpactStudy:
    """Measure market impact, by running each simulator with and without an agent.

    Args:
        history: The real day.
        simulators: By name, a fitted Model, or a kind to be fitted to `history`.
        seed: The base seed.
        threads: More give the same tables sooner, unless most of the time goes to a strategy's own Python.
        progress: A callback that takes the completed fraction and a status message.
        **settings: Those of a config's `[impact]`, such as `strategy`, `participation`, `start`, `end` and `runs`.

    Returns:
        The Arrow tables that `pulsecheck impact` publishes, by name.
    """
    study = Study.from_values(**settings)
    experiment = Experiment.from_study(study, history, {file: UserCode.read(file) for file in study.files})
    results = []
    with ThreadPoolExecutor(threads) as pool:
        for index, (name, model_or_kind) in enumerate(simulators.items()):
            model, runs = resolve_model(model_or_kind, history, {}), []
            seeds = compute_run_seeds(model, history, study.runs, seed)
            for run, rows in enumerate(pool.map(partial(experiment.run, model, history), seeds)):
                runs.append(create_run_tables(rows, name, run, study))
                if progress:
                    progress((index + len(runs) / study.runs) / len(simulators), f"{name}: {len(runs)} of {study.runs}")
            results.append(summarise_runs(runs, name, study))
    return ImpactStudy({name: concatenate_tables(name, results) for name in SCHEMAS})
