import datetime as dt
import json
import shutil

import duckdb
import numpy as np
import pandas as pd
import pytest

import pulsecheck_core as pc
from flows.validate import validate
from pulsecheck_core.pipeline.outcome import IncompleteError
from pulsecheck_core.simulators.base import compute_run_seed
from tests.jobs import ABM, DATES, MINE, all_tables, assert_same_tables, day, write_config, write_history


@pytest.mark.slow
def test_real_days_are_scored_and_a_rerun_computes_nothing(real_data, scheduler, tmp_path, cli):
    config = write_config(tmp_path, ABM.replace("2", "10"), data=str(real_data / "lobster"), scheduler=scheduler)
    status, printed = cli("run", config)
    assert status == 0
    assert "GOOG" in printed
    assert "in-sample" in printed

    distances = pd.read_parquet(tmp_path / "lake/distances")
    assert distances.groupby("symbol").size().to_dict() == {"AMZN": 210, "GOOG": 210}
    assert distances[distances.symbol == "GOOG"].l1.notna().all(), "the ten-level file is the one to use"
    by_pandas = distances.groupby(["symbol", "metric"]).l1.agg(["mean", "std"])
    summary = duckdb.sql(f"select * from '{tmp_path}/lake/summary/*.parquet' order by symbol, metric").df()
    np.testing.assert_allclose(summary[["l1_mean", "l1_std"]], by_pandas, atol=1e-12)

    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "lake").rglob("*.parquet")}
    status, printed = cli("run", config, "--json")
    assert status == 0
    assert json.loads(printed.partition("\n")[0])["computed"] == {}
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "lake").rglob("*.parquet")} == before


def test_tables_do_not_depend_on_worker_count(scheduler, tmp_path):
    write_history(tmp_path / "data")
    validate(write_config(tmp_path, lake="two", scheduler=scheduler))
    validate(write_config(tmp_path, lake="one", workers=1))
    assert_same_tables(tmp_path / "one", all_tables(tmp_path / "two"))


def test_flow_and_score_give_equal_tables(scheduler, tmp_path):
    write_history(tmp_path / "data", ["AAA"], DATES[:2])
    history, mine = day("AAA", DATES[1]), [day("OTHER", DATES[0], seed).truncate_depth(5) for seed in (1, 2)]
    for name, run in zip(("run-2", "run-10"), mine, strict=True):
        pc.write(run, tmp_path / f"runs/AAA/{DATES[1]}/{name}.parquet")
    validate(write_config(tmp_path, ABM + MINE, scheduler=scheduler, seed=7), DATES[1])

    model = pc.fit("abm", history)
    ours = model.simulator.simulate(
        model, history, [compute_run_seed(7, "AAA", DATES[1], "abm", run) for run in range(2)]
    )
    expected = pc.score(history, {"abm": [run for _, run in sorted(ours)], "mine": mine}, previous=day("AAA", DATES[0]))
    card = pc.Lake(tmp_path / "lake").scorecard("AAA", DATES[1])
    assert card.tables.keys() == expected.tables.keys()
    for name, table in expected.tables.items():
        assert card.tables[name].to_pylist() == table.to_pylist(), name
    files = pc.Lake(tmp_path / "lake").query("select file from provenance where simulator = 'mine' order by run")
    assert files["file"].to_pylist() == ["run-2.parquet", "run-10.parquet"]


def test_runs_whose_tapes_are_not_kept_score_the_same(scheduler, tmp_path):
    write_history(tmp_path / "data", ["AAA"])
    # So few orders that each run's first and last minute differ: a later run narrows the first one's footing.
    sparse = ABM.replace("2", "6") + "noise_rate = 0.002\nvalue_rate = 0.006\n"
    validate(write_config(tmp_path, sparse, lake="kept", scheduler=scheduler))
    config = write_config(tmp_path, "keep_tapes = false\n" + sparse, scheduler=scheduler)
    assert validate(config).computed["score"] == 12
    assert not list((tmp_path / "lake").rglob("tape-*"))
    for name in ("distances", "summary", "footing"):
        assert pc.Lake(tmp_path / "lake").table(name).equals(pc.Lake(tmp_path / "kept").table(name))


