"""The impact study of one symbol and date: a unit for each run's pairs, and one for each simulator's tables."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import pyarrow as pa

from pulsecheck_core.config.model import Config
from pulsecheck_core.errors import InputError
from pulsecheck_core.formatting import format_list
from pulsecheck_core.lake.current_rows import DEFAULT_STUDY
from pulsecheck_core.lake.ownership import Entries
from pulsecheck_core.lake.publishing import FAILURES, Collection
from pulsecheck_core.lake.reading import Lake
from pulsecheck_core.lake.units import compute_fingerprint
from pulsecheck_core.pipeline.calls import Call, Failure
from pulsecheck_core.pipeline.day_pipeline import DayResult, ReportProgress, train_models
from pulsecheck_core.pipeline.job import Job
from pulsecheck_core.pipeline.plans import DayPlan, Input
from pulsecheck_core.pipeline.scheduler import Step, Task, run_call
from pulsecheck_core.pipeline.selection import Selection
from pulsecheck_core.pipeline.simulation import Fit, Simulation
from pulsecheck_core.pipeline.store import LakeStore, LruCache
from pulsecheck_core.storage.user_code import UserCode
from pulsecheck_core.strategies.pairs import Experiment, create_strategy_factories
from pulsecheck_core.strategies.results import SCHEMAS, create_run_tables, summarise_runs
from pulsecheck_core.strategies.study import Study

VERSION = 3
"""Of the study and the built-in strategies. Increment it when any output changes."""
IMPACT = Collection("impact", SCHEMAS | {"impact_failures": FAILURES}, "impact_failures")

_experiments = LruCache(2)


class PairsResult(NamedTuple):
    """The unit of one run's pairs, if any pair gave a result, and the first failure."""

    unit: str | None
    failure: Failure | None


@dataclass(frozen=True, eq=False)
class StudySpec:
    """A study, with the code of the user's strategies."""

    study: Study
    sources: Mapping[str, UserCode]

    @classmethod
    def from_config(cls, config: Config) -> Self:
        """Raises InputError for a strategy that cannot be created."""
        spec = cls(
            config.impact.study, {file: UserCode.read(path, file) for file, path in config.impact.locations.items()}
        )
        create_strategy_factories(spec.study, spec.sources)
        return spec

    @cached_property
    def key(self) -> str:
        """The number of runs is left out, so that asking for more reuses those that exist."""
        code_keys = {file: code.key for file, code in self.sources.items()}
        return compute_fingerprint(self.study.model_dump(mode="json", exclude={"runs"}), code_keys, VERSION)

    @property
    def collection(self) -> Collection:
        """IMPACT, with this study's own entries. Those of the default study have no scope."""
        return IMPACT._replace(scope="" if self.study.label == DEFAULT_STUDY else self.study.label)

    def describe_replacement(self, job: Job, selection: Selection) -> str | None:
        """Return a warning if `job` would replace results on `selection` that have this name and other settings."""
        if not any(job.layout.table("impact_summary", date).exists() for date in selection):
            return None
        settings, changed = json.loads(self.study.settings_json), set[str]()
        with suppress(InputError, pa.ArrowException):  # The flow rebuilds a damaged table.
            for row in Lake(job.layout.root).table("impact_summary", dates=selection).to_pylist():
                is_replaced = row["symbol"] in selection[row["date"]].symbols and row["simulator"] in job.simulators
                if is_replaced and (row.get("study") or DEFAULT_STUDY) == self.study.label:
                    old = json.loads(row["settings"]) if row.get("settings") else {"strategy": row["strategy"]}
                    changed |= {name for name, value in old.items() if settings.get(name) != value}
        if not changed:
            return None
        return (
            f"This replaces the lake's study {self.study.label!r}, which differs in {format_list(sorted(changed))}. "
            "To keep both, give each its own impact.name."
        )

    def study_day(
        self, job: Job, plan: DayPlan, entries: Entries, report_progress: ReportProgress
    ) -> Task[DayResult | None]:
        """The DayWork of this study."""
        store, count = job.store, self.study.runs
        planned = [
            replace(runs, count=count, warmup=None, keep_tapes=False, seed_name=runs.simulator.kind)
            for runs in plan.runs
            if isinstance(runs, Simulation)
        ]
        key = compute_fingerprint(self.key, [runs.key for runs in planned])
        if not plan.failures and (yield from job.check_current(entries, job.simulators, key)):
            return None
        refusal = yield from run_call(Call("history", partial(self._check_day, store, plan.history)))
        failures = {runs.name: refusal for runs in planned} if refusal else (yield from train_models(store, planned))
        result = DayResult(
            key, failures={name: {None: failure} for name, failure in {**plan.failures, **failures}.items()}
        )
        for runs in (runs for runs in planned if runs.name not in failures):
            calls = [Call("simulate", partial(self._run_pairs, store, runs, run)) for run in range(count)]
            results = yield Step(calls, on_result=partial(report_progress, 1 / count / len(planned)))
            results = [PairsResult(None, pairs) if isinstance(pairs, Failure) else pairs for pairs in results]
            result.failures[runs.name] = {run: pairs.failure for run, pairs in enumerate(results) if pairs.failure}
            unit = yield from run_call(Call("sum up", partial(self._aggregate_pairs, store, runs, results)))
            if isinstance(unit, Failure):
                result.add_failure(runs.name, None, unit)
            else:
                result.units[runs.name] = unit
                result.scored |= {runs.name for pairs in results if pairs.unit}
        return result

    def _check_day(self, store: LakeStore, history: Input) -> None:
        """Refuse a day that the study does not fit, before a model is trained for it."""
        self._get_experiment(store, history)

    def _run_pairs(self, store: LakeStore, runs: Simulation, run: int) -> PairsResult:
        """If some pairs fail, the rest are stored under a name that no plan asks for, so that the run is retried."""
        key = compute_fingerprint(self.key, runs.get_run_key(run), runs.name, run)
        if store.contains(unit := runs.history.get_unit("pairs", key)):
            return PairsResult(unit, None)
        model, history = runs.load_model(store), runs.history.load_history(store)
        rows = self._get_experiment(store, runs.history).run(model, history, runs.get_seed(run))
        reasons = [row["failure"] for row in rows["executions"]]
        if reason := next(filter(None, reasons), None):
            unit = runs.history.get_unit("attempt", compute_fingerprint(key, reasons))
        store.put(unit, create_run_tables(rows, runs.name, run, self.study))
        return PairsResult(unit, Failure("simulate", reason) if reason else None)

    def _aggregate_pairs(self, store: LakeStore, runs: Simulation, results: list[PairsResult]) -> str:
        """Store the tables of one simulator's runs, and return their unit."""
        key = compute_fingerprint(self.key, runs.key, [unit or failure for unit, failure in results])
        if not store.contains(unit := runs.history.get_unit("study", key)):
            tables = (
                create_run_tables(
                    self._get_experiment(store, runs.history).create_failed_rows(failure.reason),
                    runs.name,
                    run,
                    self.study,
                )
                if failure and not pairs_unit
                else store.get(pairs_unit or "")
                for run, (pairs_unit, failure) in enumerate(results)
            )
            inputs = [pairs.unit for pairs in results if pairs.unit]
            inputs += [runs.model.unit] if isinstance(runs.model, Fit) else []
            store.put(unit, summarise_runs(tables, runs.name, self.study), inputs)
        return unit

    def _get_experiment(self, store: LakeStore, history: Input) -> Experiment:
        return _experiments.get_or_compute(
            (self.key, history.key),
            lambda: Experiment.from_study(self.study, history.load_history(store), self.sources),
        )
