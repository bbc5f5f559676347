"""Defects are planted in a day, or scores written by hand, and the findings must name them."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pulsecheck_core as pc
from pulsecheck_core import formatting
from pulsecheck_core.report.scorecard.view_model import ScorecardViewModel
from tests.jobs import DATES, day
from tests.report.browser import SIMULATOR
from tests.validation.scorecard_helpers import column


def scale_tape(tape, *, prices=1, sizes=1):
    events = replace(tape.events, price=tape.events.price * prices, size=tape.events.size * sizes)
    return replace(tape, events=events, prices=tape.prices * np.int64(prices), sizes=tape.sizes * np.int64(sizes))


def edit_scorecard(card, name, where, **values):
    """The scorecard with these values on the rows of one table that match."""
    rows = [row | values if where.items() <= row.items() else row for row in card.tables[name].to_pylist()]
    tables = card.tables | {name: pa.Table.from_pylist(rows, card.tables[name].schema)}
    del tables["findings"]  # So that they are computed again.
    return pc.Scorecard(tables)


def diagnose_fault(view_model, simulator, metric):
    """Return the diagnosis of the distance of `metric`, or None if it is not a fault."""
    return (
        view_model.diagnostics.diagnose(simulator, metric) if view_model.has_metric_fault(simulator, metric) else None
    )


def test_scaled_spread_reports_ratio(history):
    wide = scale_tape(history, prices=2)
    assert diagnose_fault(ScorecardViewModel(pc.score(history, {"a": wide})), "a", "spread")[:2] == (
        "Spread is",
        "2.0× too wide",
    )
    assert diagnose_fault(ScorecardViewModel(pc.score(wide, {"a": history})), "a", "spread")[:2] == (
        "Spread is",
        "2.0× too narrow",
    )


def test_tripled_sizes_report_only_size_findings(history):
    card = pc.score(history, {"a": scale_tape(day("OTHER", DATES[0], 1), sizes=3)})
    findings = pc.findings(card)["a"]
    assert any(re.match(r"Traded volume is [23]\.\d× too high \(\d+.* against \d+", line) for line in findings)
    assert sum(line.startswith("Size over the") and "× too large" in line for line in findings) == 1, "one per topic"
    assert not [
        line
        for line in findings
        if any(word in line for word in ("Spread", "Gaps", "impact", "shows less", "Volatility"))
    ]
    p_values = column(card.checks, "check", "p_value")
    listed = [p_values[check] for check in card.findings["check"].to_pylist()]
    assert listed == sorted(listed), "worst first"


def test_slowed_market_reports_long_durations(history):
    slow = replace(history, time=history.time[0] + 4 * (history.time - history.time[0]))
    view_model = ScorecardViewModel(pc.score(history, {"a": slow}, window="none"))
    for metric in ("log_inter_arrival_time", "log_time_to_cancel"):
        factor, _, direction = view_model.diagnostics.diagnose("a", metric).complaint.partition("× ")
        assert (float(factor), direction) == (pytest.approx(4, rel=0.1), "too long")


def test_one_sided_book_is_first_finding(history):
    late = history.time > history.time[0] + (history.time[-1] - history.time[0]) // 2
    sizes, prices = history.sizes.copy(), history.prices.copy()
    sizes[pc.Side.ASK][:, late] = prices[pc.Side.ASK][:, late] = 0
    run = replace(history, sizes=sizes * 2, prices=prices)
    assert pc.findings(pc.score(history, {"a": run}))["a"][0] == "The book is one-sided or crossed 50% of the time"


def test_high_l1_with_small_wasserstein_is_fine_structure(card):
    where = {"simulator": "alike", "metric": "orderbook_imbalance"}
    mean = next(row["mean"] for row in card.metrics.to_pylist() if row["metric"] == where["metric"])
    high = edit_scorecard(card, "distances", where, l1=0.9, l1_low=0.85, l1_high=0.95)
    for wasserstein, expected in ((0.02, True), (0.5, False)):
        scores = edit_scorecard(high, "summary", where, l1_mean=0.9, wasserstein_mean=wasserstein, mean=mean)
        assert diagnose_fault(ScorecardViewModel(scores), *where.values()).fine_structure is expected
        assert ("only in fine structure" in pc.page(scores).html("shared.js")) or not expected


def test_size_outliers_are_reported_despite_low_l1(history):
    sizes = history.sizes.astype(np.int64)
    sizes[pc.Side.ASK, 0, :10] = 10**9
    findings = pc.findings(pc.score(history, {"a": replace(history, sizes=sizes)}))["a"]
    assert any(line.startswith("Size at the best ask is far off at times") for line in findings)


def test_absent_fact_is_reported_only_if_history_shows_it(card):
    def list_findings(history_correlation, run_correlation, standard_error=0.01):
        scores = card
        for simulator, correlation in (("historical", history_correlation), ("alike", run_correlation)):
            where = {"simulator": simulator, "fact": "slow_decay", "scale_s": 1}
            evidence = {"statistic": correlation, "scores": [correlation], "variances": [standard_error**2]}
            scores = edit_scorecard(scores, "facts", where, verdict="pass", **evidence)
        return [line for line in pc.findings(scores)["alike"] if "slow decay" in line]

    assert list_findings(0.3, 0.01) == [
        "It shows less slow decay than history (correlation 0.010 against 0.300 at 1 s)"
    ]
    assert not list_findings(0.01, 0.3)
    assert not list_findings(-0.01, -0.3)
    assert not list_findings(0.3, 0.01, standard_error=0.1)


def test_page_leads_with_verdicts_and_ranks_no_copy(card, history):
    lead = pc.page(card).sections[0].lead
    assert lead.startswith(f"alike is plausible. {SIMULATOR} differs from history.")
    assert "alike is closest to history" in lead
    assert f"Its lead over {SIMULATOR}" in lead
    copied = pc.score(history, {"copy": history, "big": scale_tape(day("OTHER", DATES[0], 1), sizes=2)})
    lead = pc.page(copied).sections[0].lead
    assert lead.startswith("big differs from history. copy is a copy of history")
    assert "big has a mean L1 of 0." in lead


def test_page_merges_equal_verdicts_and_fault_counts(history):
    big = scale_tape(day("OTHER", DATES[0], 1), sizes=2)
    scorecard = pc.score(history, {"a": big, "b": big}, parts=["floors", "vitals"])
    leads = {section.title: section.lead for section in pc.page(scorecard).sections}
    assert leads["Findings"].startswith("a and b differ from history.")
    assert leads["Vital signs"].startswith("a and b each have ")
    assert repr(scorecard).startswith("a differs from history.\nb differs from history.")


@pytest.mark.parametrize(
    ("format_value", "value", "expected"),
    [
        (formatting.format_ratio, 2.14, "2.1×"),
        (formatting.format_ratio, 1 / 2.14, "2.1×"),
        (formatting.format_ratio, 0.8, "20%"),
        (formatting.format_ratio, 1234.4, "1,234×"),
        (formatting.format_duration, 0.00083, "830 µs"),
        (formatting.format_duration, 0.999, "1 s"),
        (formatting.format_duration, 1e-12, "0 s"),
        (formatting.format_fixed, -1e-9, "0.000"),
        (formatting.format_percent, 0.00012, "0.012%"),
        (formatting.format_list, "abc", "a, b and c"),
    ],
)
def test_formatter_returns_expected_text(format_value, value, expected):
    assert format_value(value) == expected


@given(st.floats(1e-9, 1e9))
def test_format_number_keeps_three_significant_digits(value):
    assert float(formatting.format_number(value).replace(",", "")) == pytest.approx(value, rel=0.006)


@pytest.mark.parametrize("mistake", ["sides swapped", "books from before their events"])
def test_inconsistent_run_is_reported_and_excluded_from_verdict(history, mistake):
    (run,) = pc.simulate("abm", history)
    wrong = replace(history, events=replace(history.events, side=1 - history.events.side), time=history.time + 7)
    if mistake != "sides swapped":
        wrong = replace(history.take(slice(-1)), events=history.events[1:], time=history.time[1:])
    card = pc.score(history, {"wrong": wrong, "sound": run})
    findings = pc.findings(card)
    assert findings["wrong"][0].startswith("The book contradicts")
    assert not any("contradicts" in line for line in findings["sound"])
    assert "sound has a mean L1" in pc.page(card).sections[0].lead
