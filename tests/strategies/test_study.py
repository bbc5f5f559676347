import numpy as np
import pytest
from scipy import stats

import pulsecheck_core as pc
from pulsecheck_core.market_data.tape import Kind, Side
from pulsecheck_core.strategies.results import EXECUTIONS, SCHEMAS, create_run_tables, summarise_runs
from tests.tapes import create_tape

EARLY = {"start": "09:35", "end": "09:40", "runs": 3}


def test_with_no_participation_a_pair_is_identical(model, day):
    tables = pc.impact_study(day, {"it": model}, participation=[0, 0.5], step=1, until="09:41", mirror=False, **EARLY)
    assert {name: table.schema for name, table in tables.items()} == SCHEMAS
    pairs = tables["pairs"].to_pylist()
    for idle, busy in zip(pairs[::2], pairs[1::2], strict=True):
        assert idle["mid"] == idle["baseline"] == busy["baseline"] != busy["mid"]
        before = round(34_500 - busy["first_s"]) + 1
        assert busy["mid"][:before] == busy["baseline"][:before]
    assert set(tables["fills"]["participation"].to_pylist()) == {0.5}


def test_forked_run_equals_backtest(model, day):
    kind = model.simulator.kind
    fills = pc.impact_study(day, {kind: model}, participation=0.3, **EARLY | {"runs": 1})["fills"]
    expected = pc.backtest(pc.Pov(0.3, start="09:35", end="09:40"), model, day)[0].account.fills
    assert fills.select(expected.column_names) == expected


def test_tables_do_not_depend_on_thread_count(model, day):
    settings = EARLY | {"participation": 0.1, "until": "09:41"}
    assert pc.impact_study(day, {"it": model}, **settings) == pc.impact_study(day, {"it": model}, threads=3, **settings)


@pytest.mark.parametrize(("side", "sign"), [("buy", 1), ("sell", -1)])
def test_execution_matches_hand_calculation(side, sign):
    """40 shares trade, so at a half the agent takes 20: 10 a tick from the mid of 1,000, and 10 at three ticks."""
    book = [(999, 10), (997, 50)], [(1001, 10), (1003, 50)]
    history = create_tape(
        [
            (0, Kind.ADD, Side.BID, 1, 999, 10, *book),
            (30, Kind.HIDDEN, Side.BID, 0, 1000, 40, *book),
            (90, Kind.HIDDEN, Side.BID, 0, 1000, 60, *book),
            (2000, Kind.CROSS, Side.BID, 0, 1000, 5, *book),
        ]
    )
    tables = pc.impact_study(history, {"r": "replay"}, participation=0.5, side=side, start="9:31", end="9:32", runs=1)
    (row,) = tables["executions"].to_pylist()
    expected = {"fills": 2, "filled": 20, "position": 20 * sign, "participation_achieved": 20 / 80, "spread": 2}
    expected |= {"arrival_price": 1000, "average_price": 1000 + 2 * sign, "shortfall_bps": 20, "profit": -20}
    expected |= {f"impact_{when}_bps": 10 * sign for when in ("peak", "end", "30min", "final")}
    assert {name: row[name] for name in expected} == pytest.approx(expected)
    assert tables["impact_summary"]["peak_of_mean_bps"].to_pylist() == [10 * sign]
    assert tables["impact_bands"]["median"].to_pylist()[5:9] == [0, 0, 10 * sign, 10 * sign]
    assert (row["target"], row["unfilled"], tables["pairs"]["position"][0][7].as_py()) == (None, 0, 20 * sign)

    settings = {"participation": 0.5, "side": side, "start": "9:31", "end": "9:32", "runs": 1, "fees": {"taker": 0.1}}
    (row,) = pc.impact_study(history, {"r": "replay"}, target=50, **settings)["impact_summary"].to_pylist()
    expected = {"filled": 20, "unfilled": 30, "shortfall_bps": 1e4 * (10 * 1 + 10 * 3 + 30 * 3 + 50 * 0.1) / 50_000}
    assert {name: row[name] for name in expected} == pytest.approx(expected)


