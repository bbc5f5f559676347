"""A `[simulators.NAME]` table: a simulator that PulseCheck runs, or files of runs."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from pulsecheck_core.alignment.options import Warmup
from pulsecheck_core.config.field_types import SOURCE, ConfigLocation, Text, normalise_case
from pulsecheck_core.errors import InputError
from pulsecheck_core.formats import ReadOptions
from pulsecheck_core.settings import Settings, describe_unknown_name
from pulsecheck_core.simulators.base import RunSource, require_interactive
from pulsecheck_core.simulators.discovery import get_simulator_class, list_kinds
from pulsecheck_core.simulators.registry import MAX_RUNS
from pulsecheck_core.simulators.scenarios.interventions import Scenario
from pulsecheck_core.storage.paths import is_local


def _check_placeholders(pattern: str | None) -> str | None:
    for field in re.findall(r"{(\w*)}", pattern or ""):
        if field not in ("symbol", "date"):
            raise ValueError(f"{{{field}}} is an unknown placeholder; a path may contain {{symbol}} and {{date}}")
    return pattern


class FilesConfig(Settings):
    """Runs that an external simulator wrote to files."""

    kind: Literal["files"]
    path: ConfigLocation
    """A pattern with {symbol}, {date} and wildcards."""
    read: ReadOptions = Field(default_factory=ReadOptions)
    warmup: Warmup | None = None

    _check_path = field_validator("path")(_check_placeholders)


class SimulatorConfig(Settings):
    """Runs that PulseCheck simulates."""

    simulator: RunSource
    runs: int = Field(10, ge=1, le=MAX_RUNS)
    model: ConfigLocation | None = None
    """The directory of a fitted model, to use without fitting. It may contain {symbol} and {date}."""
    train_days: int = Field(5, ge=1, le=1000)
    refit_days: int = Field(5, ge=1, le=10_000)
    """In weekdays."""
    fine_tune: bool = False
    """Whether each date's model is `model`, or else the last refit, fine-tuned on the `train_days` before that date."""
    warmup: Warmup | None = None
    scenario: Scenario = ()
    """The interventions in each run."""
    seeds_from: Text | None = None
    """The simulator whose name goes into the seeds in place of this one's, so that their runs are paired."""

    _check_model = field_validator("model")(_check_placeholders)

    def replace_values(self, values: Mapping[str, Any]) -> "SimulatorConfig":
        """Return a copy with `values` replacing those keys of its table."""
        own, settings = _split_table(type(self.simulator), values)
        table = self.model_dump(exclude_unset=True, exclude={"simulator"}) | own
        return self.from_values(simulator=self.simulator.replace_settings(settings), **table)

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        if self.simulator.learns and getattr(self.simulator, "minutes", None) is not None:
            raise ValueError("a flow's training must be reproducible; set steps, not minutes")
        if self.scenario:
            require_interactive(self.simulator)
        if self.fine_tune and type(self.simulator).fine_tune is RunSource.fine_tune:
            raise ValueError(f"fine_tune has no effect: a model of kind {self.simulator.kind} cannot be fine-tuned")
        training_keys = ({"refit_days"} if self.fine_tune else {"train_days", "refit_days"}) & self.model_fields_set
        if training_keys and (self.model or not self.simulator.learns):
            subject = "a fitted model" if self.model else self.simulator.kind
            raise ValueError(f"{min(training_keys)} has no effect: {subject} is not trained")
        fit_settings = self.simulator.model_fields_set - self.simulator.rollout_settings - {"kind", "device"}
        if self.model and not self.simulator.stores_model:
            raise ValueError(f"model has no effect: a simulator of kind {self.simulator.kind} has none")
        if self.model and fit_settings and not self.fine_tune:
            raise ValueError(f"{min(fit_settings)} has no effect on a fitted model; give it to `pulsecheck fit`")
        return self


def _split_table(simulator_class: type[RunSource], table: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the values of `table` that are SimulatorConfig's, and those that are the simulator's."""
    own_names = [
        name for name in SimulatorConfig.model_fields if name not in ("simulator", *simulator_class.model_fields)
    ]
    if simulator_class.model_config.get("extra") == "forbid" and (
        problem := describe_unknown_name(table, [*own_names, *simulator_class.model_fields])
    ):
        raise InputError(problem)
    own = {name: value for name, value in table.items() if name in own_names}
    return own, {name: value for name, value in table.items() if name not in own}


def _parse_simulator_config(table: dict[str, Any]) -> SimulatorConfig:
    own, settings = _split_table(simulator_class := get_simulator_class(table["kind"]), table)
    if not simulator_class.stores_model and (source := SOURCE.get(None)) and is_local(source):
        settings["directory"] = Path(source.parent.path, str(settings.get("directory", ""))).resolve()
    simulator = simulator_class.from_values(**settings)
    names = [name.lower() for name in simulator.get_setting_types()]
    if ambiguous := [name for name in settings if names.count(name) > 1]:
        raise InputError(f"{ambiguous[0]} is two settings that differ only in case, which a config ignores; rename one")
    return SimulatorConfig.from_values(simulator=simulator, **own)


def _parse_table(table: Any) -> Any:
    if isinstance(table, FilesConfig | SimulatorConfig):
        return table
    hint = f"The kinds are {', '.join(list_kinds())} and files."
    if not isinstance(table, dict) or "kind" not in table:
        raise ValueError(f'a simulator is a table with a kind, such as kind = "abm". {hint}')
    table = table | {"kind": normalise_case(str(table["kind"]))}
    if table["kind"] not in (*list_kinds(), "files"):
        raise ValueError(f"there is no kind {table['kind']!r}. {hint}")
    return FilesConfig.from_values(**table) if table["kind"] == "files" else _parse_simulator_config(table)


SimulatorTable = Annotated[FilesConfig | SimulatorConfig, BeforeValidator(_parse_table)]
