"""Fits a symbol's slow process to its training segments, and estimates the path that the process took in each."""

import math
from typing import NamedTuple

import numpy as np

from pulsecheck_core.exchange.book import Records
from pulsecheck_core.market_data.clock import MINUTE, SECOND
from pulsecheck_core.market_data.tape import Floats, Ints, Kind, Tape
from pulsecheck_core.simulators.cgan.agent.gains import create_gains
from pulsecheck_core.simulators.cgan.agent.impact import calibrate_impact
from pulsecheck_core.simulators.cgan.agent.slow_state import (
    LEVEL_VARIABLES,
    PROFILE_POINTS,
    SHORT_WAIT,
    SLOW_PROCESS,
    STEPS_PER_HORIZON,
    TREND_RATE,
    Error,
    Level,
)
from pulsecheck_core.simulators.cgan.agent.symbol_stats import get_last_visible_level
from pulsecheck_core.simulators.cgan.training_data import SymbolData

_SEASON_MINUTES = np.array([1.0, 8.0, 60.0])
_RATIO_LEVELS = slice(Level.SPREAD)
"""The levels that are logs of a ratio of sums. The others are means of logs."""
_HORIZON_EVENTS, _HORIZON_RANGE = 200, (20 * SECOND, 2 * MINUTE)
_BANDWIDTH_EVENTS, _MAX_BANDWIDTH = 1000, 5 * MINUTE
_PRIOR_TRADES = 10
_GAP_TOLERANCE = 0.02  # In log2 of the width: less than one empty tick among ten levels.
_VARIANCE_HORIZONS = 4
_OUTLIER_SCALE, _MAX_SIZE_RESIDUAL = 1.5, 2.96
"""In median absolute deviations. One huge resting order would otherwise raise and spread the sizes of all runs."""
_CORRELATION_RANGE = (0.3, 0.6)


class Sums(NamedTuple):
    """A segment's totals in each step. `totals` and `weights` are indexed [step, level]; their ratio is the level."""

    times: Ints
    totals: Floats
    weights: Floats
    mids: Floats
    """As `compute_weighted_mid` gives them, at the start of each step."""


class SlowFit(NamedTuple):
    """A fitted SLOW_PROCESS record, and the constants with which a path is estimated."""

    process: Records
    bandwidth: int
    """The deviation of the smoothing kernel, in nanoseconds."""
    prior_volume: float
    """The volume that shrinks a path towards the profile where trades are few."""

    def estimate_path(self, segment: Tape, rng: np.random.Generator) -> Floats:
        """Return, for each step of `segment`, the levels and then the reference price in ticks.

        The mid follows the reference price at a rate of one horizon, and both are martingales. Given the mids, the
        reference price is then their exponentially weighted future mean, plus independent noise.
        """
        from scipy.signal import lfilter

        sums = _sum_steps(segment, int(self.process["step"][0]))
        levels = _interpolate_profile(self.process[0], sums.times) + self.smooth_residuals(sums)
        decay = 1 - 1 / STEPS_PER_HORIZON
        future = lfilter([1 - decay], [1, -decay], sums.mids[::-1] - sums.mids[-1])[::-1] + sums.mids[-1]
        deviations = np.sqrt(np.exp2(levels[:, Level.VARIANCE]) * self.process["step"][0] / SECOND)
        noise = lfilter([1], [1, -decay], deviations * rng.standard_normal(len(levels)))
        return np.column_stack([levels, future + noise])

    def smooth_residuals(self, sums: Sums) -> Floats:
        """Return the smoothed differences between the levels in `sums` and the profile, indexed [step, level]."""
        from scipy.signal import fftconvolve

        deviation = self.bandwidth / self.process["step"][0]
        kernel = np.exp(-0.5 * (np.arange(-int(3 * deviation), int(3 * deviation) + 1) / deviation) ** 2)[:, None]
        profile = _interpolate_profile(self.process[0], sums.times)
        profile[:, _RATIO_LEVELS] = np.exp2(profile[:, _RATIO_LEVELS])
        observed, expected, weights = (
            fftconvolve(values, kernel, "same", axes=0)
            for values in (sums.totals, profile * sums.weights, sums.weights)
        )
        residuals: Floats = (observed - expected) / (weights + 1)
        priors = 0.05 * np.abs(expected[:, _RATIO_LEVELS]).mean(axis=0) + [1, self.prior_volume, 1e-3]
        residuals[:, _RATIO_LEVELS] = np.log2(
            (observed[:, _RATIO_LEVELS] + priors) / (expected[:, _RATIO_LEVELS] + priors)
        )
        return residuals


