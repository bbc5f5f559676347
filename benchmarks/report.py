"""The time and size of each kind of page, and `pulsecheck score` as a whole process.

    python benchmarks/report.py [HISTORY] [--symbols 1000] [--dates 250]

Runs are abm's on HISTORY, or on a synthetic day. The large lake is synthetic: one real scorecard's rows, with noise,
under many symbols and dates. A time is the median of three. Opening a page needs Playwright and chromium.
"""

import argparse
import datetime as dt
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import pulsecheck_core as pc
from pulsecheck_core.alignment.footings import compute_footing
from pulsecheck_core.alignment.outlines import compute_outline
from pulsecheck_core.lake.layout import Layout
from pulsecheck_core.report.lake.index import write_index
from pulsecheck_core.storage.paths import resolve_path
from pulsecheck_core.validation.registry import list_part_names
from pulsecheck_core.validation.scorer import Scorer


def build_repeated_scorecard(history, tapes, simulators, runs):
    """Return a scorecard of `simulators` × `runs` runs, cycling through `tapes`."""
    outlines = [compute_outline(tape, history) for tape in tapes]
    history_outline = compute_outline(history)
    scorer = Scorer(compute_footing(history_outline, dict(enumerate(outlines))), list_part_names())
    reference = scorer.fit_reference(scorer.compute_profile(history, history_outline))
    scored = [
        scorer.compare_run(reference, scorer.compute_profile(tape, outline), "", 0)
        for tape, outline in zip(tapes, outlines, strict=True)
    ]
    parts = [scorer.describe_history(reference)]
    for number in range(simulators * runs):
        part = scored[number % len(scored)]
        keys = {"simulator": f"simulator-{number // runs}", "run": number % runs}
        parts.append({name: set_columns(table, keys) for name, table in part.items()})
    return scorer.aggregate_runs(parts)


def set_columns(table, columns):
    for name, values in columns.items():
        values = pa.array(values) if isinstance(values, np.ndarray) else pa.repeat(values, len(table))
        index = table.schema.get_field_index(name)
        table = table.append_column(name, values) if index < 0 else table.set_column(index, name, values)
    return table


def create_synthetic_lake(directory, card, symbols, dates):
    """Only the tables that the lake's page reads. Dates too old for its heat map have no summaries or runs."""
    layout, rng = Layout(resolve_path(directory)), np.random.default_rng(0)
    layout.create()
    names, quality = np.array([f"S{number:04}" for number in range(symbols)]), rng.lognormal(0, 0.25, symbols)
    for age, date in enumerate(np.busday_offset(dt.date(2024, 12, 31), -np.arange(dates)).tolist()):
        recent = ("summary", "runs") if (age - 1) * symbols < 3000 else ()
        for name in ("overview", "footing", *recent):
            rows = len(card.tables[name])
            table = card.tables[name].take(np.tile(np.arange(rows), symbols))
            columns = {"symbol": names.repeat(rows), "date": date}
            if name in ("overview", "summary"):
                noise = quality.repeat(rows) * rng.lognormal(0, 0.1, len(table))
                columns["l1_mean"] = np.minimum(table["l1_mean"].to_numpy() * noise, 1)
            layout.table(name, date).parent.mkdir(exist_ok=True)
            pq.write_table(set_columns(table, columns), layout.table(name, date).path, compression="zstd")
    return pc.Lake(directory)


def rewrite_index(lake):
    (lake.layout.report / "index.made").unlink(missing_ok=True)
    return write_index(lake).read_text(encoding="utf-8")


def measure_page(name, work):
    cpu, wall = [], []
    for _ in range(3):
        start_cpu, start_time = time.process_time(), time.perf_counter()
        text = work()
        cpu.append(time.process_time() - start_cpu)
        wall.append(time.perf_counter() - start_time)
    print(f"{name}: {format_times(cpu, wall)}, {len(text.encode()) / 1e6:.2f} MB")


def measure_opening(path):
    """Time a new tab from the navigation until the heat map has its rows. CPU time is that of the page's process."""
    from playwright.sync_api import sync_playwright

    cpu, wall = [], []
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        for _ in range(3):
            with browser.new_context(offline=True) as context:
                session = context.new_cdp_session(tab := context.new_page())
                session.send("Performance.enable")
                start_time = time.perf_counter()
                tab.goto(path.as_uri())
                tab.locator(".heat tbody tr").first.wait_for()
                wall.append(time.perf_counter() - start_time)
                metrics = session.send("Performance.getMetrics")["metrics"]
                cpu.append(next(metric["value"] for metric in metrics if metric["name"] == "ProcessTime"))
    print(f"  opened in Chromium: {format_times(cpu, wall)}")


def format_times(cpu, wall):
    return f"{statistics.median(cpu):.2f} s of CPU, {statistics.median(wall):.2f} s in all"


def measure_command(name, *arguments):
    cpu, wall = [], []
    for _ in range(3):
        before, start_time = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        subprocess.run([sys.executable, "-m", "pulsecheck_cli", *arguments], check=True, capture_output=True)
        wall.append(time.perf_counter() - start_time)
        cpu.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2]))
    print(f"{name}: {format_times(cpu, wall)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("history", nargs="?")
    parser.add_argument("--symbols", type=int, default=1000)
    parser.add_argument("--dates", type=int, default=250)
    options = parser.parse_args()
    history = pc.read(options.history) if options.history else pc.synthetic_day()
    tapes = list(pc.simulate(pc.fit("abm", history), history, runs=3))

    small, large = build_repeated_scorecard(history, tapes, 1, 10), build_repeated_scorecard(history, tapes, 5, 50)
    measure_page("scorecard of 10 runs, sharing its script", lambda: pc.page(small).html("shared.js"))
    measure_page("scorecard of 5 simulators × 50 runs, self-contained", lambda: pc.page(large).html())
    measure_page("  in a notebook", large._repr_html_)
    measure_page(
        "scorecard of 12 simulators, in a notebook", build_repeated_scorecard(history, tapes, 12, 4)._repr_html_
    )
    with tempfile.TemporaryDirectory() as directory:
        pc.write(history, real := f"{directory}/history.parquet")
        pc.write(tapes[0], run := f"{directory}/run.parquet")
        measure_command(
            f"pulsecheck score, {len(history):,} rows, with its report", "score", real, run, "--out", f"{directory}/out"
        )
        card = build_repeated_scorecard(history, tapes, 2, 2)
        for symbols in (50, options.symbols):
            lake = create_synthetic_lake(Path(directory, f"lake-{symbols}"), card, symbols, options.dates)
            name = f"lake of {symbols:,} symbols × {options.dates} dates × 2 simulators"
            measure_page(name, lambda lake=lake: rewrite_index(lake))
            measure_page("  and with nothing new", lambda lake=lake: write_index(lake).read_text(encoding="utf-8"))
            measure_opening(write_index(lake))


if __name__ == "__main__":
    main()
