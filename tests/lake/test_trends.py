"""Standings and changes of a lake that the pipeline has filled."""

import datetime as dt
import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import pulsecheck_core as pc
from pulsecheck_cli.main import app
from pulsecheck_core.config.gates import Gate
from pulsecheck_core.lake.manifests import read_manifest
from pulsecheck_core.pipeline.gates import judge_gates
from pulsecheck_core.pipeline.trailing import Subject
from pulsecheck_core.pipeline.trends.changes import judge_changes
from pulsecheck_core.pipeline.trends.tables import update_trend_tables
from tests.jobs import all_tables, assert_same_tables, run_in_process, write_config, write_runs
from tests.validation.disguises import scale_sizes

DATES = [date.item() for date in np.busday_offset("2024-01-22", range(14))]
CHANGE_INDEX = 10
SIMULATORS = "".join(
    f'[simulators.{name}]\nkind = "files"\npath = "{name}/{{symbol}}/{{date}}/*.parquet"\n'
    for name in ("steady", "changed", "copy")
)


@pytest.fixture(scope="module")
def filled_directory(tmp_path_factory):
    """`changed` triples its sizes from CHANGE_INDEX on, and `copy` is history."""
    directory = tmp_path_factory.mktemp("trends")
    for index, date in enumerate(DATES):
        history, steady, changed = (pc.synthetic_day("AAA", date, seed=seed, minutes=15) for seed in range(3))
        pc.write(history, directory / f"data/{date}.parquet")
        runs = {"steady": steady, "changed": scale_sizes(changed, 3) if index >= CHANGE_INDEX else changed}
        for name, run in (runs | {"copy": history}).items():
            write_runs(directory / name, [run], date=date)
    failures, _ = run_in_process(write_config(directory, SIMULATORS + '[scoring]\nparts = ["vitals"]\n'))
    assert not failures
    return directory / "lake"


@pytest.fixture
def lake(filled_directory, tmp_path):
    shutil.copytree(filled_directory, tmp_path / "lake", ignore=shutil.ignore_patterns("units"))
    return pc.Lake(tmp_path / "lake")


def get_standing(table, simulator, other):
    (row,) = (r for r in table.to_pylist() if (r["simulator"], r["other"], r["measure"]) == (simulator, other, "l1"))
    return row


def test_unchanged_gate_is_breached_only_by_the_simulator_that_changed(filled_directory):
    lake, dates = pc.Lake(filled_directory), (DATES[0], DATES[CHANGE_INDEX + 1])
    entries = {
        Subject(date, "AAA", name): entry
        for date in dates
        for name, entry in read_manifest(lake.layout.manifest("scorecards", date)).entries["AAA"].items()
    }
    gated = {subject: entry.model_copy(update={"gated_unit": entry.unit}) for subject, entry in entries.items()}
    statuses = [(row["simulator"], row["status"]) for row in judge_gates(lake, [Gate(unchanged=True)], gated)]
    assert [status for name, status in statuses if name == "changed"] == ["unjudged", "breached"]
    assert [status for name, status in statuses if name == "steady"] == ["unjudged", "held"]
    assert [status for name, status in statuses if name == "copy"] == ["breached"] * 2


def test_planted_change_is_listed_once_with_its_date_and_metrics(filled_directory):
    rows = pc.find_changes(pc.Lake(filled_directory)).to_pylist()
    assert {(row["simulator"], row["cause"], row["changed_on"], row["found_on"]) for row in rows} == {
        ("changed", "simulator", DATES[CHANGE_INDEX], DATES[CHANGE_INDEX + 1])
    }
    ratios = {row["metric"]: row["mean_after"] / row["mean_before"] for row in rows}
    assert len(ratios) == len(rows)
    assert ratios["order_size"] == pytest.approx(3, rel=0.1)
    assert "spread" not in ratios
    assert not len(pc.find_changes(pc.Lake(filled_directory), symbols="BBB"))


def test_gate_status_is_unjudged_then_held_then_breached(filled_directory):
    subjects = [Subject(date, "AAA", "changed") for date in DATES]
    statuses = judge_changes(pc.Lake(filled_directory), subjects)
    assert [statuses[subject].has_changed for subject in subjects] == [None] * 6 + [False] * 5 + [True] * 3
    assert f"changed on {DATES[CHANGE_INDEX]}" in statuses[subjects[-1]].reason


