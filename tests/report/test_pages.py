"""What the pages hold, with no browser."""

import datetime as dt
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import plotly.graph_objects as go
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pulsecheck_core as pc
from benchmarks.report import build_repeated_scorecard, create_synthetic_lake, set_columns
from pulsecheck_core.market_data.clock import MINUTE
from pulsecheck_core.report.charts import assign_colours
from pulsecheck_core.report.lake.index import write_index
from tests.jobs import DATES, day
from tests.report.browser import SIMULATOR


def trace(figure, name):
    return next(one for one in figure.data if one.name == name and one.hoverinfo != "skip")


def rows(table, **where):
    return [row for row in table.to_pylist() if where.items() <= row.items()]


def test_all_figures_pass_plotly_validation(card):
    figures = pc.page(card).figures
    kinds = [name.partition("/")[0] for name in figures]
    assert [kinds.count(kind) for kind in ("spider", "distribution", "impact", "fact", "drift")] == [2, 23, 6, 11, 3]
    assert all(isinstance(figure, go.Figure) and figure.data for figure in figures.values())


def test_spider_plots_show_summary_with_zero_on_rim(card):
    figures, summary = pc.page(card).figures, rows(card.summary, simulator="alike")
    for distance in ("l1", "wasserstein"):
        figure = figures[f"spider/{distance}"]
        for name, column in (("alike", "mean"), ("noise floor", "floor")):
            expected = [row[f"{distance}_{column}"] for row in summary]
            np.testing.assert_allclose(trace(figure, name).r, [*expected, expected[0]], rtol=1e-3)
        assert (
            f"{summary[0][f'{distance}_mean']:.3f} ± {summary[0][f'{distance}_std']:.3f}"
            in trace(figure, "alike").text[0]
        )
    assert figures["spider/l1"].layout.polar.radialaxis.range == (1, 0)
    largest = max(card.summary["wasserstein_mean"].to_pylist() + card.summary["wasserstein_floor"].to_pylist())
    assert figures["spider/wasserstein"].layout.polar.radialaxis.range == (largest, 0)
    assert figures["zoomed/wasserstein"].layout.polar.radialaxis.range[0] < largest / 5


def test_distribution_chart_matches_samples(card, history):
    drawn = trace(pc.page(card).figures["distribution/spread"], "historical")
    spread = (history.prices[pc.Side.ASK, 0] - history.prices[pc.Side.BID, 0]) / history.instrument.tick
    spread = spread[(history.sizes[:, 0] > 0).all(axis=0)]
    for index, share in list(enumerate(drawn.y))[1:-1]:
        assert share == pytest.approx(np.mean(abs(spread - drawn.x0 - index * drawn.dx) < drawn.dx / 2), abs=1e-3)


def test_simulator_trace_is_mean_of_runs(card):
    figures = pc.page(card).figures
    shares = [row["shares"] for row in rows(card.histograms, simulator="alike", metric="ofi")]
    np.testing.assert_allclose(trace(figures["distribution/ofi"], "alike").y, np.mean(shares, axis=0), atol=6e-4)
    matrix = np.mean([row["matrix"] for row in rows(card.correlations, simulator="alike", of="sizes")], axis=0)
    assert figures["correlation/sizes/alike"].data[0].z[3][5] == pytest.approx(matrix[3 * 20 + 5], abs=0.006)


def test_page_size_is_within_limits(history):
    tapes = [day("OTHER", DATES[0], seed) for seed in (1, 2)]
    assert len(pc.page(build_repeated_scorecard(history, tapes, 5, 50)).html().encode()) < 8e6
    assert len(pc.page(build_repeated_scorecard(history, tapes, 1, 10)).html("shared.js").encode()) < 200e3


@pc.metric(name="</script><b>x, with a name that is far too long")
def awkward(view):
    """<b>x</b> is 100% the spread."""
    return view.spread


