"""Breaks, calendars with no session, coarse clocks and time spikes, and the notes that report them."""

import datetime as dt
from dataclasses import replace

import numpy as np
import pytest

import pulsecheck_core as pc
from pulsecheck_core.alignment.footings import compute_footing
from pulsecheck_core.alignment.outlines import compute_outline
from pulsecheck_core.market_data.clock import HOUR, SECOND
from pulsecheck_core.market_data.tape import Instrument, Note
from pulsecheck_core.market_data.time_intervals import format_spans, get_calendar_hours, subtract_spans
from tests.validation.processes import market

SHANGHAI = Instrument("X", "XSHG", "Asia/Shanghai")
WITH_LUNCH = np.r_[3:7200:3, 12603:14400:3]  # Seconds from 09:30, with none from 11:30 to 13:00.


def create_books(seconds, **fields):
    return replace(market(seconds, 100, 101, **fields), events=None)


def get_window(history, run=None):
    runs = {} if run is None else {"run": compute_outline(run, history)}
    return format_spans(compute_footing(compute_outline(history), runs).window)


@pytest.mark.parametrize("tape", [create_books(WITH_LUNCH), market(WITH_LUNCH, 100, 101)], ids=["books", "events"])
def test_break_is_left_out_and_noted(tape):
    assert get_window(tape) == "09:30–11:30, 13:00–13:30"
    assert "a break with no rows is left out, unless hours is set: 11:30–13:00" in compute_outline(tape).notes


def test_last_snapshot_before_break_counts_once():
    assert pc.score(create_books(WITH_LUNCH), {}, parts=()).runs["scored_rows"].to_pylist() == [len(WITH_LUNCH)]


def test_declared_hours_override_break():
    card = pc.score(create_books(WITH_LUNCH), {"same": create_books(WITH_LUNCH)}, hours=("09:30", "13:30"), parts=())
    assert card.runs["scored_rows"].to_pylist() == [len(range(3, 14400, 3))] * 2


def test_gaps_of_thin_market_are_not_breaks():
    for seed in range(20):
        tape = market(np.cumsum(np.random.default_rng(seed).exponential(150, 150)), 100, 101)
        assert compute_outline(tape).hours is None
        assert any("scored as quiet trading" in note for note in compute_outline(tape).notes)


def test_run_whose_events_stop_does_not_narrow_window():
    assert get_window(market(np.arange(3, 14400, 3), 100, 102), market(WITH_LUNCH, 100, 101)) == "09:30–13:30"


@pytest.mark.parametrize(
    ("date", "cause"),
    [(None, "no date"), (dt.date(2024, 10, 1), "no session on 2024-10-01"), (dt.date(2099, 3, 5), "no session")],
    ids=["undated", "holiday", "beyond the calendar"],
)
def test_venue_with_no_session_has_regular_hours(date, cause):
    tape = market(np.arange(-600, 6 * 3600, 7.001), 100, 101, instrument=SHANGHAI, date=date)
    assert get_window(tape) == "09:30–11:30, 13:00–15:00"
    assert cause in compute_outline(tape).notes[0]


@pytest.mark.parametrize(
    ("venue", "zone", "date", "expected"),
    [
        ("XSHG", "Asia/Shanghai", dt.date(2099, 3, 5), [(9.5, 11.5), (13, 15)]),
        ("XSHG", "UTC", dt.date(2099, 3, 5), [(1.5, 3.5), (5, 7)]),
        ("XTKS", "Asia/Tokyo", dt.date(1990, 3, 5), [(9, 11.5), (12.5, 15)]),
        ("XKRX", "Asia/Seoul", dt.date(2099, 3, 5), [(9, 15.5)]),
    ],
)
def test_date_outside_calendar_has_regular_hours(venue, zone, date, expected):
    assert [(start / HOUR, end / HOUR) for start, end in get_calendar_hours(venue, date, zone)] == expected


def test_undated_tape_outside_regular_hours_keeps_own_span():
    assert get_window(market(np.arange(-7200, -3600), 100, 101, instrument=SHANGHAI, date=None)) == "07:30–08:30"


@pytest.mark.parametrize(("clock", "text"), [(SECOND, "1 s"), (10**7, "10 ms")])
def test_run_is_floored_to_coarse_clock(clock, text):
    fine = market(np.sort(np.random.default_rng(0).random(2000)) * 900, 100, 101)
    coarse = replace(fine, time=fine.time // clock * clock, sizes=fine.sizes + 1)
    card = pc.score(coarse, {"run": fine}, parts=())
    assert {row["metric"]: row["l1"] for row in card.distances.to_pylist()}["log_inter_arrival_time"] == 0
    assert f"{text} clock" in card.footing["description"][0].as_py()
    assert f"multiples of {text}" in card.notes["text"][0].as_py()


@pytest.mark.parametrize("rows", [[0], [30], [30, 31, 32], [996]])
def test_time_spike_is_rejected_at_its_row(rows):
    tape = market(np.arange(1000), 100, 101)
    tape.time[rows] = 20 * HOUR
    with pytest.raises(pc.InputError, match=f"row {rows[0] + 1}, has the time 20:00"):
        compute_outline(tape)


def test_late_rows_are_noted():
    tape = market(np.arange(1000) * 1.001, 100, 101)
    tape.time[500:510] -= 200 * SECOND
    assert compute_outline(tape).notes == ("times earlier than the row before: 1 (rows 501)",)


def test_notes_that_change_scores_reach_scorecard_through_tape_file(tmp_path):
    notes = Note("columns not used: x"), Note("events left out", 2, (3, 4))
    tape = market(np.arange(1000) * 1.001, np.where(np.arange(1000) == 7, 101, 100), 101, notes=notes)
    pc.write(tape, tmp_path / "day.parquet")
    assert pc.score(pc.read(tmp_path / "day.parquet"), {"run": market(np.arange(9, 999) * 1.001, 90, 92)}).notes[
        "text"
    ].to_pylist() == [
        "events left out: 2 (rows 3, 4)",
        "crossed or locked books: 1 (rows 8)",
    ]


@pytest.mark.parametrize(
    ("gaps", "expected"),
    [
        ((), ((0, 10), (20, 30))),
        (((2, 4), (4, 6)), ((0, 2), (6, 10), (20, 30))),
        (((-5, 1), (8, 25)), ((1, 8), (25, 30))),
        (((0, 40),), ()),
    ],
)
def test_subtract_spans_keeps_time_outside_gaps(gaps, expected):
    assert subtract_spans(((0, 10), (20, 30)), gaps) == expected
