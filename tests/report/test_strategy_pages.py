"""The pages of a backtest and of a comparison in headless Chromium."""

import pytest

import pulsecheck_core as pc
from tests.report.browser import LAPTOP, PHONE, SIMULATOR, SYMBOL, assert_legible, assert_plain_text, open_page

STRATEGIES = {SIMULATOR: pc.Twap(500, "09:31", "09:35"), SYMBOL: pc.MarketMaker()}
CREATE_SUBJECT = {
    "backtest": lambda day: pc.backtest(STRATEGIES, "replay", day)[0],
    "comparison": lambda day: pc.compare_strategies(STRATEGIES, {SIMULATOR: "abm", "replay": "replay"}, day, runs=2),
}


@pytest.mark.parametrize("kind", CREATE_SUBJECT)
def test_page_is_legible_and_shows_names_as_text(browser, kind, tmp_path):
    pc.page(CREATE_SUBJECT[kind](pc.synthetic_day(minutes=6))).save(path := tmp_path / "page.html")
    for width in (LAPTOP, PHONE):
        with open_page(browser, path, width) as tab:
            assert_legible(tab)
            assert_plain_text(tab, *STRATEGIES)


def test_comparison_warns_only_of_the_simulator_that_has_one_price_path():
    history, window = pc.synthetic_day(minutes=6), {"target": 500, "start": "09:31", "end": "09:34"}
    comparison = pc.compare_strategies(["twap", "pov"], ["replay", "abm"], history, runs=3, **window)
    (warning,) = (block for block in pc.page(comparison).sections[0].blocks if getattr(block, "tone", "") == "warn")
    assert warning.text.startswith("Under replay there is no interval")


def test_cost_table_names_the_markouts_in_plain_text():
    (run,) = pc.backtest(pc.Twap(500, "09:31", "09:34"), "replay", pc.synthetic_day(minutes=6))
    html = pc.page(run).html()
    assert "markout 10 s" in html
    assert "10\\xa0s" not in html
