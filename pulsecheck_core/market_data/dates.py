"""Dates as people type them."""

import datetime as dt
import re
from typing import Annotated, Any

from dateutil import parser
from pydantic import BeforeValidator

from pulsecheck_core.errors import InputError

_DEFAULTS = (dt.datetime(2000, 1, 1), dt.datetime(2004, 3, 2))


def parse_date(value: Any) -> dt.date:
    """The date in 2012-06-21, 20120621, 6/21/2012 or "21 June 2012". One that reads two ways is refused."""
    if isinstance(value, dt.date):
        return value.date() if isinstance(value, dt.datetime) else value
    text = str(value).strip()
    readings = {date for day_first in (False, True) if (date := parse_date_in_order(text, day_first))}
    if not readings:
        raise InputError(f"{text!r} is not a date. Write one as 2012-06-21.")
    if len(readings) > 1:
        raise InputError(f"{text!r} could be {min(readings)} or {max(readings)}. Write the one that you mean.")
    return readings.pop()


def parse_date_in_order(text: str, day_first: bool) -> dt.date | None:
    """The date, read day or month first. One that starts with its year, or names its month, reads one way only."""
    day_first &= not re.match(r"\d{4}", text)
    try:  # Two defaults agree only if the text gives the year, the month and the day.
        one, other = (parser.parse(text[:64], default=d, ignoretz=True, dayfirst=day_first).date() for d in _DEFAULTS)
    except (ValueError, ArithmeticError):
        return None
    leading = re.match(r"(\d\d?)[-/. ]\d\d?[-/. ]", text)
    in_order = leading is None or int(leading[1]) == (one.day if day_first else one.month)
    return one if one == other and in_order else None


Date = Annotated[dt.date, BeforeValidator(parse_date)]