def test_change_recomputes_exactly_what_depends_on_it(scheduler, tmp_path):
    write_history(tmp_path / "data", dates=DATES[:2])

    def computed(body):
        """Two workers may both compute a day's profile, so those are not counted."""
        counts = validate(write_config(tmp_path, body, scheduler=scheduler)).computed
        return {kind: count for kind, count in counts.items() if kind != "profile"}

    assert computed(ABM) == {"model": 4, "tape": 8, "outline": 12, "history": 4, "score": 8, "scorecard": 4}

    for path in (tmp_path / "data").iterdir():
        path.touch()
    assert computed(ABM) == {}

    three = ABM.replace("2", "3")
    assert computed(three) == {"tape": 4, "outline": 4, "score": 4, "scorecard": 4}

    # The next day's scorecard uses this one as a yardstick, and that is all.
    pc.write(day("AAA", DATES[0], seed=9), tmp_path / f"data/0_{DATES[0]}.parquet")
    assert computed(three) == {"model": 1, "tape": 3, "outline": 4, "history": 2, "score": 3, "scorecard": 2}

    assert computed(three + '[scoring]\nend = "09:50"\n') == {"history": 4, "score": 12, "scorecard": 4}

    other = '[simulators.other]\nkind = "abm"\nruns = 1\nnoise_agents = 10\n'
    assert computed(three + other) == {"model": 4, "tape": 4, "outline": 4, "score": 4, "scorecard": 4}
    assert computed(three + other.replace("10", "11")) == {
        "model": 4,
        "tape": 4,
        "outline": 4,
        "score": 4,
        "scorecard": 4,
    }

    computed(ABM + other)
    validate(write_config(tmp_path, ABM + other, lake="fresh", scheduler=scheduler))
    assert_same_tables(tmp_path / "lake", all_tables(tmp_path / "fresh"))


def test_rerun_reads_no_tape_and_needs_no_worker(scheduler, tmp_path, monkeypatch):
    write_history(tmp_path / "data")
    validate(write_config(tmp_path, scheduler=scheduler))
    expected = all_tables(tmp_path / "lake")
    shutil.rmtree(tmp_path / "lake/summary")
    for name in ("pulsecheck_core.formats.read", "pulsecheck_core.formats.list_contents", "tasks.cluster.SpecCluster"):
        monkeypatch.setattr(name, None)
    assert validate(write_config(tmp_path)).worked_on == []
    assert_same_tables(tmp_path / "lake", expected)


def test_corrupt_file_fails_only_its_symbol(scheduler, tmp_path, cli):
    write_history(tmp_path / "data")
    path = tmp_path / f"data/1_{DATES[0]}.parquet"
    whole = path.read_bytes()
    path.write_bytes(whole[:1000] + bytes(5000) + whole[6000:])
    config = write_config(tmp_path, scheduler=scheduler)
    status, printed = cli("run", config)
    assert status == 1
    assert f"Failed: BBB {DATES[0]}: {path}" in printed
    lake = pc.Lake(tmp_path / "lake")
    assert set(lake.table("summary")["symbol"].to_pylist()) == {"AAA"}
    assert [(row["symbol"], row["stage"]) for row in lake.table("failures").to_pylist()] == [("BBB", "history")]

    path.write_bytes(whole)
    assert validate(config).worked_on == [("BBB", DATES[0])]
    assert len(lake.table("failures")) == 0
    assert len(lake.table("overview")) == 2


def test_unlistable_file_is_a_failure_until_it_is_replaced(scheduler, tmp_path):
    write_history(tmp_path / "data", ["AAA"])
    (broken := tmp_path / f"data/BBB_{DATES[0]}.parquet").write_bytes(b"PAR1")
    (tmp_path / "data/BBB_2020-02-03.parquet").write_bytes(b"PAR1")
    config = write_config(tmp_path, scheduler=scheduler)
    with pytest.raises(IncompleteError, match=broken.name) as stop:
        validate(config, DATES[0])
    assert len(stop.value.outcome.failures) == 1, "a broken file of another date is not this date's failure"
    pc.write(day("BBB", DATES[0]), broken)
    validate(config, DATES[0])
    assert len(pc.Lake(tmp_path / "lake").table("failures")) == 0


def test_failed_runs_are_counted_and_retried_alone(scheduler, tmp_path):
    write_history(tmp_path / "data", ["AAA"])
    directory = tmp_path / f"runs/AAA/{DATES[0]}"
    pc.write(day("AAA", DATES[0], 1), directory / "a.parquet")
    (directory / "b.parquet").write_bytes(b"")
    wild = '[simulators.wild]\nkind = "abm"\nruns = 2\nnoise_rate = 1e9\n'
    nowhere = MINE.replace("mine", "nowhere").replace("runs/", "absent/")
    config = write_config(tmp_path, MINE + wild + nowhere, scheduler=scheduler)
    with pytest.raises(IncompleteError) as stop:
        validate(config)
    message = str(stop.value)
    assert "wild 2 runs: runaway event rate" in message
    assert f"mine run 1: {directory}/b.parquet" in message
    assert f"No run matches {tmp_path}/absent/AAA/{DATES[0]}/*.parquet" in message
    counts = pc.Lake(tmp_path / "lake").query("select simulator, runs, failed from summary where metric = 'spread'")
    assert [tuple(row.values()) for row in counts.to_pylist()] == [("mine", 1, 1), ("wild", 0, 2)]

    pc.write(day("AAA", DATES[0], 2), directory / "b.parquet")
    with pytest.raises(IncompleteError) as stop:
        validate(config)
    assert stop.value.outcome.computed == {"outline": 1, "score": 1, "scorecard": 1}


