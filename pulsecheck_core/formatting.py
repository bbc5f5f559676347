"""Formatting of numbers and lists for messages and pages."""

from collections.abc import Iterable

MISSING = "–"


def escape_unprintable(text: object) -> str:
    """Return `text` with its control characters escaped, so that it cannot control a terminal or reorder a line."""
    string = str(text)
    if string.isprintable():
        return string
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in string)


def format_fixed(value: float | None, decimals: int = 3) -> str:
    """Format `value` with `decimals` decimals or, from 1,000 up, with three significant digits."""
    return MISSING if value is None else f"{value:z.{decimals}f}" if abs(value) < 1000 else f"{value:.3g}"


def format_number(value: float | None) -> str:
    """Format `value` with three significant digits or, from 100 to 1e9, as an integer."""
    return MISSING if value is None else f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:z.3g}"


def format_mean_and_std(value: float | None, std: float | None, decimals: int = 3) -> str:
    """Format a mean, followed by `std` unless that is None."""
    return format_fixed(value, decimals) + ("" if value is None or std is None else f" ± {format_fixed(std, decimals)}")


def format_percent(share: float | None) -> str:
    """Format `share` as a percentage, with two significant digits below 10%."""
    return MISSING if share is None else f"{share:.0%}" if share >= 0.1 else f"{100 * share:.2g}%"


def format_ratio(ratio: float) -> str:
    """Format the distance of `ratio` from 1: 2.1× for 2.1 and for 0.48, and 20% for 1.2 and for 0.8."""
    factor = max(ratio, 1 / ratio)
    return (
        f"{abs(ratio - 1):.0%}"
        if factor < 1.5
        else f"{factor:.1f}×"
        if factor < 10
        else f"{format_number(round(factor))}×"
    )


def format_duration(seconds: float) -> str:
    """Format `seconds` with two significant digits, in a unit from ns to h."""
    units = ((3600, "h"), (60, "min"), (1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))
    size, unit = next((pair for pair in units if seconds >= 0.995 * pair[0]), (0, ""))
    if not size:
        return "0 s"
    return f"{format_number(float(f'{seconds / size:.2g}'))} {unit}"


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Format `count` with the right form of `noun`: "1 run", "2 runs"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_list(items: Iterable[object], max_items: int = 12) -> str:
    """Format the first `max_items` of `items` as "a, b and c", with a count of the rest."""
    texts = list(map(str, items))
    if len(texts) > max_items:
        texts[max_items:] = [f"{len(texts) - max_items:,} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))
