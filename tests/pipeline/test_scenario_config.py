"""Scenarios in a config."""

import tomllib

import numpy as np
import pytest

import pulsecheck_core as pc
from pulsecheck_core.config.loading import load_config
from pulsecheck_core.market_data.clock import MINUTE
from pulsecheck_core.pipeline.sweep.in_lake import format_table
from tests.jobs import DISTANCES_ONLY, run_in_process, write_config, write_history
from tests.tapes import OPEN, assert_same_rows

SIMULATORS = """
[simulators.normal]
kind = "abm"
runs = 1
[simulators.halted]
kind = "abm"
runs = 1
seeds_from = "normal"
scenario = [{ Kind = "Halt", start = "09:40", end = 09:42:00 }]
"""


def read_tapes(lake):
    rows = pc.Lake(lake).query("select simulator, tape from provenance where tape is not null").to_pylist()
    return {row["simulator"]: (row["tape"], pc.read(lake / "units" / row["tape"])) for row in rows}


def test_flow_pairs_runs_and_an_edit_recomputes_only_those_with_the_scenario(tmp_path):
    write_history(tmp_path / "data", ["AAA"])
    results = []
    for minute in (42, 43):
        config = write_config(tmp_path, SIMULATORS.replace("09:42", f"09:{minute}") + DISTANCES_ONLY)
        assert run_in_process(config) == ([], [])
        results.append(tapes := read_tapes(tmp_path / "lake"))
        halted = tapes["halted"][1]
        first, last = np.flatnonzero(halted.events.kind == pc.Kind.HALT)
        assert (halted.time[[first, last]] - OPEN).tolist() == [10 * MINUTE, (minute - 30) * MINUTE]
        assert_same_rows(halted.take(slice(first)), tapes["normal"][1].take(slice(first)))
    assert results[0]["normal"][0] == results[1]["normal"][0]


def test_sweep_point_keeps_the_scenario(tmp_path):
    point = load_config(write_config(tmp_path, SIMULATORS)).simulators["halted"].replace_values({"mix": "full"})
    assert point.scenario == (pc.Halt(start="09:40", end="09:42"),)
    table = tomllib.loads(format_table("best", point, tmp_path))["simulators"]["best"]
    assert table["scenario"] == [{"kind": "halt", "start": "09:40:00", "end": "09:42:00"}]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('from = "normal"', 'from = "calm"', "seeds_from: there is no simulator 'calm'"),
        ("start =", "begin =", "scenario: Halt: unknown setting 'begin'"),
        ('"abm"\nruns = 1\nseeds', '"command"\ncommand = ["sh", "{out}", "{seed}"]\nseeds', "not Interactive"),
    ],
)
def test_invalid_table_is_refused(tmp_path, old, new, message):
    with pytest.raises(pc.InputError, match=message):
        load_config(write_config(tmp_path, SIMULATORS.replace(old, new)))