def test_two_configs_share_a_lake_and_each_drops_only_its_own_simulators(scheduler, tmp_path):
    write_history(tmp_path / "data", ["AAA"])
    validate(write_config(tmp_path, scheduler=scheduler))
    for name in ("renamed", "second"):
        validate(write_config(tmp_path, ABM.replace("abm]", f"{name}]"), "other.toml", scheduler=scheduler))
    runs = pc.Lake(tmp_path / "lake").query("select simulator, count(*) as n from runs group by all order by all")
    assert [tuple(row.values()) for row in runs.to_pylist()] == [("abm", 2), ("historical", 1), ("second", 2)]


def test_user_metrics_run_on_workers_and_are_in_the_fingerprint(scheduler, tmp_path):
    write_history(tmp_path / "data", ["AAA"])
    config = write_config(tmp_path, scheduler=scheduler, metrics="mine.py")
    for factor in (2, 3):
        source = f"import pulsecheck_core as pc\n@pc.metric\ndef wide(tape):\n    return {factor} * tape.spread\n"
        (tmp_path / "mine.py").write_text(source)
        computed = validate(config).computed
        rows = {row["metric"]: row["mean"] for row in pc.Lake(tmp_path / "lake").table("summary").to_pylist()}
        assert rows["wide"] == pytest.approx(factor * rows["spread"])
    assert computed == {"history": 1, "profile": 1, "score": 2, "scorecard": 1}


def test_symbols_stay_text_in_paths_and_tables(scheduler, tmp_path, cli):
    symbols = ["..", "0700", "=1+1", "BRK/B", "a'b[*]%2F"]
    write_history(tmp_path / "data", symbols)
    (lake := tmp_path / "deep/lake").parent.mkdir()
    body = '[simulators."</script><b>x"]\nkind = "replay"\nruns = 1\n'
    status, printed = cli("run", write_config(tmp_path, body, lake=str(lake), scheduler=scheduler))
    assert status == 0
    assert all(text in printed for text in (*symbols, "</script><b>x"))
    assert list(lake.parent.iterdir()) == [lake]
    assert sorted(pd.read_parquet(lake / "overview").symbol) == symbols
    assert len(list((lake / f"units/{DATES[0]}").iterdir())) == len(symbols)
    assert "\n'=1+1\n" in cli("query", lake, "select symbol from overview", "--csv")[1]
    assert cli("prune", lake, "--older-than", 0) == (0, "There is nothing to prune.\n")


@pytest.mark.parametrize(
    ("settings", "arguments", "cause"),
    [
        ({"symbols": ["AAB"]}, (), "has no symbol 'AAB'. Did you mean AAA?"),
        ({"data": "elsewhere"}, (), "elsewhere does not exist"),
        ({}, ("--date", "2020-01-02"), "has nothing on 2020-01-02"),
        ({}, ("--date", "01/02/2020"), "could be 2020-01-02 or 2020-02-01"),
        ({"lake": "config.toml/lake"}, (), "cannot be made"),
        ({"simbols": "AAA"}, (), "unknown setting 'simbols'; did you mean 'symbols'?"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(prefect, tmp_path, cli, settings, arguments, cause):
    write_history(tmp_path / "data", ["AAA"])
    status, printed = cli("run", write_config(tmp_path, **settings), *arguments)
    assert status == 2
    assert cause in printed


def test_two_different_files_for_one_day_are_refused(scheduler, tmp_path, cli):
    write_history(tmp_path / "data", ["AAA"])
    pc.write(day("AAA", DATES[0], 1), tmp_path / "data/again.parquet")
    status, printed = cli("run", write_config(tmp_path, scheduler=scheduler))
    assert status == 2
    assert "again.parquet both hold AAA" in printed


def test_listed_symbol_is_required_on_a_requested_date(scheduler, tmp_path):
    write_history(tmp_path / "data")
    write_history(tmp_path / "data", ["AAA"], [dt.date(2024, 1, 4)])
    config = write_config(tmp_path, symbols=["aaa", "BBB"], scheduler=scheduler)
    assert len(validate(config).days) == 3
    with pytest.raises(IncompleteError, match="has no BBB on 2024-01-04"):
        validate(config, dt.date(2024, 1, 4))
