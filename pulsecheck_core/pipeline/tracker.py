"""The progress of a flow."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pulsecheck_core.pipeline.day_pipeline import ReportProgress
from pulsecheck_core.simulators.base import Progress

PROGRESS: ContextVar[Progress | None] = ContextVar("progress", default=None)
"""Set it around a flow to receive that flow's progress."""


class Tracker:
    """Reports the share of `day_count` symbol-days that is done."""

    def __init__(self, day_count: int) -> None:
        self._day_count, self._progress = day_count, PROGRESS.get()
        self._finished_count, self._share = 0, 0.0
        self._add_share(0)

    @contextmanager
    def track_day(self) -> Iterator[ReportProgress]:
        """Wrap the work on one symbol and date. Whatever share it has not reported is added when it ends."""
        remaining = 1.0

        def report_progress(share: float) -> None:
            nonlocal remaining
            remaining -= share
            self._add_share(share)

        yield report_progress
        self._finished_count += 1
        self._add_share(remaining)

    def _add_share(self, share: float) -> None:
        self._share += share
        if self._progress and self._day_count:
            message = f"{self._finished_count:,} of {self._day_count:,} symbol-days"
            self._progress(min(1, self._share / self._day_count), message)