def fit_slow_process(symbol: SymbolData) -> SlowFit:
    """Return the slow process of `symbol`: a smooth profile by time of day, and autoregressive residuals."""
    open_time, close_time = symbol.session
    duration = min(close_time - open_time, sum(int(s.time[-1] - s.time[0]) + SECOND for s in symbol.segments))
    horizon = min(np.clip(_HORIZON_EVENTS / symbol.event_rate, *_HORIZON_RANGE), duration / 10)
    bandwidth = max(min(duration / 30, _MAX_BANDWIDTH), _BANDWIDTH_EVENTS / symbol.event_rate, horizon)
    records = np.zeros(1, SLOW_PROCESS)
    process = records[0]
    process["step"], process["profile_start"], process["profile_end"] = horizon / STEPS_PER_HORIZON, *symbol.session
    all_sums = [_sum_steps(segment, int(process["step"])) for segment in symbol.segments]
    sums = Sums(*map(np.concatenate, zip(*all_sums, strict=True)))
    volumes = sums.totals[:, Level.VOLUME]
    typical_volume = max(1.0, (volumes**2).sum() / max(volumes.sum(), 1))
    process["profile"] = _fit_profile(sums, symbol.session, volumes.sum() / typical_volume)
    fit = SlowFit(records, int(min(bandwidth, duration)), _PRIOR_TRADES * typical_volume)
    residuals = [fit.smooth_residuals(own) for own in all_sums]
    _fit_error_ranges(process, symbol.segments, all_sums, residuals)
    process["mean_levels"] = _interpolate_profile(process, sums.times).mean(axis=0)
    _fit_autoregression(process, residuals, int(2 * fit.bandwidth / process["step"]))
    loop_events = 1.5 * fit.bandwidth * symbol.event_rate
    loop_volume = loop_events * volumes.sum() / sums.totals[:, Level.RATE].sum()
    process["event_gain"], process["volume_gain"] = 1 / loop_events, 1 / (loop_volume + 2 * fit.prior_volume)
    widths = np.concatenate([_compute_book_levels(segment)[1] for segment in symbol.segments])
    if is_contiguous := bool(np.quantile(widths, 0.9) < np.log2(symbol.segments[0].depth) + _GAP_TOLERANCE):
        process["error_ranges"][Error.WIDTH, 1] = _GAP_TOLERANCE
    process["gains"] = create_gains(process["mean_levels"][Level.SPREAD], is_contiguous=is_contiguous)
    process["clock_gain"] = 1
    calibrate_impact(process, [own.mids for own in all_sums], volumes.sum())
    return fit


