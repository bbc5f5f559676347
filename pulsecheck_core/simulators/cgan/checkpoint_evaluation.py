"""Scores a generator in closed loop against its training days, to select the best checkpoint."""

import datetime as dt
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pulsecheck_core.alignment.footings import compute_footing
from pulsecheck_core.alignment.options import AlignmentOptions
from pulsecheck_core.alignment.outlines import compute_outline
from pulsecheck_core.blas import limit_blas_threads
from pulsecheck_core.errors import RunError
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.market_data.clock import SECOND
from pulsecheck_core.market_data.tape import Events, Kind, Tape
from pulsecheck_core.parallel import map_in_threads
from pulsecheck_core.simulators.cgan.stored_names import Arrays
from pulsecheck_core.simulators.cgan.training_data import SymbolData
from pulsecheck_core.validation.scorer import Scorer
from pulsecheck_core.validation.tables import Row

SAMPLE_COUNT = 5000
FAILURE_SCORE = 10.0
"""The score of a generator whose run failed."""
_MAX_RUNS = 8
_RATIO_COLUMNS = ("volatility_ratio", "event_rate_ratio", "traded_volume_ratio")


class Evaluation(NamedTuple):
    """`score` is the mean L1, plus a tenth of the impact gap and of the absolute log of each of `_RATIO_COLUMNS`."""

    score: float
    l1: float | None
    failure: str | None
    samples: Arrays


class CheckpointEvaluator:
    """Simulates a symbol's last training day from its opening book, for about `row_count` events in total.

    Only the training segments are scored, so held-out data does not affect the selection.
    """

    def __init__(self, symbol: SymbolData, row_count: int) -> None:
        segments: list[Tape] = []
        for segment in symbol.last_day:
            if (remaining := row_count - sum(map(len, segments))) > 0 and not (
                segments and segment.time[0] <= segments[-1].time[-1]
            ):
                segments.append(segment.take(slice(0, remaining)))
        self.history = _concatenate_segments(segments)
        self.end = int(self.history.time[-1])
        self.row_count, self._run_rows = row_count, max(1, symbol.event_rate * (self.end - self.history.time[0]))
        self.hours = [
            (_to_time_of_day(segment.time[0]), _to_time_of_day(segment.time[-1] + 1000)) for segment in segments
        ]

    def run_markets(self, open_market: Callable[[int], Market], row_count: int, seed: int) -> list[Market]:
        """Return finished markets with about `row_count` rows in all, from `seed` on. Raise RunError if one fails."""
        run_count = int(np.clip(row_count / self._run_rows + 0.5, 1, _MAX_RUNS))
        markets = [open_market(seed + index) for index in range(run_count)]
        list(map_in_threads(lambda market: market.run(self.end), markets))
        return markets

    def evaluate(self, open_market: Callable[[int], Market]) -> Evaluation:
        """Score the markets that `open_market(seed)` returns."""
        try:
            runs = [market.build_tape() for market in self.run_markets(open_market, self.row_count, 0)]
        except RunError as error:
            return Evaluation(FAILURE_SCORE, None, str(error), sample_orders(self.history.take(slice(0))))
        samples = sample_orders(runs[0])
        if min(int(run.time.max(initial=self.history.time[0])) for run in runs) <= self.history.time[0]:
            return Evaluation(FAILURE_SCORE, None, "no events", samples)
        overview = self._score_runs(runs)
        if overview["l1_mean"] is None:
            return Evaluation(FAILURE_SCORE, None, "nothing to score", samples)
        log_ratio_sum = sum(
            abs(math.log(max(overview[name], 1e-3))) for name in _RATIO_COLUMNS if overview[name] is not None
        )
        penalty = log_ratio_sum + min(overview["pooled_impact_gap"] or 0, 1)
        return Evaluation(overview["l1_mean"] + 0.1 * penalty, overview["l1_mean"], None, samples)

    @limit_blas_threads()
    def _score_runs(self, runs: list[Tape]) -> Row:
        """Return the row of `overview` for `runs`."""
        options, history_outline = (
            AlignmentOptions.from_values(hours=self.hours, window="none"),
            compute_outline(self.history),
        )
        outlines = {f"run {n}": compute_outline(run, self.history, whole=options.whole) for n, run in enumerate(runs)}
        scorer = Scorer(compute_footing(history_outline, outlines, options), ("vitals", "impact"))
        reference = scorer.fit_reference(scorer.compute_profile(self.history, history_outline))
        profiles = map(scorer.compute_profile, runs, outlines.values())
        pieces = [scorer.compare_run(reference, profile, "generator", run) for run, profile in enumerate(profiles)]
        row: Row = scorer.aggregate_runs([scorer.describe_history(reference), *pieces]).overview.to_pylist()[0]
        return row


def sample_orders(tape: Tape) -> Arrays:
    """Return up to SAMPLE_COUNT adds, evenly spaced over `tape`, for plotting.

    `price` and `size` are in real units, `depth` is in ticks from the mid, `direction` is +1 for a buy and −1 for a
    sale, and `wait` is the seconds since the previous add.
    """
    assert tape.events is not None
    events, instrument = tape.events, tape.instrument
    adds = np.flatnonzero((events.kind == Kind.ADD) & tape.compute_quoted_mask())
    positions = np.unique(np.linspace(1, len(adds) - 1, SAMPLE_COUNT).astype(np.int64)) if len(adds) > 1 else adds[:0]
    rows = adds[positions]
    direction = 1 - 2 * events.side[rows]
    columns = {
        "price": events.price[rows] / 10**instrument.price_decimals,
        "depth": direction * (tape.prices[:, 0, rows].mean(axis=0) - events.price[rows]) / instrument.tick,
        "size": events.size[rows] / 10**instrument.size_decimals,
        "direction": direction,
        "wait": (tape.time[rows] - tape.time[adds[positions - 1]]) / SECOND,
    }
    return {name: values.astype(np.float32) for name, values in columns.items()}


def _concatenate_segments(segments: list[Tape]) -> Tape:
    columns = ("kind", "side", "order_id", "price", "size")
    return replace(
        segments[0],
        time=np.concatenate([segment.time for segment in segments]),
        events=Events(
            **{name: np.concatenate([getattr(segment.events, name) for segment in segments]) for name in columns}
        ),
        prices=np.concatenate([segment.prices for segment in segments], axis=2),
        sizes=np.concatenate([segment.sizes for segment in segments], axis=2),
    )


def _to_time_of_day(time: int) -> dt.time:
    return (dt.datetime(2000, 1, 2) + dt.timedelta(microseconds=int(time) // 1000)).time()
