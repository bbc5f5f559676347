"""The parts of a scorecard on small tapes whose answers can be worked out by hand."""

import weakref
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import pulsecheck_core as pc
from pulsecheck_core.market_data.tape import Kind, Side
from pulsecheck_core.parallel import limit_threads
from pulsecheck_core.storage.user_code import UserCode
from pulsecheck_core.validation.metrics import find_metrics
from pulsecheck_core.validation.registry import get_schemas
from tests.tapes import create_tape
from tests.validation.processes import market, propagator, sticky_book
from tests.validation.scorecard_helpers import column, index_rows
from tests.validation.trials import impact_coverage

pytestmark = pytest.mark.filterwarnings("error")
BID, ASK = Side.BID, Side.ASK
SMALL = create_tape(
    [
        (0, Kind.ADD, BID, 1, 100, 10, [(100, 10), (98, 5)], [(104, 30), (106, 5)]),
        (1, Kind.ADD, BID, 2, 102, 10, [(102, 10), (100, 10)], [(104, 30), (106, 5)]),
        (2, Kind.ADD, ASK, 3, 106, 5, [(102, 10), (100, 10)], [(104, 30), (106, 10)]),
        (3, Kind.EXECUTE, ASK, 8, 104, 30, [(102, 10), (100, 10)], [(106, 10), (108, 5)]),
        (3, Kind.EXECUTE, ASK, 9, 106, 5, [(102, 10), (100, 10)], [(106, 5), (108, 5)]),
        (5, Kind.CANCEL, BID, 2, 102, 4, [(102, 6), (100, 10)], [(106, 5), (108, 5)]),
        (9, Kind.DELETE, BID, 2, 102, 6, [(100, 10), (98, 5)], [(106, 5), (108, 5)]),
    ]
)


def test_metrics_match_manual_calculation():
    samples = {
        "spread": [4, 2, 2, 4, 4, 4, 6],
        "orderbook_imbalance": [-0.5, -0.5, -0.5, 0, 1 / 3, 1 / 11, 1 / 3],
        "ask_volume": [35, 35, 40, 15, 10, 10, 10],
        "log_inter_arrival_time": np.log([1000, 1000, 1000, 1e-9, 2000, 4000]),
        "vol_per_min": [60 * 35],
        "log_time_to_cancel": [np.log(4)],
        "limit_bid_order_depth": [2, 1],
        "limit_ask_order_depth": [3],
        "bid_cancellation_depth": [2, 1],
        "limit_ask_order_levels": [2],
        "bid_cancellation_levels": [1, 1],
        "order_size": [10, 10, 5],
    }
    found = index_rows(pc.score(SMALL, {}).metrics, "metric")
    for name, values in samples.items():
        row = found[name]
        assert [row["samples"], row["mean"], row["std"]] == pytest.approx(
            [len(values), np.mean(values), np.std(values)]
        )


def test_impact_matches_manual_calculation():
    # The mid goes 102, then 103 by an add, 104 by one market order, 104 by a cancel, and 103 by a delete.
    rows = [row for row in pc.score(SMALL, {}).impact.to_pylist() if row["count"]]
    assert {(row["event"], row["lag"]): row["response"] for row in rows} == {
        ("LO_1", 1): 1,
        ("LO_1", 2): 2,
        ("LO_1", 3): 2,
        ("MO_1", 1): 1,
        ("MO_1", 2): 1,
        ("MO_1", 3): 0,
        ("CA_0", 1): 0,
        ("CA_0", 2): 1,
        ("CA_1", 1): 1,
    }
    assert all(row["low"] is None for row in rows)


def test_impact_intervals_cover_a_known_response():
    coverage = impact_coverage(trials=150, events=10_000)
    assert coverage.mean() >= 0.98
    assert coverage.min() >= 0.97


def test_twice_the_response_is_a_gap_of_one_and_pooling_narrows_the_interval():
    history, truth = propagator(np.random.default_rng(0), 20_000)
    others = [propagator(np.random.default_rng(seed), 20_000)[0] for seed in range(1, 13)]
    double = replace(history, prices=history.prices * 2, events=replace(history.events, price=history.events.price * 2))
    card = pc.score(history, {"double": double, "alike": others}, parts=["impact"])
    assert index_rows(card.overview, "simulator")["double"]["impact_gap"] == pytest.approx(1)
    pooled, one = (
        index_rows(card.pooled_impact, "lag", simulator=name, event="MO_1")[199] for name in ("alike", "historical")
    )
    assert pooled["low"] < truth[-1] < pooled["high"]
    assert 2 < (one["high"] - one["low"]) / (pooled["high"] - pooled["low"]) < 5


