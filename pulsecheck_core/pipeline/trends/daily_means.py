"""Each metric's mean by date, for the simulators and for history, on the scale on which changes are tested."""

import datetime as dt
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pulsecheck_core.lake.history_names import IS_HISTORY_SQL
from pulsecheck_core.lake.reading import Lake
from pulsecheck_core.lake.sql import Tables, run_query
from pulsecheck_core.market_data.tape import Floats

SOURCE_TABLES = ("summary", "extra_summary", "vitals")

# The means of order flow imbalance and of returns are noise around zero, so they have no relative change.
_MEANS = f"""
select symbol, simulator, metric, mean, history_mean from (
    from summary union all by name from extra_summary union all by name
    select symbol, simulator, sign as metric, avg(value order by run) as mean, min(value / ratio) as history_mean
    from vitals where ratio > 0 and not {IS_HISTORY_SQL} group by all
) where isfinite(mean) and isfinite(history_mean)
    and metric not in ('ofi', 'ofi_up', 'ofi_stay', 'ofi_down', 'one_minute_return')
"""

SeriesKey = tuple[str, str]
"""A symbol and a simulator."""


class DateMeans(NamedTuple):
    """One date's means."""

    subjects: list[SeriesKey]
    metrics: list[str]
    values: Floats
    """Indexed [subject, metric, 0 for the simulator or 1 for history]. NaN where there is no value."""


class Series(NamedTuple):
    """A subject's means on its dates, indexed [date, metric]."""

    subject: SeriesKey
    dates: list[dt.date]
    metrics: list[str]
    simulated: Floats
    historical: Floats


def read_date_means(lake: Lake, date: dt.date) -> DateMeans:
    """Return the means that `lake` has for `date`."""
    return tabulate_means({name: lake.dataset(name, [date]) for name in SOURCE_TABLES})


def tabulate_means(tables: Tables) -> DateMeans:
    """Return the means in one date's SOURCE_TABLES."""
    table = run_query(_MEANS, tables).combine_chunks()
    symbol, simulator, metric = (table[name].combine_chunks().dictionary_encode() for name in table.column_names[:3])
    symbols, simulators, metrics = (column.dictionary.to_pylist() for column in (symbol, simulator, metric))
    codes, subject_indices = np.unique(
        symbol.indices.to_numpy().astype(np.int64) * len(simulators) + simulator.indices.to_numpy(), return_inverse=True
    )
    values = np.full((len(codes), len(metrics), 2), np.nan)
    values[subject_indices, metric.indices.to_numpy()] = np.column_stack([table["mean"], table["history_mean"]])
    for index, name in enumerate(metrics):
        if not _is_additive(name):
            values[:, index] = np.log(np.where(values[:, index] > 0, values[:, index], np.nan))
    subjects = [(symbols[code // len(simulators)], simulators[code % len(simulators)]) for code in codes.tolist()]
    return DateMeans(subjects, metrics, values)


def iterate_series(dates: Sequence[dt.date], means: Sequence[DateMeans]) -> Iterator[Series]:
    """Yield the series of each subject of the last date, with the metrics that have a value on all its dates."""
    subjects, metrics = sorted(means[-1].subjects), sorted(means[-1].metrics)
    subject_indices = {subject: index for index, subject in enumerate(subjects)}
    # The extra index collects the subjects and metrics that the last date lacks.
    values = np.full((len(subjects) + 1, len(dates), len(metrics) + 1, 2), np.nan)
    for date_index, one in enumerate(means):
        rows = np.array([subject_indices.get(subject, -1) for subject in one.subjects], np.intp)
        columns = np.array([metrics.index(name) if name in metrics else -1 for name in one.metrics], np.intp)
        values[rows[:, None], date_index, columns] = one.values
    for subject, own in zip(subjects, values[:-1, :, :-1], strict=True):
        has_value = ~np.isnan(own).any(axis=2)
        counts = has_value.sum(axis=1)
        # A date that lacks most metrics, as after a failure, is left out so that it does not remove those metrics.
        date_indices = np.flatnonzero(2 * counts >= np.median(counts[counts > 0])) if counts.any() else counts[:0]
        metric_indices = np.flatnonzero(has_value[date_indices].all(axis=0))
        if len(metric_indices) and len(dates) - 1 in date_indices:
            kept = own[date_indices][:, metric_indices]
            own_dates, own_metrics = [dates[i] for i in date_indices.tolist()], [metrics[i] for i in metric_indices]
            yield Series(subject, own_dates, own_metrics, kept[..., 0], kept[..., 1])


def restore_unit(metric: str, value: float) -> float:
    """Return `value`, which is on the scale of the tests, in the unit of `metric`."""
    return value if _is_additive(metric) else math.exp(value)


def _is_additive(metric: str) -> bool:
    return metric.startswith("log_") or metric == "orderbook_imbalance"