def test_standings_average_the_paired_differences(filled_directory):
    lake = pc.Lake(filled_directory)
    scores = {(row["simulator"], row["date"]): row["l1_mean"] for row in lake.table("overview").to_pylist()}
    differences = np.array([scores["steady", date] - scores["changed", date] for date in DATES])
    row = get_standing(pc.compare_simulators(lake), "steady", "changed")
    assert row["difference"] == pytest.approx(differences.mean())
    assert (row["wins"], row["symbol_days"], row["dates"]) == ((differences < 0).sum(), 14, 14)
    assert get_standing(lake.table("standings", dates=DATES[-1:]), "steady", "changed") == row | {"date": DATES[-1]}
    assert get_standing(pc.compare_simulators(lake, dates=DATES[CHANGE_INDEX:]), "steady", "changed")["high"] < 0


def test_excluded_simulator_wins_nothing(filled_directory):
    row = get_standing(pc.compare_simulators(pc.Lake(filled_directory), symbols=["AAA"]), "copy", "steady")
    assert (row["wins"], row["excluded"], row["verdict"]) == (0, 14, "worse")


def test_many_symbols_on_one_date_give_no_verdict(lake):
    path = lake.layout.table("overview", DATES[-1]).path
    table = pq.read_table(path)
    copies = [table.set_column(0, "symbol", pa.repeat(f"S{index}", len(table))) for index in range(29)]
    pq.write_table(pa.concat_tables(copies), path)
    row = get_standing(pc.compare_simulators(lake, dates=DATES[-1]), "steady", "changed")
    assert (row["wins"], row["dates"], row["low"], row["verdict"]) == (29, 1, None, "undetermined")


def test_update_restores_damaged_tables_and_then_rewrites_nothing(lake, filled_directory):
    lake.layout.table("changes", DATES[-1]).write_bytes(b"PAR1")
    lake.layout.table("standings", DATES[3]).unlink()
    (lake.layout.cache / "changes.json").write_text("[1")
    assert pc.find_changes(lake) == pc.find_changes(pc.Lake(filled_directory))
    update_trend_tables(lake)
    assert_same_tables(lake.layout.root, all_tables(filled_directory))
    times = {path: path.stat().st_mtime_ns for path in lake.layout.root.rglob("*.*")}
    update_trend_tables(lake)
    assert {path: path.stat().st_mtime_ns for path in lake.layout.root.rglob("*.*")} == times


def test_earlier_date_that_is_added_updates_later_dates(lake, filled_directory):
    paths = [lake.layout.table(name, DATES[2]) for name in ("overview", "summary")]
    contents = [path.read_bytes() for path in paths]
    for path in paths:
        path.unlink()
    update_trend_tables(lake)
    assert get_standing(lake.table("standings", dates=DATES[-1:]), "steady", "changed")["dates"] == 13
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    update_trend_tables(lake)
    assert_same_tables(lake.layout.root, all_tables(filled_directory))


def test_users_file_is_not_overwritten(lake):
    pq.write_table(pa.table({"mine": [1]}), lake.layout.table("changes", DATES[0]).path)
    with pytest.raises(pc.InputError, match="not a table of this lake"):
        update_trend_tables(lake)


def test_commands_and_page_name_the_change_and_the_standings(filled_directory):
    def invoke_command(command, *options):
        return CliRunner().invoke(app, [command, str(filled_directory), *options], catch_exceptions=False).stdout

    assert f"{DATES[CHANGE_INDEX]}   AAA      simulator changed" in invoke_command("changes")
    assert {dt.date.fromisoformat(row["changed_on"]) for row in json.loads(invoke_command("changes", "--json"))} == {
        DATES[CHANGE_INDEX]
    }
    assert "14 of 14" in invoke_command("compare")
    assert {row["dates"] for row in json.loads(invoke_command("compare", "--json", "--from", str(DATES[10])))} == {4}
    assert "No two simulators" in invoke_command("compare", "--to", "2020-01-01")
    with pytest.raises(pc.InputError, match="no scores of the symbol 'aaa'"):
        invoke_command("compare", "--symbol", "aaa")
    html = pc.page(pc.Lake(filled_directory)).html()
    assert f"A change in simulator changed began on {DATES[CHANGE_INDEX]}, on AAA" in html
    assert "14 of 14" in html
