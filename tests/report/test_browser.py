"""Every kind of page in headless Chromium, with no network."""

import re
import shutil
from dataclasses import replace
from html import escape
from pathlib import Path

import pytest

import pulsecheck_core as pc
from benchmarks.report import create_synthetic_lake
from flows.sweep import sweep
from flows.validate import validate
from pulsecheck_core.pipeline.outcome import IncompleteError
from pulsecheck_core.report.blocks import Chart, Charts, Details, Section
from pulsecheck_core.report.rendering import Page
from pulsecheck_core.storage.paths import list_files, resolve_path
from tests.jobs import DATES, write_config, write_history
from tests.report.browser import (
    LAPTOP,
    PHONE,
    SIMULATOR,
    SYMBOL,
    assert_legible,
    assert_plain_text,
    open_page,
    press,
    read_hover_label,
    swipe_up,
)

NAMED = f'[simulators."{SIMULATOR}"]\nkind = "abm"\nruns = 2\n'
ABSENT = '[simulators.absent]\nkind = "files"\npath = "nowhere/*.parquet"\n[[gates]]\nmax = 0.001\n'
SWEEP = '[sweep]\ngrid = { mix = ["basic", "full"] }\nranges = { value_reach = [2, 30] }\npoints = 3\n'
SYMBOLS = (SYMBOL, "BRK/B", "0700", "A#?%41", "</script><b>x")
_READ_RADII = """([rim, ...others]) => others.map(({cx, cy}) =>
    Math.hypot(cx.baseVal.value - rim.cx.baseVal.value, cy.baseVal.value - rim.cy.baseVal.value)
    / rim.r.baseVal.value)"""
widths = pytest.mark.parametrize("width", [LAPTOP, PHONE])


@pytest.fixture(scope="module")
def lake(scheduler, tmp_path_factory):
    """Ten symbol-days, with failures and breaches, and a sweep."""
    directory = tmp_path_factory.mktemp("pages")
    write_history(directory / "data", SYMBOLS, DATES[:2])
    swept = sweep(write_config(directory, NAMED + SWEEP, scheduler=scheduler, symbols=[SYMBOL], dates=[str(DATES[0])]))
    with pytest.raises(IncompleteError) as failed:
        validate(write_config(directory, NAMED + ABSENT, scheduler=scheduler))
    assert {row["simulator"] for row in failed.value.outcome.failures} == {"absent"}
    assert failed.value.outcome.report == str(directory / "lake/report/index.html")
    assert resolve_path(swept.report).is_file()
    return directory / "lake"


def test_small_s3_job_writes_standalone_pages(scheduler, bucket, tmp_path):
    write_history(tmp_path / "data", [SYMBOL])
    location = f"{bucket}/pages"
    first = validate(write_config(tmp_path, NAMED, scheduler=scheduler, lake=location))
    index = resolve_path(first.report).read_text(encoding="utf-8")
    assert f"{SYMBOL}/spider/l1" in index
    assert "History is synthetic" in index

    validate(
        write_config(tmp_path, NAMED.replace(SIMULATOR, "second"), "second.toml", scheduler=scheduler, lake=location)
    )
    (page,) = list_files(resolve_path(location) / f"report/{DATES[0]}")
    html = page.read_text(encoding="utf-8")
    assert "plotly.js v" in html
    assert "second" in html
    assert "&lt;/script&gt;&lt;b&gt;x" in html, "the first config's simulator is still in the lake"


def test_large_job_pages_share_script_and_are_restorable(lake, tmp_path, cli):
    pages = sorted((lake / "report").glob("*/*.html"))
    assert len(pages) == 10
    assert all("breached a gate" in page.read_text(encoding="utf-8") for page in pages)
    assert max(page.stat().st_size for page in pages) < 200e3
    assert len(list((lake / "report").glob("*.js"))) == 1

    copy = shutil.copytree(lake, tmp_path / "lake", ignore=shutil.ignore_patterns("report"))
    assert cli("report", copy)[0] == 0
    assert all((copy / page.relative_to(lake)).read_bytes() == page.read_bytes() for page in pages)
    assert cli("report", copy, "--date", DATES[0])[0] == 0
    assert f"On {DATES[0]}, 5 of 5 symbols scored. absent on 0700 failed" in (
        copy / f"report/{DATES[0]}.html"
    ).read_text(encoding="utf-8")
    assert cli("report", copy, "--sweep", SIMULATOR)[0] == cli("report", *(copy / "sweeps").iterdir())[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--symbol", "BRK.B"], "did you mean 'BRK/B'"),
        (["--symbol", "0700", "--date", "2020-01-02"], "0700 has no scorecard on 2020-01-02"),
        (["--date", "2020-01-02"], "Its dates run from 2024-01-03 to 2024-01-04"),
        (["--sweep", "other"], "has no sweep 'other'"),
    ],
)
def test_missing_lake_page_is_rejected(lake, cli, arguments, message):
    status, printed = cli("report", lake, *arguments)
    assert status == 2
    assert message in printed


