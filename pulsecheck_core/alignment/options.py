"""What a user can set about the footing."""

import datetime as dt
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pulsecheck_core.settings import Settings

MAX_DEPTH = 10


def _parse_time(value: Any) -> Any:
    if isinstance(value, int | float):
        raise ValueError(f'{value} is not a time of day; write one as "09:30"')
    return re.sub(r"^\d:", r"0\g<0>", value.strip()) if isinstance(value, str) else value


def _check_naive_time(value: dt.time) -> dt.time:
    if value.tzinfo is not None:
        raise ValueError("times of day are on the venue's wall clock; leave the zone out")
    return value


def _parse_warmup(value: Any) -> Any:
    if isinstance(value, str) and (match := re.fullmatch(r"\s*(\d{1,6}(?:\.\d+)?)\s*(s|min|h)\s*", value)):
        return dt.timedelta(seconds=float(match[1]) * {"s": 1, "min": 60, "h": 3600}[match[2]])
    if isinstance(value, int | float) or (isinstance(value, str) and not re.match(r"\s*\d+:|P", value)):
        raise ValueError(f'{value!r} is neither the time of day when it ends ("09:45") nor its length ("15min")')
    return value


TimeOfDay = Annotated[dt.time, BeforeValidator(_parse_time), AfterValidator(_check_naive_time)]
Warmup = Annotated[TimeOfDay | dt.timedelta, Field(union_mode="left_to_right"), BeforeValidator(_parse_warmup)]
"""When a run stops replaying history ("09:45"), or for how long it replays ("15min", "90s", "1h")."""


class AlignmentOptions(Settings):
    """The options of `score` that decide which rows are compared."""

    window: Literal["shared", "none"] = "shared"
    """Cut all tapes to the time of day that they share, or compare them whole."""
    start: TimeOfDay | None = None
    end: TimeOfDay | None = None
    hours: Annotated[tuple[tuple[TimeOfDay, TimeOfDay], ...], Field(min_length=1)] | None = None
    """Each stretch of continuous trading as (open, close), in place of the venue's calendar."""
    depth: int = Field(MAX_DEPTH, ge=1, le=MAX_DEPTH)
    """The most levels to compare."""
    warmup: Warmup | None = None
    """Declared for every run."""

    @property
    def whole(self) -> bool:
        """Whether each tape keeps its own span."""
        return self.window == "none"

    @model_validator(mode="before")
    @classmethod
    def _wrap_single_hours_pair(cls, values: Any) -> Any:
        hours = values.get("hours") if isinstance(values, dict) else None
        if isinstance(hours, list | tuple) and hours and not isinstance(hours[0], list | tuple):
            return values | {"hours": [hours]}
        return values

    @model_validator(mode="after")
    def _check_start_differs_from_end(self) -> Self:
        if self.start is not None and self.start == self.end:
            raise ValueError("start and end are the same time")
        return self
