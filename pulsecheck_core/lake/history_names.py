"""The `simulator` of history's rows. A day with several baselines has a name for each."""

from pulsecheck_core.alignment.footings import HISTORY

BASELINE_ID_LENGTH = 6
IS_HISTORY_SQL = f"regexp_full_match(simulator, '{HISTORY}( [0-9a-f]{{{BASELINE_ID_LENGTH}}})?')"
"""A condition that holds for HISTORY, and for any result of `format_history_name`."""


def format_history_name(fingerprint: str) -> str:
    """Return the name of history's rows on the baseline with the hexadecimal `fingerprint`."""
    return f"{HISTORY} {fingerprint[:BASELINE_ID_LENGTH]}"
