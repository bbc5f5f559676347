"""From a config and a directory of data to descriptions of work. Tapes are read only on workers."""

import bisect
import datetime as dt
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from threading import Lock

import numpy as np

from pulsecheck_core.config.model import Config
from pulsecheck_core.config.simulators import FilesConfig, SimulatorConfig
from pulsecheck_core.errors import InputError
from pulsecheck_core.lake.file_cache import FileCache
from pulsecheck_core.lake.layout import Layout
from pulsecheck_core.lake.units import compute_fingerprint
from pulsecheck_core.parallel import get_thread_count
from pulsecheck_core.pipeline.calls import Call, Failure
from pulsecheck_core.pipeline.catalog import VersionedSource, build_catalog, fill_pattern, find_run_sources
from pulsecheck_core.pipeline.day_inputs import DayInputs
from pulsecheck_core.pipeline.external_runs import get_simulation_class
from pulsecheck_core.pipeline.inputs import FileInput
from pulsecheck_core.pipeline.plans import DayPlan, GivenRuns, Input, RealDays, Runs, ScoringSpec
from pulsecheck_core.pipeline.scheduler import Task, run_call
from pulsecheck_core.pipeline.simulation import Fit
from pulsecheck_core.settings import describe_unknown_name
from pulsecheck_core.simulators.external.base import ExternalSimulator
from pulsecheck_core.simulators.store import DESCRIPTION_FILE
from pulsecheck_core.storage.paths import get_file_info, get_file_version, resolve_path
from pulsecheck_core.storage.user_code import UserCode
from pulsecheck_core.validation.registry import list_parts

Simulators = Mapping[str, FilesConfig | SimulatorConfig]