def create_synthetic_study(impacts, participations, remaining=0.4, mirrors=None):
    """Runs whose impact at the end, and their mirror's, are as given by [run, arm], and `remaining` of that later."""
    mirrors = impacts * np.nan if mirrors is None else mirrors
    common = dict.fromkeys(EXECUTIONS) | {"side": "buy", "shortfall_bps": 7, "start_s": 0, "end_s": 1}
    rows = {"executions": [], "pairs": []}
    for values in zip(impacts, impacts * remaining, mirrors, strict=True):
        for participation, end, later, mirror in zip(participations, *values, strict=True):
            key, paths = {"participation": participation}, {"mid": [1e4 + end], "baseline": [1e4]}
            rows["executions"].append(
                common | key | {"impact_end_bps": end, "impact_30min_bps": later, "mirror_impact_end_bps": mirror}
            )
            paths |= {"mirror": None if np.isnan(mirror) else [1e4 + mirror], "position": None, "profit": None}
            rows["pairs"].append(key | paths | {"first_s": 0, "step_s": 1})
    return [create_run_tables(rows, "made up", 0)]


def summarise_drifting_forks(rng, run_count, buy, sell):
    """Return the tables of runs whose three forks have independent noise, with a standard deviation of 20."""
    baseline, bought, sold = rng.normal(0, 20, (3, run_count, 1))
    return summarise_runs(create_synthetic_study(buy + bought - baseline, [0.1], 1, sell + sold - baseline), "")


def test_mirror_halves_the_interval_which_still_covers_the_truth():
    rng = np.random.default_rng(0)
    studies = [summarise_drifting_forks(rng, 12, 8, -8) for _ in range(60)]
    rows = [tables["impact_summary"].to_pylist()[0] for tables in studies]
    assert sum(row["impact_end_bps_low"] <= 8 <= row["impact_end_bps_high"] for row in rows) >= 54
    plain_half_width = stats.t.ppf(0.975, 11) * 20 * (2 / 12) ** 0.5
    half_widths = [row["impact_end_bps_high"] - row["impact_end_bps"] for row in rows]
    assert np.mean(half_widths) == pytest.approx(plain_half_width / 2, rel=0.1)
    assert studies[0]["impact_bands"]["high"][0].as_py() == pytest.approx(rows[0]["impact_end_bps_high"])


def test_mirror_is_not_used_where_selling_clearly_differs():
    (row,) = summarise_drifting_forks(np.random.default_rng(0), 200, 40, -10)["impact_summary"].to_pylist()
    assert (row["mirrored"], row["impact_end_bps"]) == (False, pytest.approx(40, abs=5))


def test_mirror_is_the_study_of_the_opposite_side_under_any_label(model, day):
    settings = EARLY | {"participation": 0.3, "runs": 1, "until": "09:41"}
    buying = pc.impact_study(day, {"one": model}, **settings)
    selling = pc.impact_study(day, {"other": model}, side="sell", mirror=False, **settings)
    assert buying["pairs"]["mirror"] == selling["pairs"]["mid"] != buying["pairs"]["mid"]
    assert buying["executions"]["mirror_impact_end_bps"] == selling["executions"]["impact_end_bps"]
    assert selling["pairs"]["mirror"].to_pylist() == [None]


def test_exponent_whose_interval_reaches_the_range_searched_is_undetermined():
    impacts = np.array([0, 0, 30]) + np.random.default_rng(0).normal(0, 30, (12, 3))
    tables = summarise_runs(create_synthetic_study(impacts, [0.01, 0.1, 0.25]), "")
    assert tables["impact_summary"]["impact_end_bps_low"][2].as_py() > 0
    assert tables["impact_fits"]["exponent"].to_pylist() == [None]


def test_known_law_is_recovered():
    participations = np.array([0.01, 0.1, 0.25])
    impacts = 24 * participations**0.5 + np.random.default_rng(0).normal(0, 5, (400, 3))
    tables = summarise_runs(create_synthetic_study(impacts, participations), "made up")
    fit, top, band = (tables[name].to_pylist()[-1] for name in ("impact_fits", "impact_summary", "impact_bands"))
    assert (fit["scale_bps"], fit["exponent"]) == pytest.approx((24, 0.5), rel=0.15)
    rise = stats.ttest_rel(impacts[:, 2], impacts[:, 0]).confidence_interval()
    assert (fit["rise_bps_low"], fit["rise_bps_high"]) == pytest.approx(tuple(rise))
    end = tuple(stats.ttest_1samp(impacts[:, 2], 0).confidence_interval())
    assert (top["impact_end_bps_low"], top["impact_end_bps_high"]) == pytest.approx(end)
    assert top["reversion"] == pytest.approx(0.6)
    assert (band["low"], band["high"]) == pytest.approx(end)
    assert (band["q05"], band["q75"]) == pytest.approx(np.percentile(impacts[:, 2], [5, 75]))