ODD_CARDS = {
    "every run failed": lambda real, run: (real, pc.RunError("blew up"), {}, "Every run failed"),
    "a copy": lambda real, run: (real, real, {}, "Identical to history: a, run 0"),
    "book-only": lambda real, run: (real, replace(run, events=None), {}, "books every 1 s"),
    "one level": lambda real, run: (real, run.truncate_depth(1), {}, "says nothing at a depth of 1 level"),
    "no book": lambda real, run: (real, replace(run, prices=run.prices[:, :0], sizes=run.sizes[:, :0]), {}, "no book"),
    "distances alone": lambda real, run: (real, run, {"parts": ()}, "a has a mean L1"),
    "a few rows": lambda real, run: (real.take(slice(9)), run.take(slice(5)), {}, "five-minute blocks"),
    "pooled": lambda real, run: (
        real,
        replace(run, segment_boundaries=np.arange(300, len(run), 300)),
        {},
        "seconds since",
    ),
    "a warm-up": lambda real, run: (real, replace(run, warmup_end=run.time[0] + 5 * MINUTE), {}, "until 09:35"),
    "own metric": lambda real, run: (real, run, {"metrics": awkward}, "&lt;b&gt;x&lt;/b&gt; is 100%"),
    "a previous day": lambda real, run: (real, run, {"previous": run}, "previous day"),
    "never two-sided": lambda real, run: (real, replace(run, sizes=run.sizes * 0), {}, "crossed 100% of the time"),
}


@pytest.mark.parametrize("case", ODD_CARDS)
def test_incomplete_scorecard_renders_page(history, case):
    real, run, options, expected = ODD_CARDS[case](history, day("OTHER", DATES[0], 1))
    html = pc.page(pc.score(real, {"a": run}, **options)).html("shared.js")
    assert expected in html
    assert not re.findall(r"\bNone\b|\bnan\b|<b>x", html)


def test_excess_and_other_footing_simulators_are_listed_but_not_plotted(history, card):
    many = build_repeated_scorecard(history, [day("OTHER", DATES[0], 1)], 13, 1)
    assert "Only the best 12 simulators are shown, and not simulator-12" in pc.page(many).html("shared.js")
    footings = np.array(
        ["other" if name == "alike" else card.footing["id"][0].as_py() for name in ("alike", SIMULATOR)]
    )
    page = pc.page(pc.Scorecard(card.tables | {"overview": set_columns(card.overview, {"footing": footings})}))
    assert "scored on another footing: alike" in page.html("shared.js")
    assert "alike" not in [one.name for one in page.figures["spider/l1"].data]


def test_lake_page_shows_tables_and_connects_only_equal_footings(card, tmp_path):
    lake = create_synthetic_lake(tmp_path, card, symbols=6, dates=4)
    dates = lake.dates()
    odd = lake.layout.table("overview", dates[2]).path
    pq.write_table(set_columns(pq.read_table(odd), {"footing": "half a day"}), odd)
    page = pc.page(lake)

    overview = lake.table("overview").to_pandas().query("simulator == 'alike'")
    usual, rare = (one for one in page.figures["trend/l1_mean"].data if one.name == "alike")
    assert (usual.x, rare.x) == (tuple(str(dates[n]) for n in (0, 1, 3)), (str(dates[2]),))
    np.testing.assert_allclose(usual.y, overview.groupby("date").l1_mean.mean().iloc[[0, 1, 3]], rtol=5e-3)

    heat = page.figures["heat/alike"].data[0]
    (cell,) = rows(lake.table("summary"), symbol="S0004", date=dates[1], simulator="alike", metric="ofi_up")
    assert heat.z[heat.y.index(f"S0004 {dates[1]}")][heat.x.index("ofi_up")] == round(cell["l1_mean"], 2)
    means = overview.pivot(index="date", columns="symbol", values="l1_mean")
    (ours,) = (one for one in page.sections[0].blocks[-2].cards if one.title.text == "alike")
    assert float(ours.figures[1].text) == pytest.approx((means.iloc[3] - means.iloc[1]).mean(), abs=6e-4)


