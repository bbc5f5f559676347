"""What a change to the product's source, or to a user's, recomputes."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import pulsecheck_core as pc
from flows.validate import validate
from tests.jobs import DATES, write_config, write_history
from tests.servers import ROOT


@pytest.mark.slow
def test_comment_recomputes_nothing_and_metric_version_recomputes_only_scores(scheduler, prefect, tmp_path):
    write_history(tmp_path / "data", ["AAA"])
    validate(write_config(tmp_path, scheduler=scheduler))
    package = shutil.copytree(ROOT / "pulsecheck_core", tmp_path / "edited/pulsecheck_core")

    def run_edited_copy():
        command = [sys.executable, "-c", "from pulsecheck_cli.main import main; main()", "run", "--json"]
        env = os.environ | prefect | {"PYTHONPATH": f"{package.parent}{os.pathsep}{ROOT}"}
        config = write_config(tmp_path, workers=1)
        result = subprocess.run([*command, config], cwd=tmp_path, env=env, capture_output=True, text=True, check=True)
        return json.loads(result.stdout)["computed"]

    originals = {path: path.read_text() for path in package.rglob("*.py")}
    for path, source in originals.items():
        path.write_text(f"{source}\n# A comment.\n")
    assert run_edited_copy() == {}

    for path, source in originals.items():  # The original text finds its kernels in Numba's cache.
        path.write_text(source)
    with (package / "validation/parts/vitals.py").open("a") as module:
        module.write('object.__setattr__(order_size, "version", 2)\n')
    assert run_edited_copy() == {"history": 1, "profile": 1, "score": 2, "scorecard": 1}


def test_edit_to_a_module_that_the_metrics_file_imports_recomputes_scores(scheduler, tmp_path):
    write_history(tmp_path / "data", ["AAA"])
    config = write_config(tmp_path, scheduler=scheduler, metrics="mine.py")
    (tmp_path / "mine.py").write_text(
        "import pulsecheck_core as pc\nfrom factors import FACTOR\n"
        "@pc.metric\ndef wide(tape):\n    return FACTOR * tape.spread\n"
    )
    for factor in (2, 3):
        (tmp_path / "factors.py").write_text(f"FACTOR = {factor}\n")
        computed = validate(config).computed
        means = {row["metric"]: row["mean"] for row in pc.Lake(tmp_path / "lake").table("summary").to_pylist()}
        assert means["wide"] == pytest.approx(factor * means["spread"])
    assert computed == {"history": 1, "profile": 1, "score": 2, "scorecard": 1}


def test_released_lake_keeps_its_footing_and_trend_when_a_date_is_added(scheduler, tmp_path):
    shutil.unpack_archive(ROOT / "tests/stored-v1.zip", tmp_path)
    lake = pc.Lake(tmp_path / "lake")
    (released,) = lake.table("overview").to_pylist()
    pc.write(pc.synthetic_day("DEMO", DATES[0], minutes=3), tmp_path / "data/next.parquet")
    validate(write_config(tmp_path, scheduler=scheduler))
    first, second = lake.table("overview").to_pylist()
    assert {name: first[name] for name in released} == released
    assert second["footing"] == released["footing"]
    assert lake.query("select count(*) as n from summary where metric = 'spread' group by footing")[
        "n"
    ].to_pylist() == [2]
    assert lake.scorecard("DEMO", released["date"]).findings.num_rows > 0
