"""Means over runs, with their 95% intervals. A column `X` has its bounds in `X_low` and `X_high`."""

import numpy as np

from pulsecheck_core.market_data.tape import Floats
from pulsecheck_core.validation.statistics.bootstrap import STUDY_LEVEL, compute_t_quantile
from pulsecheck_core.validation.tables import Row

UNDETERMINED = "undetermined"


def list_interval_columns(*names: str) -> list[str]:
    """Return each of `names`, followed by the names of its bounds."""
    return [name + suffix for name in names for suffix in ("", "_low", "_high")]


def compute_interval(values: Floats, level: float = STUDY_LEVEL) -> tuple[Floats, Floats, Floats]:
    """Return the mean over the first axis, and its Student's t interval. Each is NaN if there are too few values."""
    count = len(values)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = values.sum(axis=0) / count
        standard_error = np.sqrt(((values - mean) ** 2).sum(axis=0) / (count - 1) / count)
    half_width = compute_t_quantile(count - 1, level) * standard_error
    return mean, mean - half_width, mean + half_width


def excludes_zero(values: Floats, level: float = STUDY_LEVEL) -> bool:
    """Return whether the interval of the mean of `values` excludes zero."""
    _, low, high = compute_interval(values, level)
    return bool(low > 0 or high < 0)


def summarise_values(name: str, values: Floats) -> Row:
    """Return the columns of the mean of those of `values` that are not NaN."""
    return name_interval(name, *compute_interval(values[~np.isnan(values)]))


def name_interval(name: str, *values: Floats) -> Row:
    """Return `values`, an estimate and its two bounds, as the columns of `name`."""
    return dict(zip(list_interval_columns(name), map(float, values), strict=True))


def get_interval_sign(row: Row, name: str) -> int:
    """Return 1 if the interval of the column `name` is above zero, −1 if it is below, and otherwise 0."""
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return 0 if low is None else (low > 0) - (high < 0)


def format_with_interval(row: Row, name: str, digits: int = 1, unit: str = "", factor: int = 1) -> str | None:
    """Format `factor` times the column `name` of `row`, then `unit` and its interval. Return None if it is null."""
    value, low, high = (
        None if row[key] is None else f"{factor * row[key]:z,.{digits}f}" for key in list_interval_columns(name)
    )
    if factor < 0:
        low, high = high, low
    return value and value + unit + ("" if low == high else f" ({low} to {high})")