def _sum_steps(segment: Tape, step: int) -> Sums:
    assert segment.events is not None
    events, is_quoted, tick = segment.events, segment.compute_quoted_mask(), segment.instrument.tick
    time = np.maximum.accumulate(segment.time)
    indices = time // step - time[0] // step
    times = (time[0] // step + np.arange(indices[-1] + 1)) * step
    rows = np.flatnonzero(is_quoted)
    rows = rows[np.maximum(np.searchsorted(time[rows], times) - 1, 0)]
    bid_sizes, ask_sizes = segment.sizes[:, 0, rows].astype(np.float64)
    mids = segment.prices[:, 0, rows].mean(axis=0) / tick + (bid_sizes - ask_sizes) / (bid_sizes + ask_sizes) / 2
    totals, weights = np.zeros((2, len(times), LEVEL_VARIABLES))
    totals[:, Level.RATE] = weights[:, Level.VOLUME] = np.bincount(indices)
    totals[:, Level.VOLUME] = np.bincount(indices, events.size * np.isin(events.kind, (Kind.EXECUTE, Kind.HIDDEN)))
    weights[:, Level.RATE] = weights[:, Level.VARIANCE] = step / SECOND
    reach = np.arange(len(times)) + _VARIANCE_HORIZONS * STEPS_PER_HORIZON // 2 * np.array([[-1], [1]])
    # The first quotes of a day can be far apart, and their mid is no price.
    starts, ends = np.clip(reach, min(STEPS_PER_HORIZON, len(times) // 10), len(times) - 1)
    totals[:, Level.VARIANCE] = (mids[ends] - mids[starts]) ** 2 / np.maximum(ends - starts, 1)
    for level, values in enumerate(_compute_book_levels(segment), Level.SPREAD):
        totals[:, level], weights[:, level] = np.bincount(indices, values * is_quoted), np.bincount(indices, is_quoted)
    return Sums(times, totals, weights, mids)


def _compute_book_levels(segment: Tape) -> Floats:
    """Return each row's values of the levels from SPREAD on, indexed [level, row]. They hold for two-sided rows."""
    best, tick = segment.prices[:, 0].astype(np.float64), segment.instrument.tick
    spans = np.abs(get_last_visible_level(segment)[0] - best) / tick + 1 + (segment.sizes == 0).sum(axis=1)
    widths = np.log2(spans).mean(axis=0)
    spreads, sizes = np.maximum((best[1] - best[0]) / tick, 1), np.maximum(segment.sizes.sum(axis=1), 1)
    return np.array([np.log2(spreads), widths, *np.log2(sizes)])


def _compute_basis(times: Floats | Ints, session: tuple[int, int]) -> Floats:
    """Return a constant and six curves that decay from the open or the close: too few to hold one day's own path."""
    minutes = np.maximum(np.array([times - session[0], session[1] - times]).T / MINUTE, 0)
    curves = 1 / (1 + minutes[:, :, None] / _SEASON_MINUTES)
    return np.column_stack([np.ones(len(times)), curves.reshape(len(times), -1)])


def _fit_profile(sums: Sums, session: tuple[int, int], trade_count: float) -> Floats:
    """Return the regression of each level on the basis, within its range over the steps of `sums`."""
    basis = _compute_basis(sums.times, session)
    penalties = [max(2e-4, (level == Level.VOLUME) / (1 + trade_count)) for level in Level]
    coefficients = np.transpose([_regress_level(sums, level, basis, penalties[level]) for level in Level])
    profile = _compute_basis(np.linspace(*session, PROFILE_POINTS), session) @ coefficients
    fitted = basis @ coefficients
    return np.asarray(np.clip(profile, fitted.min(axis=0), fitted.max(axis=0)))


def _regress_level(sums: Sums, level: Level, basis: Floats, penalty: float) -> Floats:
    """Return the coefficients of a ridge regression: Poisson for a ratio, Cauchy for a size, or else linear."""
    totals, weights = sums.totals[:, level], sums.weights[:, level]
    is_ratio, mean = level < Level.SPREAD, totals.sum() / max(weights.sum(), 1e-9)
    ridge, factors = np.diag([1e-9, *[penalty] * (basis.shape[1] - 1)]), np.ones(len(totals))
    solution = np.eye(basis.shape[1])[0] * (math.log(max(mean, 1e-9)) if is_ratio else mean)
    for _ in range(30 if mean else 0):
        expected = weights * (np.exp(basis @ solution) if is_ratio else basis @ solution)
        curvature = factors * (expected if is_ratio else weights)
        hessian = basis.T * curvature @ basis / curvature.sum() + ridge
        change = np.linalg.solve(hessian, basis.T * factors @ (totals - expected) / curvature.sum() - ridge @ solution)
        solution += change / max(1, is_ratio * np.abs(basis @ change).max())
        if level >= Level.BID_SIZE:
            distances = np.abs(totals / np.maximum(weights, 1) - basis @ solution)
            factors = 1 / (1 + (distances / (_OUTLIER_SCALE * np.median(distances[weights > 0]) + 1e-9)) ** 2)
    return np.asarray(solution / (math.log(2) if is_ratio else 1))


def _interpolate_profile(process: Records, times: Ints) -> Floats:
    points = np.linspace(process["profile_start"], process["profile_end"], PROFILE_POINTS)
    return np.column_stack([np.interp(times + process["step"] / 2, points, own) for own in process["profile"].T])


def _fit_error_ranges(process: Records, segments: list[Tape], all_sums: list[Sums], residuals: list[Floats]) -> None:
    errors, max_burst = [], 1
    for segment, sums, own in zip(segments, all_sums, residuals, strict=True):
        levels = (_interpolate_profile(process, sums.times) + own)[:, Level.SPREAD :]
        indices = np.searchsorted(sums.times, segment.time, "right") - 1
        touches = np.log2(np.maximum(segment.sizes[:, 0], 1)) - levels[indices, -2:].T
        rows = np.vstack([_compute_book_levels(segment) - levels[indices].T, touches])
        errors.append(rows[:, segment.compute_quoted_mask()])
        starts = np.flatnonzero(np.diff(segment.time, prepend=0) > SHORT_WAIT)
        max_burst = max(max_burst, np.diff(starts, prepend=0, append=len(segment)).max())
    spreads, widths, *sizes = np.concatenate(errors, axis=1)
    ranges = np.array([np.quantile(values, [0.001, 0.999]) for values in (sizes[:2], widths, spreads, sizes[2:])])
    ranges[[Error.WIDTH, Error.TOUCH], 0] = -64  # A narrow book and a small touch are the network's to leave.
    process["usual_touch"] = np.log2(np.exp2(np.minimum(sizes[2:], 0)).mean())
    process["error_ranges"], process["max_burst"] = ranges + np.array([-0.1, 0.1]), max_burst


def _fit_autoregression(process: Records, residuals: list[Floats], lag: int) -> None:
    """Set the residuals' process from their covariance, and from their autocorrelation at `lag` steps."""
    medians = np.median(np.concatenate(residuals), axis=0)
    limits = _MAX_SIZE_RESIDUAL * np.median(np.abs(np.concatenate(residuals) - medians), axis=0)
    limits[: Level.BID_SIZE] = np.inf
    residuals = [np.clip(own, medians - limits, medians + limits) for own in residuals]
    mean = np.concatenate(residuals).mean(axis=0)
    # A segment that is long enough has a level of its own, which is no variation within a day.
    residuals = [own - (own.mean(axis=0) if len(own) > 4 * lag else mean) for own in residuals]
    covariance = np.cov(np.concatenate(residuals).T, bias=True)
    variances = covariance.diagonal() + 1e-12
    products = np.concatenate([own[lag:] * own[:-lag] for own in residuals])
    correlations = products.sum(axis=0) / max(len(products), 1) / variances
    persistence = np.clip(correlations, *_CORRELATION_RANGE) ** (STEPS_PER_HORIZON / lag)
    values, vectors = np.linalg.eigh(covariance / np.sqrt(np.outer(variances, variances)))
    root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
    process["persistence"] = persistence
    process["innovations"] = root * np.sqrt((1 + TREND_RATE) * variances * (1 - persistence**2))[:, None]
    # A ratio's mean, and not that of its log, must be history's. The volume's is weighted by the rate.
    mean[_RATIO_LEVELS] = -math.log(2) / 2 * variances[_RATIO_LEVELS]
    mean[Level.VOLUME] -= math.log(2) * covariance[Level.RATE, Level.VOLUME]
    process["residual_means"] = mean
