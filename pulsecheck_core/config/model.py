"""A whole config."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from pulsecheck_core.alignment.footings import HISTORY
from pulsecheck_core.config.field_types import SOURCE, ConfigLocation, Symbols, Text, wrap_in_list
from pulsecheck_core.config.gates import Gate
from pulsecheck_core.config.impact import DEFAULT_SIMULATORS, Impact
from pulsecheck_core.config.nightly import Nightly
from pulsecheck_core.config.simulators import SimulatorConfig, SimulatorTable
from pulsecheck_core.config.sweep import SearchSpace, Sweep
from pulsecheck_core.errors import InputError
from pulsecheck_core.formats import ReadOptions
from pulsecheck_core.market_data.dates import Date
from pulsecheck_core.settings import Settings
from pulsecheck_core.validation.registry import ScoringOptions


class Tls(Settings):
    """The files for mutual TLS between the flow and a scheduler."""

    ca_file: ConfigLocation
    cert: ConfigLocation
    key: ConfigLocation | None = None


class Config(Settings):
    """The settings of a flow."""

    data: ConfigLocation
    lake: ConfigLocation
    symbols: Symbols = ()
    dates: Annotated[tuple[Date, ...], BeforeValidator(wrap_in_list)] = ()
    read: ReadOptions = Field(default_factory=ReadOptions)
    simulators: dict[Text, SimulatorTable] = Field(min_length=1)
    seed: int = Field(0, ge=0)
    keep_tapes: bool = True
    scoring: ScoringOptions = Field(default_factory=ScoringOptions)
    other_days: int = Field(10, ge=0, le=60)
    """How many of a symbol's earlier days are the yardstick."""
    metrics: ConfigLocation | None = None
    """A Python file of the user's own metrics."""
    gates: Annotated[tuple[Gate, ...], BeforeValidator(wrap_in_list)] = ()
    nightly: Nightly = Field(default_factory=Nightly)
    sweep: Sweep | None = None
    impact: Impact = Field(default_factory=Impact)
    scheduler: Text | None = None
    """The address of a Dask scheduler, in place of a local cluster."""
    tls: Tls | None = None
    workers: int | None = Field(None, ge=1, le=1024)
    """Of the local cluster. By default, one for each core."""
    call_timeout: float = Field(7200, gt=0, le=10**7)
    """The seconds after which one call on a worker, such as a fit or a run, is ended and counted as failed."""
    worker_timeout: float = Field(600, ge=3)
    """The seconds that a flow waits for a scheduler, a worker or a GPU worker, before the calls that need it fail."""

    _path: str = PrivateAttr(default_factory=lambda: str(SOURCE.get()))

    @property
    def path(self) -> str:
        """The file that it was read from."""
        return self._path

    def configure_sweep(self) -> tuple[Self, SearchSpace]:
        """Return the config for a sweep, which computes only what ranks points, and the space of those points."""
        if (sweep := self.sweep) is None:
            raise InputError("The config has no [sweep] table.")
        changes = {"keep_tapes": sweep.keep_tapes, "scoring": sweep.select_parts(self.scoring)}
        changes["other_days"] = self.other_days if sweep.measure == "checks" else 0
        return self.model_copy(update=changes), SearchSpace(sweep, self.get_swept_simulator()[1], self.seed)

    def get_swept_simulator(self) -> tuple[str, SimulatorConfig]:
        """Return the name and table of the simulator that the sweep varies."""
        simulated = {name: table for name, table in self.simulators.items() if isinstance(table, SimulatorConfig)}
        name = self.sweep and self.sweep.simulator
        if (name := name or (next(iter(simulated)) if len(simulated) == 1 else None)) not in simulated:
            raise InputError(
                f"sweep.simulator must name the simulator to vary: {' or '.join(simulated) or 'there is none'}."
            )
        return name, simulated[name]

    def get_studied_simulators(self) -> dict[str, SimulatorConfig]:
        """Return the simulators that the impact study runs on."""
        simulated = {
            name: table
            for name, table in self.simulators.items()
            if isinstance(table, SimulatorConfig) and table.simulator.stores_model
        }
        if not simulated or not set(self.impact.simulators) <= set(simulated):
            raise InputError(
                'No agent can trade in runs of kind "files", "python" or "command". '
                "The impact study needs replay, abm or a CGAN."
            )
        return {name: simulated[name] for name in self.impact.simulators or simulated}

    @model_validator(mode="before")
    @classmethod
    def _add_default_simulators(cls, values: Any) -> Any:
        return (
            {"simulators": DEFAULT_SIMULATORS} | values if isinstance(values, dict) and "impact" in values else values
        )

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if HISTORY in self.simulators:
            raise ValueError(f"{HISTORY!r} is history's name, so no simulator can have it")
        references = [("gates", gate.simulator) for gate in self.gates] + [
            ("sweep", self.sweep and self.sweep.simulator)
        ]
        seed_names = {name: getattr(table, "seeds_from", None) for name, table in self.simulators.items()}
        for paired, source in seed_names.items():
            if source and seed_names.get(source) not in (None, source):
                raise ValueError(
                    f"{paired} has seeds_from = {source!r}, which has its own; set it to {seed_names[source]!r}"
                )
        references += [("seeds_from", source) for source in seed_names.values()]
        for table_name, name in references + [("impact", name) for name in self.impact.simulators]:
            if name and name not in self.simulators:
                raise ValueError(
                    f"{table_name}: there is no simulator {name!r}; there are {', '.join(self.simulators)}"
                )
        listed = {symbol.casefold() for symbol in self.symbols}
        for symbol in (symbol for gate in self.gates for symbol in gate.symbols):
            if listed and symbol.casefold() not in listed:
                raise ValueError(f"gates: {symbol} is not among the config's symbols, so it would never be judged")
        if self.scheduler and self.workers:
            raise ValueError("workers sizes a local cluster, so it cannot go with scheduler")
        if self.tls and not (self.scheduler or "").startswith("tls://"):
            raise ValueError("tls needs a scheduler whose address starts with tls://")
        return self