@widths
def test_lake_page_links_to_each_scorecard(lake, browser, width):
    with open_page(browser, lake / "report/index.html", width) as tab:
        assert_legible(tab)
        assert_plain_text(tab, SIMULATOR, *SYMBOLS, "No run matches", "over 0.001")
        for symbol in SYMBOLS:
            url = tab.locator(".heat").get_by_role("link", name=symbol, exact=True).evaluate("link => link.href")
            html = Path.from_uri(url).read_text(encoding="utf-8")
            assert f"<h1>{escape(symbol)} {DATES[1]}" in html
        if width == LAPTOP:
            tab.locator(".heat").get_by_role("link", name="A#?%41", exact=True).click()
            tab.get_by_role("link", name="previous date").click()
            assert tab.inner_text("h1").startswith(f"A#?%41 {DATES[0]}")
            tab.get_by_role("link", name="trend", exact=True).click()
            tab.get_by_text("Mean L1 of A#?%41").wait_for()
        press(tab.get_by_role("link", name=f"sweep {SIMULATOR}"))
        tab.wait_for_url("**/sweeps/**")
        assert_legible(tab)
        assert_plain_text(tab, f'[simulators."{SIMULATOR}"]', "value_reach = ", "× the noise floor")
        assert_plain_text(tab, f"2 runs on {SYMBOL} {DATES[0]}", "is in-sample", "History is synthetic")


def test_exported_scorecard_is_standalone(lake, browser, tmp_path, cli):
    assert cli("report", lake, "--symbol", SYMBOL, "--date", DATES[0], "--out", tmp_path / "day.html")[0] == 0
    with open_page(browser, tmp_path / "day.html") as tab:
        tab.locator("[id='spider/l1'] .scatterlayer").wait_for()
        tab.get_by_text("The provenance of 3 tapes").click()
        assert_plain_text(tab, SIMULATOR, f"{SYMBOL} {DATES[0]}", f"0_{DATES[0]}.parquet", "No run matches")
        assert_plain_text(tab, f"{SIMULATOR} follows history's price", "over 0.001")


@pytest.fixture(scope="module", params=[LAPTOP, PHONE])
def card_tab(card, browser, tmp_path_factory, request):
    pc.page(card).save(path := tmp_path_factory.mktemp("card") / "card.html")
    with open_page(browser, path, request.param) as tab:
        yield tab


def test_scorecard_is_legible(card_tab):
    assert card_tab.locator("article li").first.bounding_box()["y"] < 740, "the findings are on the first screen"
    assert_legible(card_tab)
    assert_plain_text(card_tab, SIMULATOR, SYMBOL, "the book <i>emptied</i>", "synthetic history", "after ± is")


def test_fact_squares_name_their_scale_and_give_their_evidence(card_tab):
    squares = card_tab.locator("#facts tr", has_text="Leverage").locator(".strip").first.locator("i")
    assert squares.all_inner_texts() == ["1s", "1m", "5m", "15m", "30m"]
    press(squares.last)
    assert card_tab.get_by_role("tooltip").inner_text() == "At 1,800 s: undetermined"


def test_spider_marker_shows_its_values_and_a_swipe_scrolls(card, card_tab):
    (row,) = (one for one in card.summary.to_pylist() if (one["simulator"], one["metric"]) == (SIMULATOR, "spread"))
    card_tab.locator("[id='spider/l1']").scroll_into_view_if_needed()
    text = read_hover_label(card_tab, card_tab.locator("[id='spider/l1'] .scatterlayer .point").first)
    assert text.startswith(f"{SIMULATOR}spread: {row['l1_mean']:.3f} ± {row['l1_std']:.3f}mean ± standard deviation")
    if card_tab.viewport_size["width"] == PHONE:
        swipe_up(card_tab.locator("[id='spider/l1'] .plot"))


def test_time_histogram_shows_durations_and_omits_hidden_series(card_tab):
    figure = card_tab.locator("[id='distribution/log_time_to_cancel']")
    press(card_tab.get_by_role("button", name="alike"))
    assert card_tab.locator("article:visible").count() == 1
    if card_tab.viewport_size["width"] == PHONE:
        press(card_tab.get_by_role("button", name="Sections"))
    press(card_tab.get_by_role("link", name="Distributions"))
    assert card_tab.url.endswith("#distributions?hide=alike")
    figure.scroll_into_view_if_needed()
    figure.locator(".scatterlayer .trace").nth(2).wait_for(state="detached")
    text = read_hover_label(card_tab, figure.locator(".nsewdrag"))
    assert re.fullmatch(r"Share of samples(.+: [\d.]+% near [\d.]+ [µm]?s){2}", text), text
    assert "alike" not in text
    press(card_tab.get_by_role("button", name="alike"))
    figure.scroll_into_view_if_needed()
    figure.locator(".scatterlayer .trace").nth(2).wait_for(state="attached")


