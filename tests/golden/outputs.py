"""The output of each format, part and simulator on a fixed input, reduced to a few values.

`python -m tests.golden.outputs` records the outputs of new versions. It never changes that of a recorded version.
"""

import hashlib
import json
import shutil
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pac

import pulsecheck_core as pc
from pulsecheck_core.formats import list_formats
from pulsecheck_core.pipeline import impact
from pulsecheck_core.simulators.discovery import get_simulator_class, list_kinds
from pulsecheck_core.simulators.scenarios import interventions
from pulsecheck_core.validation import scorer
from pulsecheck_core.validation.registry import list_parts
from tests.formats import samples, test_binance
from tests.formats.itch_messages import encode_tape

RECORD = Path(__file__).with_name("outputs.json")
_MBO = """
0 A B 1 99.99 100
1 A A 2 100.01 50
2 T B 0 100.01 20 0
2 F A 2 100.01 20 0
2 C A 2 100.01 20
3 M B 1 99.98 100
"""
_OPTIONS = ["floors", "intervals", "histograms", "drift"]


def compute_digest(value):
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:12]


def summarise_tape(tape):
    arrays = [tape.time, tape.prices, tape.sizes, np.array(samples.list_events(tape) if tape.events else [])]
    header = [tape.instrument.symbol, tape.instrument.tick, tape.instrument.price_decimals, tape.date, tape.warmup_end]
    return {"row_count": len(tape), "digest": compute_digest([header, *(array.tolist() for array in arrays)])}


def summarise_column(column):
    """Floats become a weighted sum, since their last bits vary between processors."""
    if pa.types.is_list(column.type):
        column = pac.list_flatten(column)
    if not pa.types.is_floating(column.type):
        return compute_digest(column.to_pylist())
    values = np.nan_to_num(column.to_numpy(), nan=-1)
    return float(values @ np.random.default_rng(0).uniform(1, 2, len(values)))


@cache
def get_history():
    return pc.synthetic_day(minutes=40)


@cache
def score_with_parts(*parts):
    runs = {
        "alike": [pc.synthetic_day(minutes=40, seed=seed) for seed in (1, 2)],
        "large-tick": [pc.synthetic_day(minutes=40, seed=3, large_tick=True), pc.RunError("failed")],
    }
    return pc.score(get_history(), runs, previous=pc.synthetic_day(minutes=40, seed=4), parts=parts)


def summarise_scorecard(*parts):
    """The verdict is left out, since it has its own version."""
    tables = score_with_parts(*parts).tables
    tables = {name: table for name, table in tables.items() if name not in ("findings", "checks", "yardstick")}
    tables["overview"] = tables["overview"].drop_columns(["verdict", "p_value"])
    return {
        f"{name}.{column}": summarise_column(table[column])
        for name, table in tables.items()
        for column in table.column_names
        if table[column].null_count < len(table)
    }


def summarise_part(name):
    """Return the columns that the part adds to the distances, or changes."""
    baseline = summarise_scorecard(*_OPTIONS)
    if name == "distances":
        return baseline
    return {key: value for key, value in summarise_scorecard(*_OPTIONS, name).items() if baseline.get(key) != value}


def summarise_findings():
    card = score_with_parts(*_OPTIONS, "conditional", "vitals", "impact", "facts", "correlation", "dynamics")
    return pc.findings(card) | {"scores": summarise_column(card.checks["score"])}


def summarise_format(name):
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        match name:
            case "lobster":
                path = samples.write_pair(directory)
            case "archive":
                path = shutil.make_archive(directory / "day", "zip", samples.write_pair(directory / "pair").parent)
            case "table":
                path = samples.write_file(directory / "TEST.csv", samples.TABLE)
            case "parquet":
                path = Path(samples.__file__).with_name("synthetic-v1.parquet")
            case "dbn":
                path = samples.write_file(directory / "day.dbn", samples.encode_dbn(samples.parse_mbo_records(_MBO)))
            case "itch":
                path = samples.write_file(directory / "day.itch", encode_tape(get_history().take(slice(2_000))))
            case "binance":
                path = test_binance.write_lines(directory / "depth.jsonl", test_binance.MESSAGES)
            case "abides":
                path = samples.write_file(directory / "log.json", json.dumps(samples.create_abides_log()))
        return summarise_tape(pc.read(path))


def summarise_simulator(kind):
    """Trained weights vary between processors, so a CGAN's run is that of a stored model."""
    history = pc.synthetic_day(minutes=10)
    if not kind.startswith("cgan"):
        return summarise_tape(pc.simulate(kind, history)[0])
    with tempfile.TemporaryDirectory() as directory:
        shutil.unpack_archive(Path(__file__).parent.parent / "stored-v1.zip", directory)
        return summarise_tape(pc.simulate(pc.load_model(Path(directory, kind)), history, warmup_minutes=1)[0])


def summarise_fit(kind):
    """Return the stored names, and the values that no gradient step affects."""
    settings = {"steps": 1} if kind.startswith("cgan") else {}
    model = pc.fit(kind, pc.synthetic_day(minutes=10), **settings)
    untrained = {name: values for name, values in model.arrays.items() if not name.startswith(("generator", "samples"))}
    summary = {name: summarise_column(pa.chunked_array([values.ravel()])) for name, values in untrained.items()}
    training = model.facts.get("training", {})
    names = [*sorted(model.arrays), *sorted(model.facts), *sorted(training), *model.simulator.model_dump()]
    return summary | {"names": compute_digest(names)}


def summarise_study():
    study = pc.impact_study(get_history(), {"abm": "abm"}, runs=3, start="09:35", end="09:45")
    return {
        f"{name}.{column}": summarise_column(table[column])
        for name, table in study.items()
        for column in table.column_names
    }


def summarise_scenario(kind):
    scenario = [
        pc.Regime(start="09:32", end="09:36", activity=2, volatility=2, depth=0.5),
        pc.LargeOrder(start="09:33", end="09:34", size=1000),
        pc.Withdrawal(start="09:34", end="09:37", side="bid"),
        pc.FlashCrash(start="09:35", end="09:36"),
        pc.Halt(start="09:38", end="09:39"),
    ]
    return summarise_tape(pc.simulate(kind, pc.synthetic_day(minutes=10), scenario=scenario)[0])


def list_outputs():
    """Return a function that computes each output, by its name and version."""
    simulators = {kind: get_simulator_class(kind) for kind in list_kinds() if get_simulator_class(kind).stores_model}
    return {
        **{f"format {one.name} {one.version}": partial(summarise_format, one.name) for one in list_formats().values()},
        **{f"part {part.name} {part.version}": partial(summarise_part, part.name) for part in list_parts()},
        **{f"simulator {kind} {one.version}": partial(summarise_simulator, kind) for kind, one in simulators.items()},
        **{f"fit {kind} {one.fit_version}": partial(summarise_fit, kind) for kind, one in simulators.items()},
        **{f"scenario {kind} {interventions.VERSION}": partial(summarise_scenario, kind) for kind in ("replay", "abm")},
        f"findings {scorer.VERSION}": summarise_findings,
        f"impact study {impact.VERSION}": summarise_study,
    }


if __name__ == "__main__":
    recorded = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    current = {name: recorded.get(name) or compute() for name, compute in list_outputs().items()}
    RECORD.write_text(json.dumps(current, indent=1, ensure_ascii=False) + "\n")
