"""The impact studies' pages in a lake."""

import datetime as dt
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc

from pulsecheck_core.lake.current_rows import DEFAULT_STUDY
from pulsecheck_core.lake.layout import escape_name
from pulsecheck_core.lake.reading import Lake
from pulsecheck_core.report.blocks import Cell, Section, Table, Text
from pulsecheck_core.report.impact import build_impact_page
from pulsecheck_core.report.lake.day_pages import write_shared_script
from pulsecheck_core.report.rendering import Page
from pulsecheck_core.strategies.results import SCHEMAS, ImpactStudy

Day = tuple[str, dt.date]


class _Subject(NamedTuple):
    """What one page shows. `study` is None in rows from a release that did not name studies."""

    symbol: str
    date: dt.date
    study: str | None

    @property
    def path(self) -> str:
        suffix = "" if self.study == DEFAULT_STUDY else f"+{escape_name(self.study or '')}"
        return f"impact/{self.date}/{escape_name(self.symbol)}{suffix}.html"


def write_impact_pages(lake: Lake, changed: Collection[Day] | None = None, study: str | None = None) -> str | None:
    """Write `impact.html` and give its path, if the lake holds a study.

    It is one self-contained file, and shows the latest day of `study`. With several days or studies, each also has a
    light page of its own, written if its day has `changed` (by default, all have) or it is missing.
    """
    if not lake.dates("impact_summary"):
        return None
    rows = _add_missing_columns(lake.table("impact_summary"), "impact_summary").select(_Subject._fields).to_pylist()
    subjects = sorted(
        {_Subject(**row) for row in rows},
        key=lambda one: (one.study != study, -one.date.toordinal(), one.symbol, one.study or ""),
    )
    if not subjects:
        return None
    layout, front = lake.layout, _build_page(lake, subjects[0])
    if len(subjects) > 1:
        script = write_shared_script(layout)
        for subject in subjects:
            if changed is None or subject[:2] in changed or not (layout.report / subject.path).exists():
                page = _build_page(lake, subject)
                page = replace(page, links=[Text("all studies", link="../../impact.html#studies")])
                layout.write(layout.report / subject.path, page.html(f"../../{script}").encode())
        links: list[list[Cell]] = [
            [Text(one.symbol, link=quote(one.path)), str(one.date), one.study or "unnamed"] for one in subjects
        ]
        front = replace(
            front, sections=[*front.sections, Section("Studies", [Table(["symbol", "date", "study"], links)])]
        )
    layout.write_page(layout.report / "impact.html", front.html())
    return str(layout.report / "impact.html")


def _build_page(lake: Lake, subject: _Subject) -> Page:
    is_subject = pc.field("study").is_null() if subject.study is None else pc.field("study") == subject.study
    tables = {
        name: _add_missing_columns(lake.table(name, symbols=[subject.symbol], dates=[subject.date]), name)
        for name in SCHEMAS
        if name != "fills"
    }
    study = ImpactStudy({name: table.filter(is_subject) for name, table in tables.items()})
    return build_impact_page(study, f"{subject.symbol} {subject.date}")


def _add_missing_columns(table: pa.Table, name: str) -> pa.Table:
    """A date that an earlier release published lacks the later columns."""
    return pa.concat_tables([SCHEMAS[name].empty_table(), table], promote_options="default")