def test_notebook_draws_every_figure_offline_without_plotly(card, history, browser, tmp_path):
    outputs = card._repr_html_() + history._repr_html_()
    assert len(outputs.encode()) < 1e6
    (tmp_path / "notebook.html").write_text(f"<meta charset='utf-8'>{outputs}", encoding="utf-8")
    with open_page(browser, tmp_path / "notebook.html") as tab:
        scorecard, tape = tab.main_frame.child_frames
        scorecard.get_by_role("link", name="Impact", exact=True).click()
        scorecard.locator("[id='impact/MO_1'] svg path").first.wait_for(state="attached")
        assert scorecard.inner_text("h1").startswith(SYMBOL)
        assert_legible(scorecard)
        assert_plain_text(scorecard, SIMULATOR)
        # Zero is on the rim, so a marker's distance from the centre is 1 − L1 of the rim's radius.
        radii = scorecard.locator("[id='spider/l1'] circle").evaluate_all(_READ_RADII)
        expected = [1 - row["l1_mean"] for row in card.summary.to_pylist() if row["simulator"] == "alike"]
        assert radii[-22:-1] == pytest.approx(expected, abs=1e-3)
        tab.locator("iframe").last.scroll_into_view_if_needed()
        assert_legible(tape)


def test_large_page_is_compressed_in_a_notebook(browser, tmp_path):
    chart = Chart("c", "", [{"name": "line", "x": [0, 1], "y": [0, 1]}])
    output = Page("Test", "é", [Section("S", [Charts([chart]), Details("More", ["word " * 250_000])])])._repr_html_()
    assert len(output) < 100e3
    (tmp_path / "notebook.html").write_text(output, encoding="utf-8")
    with open_page(browser, tmp_path / "notebook.html") as tab:
        tab.frame_locator("iframe").locator(".plot svg").first.wait_for()
        assert tab.frame_locator("iframe").locator("h1").inner_text() == "é"


def test_heat_map_of_many_symbols_supports_search_sort_and_paging(card, browser, tmp_path):
    lake = create_synthetic_lake(tmp_path / "lake", card, symbols=1100, dates=2)
    pc.page(lake).save(tmp_path / "lake.html")
    scores = lake.table("overview", dates=lake.dates()[-1]).to_pandas().query("simulator == 'alike'")
    with open_page(browser, tmp_path / "lake.html") as tab:
        symbols = tab.locator(".heat tbody a:not(.trend)")
        tab.get_by_label("Simulator").select_option("alike")
        assert symbols.count() == 25
        assert symbols.first.inner_text() == scores.loc[scores.l1_mean.idxmax()].symbol
        tab.get_by_role("button", name="symbol", exact=True).click()
        tab.get_by_role("button", name="Next").click()
        assert (symbols.first.inner_text(), tab.inner_text(".pager output")) == ("S0025", "26 to 50 of 1,100")
        tab.get_by_label("Find a symbol").fill("s1099")
        assert symbols.evaluate_all("all => all.map(a => a.href)") == [
            f"file://{lake.layout.page('S1099', '2024-12-31')}"
        ]


def test_impact_page_renders(history, browser, tmp_path):
    hours = {"start": "09:35", "end": "09:45", "until": "10:00"}
    pc.page(pc.impact_study(history, {SIMULATOR: "abm", "replay": "replay"}, runs=3, **hours)).save(tmp_path / "i.html")
    for width in (LAPTOP, PHONE):
        with open_page(browser, tmp_path / "i.html", width) as tab:
            assert_legible(tab)
            assert_plain_text(tab, SIMULATOR)


def test_legibility_check_detects_overlapping_labels(browser, tmp_path):
    notes = [{"text": text, "x": 1, "y": 1} for text in ("first", "second")]
    Page("Test", "", [Section("S", [Charts([Chart("c", "", [], {"annotations": notes})])])]).save(tmp_path / "p.html")
    with open_page(browser, tmp_path / "p.html") as tab, pytest.raises(AssertionError, match="second is over first"):
        assert_legible(tab)


def test_model_page_shows_unconverged_training_and_the_kept_orders(browser, tmp_path, cli):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored-v1.zip", tmp_path)
    model = pc.load_model(tmp_path / "cgan")
    training = model.facts["training"] | {"converged": False, "convergence": "The loss was still falling."}
    kept = {name.replace("/real/", "/kept/"): array for name, array in model.arrays.items() if "/real/" in name}
    model = replace(model, facts=model.facts | {"training": training}, arrays=model.arrays | kept)
    pc.save_model(model, tmp_path / "model")
    assert cli("report", tmp_path / "model")[0] == 0
    real, *_, drawn = pc.page(model).figures["orders/size"].data
    assert (drawn.name, drawn.y, sum(drawn.y)) == ("kept", real.y, pytest.approx(1, abs=0.01))
    for width in (LAPTOP, PHONE):
        with open_page(browser, tmp_path / "model/report.html", width) as tab:
            assert tab.inner_text(".lead") == "Training did not converge. The loss was still falling."
            assert_legible(tab)