def test_conditional_scores_detect_dependence_with_equal_marginals():
    time = np.arange(7200) + 1800
    wide = time % 2
    late = time >= 5400
    history = market(time, 100, 101 + wide + 2 * late, 10, 10 + 10 * wide)
    run = market(time, 100, 101 + wide + 2 * ~late, 10, 20 - 10 * wide)
    card = pc.score(history, {"run": run})
    assert [index_rows(card.distances, "metric")[name]["l1"] for name in ("spread", "ask_volume_touch")] == [0, 0]
    found = index_rows(card.extra_distances, "metric")
    assert found["ask_volume_touch_given_spread"]["l1"] == found["spread_given_hour"]["l1"] == pytest.approx(1)
    assert found["spread_given_hour"]["wasserstein"] == pytest.approx(2 / np.std([1, 2, 3, 4]))


def test_spread_given_volatility():
    time = np.arange(7200) + 0.5
    lively = time // 600 % 2 == 1
    mid = 1000 + 50 * lively * (time // 1 % 2)
    history, run = (market(time, mid - half, mid + half) for half in (1 + lively, 2 - lively))
    card = pc.score(history, {"run": run})
    assert index_rows(card.distances, "metric")["spread"]["l1"] == 0
    assert index_rows(card.extra_distances, "metric")["spread_given_volatility"]["l1"] == pytest.approx(1)


def test_drift_shows_when_a_run_goes_wrong():
    time = np.arange(23_400)
    card = pc.score(market(time, 100, 101), {"run": market(time, 100, 101 + (time >= 4500), 7)})
    found = column(card.drift, "from_s", "l1", metric="spread")
    assert found == {start: {0: 0, 1800: 0, 3600: 0.5}.get(start, 1) for start in range(0, 23_400, 1800)}


def test_histograms_hold_every_sample():
    time = np.arange(1000)
    card = pc.score(market(time, 100, 101 + time % 2), {"run": market(time, 100, 102 + 50 * (time % 4 == 0))})
    found = index_rows(card.histograms, "simulator", metric="spread")
    assert found["run"]["edges"] == [-0.5, 0.5, 1.5, 2.5, 3.5]
    assert (found["historical"]["shares"], found["run"]["shares"]) == ([0, 0.5, 0.5, 0], [0, 0, 0.75, 0.25])


def test_simulators_are_aggregated_and_compared_by_welch_interval():
    rng = np.random.default_rng(0)
    history = sticky_book(rng, count=2000)
    runs = {
        name: [sticky_book(rng, shift, 2000) for _ in range(n)]
        for name, shift, n in [("a", 0, 5), ("b", 1, 7), ("c", 1, 4)]
    }
    card = pc.score(history, runs, parts=())
    a, b = (list(column(card.distances, "run", "l1", simulator=name, metric="spread").values()) for name in "ab")
    row = index_rows(card.summary, "simulator", metric="spread")["a"]
    assert (row["runs"], row["l1_mean"], row["l1_std"]) == pytest.approx((5, np.mean(a), np.std(a, ddof=1)))
    found = index_rows(card.comparisons, "simulator", "other", metric="spread", distance="l1")
    welch = stats.ttest_ind(a, b, equal_var=False).confidence_interval(0.99)
    assert (found["a", "b"]["low"], found["a", "b"]["high"]) == pytest.approx(welch)
    assert [found[tuple(pair)]["verdict"] for pair in ("ab", "ba", "bc")] == ["better", "worse", "undetermined"]


def test_means_use_only_the_metrics_that_every_simulator_has():
    time = np.arange(200)
    trades = np.where(time % 2, Kind.EXECUTE, Kind.ADD)
    history = market(time, 100, 101 + time % 3, kind=trades, size=1 + time)
    like, tradeless = market(time, 100, 101 + time % 4, kind=trades), market(time, 100, 101 + time % 4)
    alone, both = (pc.score(history, runs) for runs in ({"like": like}, {"like": like, "tradeless": tradeless}))
    scores = column(alone.distances, "metric", "wasserstein")
    shared = [value for name, value in scores.items() if value is not None and name != "vol_per_min"]
    assert scores["vol_per_min"] > 0
    assert index_rows(both.overview, "simulator")["like"]["wasserstein_mean"] == pytest.approx(np.mean(shared))


def test_previous_day_is_a_second_baseline():
    time = np.arange(600)
    history, before = market(time, 100, 101), market(time, 100, 101 + (time % 4 == 0))
    assert (
        index_rows(pc.score(history, {"run": history}, previous=before).summary, "metric")["spread"]["l1_previous"]
        == 0.25
    )
    card = pc.score(history, {"run": history}, previous=replace(before, events=None))
    assert "coarser" in index_rows(card.skipped, "part")["previous"]["reason"]


USER_METRICS_SOURCE = '''
import pulsecheck_core as pc

@pc.metric(discrete=True)
def traded_size(view):
    """The size of a visible execution."""
    rows = view.kind == pc.Kind.EXECUTE
    return rows, view.size[rows]

@pc.metric
def faulty(view):
    return 1 / 0
'''


def load_metrics(source, directory):
    path = directory / "own.py"
    path.write_text(source)
    return find_metrics(UserCode.read(path).load())


def test_user_metrics_are_excluded_from_mean_and_skipped_on_error(tmp_path):
    run = replace(SMALL, events=replace(SMALL.events, size=np.minimum(SMALL.events.size, 10)))
    card = pc.score(SMALL, {"run": run}, metrics=load_metrics(USER_METRICS_SOURCE, tmp_path))
    found = index_rows(card.summary, "metric")
    assert (found["traded_size"]["l1_mean"], found["traded_size"]["group"]) == (0.5, "own")
    assert found["faulty"]["reason"] == "ZeroDivisionError: division by zero"
    assert index_rows(card.metrics, "metric")["traded_size"]["definition"] == "The size of a visible execution."
    assert "traded_size" in index_rows(card.histograms, "metric")
    assert card.overview["l1_mean"] == pc.score(SMALL, {"run": run}).overview["l1_mean"]


def test_invalid_metrics_report_the_cause(tmp_path):
    with pytest.raises(pc.InputError, match=r'(?s)own\.py", line 2.*NameError'):
        load_metrics("\nnope", tmp_path)
    with pytest.raises(pc.InputError, match="already a metric named 'spread'"):
        pc.score(SMALL, {}, metrics=pc.metric(name="spread")(lambda view: view.mid))
    card = pc.score(SMALL, {}, metrics=pc.metric(name="short")(lambda view: view.mid[1:]))
    assert "one value per row" in index_rows(card.skipped, "part")["short"]["reason"]


@limit_threads(1)
def test_lazy_runs_are_held_one_at_a_time_and_results_repeat():
    held, most = weakref.WeakSet(), []

    def load(seed):
        most.append(len(held))
        held.add(tape := sticky_book(np.random.default_rng(seed), count=1000))
        return tape

    history = sticky_book(np.random.default_rng(9), count=1000)
    first, second = (pc.score(history, {"run": [lambda seed=seed: load(seed) for seed in range(3)]}) for _ in range(2))
    assert max(most) == 0
    assert all(first.tables[name].equals(second.tables[name]) for name in get_schemas())


@settings(max_examples=150)
@given(st.integers(0, 2**32))
def test_any_two_tapes_give_valid_scorecard_or_input_error(seed):
    rng = np.random.default_rng(seed)

    def tape():
        count = rng.choice([1, 2, 5, 30, 400])
        time = np.sort(rng.random(count) * rng.choice([0, 1, 100, 4000, 30_000])).round(rng.integers(9))
        bid = rng.choice([-3, 1000]) + np.cumsum(
            rng.integers(-1, 2, count) * (rng.random(count) < rng.choice([0, 0.05, 1]))
        )
        sizes = (rng.random((2, count)) < rng.choice([0, 0.8, 1, 1, 1])) * rng.integers(
            1, rng.choice([2, 9]), (2, count)
        )
        kind = rng.integers(1, rng.choice([2, 6, 8]), count)
        made = market(
            time,
            bid,
            bid + rng.integers(rng.integers(2), 3, count),
            *sizes,
            kind=kind,
            side=rng.integers(2, size=count),
        )
        segment_boundaries = np.flatnonzero(rng.random(count - 1) < 0.1) + 1
        no_book = {"prices": made.prices[:, :0], "sizes": made.sizes[:, :0]}
        return replace(
            made, **[{}, {}, {}, {"events": None}, {"segment_boundaries": segment_boundaries}, no_book][rng.integers(6)]
        )

    try:
        card = pc.score(
            tape(), {"a": [tape(), tape()], "b": tape()}, previous=tape(), window=rng.choice(["shared", "none"])
        )
    except pc.InputError:
        return
    for row in card.distances.to_pylist() + card.extra_distances.to_pylist():
        assert row["reason"] or None not in (row["l1"], row["wasserstein"])
        assert row["l1"] is None or 0 <= (row["l1_low"] or 0) <= row["l1"] <= (row["l1_high"] or 1) <= 1
    for name, table in card.tables.items():
        assert table.schema == get_schemas()[name]
        assert all(
            np.isfinite(value) for row in table.to_pylist() for value in row.values() if isinstance(value, float)
        )
