"""A lake with a damaged file, a breach, skipped parts and a failed training, read in a browser."""

import json
import shutil
from contextlib import closing
from dataclasses import replace

import pyarrow.parquet as pq
import pytest

import pulsecheck_core as pc
from pulsecheck_core.config.loading import load_config
from pulsecheck_core.pipeline.executor import ThreadExecutor
from pulsecheck_core.pipeline.job import Job
from pulsecheck_core.pipeline.planner import Planner
from pulsecheck_core.report.lake.index import restore_days, write_index
from tasks.pages import DayPages
from tests.jobs import DATES, day, run_in_process, write_config, write_runs
from tests.report.browser import LAPTOP, PHONE, assert_legible, get_key_colours, open_page, press
from tests.validation.disguises import scale_sizes

SYMBOLS = ("ACME", "BOLT", "BOOK", "DYNE", "ECHO")
SCORING = '[scoring]\nparts = ["floors"]\n'
SIMULATORS = "".join(
    f'[simulators.{name}]\nkind = "files"\npath = "{name}/{{symbol}}/{{date}}/*.parquet"\n' for name in ("near", "wide")
)
GATES = '[[gates]]\nsimulator = "near"\nmax = 1.0\n[[gates]]\nsimulator = "wide"\nsymbols = ["BOLT"]\nmax = 0.001\n'


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    """`wide` has five times the sizes. BOOK has no events, so no cgan can be trained on it, and it lacks DATES[1]."""
    directory = tmp_path_factory.mktemp("lake")
    for symbol in SYMBOLS:
        for index, date in enumerate(DATES):
            history, run = (
                replace(tape, date=date, instrument=replace(tape.instrument, symbol=symbol))
                for tape in (day("OTHER", DATES[0], seed).between(None, "09:40") for seed in (index, 3))
            )
            if (symbol, index) != ("BOOK", 1):
                history = replace(history, events=None) if symbol == "BOOK" else history
                pc.write(history, directory / f"data/{symbol}_{date}.parquet")
            write_runs(directory / "near", [run], symbol, date)
            write_runs(directory / "wide", [scale_sizes(run, 5)], symbol, date)
    (directory / f"data/DYNE_{DATES[2]}.parquet").write_bytes(b"PAR1 truncated")
    run_in_process(write_config(directory, SIMULATORS + SCORING + GATES))
    training = '[simulators.learner]\nkind = "cgan"\nruns = 1\n' + SCORING
    run_in_process(write_config(directory, training, "training.toml", symbols=["BOOK"]), DATES[0])
    lake = pc.Lake(directory / "lake")
    restore_days(lake, None, lambda fraction, description: None)
    write_index(lake)
    return lake


@pytest.fixture(scope="module", params=[LAPTOP, PHONE])
def index_tab(lake, browser, request):
    with open_page(browser, lake.layout.report / "index.html", request.param) as tab:
        yield tab


@pytest.fixture
def tab(index_tab, lake):
    """The index in its default state. A change of the hash alone does not load it again."""
    index_tab.goto(f"file://{lake.layout.report}/index.html#")
    return index_tab


def read_means(lake, simulator, **where):
    rows = pq.read_table(lake.layout.root / "overview").to_pylist()
    return [row["l1_mean"] for row in rows if (where | {"simulator": simulator}).items() <= row.items()]


def read_column(tab, name):
    return tab.locator(f".heat td[data-label='{name}']").all_inner_texts()


def test_index_opens_with_failure_gates_standings_and_caveats(tab):
    assert tab.inner_text(".lead").startswith(
        f"On {DATES[2]}, 4 of 5 symbols scored. DYNE failed: DYNE_{DATES[2]}.parquet is damaged"
    )
    assert tab.inner_text(".lead").endswith("1 gate limit breached and 4 held.")
    for text in ("wide on BOLT breached a gate", "Overall, near is closest", "needs 7 dates", "History is synthetic"):
        assert tab.locator("#latest p", has_text=text).bounding_box()["y"] < 768, text
    assert tab.locator("#failures tr", has_text="learner").inner_text().startswith("BOOK")
    assert_legible(tab)


def test_failed_symbol_is_first_and_default_sort_is_visible(tab):
    assert read_column(tab, "symbol")[0].startswith("DYNE")
    assert [read_column(tab, name)[0] for name in ("date", "status", "mean L1")] == [str(DATES[2]), "failed", "–"]
    assert set(read_column(tab, "above floor")) == {"–"}, "ten minutes are too few for a floor"
    means = list(map(float, read_column(tab, "mean L1")[1:]))
    assert means == sorted(means, reverse=True)
    press(tab.locator(".heat .status").first)
    assert "is damaged" in tab.get_by_role("tooltip").inner_text()


