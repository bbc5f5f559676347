import datetime as dt
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pulsecheck_core as pc
from flows.sweep import sweep
from flows.validate import validate
from pulsecheck_core.lake.layout import Layout, escape_name
from pulsecheck_core.lake.manifests import change_manifest
from pulsecheck_core.lake.ownership import Entry, Owner
from pulsecheck_core.lake.publishing import Collection, publish
from pulsecheck_core.storage.paths import list_files, resolve_path
from tests.jobs import ABM, DATES, all_tables, assert_same_tables, day, write_config, write_history

NOTES = Collection("notes", {"notes": pa.schema({"simulator": pa.string()})})


def note(symbol):
    return {symbol: {"x": Entry(rows={"notes": [{"simulator": "x"}]})}}


def test_concurrent_writers_preserve_all_entries(location):
    layout = Layout(resolve_path(location))
    layout.create()
    symbols = [f"S{number:02}" for number in range(16)]
    publish(layout, NOTES, DATES[0], {})

    def write_and_read(symbol):
        publish(layout, NOTES, DATES[0], note(symbol))
        return symbol in pc.Lake(location).query("from notes join notes b using (symbol)")["symbol"].to_pylist()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_read, symbols))
    assert pc.Lake(location).table("notes")["symbol"].to_pylist() == symbols


def test_interrupted_publication_is_completed_by_next(tmp_path):
    layout = Layout(resolve_path(tmp_path))
    layout.create()
    publish(layout, NOTES, DATES[0], note("A"))
    change_manifest(layout, "notes", DATES[0], note("B"), Owner())
    publish(layout, NOTES, DATES[0], {})
    assert pc.Lake(tmp_path).table("notes")["symbol"].to_pylist() == ["A", "B"]


@pytest.mark.parametrize("location", ["disk", pytest.param("s3", marks=pytest.mark.slow)], indirect=True)
def test_prune_removes_only_superseded_units(scheduler, tmp_path, location, cli):
    """With history, the user's runs and a ready model in the same store as the lake."""
    write_history(f"{location}/data", ["A/#?%41"])
    pc.write(day("AAA", DATES[0], 1), f"{location}/runs/{escape_name('A/#?%41')}/a.parquet")
    pc.save_model(pc.fit("abm", day("AAA", DATES[0])), f"{location}/model")
    others = (
        f"[simulators.mine]\nkind = 'files'\npath = '{location}/runs/{{symbol}}/*'\n"
        f"[simulators.ready]\nkind = 'abm'\nruns = 1\nmodel = '{location}/model'\n"
        "[sweep]\nsimulator = 'abm'\ngrid = { latency_ns = 5 }\n"
    )
    lake = f"{location}/lake"

    def config(agents):
        body = f"{ABM}noise_agents = {agents}\n{others}"
        return write_config(tmp_path, body, data=f"{location}/data", lake=lake, scheduler=scheduler)

    validate(config(10))
    validate(config(20))
    sweep(config(20))
    tables, before = all_tables(lake), len(list_files(resolve_path(lake)))

    assert "9 more are under 24 hours old" in cli("prune", lake, "--delete")[1]
    assert "Nothing was deleted. Add --delete to remove these 9 files" in cli("prune", lake, "--older-than", 0)[1]
    assert len(list_files(resolve_path(lake))) == before
    kinds = sorted(leftover.kind for leftover in pc.prune(lake, delete=True, older_than=dt.timedelta()))
    assert kinds == ["model"] * 2 + ["outline"] * 2 + ["score"] * 2 + ["scorecard"] + ["tape"] * 2
    assert len(list_files(resolve_path(lake))) == before - 9

    for manifest in list_files(resolve_path(lake) / "manifests") | list_files(
        resolve_path(lake) / "sweeps/abm/manifests"
    ):
        manifest.unlink()
    assert validate(config(20)).computed == sweep(config(20)).computed == {}
    assert_same_tables(lake, tables)
    assert pc.Lake(lake).query("select sum(runs)::int as runs from overview")["runs"].to_pylist() == [4]


def test_replaced_file_with_same_size_and_mtime_is_detected(scheduler, tmp_path):
    pc.write(day("AAA", DATES[0]), tmp_path / "data")
    (book,) = (tmp_path / "data").glob("*orderbook*")
    config = write_config(tmp_path, "[simulators.replay]\nkind = 'replay'\nruns = 1\n", scheduler=scheduler)
    validate(config)
    then, text = book.stat(), book.read_text()
    book.write_text(text[:-2] + str(9 - int(text[-2])) + "\n")
    os.utime(book, ns=(then.st_atime_ns, then.st_mtime_ns))
    assert validate(config).computed["tape"] == 1


def test_query_returns_rows_or_raises_input_error(tmp_path, cli):
    assert "is not a lake" in cli("query", tmp_path, "select 1")[1]
    layout = Layout(resolve_path(tmp_path / "it's [a] lake*"))
    layout.create()
    for date in DATES:
        publish(layout, NOTES, date, note("0700"))
    status, printed = cli("query", layout.root, "select symbol, max(date) as last from NOTES group by all", "--json")
    assert (status, json.loads(printed)) == (0, [{"symbol": "0700", "last": "2024-01-05"}])
    assert len(pc.Lake(layout.root).table("notes", symbols="0700", dates=["2024-01-04", dt.date(2030, 1, 1)])) == 1
    for sql, cause in [
        ("select * from nope", "The tables are notes."),
        ("selec", "syntax error"),
        ("select x from notes", '"x"'),
    ]:
        status, printed = cli("query", layout.root, sql)
        assert status == 2
        assert cause in printed
    assert "has no sweep 'x'" in cli("query", layout.root, "select 1", "--sweep", "x")[1]
    (layout.root / "lake.json").write_text('{"version": 99}')
    assert "Upgrade PulseCheck" in cli("query", layout.root, "select 1")[1]


@given(st.text(min_size=1, max_size=300), st.text(min_size=1, max_size=300))
def test_escaped_names_are_distinct_and_path_safe(one, other):
    name = escape_name(one)
    assert (name == escape_name(other)) == (one == other)
    assert len(name.encode()) < 200
    assert not name.startswith(".")
    assert not set(name) & set("/\\\0*?")
