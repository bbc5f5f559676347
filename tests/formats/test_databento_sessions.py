"""Databento's data as its documentation describes it: daily files, crosses, rolls, halts and ICE."""

import datetime as dt
from contextlib import suppress
from decimal import Decimal
from types import SimpleNamespace

import databento_dbn as dbn
import numpy as np
import pandas as pd
import pytest

import pulsecheck_core as pc
from pulsecheck_cli.runs import find_runs, read_run
from pulsecheck_core import formats
from pulsecheck_core.alignment import footings, outlines, segments
from pulsecheck_core.formats import limits
from pulsecheck_core.lake.file_cache import FileCache
from pulsecheck_core.lake.layout import Layout
from pulsecheck_core.market_data import consistency
from pulsecheck_core.market_data.clock import HOUR, MINUTE, SECOND
from pulsecheck_core.market_data.tape import Kind, Trading
from pulsecheck_core.market_data.time_intervals import format_spans, get_calendar_hours
from pulsecheck_core.pipeline.catalog import build_catalog
from pulsecheck_core.storage.paths import resolve_path
from tests.formats.samples import (
    ASK,
    BID,
    CME,
    NASDAQ,
    START_TIME,
    encode_dbn,
    get_book,
    get_note,
    list_events,
    parse_mbo_records,
    write_file,
)
from tests.formats.test_databento import OPENING, create_mbp_records, transcode_to_csv
from tests.tapes import assert_same_rows

MIDNIGHT = START_TIME + 9 * HOUR
"""00:00 UTC on 2024-01-03: 18:00 in Chicago, and 19:00 in New York."""
OPEN_TIME = START_TIME - 30 * MINUTE
EVENING = "-60 R N 0 - 0\n-60 A B 1 99 10\n-30 A A 2 101 5"
SNAPSHOT = "0 R N 0 - 0 32\n-60 A B 1 99 10 32\n-30 A A 2 101 5 160\n"
NIGHT = "30 C A 2 101 2\n60 A B 3 98 1"
IFEU, IFEU_OFF_BOOK = 57, 84


@pytest.fixture(params=["dbn", "csv"])
def write_records(request, tmp_path):
    """Return a function that writes records as DBN, or as the CSV that Databento's library makes of them."""

    def write(records, stem="feed", **options):
        data = encode_dbn(records, **options)
        content = data if request.param == "dbn" else transcode_to_csv(data, True)
        return write_file(tmp_path / "data" / f"{stem}.{request.param}", content)

    return write


def write_daily_files(write_records, publisher):
    return [
        write_records(parse_mbo_records(text, MIDNIGHT, publisher), f"x-2024010{day}.mbo")
        for day, text in ((2, EVENING), (3, SNAPSHOT + NIGHT))
    ]


@pytest.mark.parametrize(("publisher", "day"), [(CME, 3), (NASDAQ, 2)])
def test_session_in_two_daily_files_is_one_tape(write_records, tmp_path, publisher, day):
    paths, date = write_daily_files(write_records, publisher), dt.date(2024, 1, day)
    for source in (*paths, paths[0].parent):
        tape = pc.read(source)
        assert (tape.date, get_book(tape)) == (date, ([(99, 10), (98, 1)], [(101, 3)]))
        assert tape.events.order_id.tolist() == [1, 2, 2, 3]

    layout = Layout(resolve_path(tmp_path / "lake"))
    catalog = build_catalog(str(paths[0].parent), formats.ReadOptions(), FileCache(layout, "test"), lake=layout.root)
    (source,) = catalog.get_sources("TEST", date)
    assert (source.path, {path for path, _ in source.versions}) == (str(paths[day - 2]), set(map(str, paths)))
    assert (catalog.dates, catalog.unreadable) == ({date}, [])


def test_daily_file_gives_session_of_its_own_date(write_records):
    write_daily_files(write_records, CME)
    path = write_records(parse_mbo_records(f"{SNAPSHOT}{NIGHT}\n83000 A B 4 97 1", MIDNIGHT, CME), "x-20240103.mbo")
    write_records(parse_mbo_records(SNAPSHOT + NIGHT, MIDNIGHT + 24 * HOUR, CME), "x-20240104.mbo")
    assert [len(pc.read(path, **options)) for options in ({}, {"date": "2024-01-04"})] == [4, 3]