def test_worst_metrics_link_opens_own_simulator_sorted_by_that_metric(tab, lake):
    link = tab.locator("article", has_text="wide").get_by_role("link", name="Worst metrics")
    worst = link.inner_text().removeprefix("Worst metrics: ").split(", ")[0]
    press(link)
    assert "size" in worst
    assert (tab.get_by_label("Simulator").input_value(), tab.get_by_label("Sort by").input_value()) == ("wide", worst)
    expected = [f"{mean:.3f}" for mean in read_means(lake, "wide", date=DATES[2])]
    assert sorted(read_column(tab, "mean L1")) == sorted([*expected, "–"])


def test_symbol_trend_is_drawn_in_date_order(tab, lake):
    press(tab.get_by_role("link", name="trend of ACME"))
    tab.locator(".heat .scatterlayer").wait_for()
    (trace,) = tab.locator(".heat .plot").evaluate("plot => plot.data.filter(trace => trace.name == 'wide')")
    assert trace["x"] == list(map(str, DATES)) == read_column(tab, "date")[::-1]
    assert trace["y"] == pytest.approx(read_means(lake, "wide", symbol="ACME"), abs=6e-4)


def test_scorecard_shows_breach_and_back_restores_the_view(tab):
    colours = get_key_colours(tab)
    tab.get_by_label("Simulator").select_option("wide")
    press(tab.get_by_role("button", name="near"))
    means = read_column(tab, "mean L1")
    press(tab.locator(".heat").get_by_role("link", name="BOLT", exact=True))
    tab.get_by_role("link", name=f"previous date, {DATES[1]}").wait_for()
    assert tab.get_by_role("link", name="next date").count() == 0
    assert tab.get_by_role("link", name="wide breached a gate: mean L1 is").bounding_box()["y"] < 768
    assert "within 1.000" in tab.locator("#gates tr", has_text="held").inner_text()
    assert [get_key_colours(tab)[name] for name in ("near", "wide")] == [colours["near"], colours["wide"]]

    tab.go_back()
    assert (tab.get_by_label("Simulator").input_value(), read_column(tab, "mean L1")) == ("wide", means)
    assert tab.get_by_role("button", name="near").get_attribute("aria-pressed") == "false"


def test_scorecard_shows_failed_training_and_skipped_parts_and_skips_missing_date(tab, lake):
    tab.goto(f"file://{lake.layout.page('BOOK', DATES[0])}")
    assert "cgan needs events" in tab.locator("article", has_text="learner").inner_text()
    assert "learner is broken" in tab.inner_text(".lead")
    method = tab.inner_text("#method")
    assert "log_time_to_cancel" in method
    assert "Not computed: conditional" in method
    assert "Nothing was skipped" not in method
    assert_legible(tab)
    assert tab.get_by_role("link", name="next date").evaluate("link => link.href") == (
        f"file://{lake.layout.page('BOOK', DATES[2])}"
    )


def test_changed_gate_rewrites_only_the_pages_that_it_changes(lake, tmp_path):
    directory = shutil.copytree(lake.layout.root.parent, tmp_path / "project", ignore=shutil.ignore_patterns("lake"))

    def show_gates(gates):
        run_in_process(
            config := write_config(directory, SIMULATORS + SCORING + gates, symbols=["ACME", "BOLT"]), DATES[0]
        )
        with closing(ThreadExecutor(1)) as executor:
            DayPages(standalone=False).show_gates(Job(Planner(load_config(config)), executor, {}), DATES[:1])
        return {
            path.stem: (path.stat().st_mtime_ns, path.read_text()) for path in directory.glob("lake/report/*/*.html")
        }

    before, after = show_gates(GATES), show_gates(GATES.replace("0.001", "0.999"))
    assert "1 gate limit breached and 1 held" in before["BOLT"][1]
    assert "2 gate limits held" in after["BOLT"][1]
    assert after["ACME"] == before["ACME"]
    assert "gate limit" not in show_gates("")["ACME"][1]


def test_lake_with_nothing_but_failures_names_the_file(lake, tmp_path):
    shutil.copytree(lake.layout.root.parent / "data", tmp_path / "data")
    run_in_process(write_config(tmp_path, SIMULATORS + SCORING), DATES[2])
    lead = pc.page(pc.Lake(tmp_path / "lake")).sections[0].lead
    assert lead.startswith(f"On {DATES[2]}, 0 symbols scored. Reading history failed: DYNE_{DATES[2]}.parquet")
    assert lead.endswith("So did ACME, BOLT, BOOK and ECHO. No gate applied.")


@pytest.mark.parametrize("sql", ["SHOW TABLES", "select table_name as name from information_schema.tables"])
def test_catalog_query_lists_every_table(lake, cli, sql):
    names = {row["name"] for row in json.loads(cli("query", lake.layout.root, sql, "--json")[1])}
    assert names == {path.parent.name for path in lake.layout.root.glob("*/*.parquet")}