class Planner:
    """Plans the days of `config`, for its lake or for the sweep of that name in it."""

    def __init__(self, config: Config, sweep: str | None = None) -> None:
        self.config, self.layout = config, Layout(resolve_path(config.lake), sweep)
        self.layout.read_version()
        self._caches: dict[str, FileCache] = {}
        self._lock = Lock()
        cache = self._get_cache(compute_fingerprint(config.data))
        self.catalog = build_catalog(
            config.data,
            config.read,
            cache,
            lake=self.layout.root,
            run_patterns=[table.path for table in config.simulators.values() if isinstance(table, FilesConfig)],
            thread_count=config.workers or get_thread_count(),
        )
        self.spec = ScoringSpec(config.scoring, UserCode.read(config.metrics) if config.metrics else ())
        metrics = [*(metric for part in list_parts() for metric in part.metrics), *self.spec.load_metrics()]
        gated_metrics = (gate.metric for gate in config.gates if gate.metric)
        if message := describe_unknown_name(gated_metrics, [metric.name for metric in metrics], "metric"):
            raise InputError(f"gates: {message}")
        self.gates = [
            gate.model_copy(update={"symbols": tuple(map(self.catalog.resolve_symbol, gate.symbols))})
            for gate in config.gates
        ]
        if gated_symbols := [symbol for gate in self.gates for symbol in gate.symbols]:
            self.catalog.require(gated_symbols)

    def plan_day(self, symbol: str, date: dt.date, simulators: Simulators) -> Task[DayPlan | Failure]:
        """Return the plan, or why there is no history. What the cache lacks is computed, and it is planned again."""
        inputs = DayInputs(symbol, self.catalog, self.config.read, self._get_cache)
        create_plan = Call("history", partial(self._create_plan, date, simulators, inputs), "io")
        while True:
            plan: DayPlan | Failure = yield from run_call(create_plan)
            if not inputs.pending:
                return plan
            if failure := (yield from inputs.compute_pending()):
                return failure

    def save_caches(self) -> None:
        """Save what is known of users' files."""
        for cache in list(self._caches.values()):
            cache.save()

    def _create_plan(self, date: dt.date, simulators: Simulators, inputs: DayInputs) -> DayPlan:
        history, others, planned, failures = inputs.create_history(date), [], [], {}
        earlier = sorted((day for day in self.catalog.days[inputs.symbol] if day < date), reverse=True)
        for day in earlier[: self.config.other_days]:
            with suppress(InputError):
                others.append(inputs.create_history(day))
        for name, table in simulators.items():
            try:
                planned.append(self._plan_runs(name, table, history, inputs))
            except InputError as error:
                failures[name] = Failure.from_error("plan", error)
        gates = [] if self.layout.sweep else self.gates
        gated = tuple(name for name in simulators if any(gate.applies_to(inputs.symbol, name) for gate in gates))
        days = RealDays(history, next(iter(others), None), tuple(others))
        return DayPlan(self.spec, days, tuple(planned), failures, gated)

    def _plan_runs(self, name: str, table: FilesConfig | SimulatorConfig, history: Input, inputs: DayInputs) -> Runs:
        config, symbol, date = self.config, history.symbol, history.date
        warmup = table.warmup or config.scoring.warmup
        if isinstance(table, FilesConfig):
            sources = find_run_sources(table.path, symbol, date)
            files = tuple(inputs.create_input(source, date, table.read) for source in sources)
            return GivenRuns(name, history, len(files), warmup, files)
        model: Fit | FileInput
        if table.model:
            directory = resolve_path(fill_pattern(table.model, symbol, date))
            if (info := get_file_info(directory / DESCRIPTION_FILE)) is None:
                raise InputError(f"{directory} is not a model: it has no {DESCRIPTION_FILE}.")
            description = str(directory / DESCRIPTION_FILE), get_file_version(info)  # It holds the arrays' hash.
            model = inputs.create_input(VersionedSource(str(directory), (description,)), date, None)
        else:
            dates = select_training_dates(self.catalog.days[symbol], date, table) if table.simulator.learns else [date]
            if isinstance(table.simulator, ExternalSimulator) and table.simulator.input_day == "previous":
                dates = [max((day for day in self.catalog.days[symbol] if day < date), default=date)]
            model = Fit(table.simulator, tuple(map(inputs.create_history, dates)))
        if table.fine_tune:
            dates = select_training_dates(self.catalog.days[symbol], date, table.model_copy(update={"refit_days": 1}))
            if not isinstance(model, Fit) or model.days[-1].date != dates[-1]:
                model = Fit(table.simulator, tuple(map(inputs.create_history, dates)), model)
        seed_name = table.seeds_from or (name if self.layout.sweep is None else config.get_swept_simulator()[0])
        simulator = table.simulator.bind_day(symbol, model.days[-1].date if isinstance(model, Fit) else date)
        return get_simulation_class(simulator)(
            name,
            history,
            table.runs,
            warmup,
            simulator,
            model,
            config.seed,
            seed_name,
            config.keep_tapes,
            table.scenario,
        )

    def _get_cache(self, name: str) -> FileCache:
        with self._lock:
            if name not in self._caches:
                self._caches[name] = FileCache(self.layout, name)
            return self._caches[name]


def select_training_dates(available: Iterable[dt.date], date: dt.date, table: SimulatorConfig) -> list[dt.date]:
    """Return those of the `available` dates on which the model for `date` is trained.

    Refits fall on every `refit_days`-th weekday of the calendar, so a date's model is the same in any backfill.
    Before the first refit that has data, it is trained on the first available date, and is in-sample there.
    """
    monday = dt.date(1970, 1, 5)
    weekdays = int(np.busday_count(monday, date + dt.timedelta(days=1))) - 1
    refit: dt.date = np.busday_offset(monday, weekdays - weekdays % table.refit_days).astype(dt.date)
    dates = sorted(available)
    earlier_count = bisect.bisect_left(dates, date if table.refit_days == 1 else refit)
    return dates[max(0, earlier_count - table.train_days) : max(1, earlier_count)]