@pytest.mark.parametrize("text", [OPENING, "3600 A B 9 98 1"], ids=["overlap", "gap"])
def test_pieces_that_are_not_consecutive_are_rejected(write_records, text):
    write_records(parse_mbo_records(OPENING), "first")
    with pytest.raises(pc.InputError, match="same symbol and date"):
        pc.read(write_records(parse_mbo_records(text), "second").parent)


def test_damaged_neighbour_is_noted(write_records):
    first_path, second_path = write_daily_files(write_records, CME)
    write_file(second_path, second_path.read_bytes()[:-30])
    tape = pc.read(first_path)
    assert (len(tape), second_path.name in tape.notes[0].what) == (2, True)


@pytest.mark.parametrize(
    ("start", "text", "events"),
    [
        (START_TIME, "1 F A 2 101 5\n1 C A 2 101 5\n1 T N 0 101 500000", []),
        (START_TIME, "1 T N 0 101 500000\n1 F A 2 101 5\n1 C A 2 101 5", []),
        (OPEN_TIME, "1 T N 0 101 500000\n9 C A 2 101 5", [(Kind.DELETE, ASK, 2, 101, 5)]),
    ],
    ids=["fills first", "trade first", "no displayed fills"],
)
def test_nasdaq_cross_on_uncrossed_book_is_cross(write_records, start, text, events):
    tape = pc.read(write_records(parse_mbo_records(f"{OPENING}{text}\n9 T N 0 99 3", start)))
    assert list_events(tape)[3:] == [(Kind.CROSS, BID, 0, 101, 500_000), *events, (Kind.HIDDEN, BID, 0, 99, 3)]
    assert get_book(tape)[1] == [(101, 7)]


def test_nasdaq_cross_in_mbp_is_no_cancel(write_records):
    before, after = (([(99, 1)], [(101, size)]) for size in (5, 2))
    rows = [(-1801, "A", "A", 101, 5, *before), (-1800, "C", "A", 101, 3, *after), (-1800, "T", "N", 101, 9, *after)]
    tape = pc.read(write_records(create_mbp_records(rows), schema=dbn.Schema.MBP_10))
    assert (list_events(tape)[1:], get_book(tape)) == ([(Kind.CROSS, BID, 0, 101, 9)], after)


def test_cross_of_no_shares_writes_no_row(write_records):
    tape = pc.read(write_records(parse_mbo_records(OPENING + "0 T N 0 - 0\n1 T N 0 99 3", OPEN_TIME)))
    assert list_events(tape)[3:] == [(Kind.HIDDEN, BID, 0, 99, 3)]


@pytest.mark.parametrize("first_line", ["", "0 R N 0 - 0\n"])
@pytest.mark.parametrize("pretty", [False, True])
def test_prices_under_one_cent_are_same_in_csv_and_dbn(tmp_path, first_line, pretty):
    data = encode_dbn(parse_mbo_records(first_line + "0 A B 1 0.0067 1\n1 A A 2 0.0067005 1", publisher=CME))
    tape = pc.read(write_file(tmp_path / "yen.csv", transcode_to_csv(data, pretty)))
    assert_same_rows(tape, pc.read(write_file(tmp_path / "yen.dbn", data)))
    assert (get_book(tape), tape.instrument.price_decimals) == (([(67_000, 1)], [(67_005, 1)]), 7)


def test_raw_prices_converted_to_floats_need_price_unit(tmp_path):
    text = transcode_to_csv(encode_dbn(parse_mbo_records("0 A B 1 0.0067 1", publisher=CME)), False).decode()
    with pytest.raises(pc.InputError, match="price_unit=1e-9"):
        pc.read(write_file(tmp_path / "yen.csv", text.replace(",6700000,", ",6700000.0,")))


