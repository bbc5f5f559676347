"""The impact study's tables, and the statistics over its runs. docs/strategies.md explains each column."""

import warnings
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pulsecheck_core.market_data.quotes import compute_impact_bps
from pulsecheck_core.market_data.tape import Floats
from pulsecheck_core.strategies.cost_analysis import COST_SUMMARY, COSTS, FILLS, summarise_costs
from pulsecheck_core.strategies.intervals import (
    compute_interval,
    excludes_zero,
    list_interval_columns,
    name_interval,
    summarise_values,
)
from pulsecheck_core.strategies.intervals import format_with_interval as format_with_interval
from pulsecheck_core.strategies.study import Study
from pulsecheck_core.validation.statistics.bootstrap import STUDY_LEVEL, compute_t_quantile
from pulsecheck_core.validation.tables import (
    FLAG,
    FLOAT,
    FLOATS,
    INT,
    TEXT,
    Row,
    Rows,
    Tables,
    compute_column_mean,
    create_table,
    group_rows,
)

_RESAMPLES = 1000
_EXPONENTS = np.linspace(0, 3, 301)
_QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}
_ASYMMETRY_LEVEL = 0.999  # High, because a false alarm discards the mirror exactly when the plain pairs are most wrong.
_MEANS = ("sqrt_law_bps", "spread")
IMPACTS = ("impact_end_bps", "impact_30min_bps", "impact_final_bps")


def _declare_floats(*names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names, FLOAT)


EXECUTIONS = (
    {"participation": FLOAT, "strategy": TEXT, "side": TEXT}
    | COSTS
    | _declare_floats("spread", "sqrt_law_bps", "impact_peak_bps", *IMPACTS, *(f"mirror_{name}" for name in IMPACTS))
    | {"in_sample": FLAG, "synthetic": FLAG, "failure": TEXT}
)
_RUN_KEYS = {"participation": FLOAT, "run": INT}
_FITS = {"runs": INT} | _declare_floats("scale_bps", *list_interval_columns("exponent", "rise_bps"))
_COLUMNS = {
    # One run's rows.
    "executions": _RUN_KEYS | EXECUTIONS,
    "fills": _RUN_KEYS | FILLS,
    "pairs": _RUN_KEYS
    | _declare_floats("first_s", "step_s")
    | dict.fromkeys(("mid", "baseline", "mirror", "position", "profit"), FLOATS),
    # A simulator's, over its runs.
    "impact_bands": _declare_floats("participation", "time_s", *_QUANTILES, "mean", "low", "high"),
    "impact_summary": {"participation": FLOAT, "strategy": TEXT, "side": TEXT}
    | COST_SUMMARY
    | _declare_floats("peak_of_mean_bps", *_MEANS, *list_interval_columns(*IMPACTS, "reversion"))
    | {"mirrored": FLAG, "settings": TEXT},
    "impact_fits": _FITS,
}
_RUN_TABLES = ("executions", "fills", "pairs")
SCHEMAS = {name: pa.schema({"simulator": TEXT} | columns | {"study": TEXT}) for name, columns in _COLUMNS.items()}


class ImpactStudy(dict[str, pa.Table]):
    """A study's tables by name. `pc.page` draws it."""

    def __repr__(self) -> str:
        return f"<ImpactStudy with the tables {', '.join(self)}>"


def create_run_tables(rows: Mapping[str, list[Row]], simulator: str, run: int, study: Study | None = None) -> Tables:
    """Return the `rows` from `Experiment.run` as tables."""
    constants = {"simulator": simulator, "run": run, "study": study and study.label}
    return {name: create_table(SCHEMAS[name], pieces, **constants) for name, pieces in rows.items()}


def summarise_runs(runs: Iterable[Tables], simulator: str, study: Study | None = None) -> Tables:
    """Return all the tables of one simulator, from those of its runs. Failed pairs are only counted."""
    runs = list(runs)
    tables = {name: concatenate_tables(name, runs) for name in _RUN_TABLES}
    rows: Rows = {"impact_bands": [], "impact_summary": []}
    end_impacts = {}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # An undefined statistic is NaN.
        for arm, executions in group_rows(tables["executions"].to_pylist(), "participation").items():
            impacts, is_mirrored = _estimate_impacts(executions)
            rows["impact_bands"] += (band := _compute_bands(tables["pairs"], arm, is_mirrored))
            rows["impact_summary"].append(_summarise_arm(executions, impacts, band) | {"mirrored": is_mirrored})
            if arm:
                end_impacts[arm] = impacts[:, 0]
        rows["impact_fits"] = [_fit_arms(end_impacts)]
    constants = {"simulator": simulator, "study": study and study.label, "settings": study and study.settings_json}
    return tables | {name: create_table(SCHEMAS[name], pieces, **constants) for name, pieces in rows.items()}


def concatenate_tables(name: str, parts: Iterable[Tables]) -> pa.Table:
    """Concatenate the table `name` of all the `parts` that have it."""
    pieces = (part[name].cast(SCHEMAS[name]) for part in parts if name in part)
    return pa.concat_tables([SCHEMAS[name].empty_table(), *pieces]).combine_chunks()


def read_paths(pairs: pa.Table, name: str) -> Floats:
    """Return the list column `name` of `pairs`, indexed [pair, point], with NaN for a null list."""
    paths = np.full((len(pairs), len(pairs["mid"][0])), np.nan)
    paths[pairs[name].is_valid().to_numpy()] = pc.list_flatten(pairs[name]).to_numpy().reshape(-1, paths.shape[1])
    return paths


