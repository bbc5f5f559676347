"""The part, the format and the simulator of the docs, installed as another package would install them."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.jobs import write_config
from tests.servers import ROOT

ENTRY_POINTS = """
[pulsecheck.parts]
widest = outside:WidestSpread
[pulsecheck.formats]
quotes = outside:QuotesFormat
[pulsecheck.simulators]
scaled = outside:Scaled
"""
SCRIPT = """
import json
from dataclasses import replace

import pulsecheck_core as pc
from flows.validate import validate

if __name__ == "__main__":
    history = pc.read("data/AAA_2024-01-03.quotes")
    wide = replace(history, prices=history.prices * 2)
    pc.write(wide, "wide.parquet")
    card = pc.score(history, {"scaled": pc.simulate("scaled", history, runs=2), "wide": wide})
    validate("config.toml")
    lake = pc.Lake("lake")
    tables = {name: [card.tables[name], lake.table(name)] for name in ("widest_spreads", "findings")}
    print(json.dumps({name: [table.to_pylist() for table in both] for name, both in tables.items()}, default=str))
"""


def read_example(page, base_class):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    (example,) = (code for code in blocks if f"({base_class}):" in code)
    return example


def test_outside_part_format_and_simulator_work_in_the_library_and_in_a_flow(prefect, tmp_path):
    (metadata := tmp_path / "site/outside-1.0.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: outside\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    examples = [("formats.md", "Format"), ("simulators.md", "pc.RunSource"), ("scoring.md", "pc.Part")]
    (tmp_path / "site/outside.py").write_text("\n".join(read_example(*example) for example in examples))

    random = np.random.default_rng(0)
    bids, spreads = 10_000 + random.integers(-1, 2, 2400).cumsum(), random.integers(1, 6, 2400)
    lines = (f"{34200 + n} {bids[n] / 100} {n % 7 + 1} {(bids[n] + spreads[n]) / 100} 3\n" for n in range(2400))
    (tmp_path / "data").mkdir()
    (tmp_path / "data/AAA_2024-01-03.quotes").write_text("".join(lines))
    body = '[simulators.scaled]\nkind = "scaled"\nruns = 2\n[simulators.wide]\nkind = "files"\npath = "wide.parquet"\n'
    write_config(tmp_path, body, workers=1)
    (tmp_path / "job.py").write_text(SCRIPT)

    env = os.environ | prefect | {"PYTHONPATH": f"{tmp_path / 'site'}{os.pathsep}{ROOT}"}
    result = subprocess.run([sys.executable, "job.py"], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    tables = json.loads(result.stdout.splitlines()[-1])

    for rows in tables["widest_spreads"]:
        ratios = sorted((row["simulator"], row["ratio"]) for row in rows)
        assert ratios == [("historical", 1), ("scaled", 1), ("scaled", 1), ("wide", pytest.approx(2))]
    for rows in tables["findings"]:
        assert [row["simulator"] for row in rows if row["part"] == "widest"] == ["wide"]
    (page,) = (tmp_path / "lake/report").glob("*/AAA.html")
    assert "widest_spreads" in page.read_text()