def test_integer_prices_of_ambiguous_unit_need_price_unit(tmp_path):
    text = transcode_to_csv(encode_dbn(parse_mbo_records("0 A B 1 38000 1\n1 A A 2 38100 1")), True).decode()
    path = write_file(tmp_path / "resaved.csv", text.replace(".000000000,", ","))
    with pytest.raises(pc.InputError, match="price_unit=1e-9 or price_unit=1"):
        pc.read(path)
    assert pc.read(path, price_unit=1).instrument.price_decimals == 0
    assert pc.read(path, price_unit=Decimal("1e-9")).instrument.price_decimals == 7


def generate_quotes(start_second, price, minutes):
    """Return MBO lines in which the best bid alternates between `price` and one tick less, every second."""
    seconds = range(start_second + 1, start_second + 60 * minutes, 2)
    lines = [f"{start_second} {line}" for line in ("R N 0 - 0", f"A B 1 {price - 1} 5", f"A A 2 {price + 1} 5")]
    return "\n".join(lines + [f"{n} A B 9 {price} 1\n{n + 1} C B 9 {price} 1" for n in seconds])


def list_segment_bids(tape):
    """Return the distinct best bids of each segment that scoring would use."""
    footing = footings.compute_footing(outlines.compute_outline(tape), {})
    aligned = segments.align_tape(tape, footing, ((-24 * HOUR, 24 * HOUR),)).tape
    return [sorted(set(bids.tolist())) for bids in np.split(aligned.prices[BID, 0], aligned.segment_boundaries)]


def test_no_segment_spans_roll_of_continuous_contract(tmp_path):
    for day, instrument, start_second, price in ((2, 1, -121, 100), (3, 2, 0, 360)):
        interval = SimpleNamespace(start_date=dt.date(2024, 1, day), end_date=dt.date(2024, 1, day + 1))
        interval.symbol = str(instrument)
        mappings = [SimpleNamespace(raw_symbol="ES.v.0", intervals=[interval])]
        kinds = dbn.SType.CONTINUOUS, dbn.SType.INSTRUMENT_ID
        metadata = dbn.Metadata("GLBX.MDP3", 1, *kinds, dbn.Schema.MBO, ["ES.v.0"], mappings=mappings)
        records = parse_mbo_records(generate_quotes(start_second, price, 2), MIDNIGHT, CME, instrument)
        write_file(tmp_path / f"glbx-mdp3-2024010{day}.mbo.dbn", metadata.encode() + b"".join(map(bytes, records)))
    tape = pc.read(tmp_path)
    assert (tape.label, list_segment_bids(tape)) == ("ES.v.0 2024-01-03", [[99, 100], [359, 360]])


def create_status_records(*changes):
    for second, action, is_trading in changes:
        time = START_TIME + second * SECOND
        yield dbn.StatusMsg(NASDAQ, 1, time, time, action=action, is_trading=dbn.TriState(is_trading))


