"""A day's validation, followed by its page."""

import datetime as dt
import json
import logging
from collections import deque
from collections.abc import Iterable
from functools import partial

from pulsecheck_core.lake.layout import Layout
from pulsecheck_core.lake.manifests import Manifest, read_manifest
from pulsecheck_core.lake.ownership import Entries, merge_entries
from pulsecheck_core.lake.reading import SCORECARDS
from pulsecheck_core.lake.units import compute_fingerprint
from pulsecheck_core.pipeline.calls import Call
from pulsecheck_core.pipeline.day_pipeline import DayResult, ReportProgress
from pulsecheck_core.pipeline.job import Job, get_scores_collection, validate_day
from pulsecheck_core.pipeline.plans import DayPlan
from pulsecheck_core.pipeline.scheduler import Step, Task, run_call
from pulsecheck_core.report.lake.day_pages import read_gate_rows, write_day_page
from pulsecheck_core.storage.paths import read_bytes_or_none


class DayPages:
    """Keeps each day's page equal to its manifest, which other configs may change meanwhile."""

    def __init__(self, *, standalone: bool) -> None:
        self._write_page = partial(write_day_page, standalone=standalone)
        self._shown: dict[dt.date, dict[str, str]] = {}
        self._written = set[tuple[str, dt.date]]()
        """The days whose pages this job has written, which is before their gates are judged."""

    def validate_day(
        self, job: Job, plan: DayPlan, entries: Entries, report_progress: ReportProgress
    ) -> Task[DayResult | None]:
        """The DayWork that also writes, on a worker, the page of what the manifest is expected to hold."""
        symbol, date = plan.history.symbol, plan.history.date
        result = yield from validate_day(job, plan, entries, report_progress)
        if result:
            entries = merge_entries(entries, job.create_entries(result, get_scores_collection()), job.owner, {})
            write_page = partial(self._write_page, job.layout, symbol, date, entries)
            if failure := (yield from run_call(Call("report", write_page))):
                for name in job.simulators:
                    result.failures.setdefault(name, {}).setdefault(None, failure)
                return result
            self._written.add((symbol, date))
        self._shown.setdefault(date, {})[symbol] = _compute_digest(entries)
        return result

    def refresh_pages(self, job: Job, date: dt.date, manifest: Manifest) -> None:
        """Write again those pages of `date` that do not show `manifest`, until it stays the same."""
        shown = self._shown.pop(date, {})
        while stale := [key for key in shown if shown[key] != _compute_digest(manifest.entries.get(key, {}))]:
            for symbol in stale:
                self._write_page(job.layout, symbol, date, entries := manifest.entries.get(symbol, {}))
                shown[symbol] = _compute_digest(entries)
                self._written.add((symbol, date))
            manifest = read_manifest(job.layout.manifest(SCORECARDS, date))

    def show_gates(self, job: Job, dates: Iterable[dt.date]) -> None:
        """Write again, on workers, those pages of `dates` that do not show their published gate results."""
        tasks = ((date, self._show_date_gates(job.layout, date)) for date in dates)
        deque(job.scheduler.run_tasks(tasks), maxlen=0)

    def _show_date_gates(self, layout: Layout, date: dt.date) -> Task[None]:
        """A receipt has a digest of what each gated page shows, so that the next flow completes an interrupted one."""
        receipt_path, gates = layout.report / "gates.made" / str(date), read_gate_rows(layout, date)
        try:
            shown: dict[str, str] = json.loads(read_bytes_or_none(receipt_path) or "{}")
        except ValueError:
            shown = {}
        if not gates and not shown:
            return
        entries = read_manifest(layout.manifest(SCORECARDS, date)).entries
        digests = {
            symbol: compute_fingerprint(_compute_digest(entries[symbol]), gates[symbol])
            for symbol in sorted(gates.keys() & entries.keys())
        }
        stale = [
            symbol
            for symbol in entries
            if shown.get(symbol) != digests.get(symbol) or (symbol in digests and (symbol, date) in self._written)
        ]
        if not stale:
            return
        failures = yield Step(
            [
                Call("report", partial(self._write_page, layout, one, date, entries[one], gates.get(one, ())))
                for one in stale
            ]
        )
        for symbol, failure in zip(stale, failures, strict=True):
            if failure:
                digests[symbol] = ""
                logging.getLogger("pulsecheck").warning(
                    "The page of %s on %s lacks its gates: %s", symbol, date, failure.reason
                )
        layout.write(receipt_path, json.dumps(digests).encode())


def _compute_digest(entries: Entries) -> str:
    return compute_fingerprint([(key, entry.unit, entry.rows) for key, entry in entries.items()])
