import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pulsecheck_core as pc
from pulsecheck_core.config.loading import load_config
from pulsecheck_core.plugins import find_entry_points
from pulsecheck_core.simulators.base import require_interactive
from pulsecheck_core.simulators.discovery import create_simulator, list_kinds
from pulsecheck_core.simulators.registry import compute_run_seeds

ENTRY_POINTS = """
[pulsecheck.simulators]
scaled = tests.simulators.outside_simulators:Scaled
faulty = tests.simulators.outside_simulators:Faulty
incomplete = tests.simulators.outside_simulators:Incomplete
max-size = tests.simulators.outside_simulators:MaxSize
replay = tests.simulators.outside_simulators:Scaled
function = json:loads
missing = no_such_module:Simulator
"""


@pytest.fixture(autouse=True)
def install_entry_points(tmp_path, monkeypatch):
    metadata = tmp_path / "site/outside-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: outside\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.syspath_prepend(metadata.parent)
    monkeypatch.chdir(tmp_path)
    find_entry_points.cache_clear()
    yield
    find_entry_points.cache_clear()


@pytest.fixture(scope="module")
def history():
    return pc.synthetic_day(minutes=2)


def test_entry_points_are_listed_and_do_not_replace_builtin_kinds():
    assert {"abm", "cgan", "cgan-paper", "replay", "scaled", "missing"} <= set(list_kinds())
    assert type(create_simulator("replay")).__name__ == "Replay"


def test_run_source_receives_history_settings_and_run_seeds(history):
    runs = pc.simulate("scaled", history, runs=3, seed=5, factor=10)
    for run, seed in zip(runs, compute_run_seeds(pc.fit("scaled", history), history, 3, 5), strict=True):
        np.testing.assert_array_equal(run.sizes, history.sizes * (10 + seed % 7))


def test_run_source_gives_equal_runs_from_saved_model_and_command(history, cli):
    model = pc.fit("scaled", history, factor=10)
    assert (model.facts, model.arrays, model.fitted_on) == ({}, {}, ())
    pc.save_model(model, "model")
    pc.write(history, "day.parquet")
    assert cli("simulate", "scaled", "day.parquet", "--set", "factor=10", "--out", "runs")[0] == 0
    (expected,) = pc.simulate(model, history)
    np.testing.assert_array_equal(pc.simulate(pc.load_model("model"), history)[0].sizes, expected.sizes)
    np.testing.assert_array_equal(pc.read("runs/run-000.parquet").sizes, expected.sizes)


def test_config_table_creates_and_validates_run_source():
    path = Path("config.toml")
    path.write_text("data = 'data'\nlake = 'lake'\n[simulators.mine]\nkind = 'scaled'\nruns = 4\nfactor = 9\n")
    table = load_config(path).simulators["mine"]
    assert (table.runs, table.simulator) == (4, create_simulator("scaled", factor=9))
    path.write_text(path.read_text().replace("factor", "facter"))
    with pytest.raises(pc.InputError, match="did you mean 'factor'"):
        load_config(path)


def test_trainable_model_is_stored_with_its_own_format_version(history):
    pc.fit("max-size", history, out="model")
    (run,) = pc.simulate(pc.load_model("model"), history)
    assert set(run.sizes[history.sizes > 0]) == {history.sizes.max()}
    path = Path("model/model.json")
    description = json.loads(path.read_text())
    assert description["version"] == 2
    path.write_text(json.dumps(description | {"version": 3}))
    with pytest.raises(pc.InputError, match=r"max-size model format 3.* up to 2"):
        pc.load_model("model")


def test_run_error_is_returned_and_other_exceptions_propagate(history):
    (error,) = pc.simulate("faulty", history, fault="run")
    assert (type(error), str(error)) == (pc.RunError, "injected")
    with pytest.raises(ZeroDivisionError, match="injected"):
        pc.simulate("faulty", history, fault="bug")


@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        ("faulty", {"fault": "no tape"}, "must return a Tape, and returned NoneType"),
        ("incomplete", {}, "must define generate_tape"),
        ("function", {}, "must be a subclass of RunSource"),
        ("missing", {}, "no_such_module"),
    ],
)
def test_invalid_simulator_raises_input_error_with_cause(history, kind, settings, cause):
    with pytest.raises(pc.InputError, match=cause):
        pc.simulate(kind, history, **settings)


def test_run_source_without_history_raises_input_error(history):
    with pytest.raises(pc.InputError, match="scaled needs a history"):
        pc.simulate(pc.fit("scaled", history))


def test_require_interactive_rejects_run_source():
    assert require_interactive(abm := create_simulator("abm")) is abm
    with pytest.raises(pc.InputError, match="scaled is not Interactive"):
        require_interactive(create_simulator("scaled"))


def test_creating_a_simulator_imports_no_other_kind_and_no_torch():
    program = """
import sys
from pulsecheck_core.simulators.registry import create_simulator
create_simulator("abm")
assert not [name for name in sys.modules if ".cgan." in name]
create_simulator("cgan")
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2], check=True)
