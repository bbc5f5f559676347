import json

import numpy as np
import pytest
from scipy import stats

import pulsecheck_core as pc
from pulsecheck_core.strategies.comparison_results import summarise_comparison
from pulsecheck_core.strategies.cost_analysis import COSTS
from tests.strategies.test_study import FRAGILE

ORDER = {"target": 900, "start": "09:35", "end": "09:40"}


def create_comparison(metric, values, target=None):
    """From each run's `metric`, by simulator and strategy."""
    common = dict.fromkeys(COSTS) | {"failure": None, "in_sample": False, "synthetic": False, "target": target}
    return summarise_comparison(
        [
            common | {"simulator": simulator, "strategy": strategy, "run": run, metric: value}
            for (simulator, strategy), runs in values.items()
            for run, value in enumerate(runs)
        ]
    )


def test_objects_classes_and_names_get_the_costs_of_their_own_backtests(day):
    model, twap, fees = pc.fit("abm", day), pc.Twap(**ORDER), {"taker": 0.01}
    strategies = [twap, pc.Twap, "twap", "pov(participation=0.05)"]
    comparison = pc.compare_strategies(strategies, model, day, runs=3, seed=4, fees=fees, threads=2, **ORDER)
    executions = comparison["executions"].to_pylist()
    assert [row["strategy"] for row in executions[:4]] == ["Twap", "Twap 2", "twap", "pov(participation=0.05)"]
    shortfalls = []
    for index, strategy in enumerate([twap] * 3 + [pc.Pov(0.05, **ORDER)]):
        expected = [
            run.account.costs for run in pc.backtest(strategy, model, day, runs=3, seed=4, until="09:41", fees=fees)
        ]
        assert [{name: row[name] for name in COSTS} for row in executions[index::4]] == expected
        shortfalls.append([costs["shortfall_bps"] for costs in expected])
    assert executions[3]["unfilled"] > 0
    row = comparison["differences"].to_pylist()[-2]
    assert (row["strategy"], row["metric"]) == ("twap", comparison.metric)
    interval = stats.ttest_rel(*shortfalls[2:]).confidence_interval()
    assert (row["difference_low"], row["difference_high"]) == pytest.approx(tuple(interval))


def test_scenario_is_compared_with_the_same_seeds_without_it(day):
    model, scenario = pc.fit("abm", day), pc.Withdrawal(start="09:34", fraction=0.9)
    comparison = pc.compare_strategies("twap", model, day, runs=3, scenario=scenario, **ORDER)
    calm, stressed = (
        [run.account.costs["shortfall_bps"] for run in pc.backtest(pc.Twap(**ORDER), model, day, runs=3, scenario=one)]
        for one in (None, scenario)
    )
    assert comparison["summary"]["simulator"].to_pylist() == ["abm", "abm + scenario"]
    effect = comparison["scenario_effects"].to_pylist()[0]
    interval = stats.ttest_rel(stressed, calm).confidence_interval()
    assert (effect["difference_low"], effect["difference_high"]) == pytest.approx(tuple(interval))


def test_pairing_finds_a_difference_that_is_smaller_than_the_noise():
    noise = np.random.default_rng(0).normal(0, 20, (3, 30))
    values = {("s", "a"): noise[0] + 5, ("s", "b"): noise[0] + 4, ("t", "a"): noise[1], ("t", "b"): noise[2]}
    comparison = create_comparison("shortfall_bps", values, 100)
    assert comparison["differences"]["better"].to_pylist()[::2] == ["b", None]
    first = pc.page(comparison).sections[0]
    assert first.lead == "b is best under s; the best is undetermined under t."
    assert first.blocks[0].text.endswith("and beats a by 1.0 bps.")
    assert first.blocks[1].text.endswith("is undetermined with 30 runs.")


def test_opposite_signs_are_reported_as_disagreements():
    values = {
        ("replay", "maker"): [-11_000] * 3,
        ("abm", "maker"): [19_000, 20_000, 21_000],
        ("noisy", "maker"): [-9, 9],
    }
    comparison = create_comparison("profit", values)
    assert len(comparison["disagreements"]) == 1
    assert pc.page(comparison).sections[0].lead == (
        "The simulators disagree: maker loses 11,000 under replay, and makes 20,000 under abm."
    )
    values = {("s", "a"): [1, 1], ("s", "b"): [3, 3], ("t", "a"): [9, 9], ("t", "b"): [5, 5]}
    assert pc.page(create_comparison("shortfall_bps", values, 100)).sections[0].lead == (
        "The simulators disagree: a beats b by 2.0 bps under s, and trails b by 4.0 bps under t."
    )


@pytest.mark.parametrize(
    ("strategies", "arguments", "cause"),
    [
        ([], {}, "strategies is empty"),
        ([5], {}, "not 5"),
        (["vwap"], {}, "no strategy 'vwap'"),
        (["pov(0.2)"], {}, "NAME=VALUE"),
        (["pov(side=sell)"], {}, "text in quotes"),
        (["twap"], {}, "missing 3 required"),
        (["pov"], {"target": -1}, "target: Input should be greater than 0"),
        (["pov"], {"runs": 0}, "runs: Input should be"),
        (["pov"], {"start": "09:40", "end": "11:00"}, "do not fit the market"),
    ],
)
def test_invalid_comparison_is_refused(day, strategies, arguments, cause):
    with pytest.raises(pc.InputError, match=cause):
        pc.compare_strategies(strategies, "replay", day, **arguments)


def test_command_prints_the_answer_and_counts_failed_runs(cli, day, tmp_path):
    pc.write(day, history := tmp_path / "day.parquet")
    (file := tmp_path / "mine (1).py").write_text(FRAGILE)
    options = ["--simulator", "replay", "--runs", 2, *(f"--{name}={value}" for name, value in ORDER.items())]
    status, printed = cli("backtest", history, "twap", "pov", *options, "--fee", "taker_bps=2", "--json")
    summary = json.loads(printed.partition("\n")[0])["summary"]
    assert (status, summary[0]["filled"], summary[0]["fee_cost_bps"]) == (0, 900, pytest.approx(2, rel=0.01))

    strategies = ["twap", f"{file}(participation=0.5)"]
    status, printed = cli("backtest", history, *strategies, *options, "--out", tmp_path / "page.html")
    assert (status, printed.startswith("Under replay, twap costs"), "2 failed" in printed) == (1, True, True)
    assert "ZeroDivisionError" in (tmp_path / "page.html").read_text()
    (scenario := tmp_path / "halt.toml").write_text('[[scenario]]\nkind = "halt"\nstart = "09:34"\nend = "09:45"')
    status, printed = cli("backtest", history, "twap", *options, "--scenario", scenario)
    assert (status, "the scenario raises the shortfall of twap" in printed) == (0, True)
    assert cli("backtest", history, "twap", *options, "--scenario", file)[0] == 2
    assert cli("backtest", history, "twap", *options, "--out", history)[0] == 2
