"""The settings of a market impact study: a config's `[impact]` table. The defaults are the published study."""

import datetime as dt
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, JsonValue, PositiveFloat, field_validator

from pulsecheck_core.market_data.clock import parse_time_of_day
from pulsecheck_core.settings import Settings
from pulsecheck_core.strategies.fees import Fees
from pulsecheck_core.strategies.orders import Direction


def _parse_time(value: Any) -> dt.time:
    return parse_time_of_day(str(value))


TimeOfDay = Annotated[dt.time, BeforeValidator(_parse_time)]


class Agent(Settings):
    """A strategy, as a config names it."""

    strategy: str = "pov"
    """A built-in's name, or `FILE.py` with one Strategy in it, or `FILE.py:Class`."""
    parameters: dict[str, JsonValue] = {}
    """Keyword arguments for its class."""
    latency: float | None = Field(None, ge=0, le=3600)
    """In seconds, in place of its own."""

    @property
    def file(self) -> str | None:
        """The source file that defines it. None for a built-in."""
        file = self.strategy if self.strategy.endswith(".py") else self.strategy.rpartition(":")[0]
        return file or None


class Study(Agent):
    """Its agent is passed those of participation, side, target, start, end and interval that its class takes."""

    name: str | None = Field(None, pattern=r"^[^\x00-\x1f]+$")
    """A lake keeps one study of each name. See `label` for the default."""
    participation: tuple[Annotated[float, Field(ge=0, le=1)], ...] = Field((0.01, 0.1, 0.25), min_length=1)
    side: Direction = "buy"
    target: PositiveFloat | None = None
    """In shares. With none, an agent with a participation stops at the day's volume, and has no unfilled shares."""
    start: TimeOfDay = dt.time(10, 30)
    end: TimeOfDay = dt.time(11)
    interval: PositiveFloat = 60
    until: TimeOfDay | None = None
    """When the runs stop. The default is an hour after `end`, or the close if that is sooner."""
    step: float = Field(10, ge=0.1, le=3600)
    """Seconds between the points of a path."""
    runs: int = Field(50, ge=1, le=100_000)
    alongside: tuple[Agent, ...] = ()
    """Strategies that join both runs of each pair at `start`."""
    fees: Fees = Fees()
    mirror: bool = True
    """Whether each pair also runs the agent on the opposite side, which halves the intervals of impact."""

    @field_validator("participation", mode="before")
    @classmethod
    def _wrap_scalar(cls, value: Any) -> Any:
        return [value] if isinstance(value, int | float) else value

    @field_validator("participation")
    @classmethod
    def _sort_unique(cls, values: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(values)))

    @property
    def label(self) -> str:
        """Its `name`, or else its strategy, followed by " sell" if that is its side."""
        return self.name or self.strategy + " sell" * (self.side == "sell")

    @property
    def settings_json(self) -> str:
        """The settings that decide a run's result, as JSON."""
        return self.model_dump_json(exclude={"name", "runs"})

    @property
    def files(self) -> list[str]:
        """The source files that it names."""
        return sorted({agent.file for agent in (self, *self.alongside) if agent.file})
