from dataclasses import replace

import numpy as np
import pytest

import pulsecheck_core as pc
from pulsecheck_core.market_data.clock import MINUTE
from pulsecheck_core.report.paper import Minutes
from pulsecheck_core.strategies.results import ImpactStudy, summarise_runs
from tests.strategies.test_study import EARLY, create_synthetic_study


def test_page_draws_the_tables(day):
    name = "<b>mine</b>"
    study = pc.impact_study(day, {name: "abm", "replay": "replay"}, **EARLY)
    page = pc.page(study)
    assert name not in page.html(script="none.js")
    traces = page.figures[f"bands/{name}/0.25"].data
    bands = study["impact_bands"].to_pandas().query("simulator == @name and participation == 0.25")
    for trace, column in zip(traces, ("q05", "q95", "q25", "q75", "median", "mean"), strict=True):
        np.testing.assert_allclose(trace.y, bands[column], rtol=0.006)
    assert page.figures["pair/replay"].data[1].y == tuple(study["pairs"]["baseline"][-1].as_py())


@pytest.mark.parametrize("is_synthetic", [True, False])
def test_study_and_comparison_pages_tag_only_synthetic_history(day, is_synthetic):
    history = replace(day, synthetic=is_synthetic)
    study = pc.impact_study(history, {"replay": "replay"}, participation=0.1, runs=1, start="09:35", end="09:37")
    comparison = pc.compare_strategies(["twap"], "replay", history, runs=1, target=100, start="09:35", end="09:37")
    for subject in (study, comparison):
        assert ("synthetic history" in [tag.text for tag in pc.page(subject).tags]) == is_synthetic


def test_fitted_power_law_is_plotted_and_described():
    participations = np.array([0.01, 0.1, 0.25])
    runs = create_synthetic_study(
        24 * participations**0.5 + np.random.default_rng(0).normal(0, 0.01, (9, 3)), participations
    )
    page = pc.page(ImpactStudy(summarise_runs(runs, "made up")))
    curve = page.figures["law/end"].data[-1]
    np.testing.assert_allclose(curve.y, 24 * np.sqrt(curve.x), rtol=0.01)
    assert "The exponent of impact in λ is 0.50." in page.html(script="none.js")


@pytest.mark.parametrize(
    ("impacts", "remaining", "ending"),
    [
        (
            [19, 20, 21],
            0.4,
            ", and moves the mid by 20.0 bps (17.5 to 22.5); 60% of that has reverted after 30 minutes.",
        ),
        ([19, 20, 21], 1, ", and moves the mid by 20.0 bps (17.5 to 22.5); no reversion is seen after 30 minutes."),
        ([19, 20, 21], np.array([[-2], [0], [3]]), "; reversion after 30 minutes is undetermined."),
        ([-9, 1, 11], 1, "; its impact, 1.0 bps (-23.8 to 25.8), is undetermined with 3 pairs."),
        ([0, 0, 0], 1, "; its impact has reverted when it stops."),
    ],
)
def test_page_opens_with_the_cost_and_the_reversion(impacts, remaining, ending):
    runs = create_synthetic_study(np.array([impacts], float).T, [0.25], remaining)
    lead = pc.page(ImpactStudy(summarise_runs(runs, "made up"))).sections[0].lead
    assert lead.startswith("made up: Buying 25% of the volume costs 7.0 bps")
    assert lead.endswith(ending)


def test_minute_statistics_agree_with_plain_numpy():
    day = pc.synthetic_day(minutes=90)
    rows = day.time.searchsorted(np.arange(571, 661) * MINUTE) - 1
    returns = 1e4 * np.diff(np.log(day.prices[:, 0, rows].mean(axis=0)))
    minutes = Minutes.from_tape(day)
    np.testing.assert_allclose(minutes.returns[-89:], returns, atol=1e-9)
    centred = minutes.returns - minutes.returns.mean()
    assert minutes.autocorrelation[2] == pytest.approx(centred[3:] @ centred[:-3] / (centred @ centred))


def test_one_command_redraws_the_papers_figures(cli, tmp_path):
    pc.write(pc.synthetic_day(minutes=40), day := tmp_path / "day.parquet")
    common = ("paper", day, "--out", tmp_path / "out", "--runs", 2)
    status, printed = cli(*common)
    assert (status, "but the market runs" in printed, (tmp_path / "out").exists()) == (2, True, False)
    common += ("--start", "9:40", "--end", "9:45")
    assert cli(*common, "--model", "abm")[0] == 2
    assert cli(*common, "--set", "steps=30", "--set", "width=16")[0] == 0
    html = (tmp_path / "out/paper.html").read_text()
    for figure in ("orders/wait/early", "orders/price/late", "paths", "clustering", "bands/cgan/0.25", "pair/replay"):
        assert f'"{figure}":{{"data":[{{' in html
    assert cli(*common, "--model", tmp_path / "out/model")[0] == 0
    assert (tmp_path / "out/paper.html").read_text() == html