def fit_power_law(participations: Floats, impacts: Floats) -> tuple[Floats, Floats]:
    """Return the least-squares scale and exponent of impact = scale × participation^exponent, for each row of impacts.

    It is fitted to the impacts themselves: the smallest is often lost in noise, and may have no logarithm.
    """
    shapes = participations ** _EXPONENTS[:, None]
    norms = np.linalg.norm(shapes, axis=1)
    overlaps = impacts @ (shapes.T / norms)
    best = np.abs(overlaps).argmax(axis=1)
    return overlaps[np.arange(len(best)), best] / norms[best], _EXPONENTS[best]


def _estimate_impacts(executions: list[Row]) -> tuple[Floats, bool]:
    """Return each pair's estimate of IMPACTS, and whether it is mirrored.

    Half the difference between a pair and its mirror has a quarter of the variance, if the forks have drifted apart. It
    is biased if buying and selling differ, so it is not used where they clearly do, or where it gains nothing.
    """
    plain, mirror = (
        np.array([[row[prefix + name] for name in IMPACTS] for row in executions], np.float64)
        for prefix in ("", "mirror_")
    )
    mirrored, asymmetries = _combine_with_mirror(plain, mirror), (plain + mirror)[:, 0]
    is_mirrored = bool(np.nanvar(mirrored[:, 0]) < np.nanvar(plain[:, 0]) - 1e-12) and not excludes_zero(
        asymmetries[~np.isnan(asymmetries)], _ASYMMETRY_LEVEL
    )
    return mirrored if is_mirrored else plain, is_mirrored


def _combine_with_mirror(plain: Floats, mirror: Floats) -> Floats:
    return np.where(np.isnan(mirror), plain, (plain - mirror) / 2)


def _compute_bands(pairs: pa.Table, arm: float | None, is_mirrored: bool) -> list[Row]:
    pairs = pairs if arm is None else pairs.filter(pc.field("participation") == arm)
    if len(pairs) == 0:
        return []
    baseline = read_paths(pairs, "baseline")
    paths = estimates = compute_impact_bps(read_paths(pairs, "mid"), baseline)
    if is_mirrored:
        estimates = _combine_with_mirror(paths, compute_impact_bps(read_paths(pairs, "mirror"), baseline))
    times = pairs["first_s"][0].as_py() + pairs["step_s"][0].as_py() * np.arange(paths.shape[1])
    columns = np.vstack((times, np.quantile(paths, list(_QUANTILES.values()), axis=0), *compute_interval(estimates)))
    names = ("time_s", *_QUANTILES, "mean", "low", "high")
    return [dict(zip(names, point, strict=True), participation=arm) for point in columns.T.tolist()]


def _summarise_arm(executions: list[Row], impacts: Floats, band: list[Row]) -> Row:
    row = {name: executions[0][name] for name in ("participation", "strategy", "side")} | summarise_costs(executions)
    row |= {name: compute_column_mean(executions, name) for name in _MEANS}
    row["peak_of_mean_bps"] = max((point["mean"] for point in band), key=abs, default=None)
    for name, values in zip(IMPACTS, impacts.T, strict=True):
        row |= summarise_values(name, values)
    return row | _estimate_reversion(impacts[~np.isnan(impacts[:, 0]), :2])


def _estimate_reversion(impacts: Floats) -> Row:
    """It is null unless the impact at the end is clear of zero, and the interval rules out none or all of it."""
    if excludes_zero(impacts[:, 0]):
        end, later = _resample_means(impacts).T
        row = _compute_percentile_interval("reversion", 1 - later / end)
        if row["reversion_low"] > 0 or row["reversion_high"] < 1:
            return row
    return dict.fromkeys(list_interval_columns("reversion"))


def _fit_arms(arms: dict[float, Floats]) -> Row:
    """Fit the impacts at the end, over the runs in which no pair failed.

    The exponent is null unless the largest impact is clear of zero, and its interval is inside the range searched.
    """
    row = dict.fromkeys(_FITS)
    if len(arms) < 2:
        return row
    impacts = np.array(list(arms.values())).T
    impacts = impacts[~np.isnan(impacts).any(axis=1)]
    row |= {"runs": len(impacts)} | summarise_values("rise_bps", impacts[:, -1] - impacts[:, 0])
    if excludes_zero(impacts[:, -1]):
        scales, exponents = fit_power_law(np.array(list(arms)), _resample_means(impacts))
        fit = _compute_percentile_interval("exponent", exponents)
        if _EXPONENTS[0] < fit["exponent_low"] and fit["exponent_high"] < _EXPONENTS[-1]:
            row |= {"scale_bps": scales[0]} | fit
    return row


def _resample_means(values: Floats) -> Floats:
    """Row 0 is the mean of the runs themselves. Runs are resampled whole, since their pairs share a baseline.

    The resampled means are widened to Student's t interval: with few runs, plain percentiles cover too seldom.
    """
    count, mean = len(values), values.mean(axis=0)
    weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    scale = compute_t_quantile(count - 1, STUDY_LEVEL) / compute_t_quantile(np.inf, STUDY_LEVEL)
    return np.vstack((mean, mean + scale * np.sqrt(count / (count - 1)) * (weights @ (values - mean)) / count))


def _compute_percentile_interval(name: str, values: Floats) -> Row:
    return name_interval(name, values[0], *np.quantile(values[1:], [(1 - STUDY_LEVEL) / 2, (1 + STUDY_LEVEL) / 2]))