def test_index_is_rewritten_only_when_lake_changes(card, tmp_path):
    lake = create_synthetic_lake(tmp_path, card, symbols=5, dates=2)
    index = write_index(lake)
    assert "Nothing failed" in index.read_text(encoding="utf-8")
    written = index.stat().st_mtime_ns
    assert write_index(lake).stat().st_mtime_ns == written

    date = dt.date(2024, 12, 31)
    failure = {"symbol": "S0003", "date": date, "simulator": "alike", "run": 0, "reason": "the disk filled"}
    (tmp_path / "failures").mkdir()
    pq.write_table(pa.Table.from_pylist([failure]), tmp_path / f"failures/{date}.parquet")
    assert "alike on S0003 failed: the disk filled." in write_index(lake).read_text(encoding="utf-8")


def test_equal_fact_squares_have_equal_verdicts(card):
    profile = card.fact_profile
    is_overall = profile["scale_s"].is_null().to_numpy(zero_copy_only=False)
    is_alike = np.array(profile["simulator"].to_pylist()) == "alike"
    verdicts = set_columns(profile, {"verdict": np.where(is_overall & is_alike, "fail", "pass")})
    (section,) = (
        one for one in pc.page(pc.Scorecard(card.tables | {"fact_profile": verdicts})).sections if one.title == "Facts"
    )
    strips = [strip for row in section.blocks[0].rows for strip in row[1:]]
    assert {(strip.verdict.text, square.text) for strip in strips for square in strip.squares} == {
        ("pass", "pass"),
        ("fail", "weak"),
    }


def test_outlier_is_listed_and_does_not_set_the_range_of_a_tail_chart(card):
    kurtosis = np.linspace(1, 2, len(card.fact_profile))
    kurtosis[card.fact_profile["fact"].to_pylist().index("heavy_tails")] = 5000
    profile = set_columns(card.fact_profile, {"statistic_mean": kurtosis, "statistic_std": 0.0})
    page = pc.page(pc.Scorecard(card.tables | {"fact_profile": profile}))
    assert 0.5 < min(y_range := page.figures["fact/heavy_tails"].layout.yaxis.range) < max(y_range) < 2.5
    assert page.figures["fact/intermittency"].layout.yaxis.range is None
    assert "Off the scale: 5,000 (historical)." in page.html("shared.js")


def test_colour_does_not_depend_on_order_or_on_other_simulators():
    names = ["abm", "cgan", "replay", "mine", "theirs"]
    together = assign_colours(names)
    assert together == assign_colours(names[::-1]) == {name: assign_colours([name])[name] for name in names}
    for count in (9, 20):
        assert len({(one.colour, one.dash) for one in assign_colours(map(str, range(count))).values()}) == count


def test_method_names_omitted_parts_and_says_that_abm_follows_history(history, card):
    full, card = card, pc.score(history, {"abm": pc.simulate("abm", history)}, parts=("floors", "copies"))
    method = pc.page(card).sections[-1]
    assert "Not computed: conditional, vitals" in method.intro
    assert "copies" not in method.intro
    assert (
        pc.page(pc.Scorecard(full.tables | {"skipped": full.skipped[:0]}))
        .sections[-1]
        .intro.endswith("Nothing was skipped.")
    )
    assert method.blocks[0].startswith("abm follows history's price")


def test_first_release_pages_say_what_they_lack(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored-v1.zip", tmp_path)
    html = pc.page(pc.load_model(tmp_path / "cgan")).html("shared.js")
    assert "does not record whether its training converged" in html
    assert "none from the checkpoint that was kept" in html
    assert "gate limit breached" in pc.page(pc.Lake(tmp_path / "lake")).sections[0].lead


def test_calibrated_model_page_shows_settings(history, tmp_path, cli):
    pc.save_model(pc.fit("abm", history, noise_agents=4321), tmp_path)
    status, printed = cli("report", tmp_path, "--json")
    assert (status, json.loads(printed)) == (0, {"report": str(tmp_path / "report.html")})
    assert "<td>noise_agents</td><td>4321</td>" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_unsupported_subject_raises_input_error(tmp_path, cli):
    with pytest.raises(pc.InputError, match="A list has no page"):
        pc.page([])
    status, printed = cli("report", tmp_path)
    assert status == 2
    assert "is not a lake" in printed
