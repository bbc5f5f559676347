import datetime as dt
import json
import shutil

import pandas as pd
import pytest

import pulsecheck_core as pc
from flows.impact import impact
from pulsecheck_core.config.loading import load_config
from pulsecheck_core.lake.pruning import prune
from pulsecheck_core.pipeline.outcome import IncompleteError
from tests.jobs import ABM, DATES, day, write_config, write_history

STUDY = '[simulators.replay]\nkind = "replay"\n[impact]\nstart = "09:35"\nend = 09:40:00\n'
MINE = """\
import pulsecheck_core as pc

class Mine(pc.Strategy):
    def __init__(self, participation, Clip):
        self.participation, self.clip = participation, Clip

    def on_start(self, desk):
        desk.buy(self.clip // int(self.participation < 0.2))
"""


def test_flow_equals_impact_study_and_reuses_its_runs(scheduler, tmp_path, cli):
    write_history(tmp_path / "data")
    own = '[simulators.own]\nkind = "files"\npath = "nowhere/*"\n'
    config = write_config(tmp_path, ABM + own + STUDY + "runs = 2", scheduler=scheduler, seed=5)
    status, printed = cli("impact", config)
    assert status == 0
    assert "BBB 2024-01-03 replay" in printed
    assert impact(config).computed == {}

    config = write_config(tmp_path, ABM + STUDY + "runs = 3", scheduler=scheduler, seed=5)
    assert impact(config).computed == {"pairs": 4, "study": 4}
    lake, kinds = pc.Lake(tmp_path / "lake"), {"abm": "abm", "replay": "replay"}
    for name, expected in pc.impact_study(
        day("BBB", DATES[0]), kinds, start="9:35", end="9:40", runs=3, seed=5
    ).items():
        assert lake.table(name, symbols=["BBB"]).drop_columns(["symbol", "date"]) == expected, name
    executions = pd.read_parquet(tmp_path / "lake/executions")
    assert {"simulator", "participation", "run", "impact_end_bps", "impact_30min_bps"} <= set(executions)
    assert len(executions) == 2 * 2 * 3 * 3
    assert {leftover.kind for leftover in prune(tmp_path / "lake")} == {"study"}
    assert 'href="impact/2024-01-03/BBB.html"' in (tmp_path / "lake/report/impact.html").read_text()
    assert "BBB 2024-01-03" in (tmp_path / "lake/report/impact/2024-01-03/BBB.html").read_text()


def test_user_strategy_is_sent_as_text_and_is_in_the_fingerprint(scheduler, tmp_path, cli):
    write_history(tmp_path / "data", ["AAA"])
    (tmp_path / "mine.py").write_text(MINE)
    body = STUDY + 'runs = 2\nstrategy = "mine.py"\nparameters = { Clip = 7 }'
    config = write_config(tmp_path, body, scheduler=scheduler)
    status, printed = cli("impact", config)
    assert status == 1
    assert 'File "mine.py", line 8, in on_start\n    desk.buy(self.clip //' in printed
    assert pd.read_parquet(tmp_path / "lake/impact_summary").filled.fillna(0).tolist() == [7, 7, 0]
    assert "ZeroDivisionError" in (tmp_path / "lake/report/impact.html").read_text()
    with pytest.raises(IncompleteError):
        impact(config)

    (tmp_path / "mine.py").write_text(MINE.replace("< 0.2", "< 1"))
    status, printed = cli("impact", config, "--json")
    assert (status, json.loads(printed.partition("\n")[0])["computed"]) == (0, {"pairs": 2, "study": 1})
    assert pd.read_parquet(tmp_path / "lake/impact_summary").filled.tolist() == [7, 7, 7]
    assert pd.read_parquet(tmp_path / "lake/impact_failures").empty


def test_lake_keeps_each_study_and_warns_before_replacing_one(scheduler, tmp_path, cli):
    write_history(tmp_path / "data", ["AAA"])

    def run_study(settings):
        body = f"{STUDY}runs = 2\nparticipation = 0.1\n{settings}"
        status, printed = cli("impact", write_config(tmp_path, body, scheduler=scheduler))
        assert status == 0
        rows = pc.Lake(tmp_path / "lake").table("impact_summary").to_pylist()
        return printed, sorted((row["study"], row["target"]) for row in rows)

    assert "replay: Buying 10% of the volume costs" in run_study("")[0]
    printed, studies = run_study('strategy = "twap"\ntarget = 300')
    assert (studies, "10% of the volume" in printed, "replaces" in printed) == (
        [("pov", None), ("twap", 300)],
        False,
        False,
    )
    front_page = (tmp_path / "lake/report/impact.html").read_text()
    assert "Buying 300 shares with twap" in front_page
    assert 'href="impact/2024-01-03/AAA.html"' in front_page
    prune(tmp_path / "lake", older_than=dt.timedelta(0), delete=True)
    assert "New units: none" in run_study("")[0]

    shutil.rmtree(tmp_path / "lake/units")  # The other study's rows are then read from the published tables.
    printed, studies = run_study('strategy = "twap"\ntarget = 200')
    assert studies == [("pov", None), ("twap", 200)]
    assert "replaces the lake's study 'twap', which differs in target" in printed


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (ABM, "but the market runs 09:30"),
        (STUDY + "partcipation = [0.1]", "did you mean 'participation'"),
        (STUDY + 'strategy = "absent.py:Mine"', "absent.py does not exist"),
        (STUDY + 'simulators = ["cgan"]', "there is no simulator 'cgan'"),
        ('[simulators.own]\nkind = "files"\npath = "x"', "needs replay, abm or a CGAN"),
    ],
)
def test_invalid_study_is_bad_input(scheduler, tmp_path, cli, body, cause):
    write_history(tmp_path / "data", ["AAA"])
    status, printed = cli("impact", write_config(tmp_path, body, scheduler=scheduler))
    assert status == 2
    assert cause in printed


def test_empty_impact_table_defaults_to_the_published_study(tmp_path):
    config = load_config(write_config(tmp_path, "[impact]"))
    assert list(config.get_studied_simulators()) == ["replay", "cgan"]
    study = config.impact
    assert (study.participation, study.runs, study.interval) == ((0.01, 0.1, 0.25), 50, 60)
    assert (str(study.start), str(study.end), study.side) == ("10:30:00", "11:00:00", "buy")
