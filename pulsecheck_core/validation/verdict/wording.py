"""The verdicts, and the sentence that states one."""

from enum import StrEnum

from pulsecheck_core.formatting import format_list
from pulsecheck_core.validation.tables import Row, group_rows
from pulsecheck_core.validation.verdict.significance import MIN_OTHER_DAYS


class Verdict(StrEnum):
    """What a simulator's runs are, beside history."""

    PLAUSIBLE = "plausible"
    DIFFERS = "differs"
    COPY = "copy"
    BROKEN = "broken"
    UNDETERMINED = "undetermined"


_HEADLINES = {
    Verdict.PLAUSIBLE: ("is plausible", "are plausible"),
    Verdict.DIFFERS: ("differs from history", "differ from history"),
    Verdict.COPY: ("is a copy of history", "are copies of history"),
    Verdict.BROKEN: ("is broken", "are broken"),
    Verdict.UNDETERMINED: ("is undetermined", "are undetermined"),
}


def format_verdicts(overview: list[Row], *, merge_equal: bool = False) -> list[str]:
    """Return a sentence for each row of one day's `overview`, and then one that names the yardstick, if any applied.

    With `merge_equal`, simulators with one verdict and reason share a sentence.
    """
    groups = group_rows(overview, "verdict", "exclusion_reason", *["simulator"] * (not merge_equal))
    sentences = [
        f"{format_list((row['simulator'] for row in rows), len(rows))} {_HEADLINES[verdict][len(rows) > 1]}"
        + (f": {reason}." if reason else ".")
        for (verdict, reason, *_), rows in groups.items()
    ]
    tested = [row for row in overview if not row["exclusion_reason"] and row["p_value"] is not None]
    return sentences + [format_yardstick(row["other_days"]) for row in tested[:1]]


def format_yardstick(day_count: int) -> str:
    """Return the sentence that says what runs were judged against, given the count of usable other real days."""
    if day_count >= MIN_OTHER_DAYS:
        return f"Judged against how far {day_count} other real days lie from history."
    return (
        "Judged against the noise within the day. That is the harder test, which a real day may fail: "
        f"a yardstick needs {MIN_OTHER_DAYS} other real days, and this has {day_count or 'none'}."
    )