def test_halt_in_status_file_is_not_scored(write_records):
    text = OPENING + "11 A B 4 100 1\n13 C B 4 100 1\n21 C B 1 99 1"
    path = write_records(parse_mbo_records(text), "x-20240102.mbo")
    assert list_segment_bids(pc.read(path)) == [[99, 100]]
    action = dbn.StatusAction
    changes = (-9, action.TRADING, "Y"), (10, action.HALT, "N"), (12, action.SSR_CHANGE, "~"), (20, action.TRADING, "Y")
    status_path = write_records(create_status_records(*changes), "x-20240102.status", schema=dbn.Schema.STATUS)
    for source in (path, path.parent):
        tape = pc.read(source)
        is_halt = tape.events.kind == Kind.HALT
        assert tape.events.price[is_halt].tolist() == [Trading.HALTED, Trading.RESUMED]
        assert (tape.time[is_halt] // SECOND).tolist() == [36_010, 36_020]
        assert list_segment_bids(tape) == [[99], [99]]
    assert formats.list_contents(status_path) == []


@pytest.mark.parametrize(
    ("text", "events"),
    [
        ("1 T B 77 101 5 0\n1 C A 2 101 5", [(Kind.EXECUTE, ASK, 2, 101, 5)]),
        ("1 C A 2 101 5 0\n1 T B 77 101 5", [(Kind.EXECUTE, ASK, 2, 101, 5)]),
        ("1 T B 77 101 2\n1 M A 2 101 3", [(Kind.EXECUTE, ASK, 2, 101, 2)]),
        ("1 T B 77 101 8 0\n1 C A 2 101 5", [(Kind.EXECUTE, ASK, 2, 101, 5), (Kind.HIDDEN, ASK, 0, 101, 3)]),
        ("1 T B 77 101 5\n2 C A 2 101 5", [(Kind.HIDDEN, ASK, 0, 101, 5), (Kind.DELETE, ASK, 2, 101, 5)]),
    ],
)
def test_ice_trade_without_fill_is_execution(write_records, text, events):
    off_book_trade = parse_mbo_records("3 T N 0 150 900", publisher=IFEU_OFF_BOOK)
    tape = pc.read(write_records(parse_mbo_records(OPENING + text, publisher=IFEU) + off_book_trade))
    assert (list_events(tape)[3:], get_note(tape.notes, "XOFF")[0]) == (events, 1)


@pytest.mark.parametrize(
    ("publisher", "zone", "hours"),
    [(57, "Europe/London", "01:00–23:00"), (99, "Europe/London", "01:00–21:00"), (58, "CET", "08:00–18:00")],
)
def test_ice_europe_has_hours_of_its_main_contract(tmp_path, publisher, zone, hours):
    tape = pc.read(write_file(tmp_path / "ice.dbn", encode_dbn(parse_mbo_records(OPENING, publisher=publisher))))
    assert format_spans(get_calendar_hours(tape.instrument.venue, tape.date, zone)) == hours


def test_file_without_snapshot_has_all_events_and_no_book(write_records):
    text = "0 C A 50 101 2\n1 T A 0 99 3\n1 F B 51 99 3\n1 C B 51 99 3\n2 C A 50 101 4"
    tape = pc.read(write_records(parse_mbo_records(text)))
    events = [(Kind.CANCEL, ASK, 50, 101, 2), (Kind.EXECUTE, BID, 51, 99, 3), (Kind.DELETE, ASK, 50, 101, 4)]
    assert (list_events(tape), tape.depth, get_note(tape.notes[:1], "no snapshot")) == (events, 0, (2, (1, 4)))


def test_rows_before_first_snapshot_are_left_out(write_records):
    tape = pc.read(
        write_records(parse_mbo_records("-90 C A 50 101 2\n-60 A B 1 99 10\n" + SNAPSHOT + NIGHT, MIDNIGHT, CME))
    )
    assert (len(tape), get_book(tape, 0)) == (2, ([(99, 10)], [(101, 3)]))


def test_unsigned_order_ids_keep_their_digits(write_records):
    tape = pc.read(write_records(parse_mbo_records(f"0 A B {2**64 - 2} 99 1\n1 C B {2**64 - 2} 99 1")))
    assert tape.events.order_names.take(tape.events.order_id).to_pylist() == [str(2**64 - 2)] * 2


def test_row_limit_applies_to_each_tape(tmp_path, monkeypatch):
    records = parse_mbo_records(OPENING) + parse_mbo_records(OPENING + "1 C A 2 101 5", instrument=2)
    path = write_file(tmp_path / "feed.dbn", encode_dbn(records, ("AAA", "BBB")))
    monkeypatch.setattr(limits, "MAX_ROWS", 3)
    assert len(pc.read(path, symbol="AAA")) == 3
    with pytest.raises(pc.InputError, match="more than 3 rows"):
        pc.read(path, symbol="BBB")


def test_fuzzed_records_give_sorted_book_or_input_error(tmp_path):
    random, tape_count = np.random.default_rng(0), 0
    for trial in range(200):
        lines = [
            f"{second} {random.choice(list('AAAACCMMTTFFRN'))} {random.choice(list('ABN'), p=[0.48, 0.48, 0.04])} "
            + "{} {} {} ".format(*random.integers([0, -2, 0], [6, 5, 6]))
            + random.choice(["0", "128", "128", "32"])
            for second in np.sort(random.integers(5, size=random.integers(1, 40)))
        ]
        records = parse_mbo_records("\n".join(lines), OPEN_TIME, publisher=(CME, NASDAQ, IFEU)[trial % 3])
        with suppress(pc.InputError):
            tape = pc.read(write_file(tmp_path / f"{trial}.dbn", encode_dbn(records)), levels=2)
            assert (tape.sizes >= 0).all()
            assert not consistency.find_disordered_books(tape).any()
            tape_count += 1
    assert tape_count > 50


@pytest.mark.parametrize(("name", "time_name"), [("tbbo-as-mbp1", "ts_event"), ("bbo-schema", "ts_recv")])
def test_messy_sampled_quotes_are_book_only_tape(real_data, tmp_path, name, time_name):
    (path,) = (real_data / "messy" / name).glob("*.dbn")
    csv_path = write_file(tmp_path / "quotes.csv", transcode_to_csv(path.read_bytes(), True))
    expected = pd.read_csv(csv_path, parse_dates=[time_name])
    for tape in map(pc.read, (path, csv_path)):
        assert tape.events is None
        assert (tape.prices[ASK, 0] / 10**tape.instrument.price_decimals).tolist() == expected["ask_px_00"].tolist()
        assert (tape.time // MINUTE % 60).tolist() == expected[time_name].dt.minute.tolist()


def test_messy_mbo_files(real_data):
    directory = real_data / "messy"
    mixed_path = directory / "mbo-mixed-publishers/mixed.mbo.csv"
    assert_same_rows(pc.read(mixed_path, publisher=39), pc.read(mixed_path.with_name("only39.mbo.csv")))
    with pytest.raises(pc.InputError, match="publishers 39, 41"):
        pc.read(mixed_path)
    assert pc.read(directory / "n-record-note/n.mbo.csv").notes == ()

    history, run = (pc.read(directory / "mbo-no-snapshot" / name) for name in ("midday.mbo.csv", "run.csv"))
    scorecard = pc.score(history, {"run": run})
    assert "no snapshot" in str(scorecard.notes.to_pylist()[0])
    scored_metrics = {row["metric"] for row in scorecard.distances.to_pylist() if row["l1"] is not None}
    assert "log_inter_arrival_time" in scored_metrics
    assert not [name for name in scored_metrics if "volume_touch" in name or name in ("spread", "bid_volume")]


def write_consecutive_sessions(write_records):
    """Write the CME sessions of January 3 to 5. Each starts in the file of the day before, from January 2 on."""
    evening = "86340 R N 0 - 0\n86340 A B 1 99 10\n86370 A A 2 101 5"
    paths = [write_records(parse_mbo_records(EVENING, MIDNIGHT, CME), "x-20240102.mbo")]
    for index in range(3):
        text = SNAPSHOT + NIGHT + f"\n{evening}" * (index < 2)
        paths.append(
            write_records(parse_mbo_records(text, MIDNIGHT + 24 * HOUR * index, CME), f"x-2024010{index + 3}.mbo")
        )
    return paths


@pytest.mark.parametrize(
    ("pattern", "history_index", "expected_days"), [("", 2, [3, 5]), ("", 1, [4, 5]), ("x-2024010?.mbo.*", 3, [3, 4])]
)
def test_each_daily_file_but_history_is_one_whole_run(write_records, pattern, history_index, expected_days):
    paths = write_consecutive_sessions(write_records)
    history = resolve_path(paths[history_index])
    (sources,) = find_runs([str(paths[0].parent / pattern)], exclude=[history], options={}).values()
    tapes = [read_run(source) for source in sources]
    assert [(tape.date.day, tape.events.order_id.tolist()) for tape in tapes] == [
        (day, [1, 2, 2, 3]) for day in expected_days
    ]


def test_status_file_is_no_run(write_records):
    path = write_records(parse_mbo_records(OPENING), "x-20240102.mbo")
    write_records(create_status_records((1, dbn.StatusAction.HALT, "N")), "x-20240102.status", schema=dbn.Schema.STATUS)
    (sources,) = find_runs([str(path.parent)], exclude=[], options={}).values()
    assert [source.path.name for source in sources] == [path.name]