def test_exponents_interval_covers_the_truth():
    participations, rng = np.array([0.01, 0.1, 0.25]), np.random.default_rng(0)
    studies = (
        create_synthetic_study(24 * participations**0.5 + rng.normal(0, 3, (50, 3)), participations) for _ in range(50)
    )
    fits = [summarise_runs(runs, "")["impact_fits"].to_pylist()[0] for runs in studies]
    assert sum(fit["exponent_low"] <= 0.5 <= fit["exponent_high"] for fit in fits) >= 44
    assert max(fit["exponent_high"] - fit["exponent_low"] for fit in fits) < 0.4


def test_permanent_impact_is_seldom_said_to_revert_with_few_runs():
    rng, rows = np.random.default_rng(0), []
    for impacts in rng.normal(30, 3, (100, 5, 1)):
        runs = create_synthetic_study(impacts, [0.1], 1 + rng.normal(0, 3, impacts.shape) / impacts)
        rows += summarise_runs(runs, "")["impact_summary"].to_pylist()
    assert sum(row["reversion_low"] <= 0 <= row["reversion_high"] for row in rows) >= 91


def test_noise_gives_no_exponent_and_no_reversion():
    tables = summarise_runs(
        create_synthetic_study(np.random.default_rng(0).normal(0, 5, (50, 2)), [0.1, 0.2]), "made up"
    )
    assert tables["impact_fits"]["exponent"].to_pylist() == [None]
    assert tables["impact_summary"]["reversion"].to_pylist() == [None, None]


FRAGILE = """\
from __future__ import annotations
from dataclasses import dataclass
import pulsecheck_core as pc

@dataclass
class FailingStrategy(pc.Strategy):
    participation: float
    size: int = 1

    def on_start(self, desk):
        desk.buy(self.size // int(self.participation < 0.2))
"""


def test_users_file_runs_and_fails_only_its_own_pairs(day, tmp_path):
    (file := tmp_path / "mine.py").write_text(FRAGILE, "utf-8-sig")
    tables = pc.impact_study(day, {"r": "replay"}, strategy=str(file), parameters={"size": 7}, **EARLY)
    summary = tables["impact_summary"].to_pydict()
    assert (summary["runs"], summary["failed"], summary["filled"]) == ([3, 3, 0], [0, 0, 3], [7, 7, None])
    assert "line 11, in on_start\n    desk.buy(self.size //" in tables["executions"]["failure"][2].as_py()


def test_agent_without_participation_has_one_arm_and_alongside_joins_both_runs(day):
    alone, joined = (
        pc.impact_study(day, {"r": "replay"}, strategy="twap", target=500, alongside=others, step=1, **EARLY)
        for others in ([], [{"strategy": "pov", "parameters": {"participation": 0.3}}])
    )
    assert joined["impact_summary"].select(["participation", "filled"]).to_pylist() == [
        {"participation": None, "filled": 500}
    ]
    assert alone["pairs"]["baseline"][0] != joined["pairs"]["baseline"][0]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"participation": [25]}, "less than or equal to 1"),
        ({"particpation": [0.1]}, "did you mean 'participation'"),
        ({"start": "10:30", "end": "11:00"}, "but the market runs 09:30"),
        ({"end": "09:34"}, "start before end"),
        ({"start": 930}, "not a time"),
        ({"strategy": "vwap"}, "no strategy 'vwap'"),
        ({"strategy": "twap"}, "missing 1 required positional argument: 'target'"),
        ({"parameters": {"speed": 1}}, "unexpected keyword argument 'speed'"),
        ({"strategy": "mine.py:Other"}, "mine.py defines FailingStrategy"),
        ({"strategy": "empty.py"}, "defines no strategy"),
        ({"strategy": "broken.py"}, '(?s)"broken.py", line 1.*SyntaxError'),
    ],
)
def test_bad_study_is_refused_before_any_run(day, settings, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"mine": FRAGILE, "empty": "", "broken": "def ("}.items():
        (tmp_path / f"{name}.py").write_text(text)
    with pytest.raises(pc.InputError, match=cause):
        pc.impact_study(day, {}, **EARLY | settings)
