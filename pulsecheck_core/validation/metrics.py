"""The Metric class, and the decorator that creates built-in and user-defined metrics."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from threading import RLock
from types import ModuleType
from typing import Any, overload

import numpy as np

from pulsecheck_core.errors import InputError
from pulsecheck_core.validation.statistics.value_counts import Samples
from pulsecheck_core.validation.view import TapeView, UnavailableError


class Group(StrEnum):
    """Where a metric is shown. The first three hold the 21 metrics, over which means are taken."""

    BOOK_SHAPE = "book shape"
    ORDER_FLOW = "order flow"
    ORDER_BEHAVIOUR = "order behaviour"
    OWN = "own"
    VITAL = "vital signs"
    CONDITIONAL = "conditional"

    @property
    def extra(self) -> bool:
        """Whether its metrics go in the `extra_` tables."""
        return self in (Group.VITAL, Group.CONDITIONAL)


_RESERVED_NAMES = ("mean", "previous", "impact_gap", "volatility", "event_rate", "traded_volume")
"""Other values of the columns that hold metrics' names."""

Function = Callable[[TapeView], Any]
_USER_METRIC_LOCK = RLock()
"""Held while a user's function runs, since it need not be thread-safe."""


@dataclass(frozen=True)
class Metric:
    """A named function from a tape to the samples of a distribution."""

    name: str
    function: Function
    group: Group = Group.OWN
    discrete: bool = False
    definition: str = ""
    version: int = 1
    """Of a built-in metric. Increment it when its samples change, so that a lake computes its scores again."""

    def __call__(self, view: TapeView) -> Any:
        return self.function(view)

    def samples(self, view: TapeView) -> Samples:
        """Return the samples of `view`. Raise UnavailableError if it lacks needed data or a user's function fails."""
        if self.group != Group.OWN:
            result = self.function(view)
            return Samples(*result) if isinstance(result, tuple) else Samples(None, result)
        try:
            with _USER_METRIC_LOCK, np.errstate(all="ignore"):
                return _validate_samples(self.function(view), len(view))
        except UnavailableError:
            raise
        except Exception as error:
            raise UnavailableError(f"{type(error).__name__}: {error}") from error


@overload
def metric(function: Function, /) -> Metric: ...
@overload
def metric(
    *, name: str | None = None, discrete: bool = False, group: Group = Group.OWN, version: int = 1
) -> Callable[[Function], Metric]: ...
def metric(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    discrete: bool = False,
    group: Group = Group.OWN,
    version: int = 1,
) -> Metric | Callable[[Function], Metric]:
    """Create a metric from a function. Use it as `@pc.metric` or `@pc.metric(discrete=True)`.

    Args:
        function: Takes a TapeView. Returns one value per row, with NaN for no sample; or `(rows, values)`, where
            `rows` is a mask or row indices. Its docstring is the definition shown in reports.
        name: The metric's name in tables and reports. By default, the function's name.
        discrete: Whether L1 uses one bin per value, in place of Freedman-Diaconis bins.
        group: For built-in metrics: the section of the report.
        version: For built-in metrics: incremented when the samples change.

    Returns:
        A Metric for `pc.score(..., metrics=...)`; or, without `function`, a decorator that returns one.
    """

    def decorate(function: Function) -> Metric:
        definition = " ".join((inspect.getdoc(function) or "").split())
        return Metric(name or function.__name__, function, group, discrete, definition, version)

    return decorate if function is None else decorate(function)


def find_metrics(module: ModuleType) -> tuple[Metric, ...]:
    """Return the metrics that a user's `module` defines or imports."""
    metrics = [value for value in vars(module).values() if isinstance(value, Metric) and value.group == Group.OWN]
    if not metrics:
        raise InputError(f"{module.__file__} defines no metric. Decorate a function with @pc.metric.")
    return tuple(dict.fromkeys(metrics))


def check_metric_names(metrics: Iterable[Metric], reserved: Iterable[str]) -> None:
    """Raise InputError unless each of `metrics` is a Metric with a unique name that is not in `reserved`."""
    names = {*reserved, *_RESERVED_NAMES}
    for new in metrics:
        if not isinstance(new, Metric):
            raise InputError(f"{new!r} is not a metric. Decorate the function with @pc.metric.")
        if new.name in names:
            raise InputError(f"There is already a metric named {new.name!r}. Give yours another name.")
        names.add(new.name)


def _validate_samples(result: Any, row_count: int) -> Samples:
    rows, values = result if isinstance(result, tuple) and len(result) == 2 else (None, result)
    values = np.array(values, np.float64)  # A copy, in case the function reuses its buffer.
    if rows is not None:
        rows = np.arange(row_count)[rows]
    if values.shape != (row_count if rows is None else len(rows),):
        raise ValueError(
            f"it returned values of shape {values.shape} for {row_count if rows is None else len(rows):,} rows; "
            "return one value per row, with NaN for no sample, or (rows, values)"
        )
    if rows is None:
        return Samples(None, values)
    order = np.argsort(rows, kind="stable")
    return Samples(rows[order], values[order])
