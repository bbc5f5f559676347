import datetime as dt

import pytest

import pulsecheck_core as pc
from flows.sweep import sweep
from flows.validate import validate
from pulsecheck_core.config.simulators import SimulatorConfig
from pulsecheck_core.pipeline.planner import select_training_dates
from pulsecheck_core.simulators.discovery import create_simulator
from tests.jobs import DATES, write_config, write_history

CGAN = '[simulators.gan]\nkind = "cgan"\nruns = 2\nsteps = 30\nwidth = 16\n'
# Wednesday the 3rd to Tuesday the 16th of January 2024, without Monday the 15th, a holiday.
HELD = [dt.date(2024, 1, day) for day in (3, 4, 5, 8, 9, 10, 11, 12, 16)]


@pytest.mark.parametrize(
    ("refit_days", "expected"),
    [
        (1, [[3], [3], [3, 4], [4, 5], [5, 8], [8, 9], [9, 10], [10, 11], [11, 12]]),
        (5, [[3], [3], [3], *[[4, 5]] * 5, [11, 12]]),
    ],
)
def test_model_is_trained_on_the_days_before_its_last_refit(refit_days, expected):
    table = SimulatorConfig(simulator=create_simulator("cgan"), train_days=2, refit_days=refit_days)
    assert [[day.day for day in select_training_dates(HELD, date, table)] for date in HELD] == expected


def test_one_fit_serves_many_runs_days_and_points(scheduler, tmp_path):
    write_history(tmp_path / "data", ["AAA"], DATES)
    config = write_config(tmp_path, CGAN + "[sweep]\ngrid = { warmup_minutes = [1, 2] }\n", scheduler=scheduler)
    computed = validate(config).computed
    assert (computed["model"], computed["tape"]) == (1, 6)
    lake = pc.Lake(tmp_path / "lake")
    assert lake.table("overview")["in_sample"].to_pylist() == [True, False, False]
    (unit,) = lake.query("select distinct model from provenance where model is not null")["model"].to_pylist()
    assert pc.load_model(tmp_path / "lake/units" / unit).fitted_on == (f"AAA {DATES[0]}",)
    assert not list((tmp_path / "lake").rglob("checkpoint*"))

    assert "model" not in sweep(config).computed
    ends = pc.Lake(tmp_path / "lake", sweep="gan").query(
        "select distinct warmup_end from runs where run = 1 order by 1"
    )
    assert ends["warmup_end"].to_pylist() == ["09:31", "09:32"]


def test_demo_fills_a_lake_and_reports_synthetic_data(prefect, tmp_path, cli):
    status, printed = cli("demo", "--out", tmp_path)
    assert status == 0
    assert "synthetic" in printed
    overview = pc.Lake(tmp_path / "lake").table("overview").to_pylist()
    assert {row["simulator"]: row["in_sample"] for row in overview} == {"cgan": False, "abm": True, "abm-full": True}
    assert (tmp_path / "lake/report/index.html").exists()


def test_stored_model_keeps_its_warmup_unless_the_config_sets_one(scheduler, tmp_path):
    write_history(tmp_path / "data", ["AAA"])
    pc.fit("cgan", pc.read(tmp_path / "data"), out=tmp_path / "model", steps=30, width=16, warmup_minutes=2)
    for setting, end in ("", "09:32"), ("warmup_minutes = 0", None):
        body = f"[simulators.gan]\nkind = 'cgan'\nruns = 1\nmodel = 'model'\n{setting}"
        validate(write_config(tmp_path, body, scheduler=scheduler))
        rows = pc.Lake(tmp_path / "lake").query("select warmup_end from runs where simulator = 'gan'")
        assert rows["warmup_end"].to_pylist() == [end]


def test_fine_tuning_flow_refits_once_and_tunes_that_model_to_each_later_day(scheduler, tmp_path):
    write_history(tmp_path / "data", ["AAA"], DATES)
    config = write_config(tmp_path, CGAN + "fine_tune = true\ntrain_days = 1\n", scheduler=scheduler)
    assert validate(config).computed["model"] == 2
    units = pc.Lake(tmp_path / "lake").query(
        "select distinct date, model from provenance where model is not null order by 1"
    )
    models = [pc.load_model(tmp_path / "lake/units" / unit) for unit in units["model"].to_pylist()]
    first, second = (f"AAA {date}" for date in DATES[:2])
    assert [model.fitted_on for model in models] == [(first,), (first,), (first, second)]
    assert [model.facts["training"]["steps"] for model in models] == [30, 30, 3]
