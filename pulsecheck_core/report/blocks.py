"""The elements of a page. Text is unescaped here: the template escapes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Spec = dict[str, Any]
"""A Plotly trace or layout, as a plain dict."""
Tone = Literal["", "good", "warn", "bad", "quiet"]


@dataclass(frozen=True)
class Text:
    """A paragraph, a cell or an item, where a bare string is not enough."""

    text: str
    small: str = ""
    """Follows in smaller type."""
    tone: Tone = ""
    link: str = ""
    hint: str = ""
    """Shown on hover, and on a tap."""
    series: str | None = None
    """Puts this series' colour before it."""


@dataclass(frozen=True)
class Strip:
    """A verdict, and a row of squares. A square's `text` is pass, weak, fail or undetermined, and `small` its label."""

    verdict: Text
    squares: Sequence[Text]


Cell = str | Text | Strip


@dataclass(frozen=True)
class Table:
    """A header that starts with > is aligned right. A row of one cell is a heading."""

    headers: Sequence[str | Text]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Chart:
    """A Plotly figure. Users' text in `data` and `layout` must have gone through `charts.label`."""

    name: str
    """Its key in `Page.figures`, and its anchor."""
    title: str
    data: Sequence[Spec]
    layout: Spec = field(default_factory=dict)
    caption: str = ""
    notes: Sequence[str | Text] = ()
    """Lines under it."""


@dataclass(frozen=True)
class Charts:
    """A grid of charts, with as many per row as fit."""

    charts: Sequence[Chart]
    size: Literal["third", "half", "full", "square", "spider"] = "half"


@dataclass(frozen=True)
class HeatMap:
    """A heat map for each series, too tall to draw whole, and so shown as a table that can be searched and sorted."""

    charts: Sequence[Chart]
    rows: Spec
    """What heat.js needs beside the charts."""


@dataclass(frozen=True)
class Card:
    """A few large figures, each with its name in `small`, and a list."""

    title: str | Text
    figures: Sequence[Text] = ()
    items: Sequence[str | Text] = ()
    tags: Sequence[Text] = ()


@dataclass(frozen=True)
class Cards:
    """A row of cards."""

    cards: Sequence[Card]


@dataclass(frozen=True)
class Heading:
    """A subheading within a section."""

    text: str


@dataclass(frozen=True)
class Code:
    """A preformatted code block."""

    text: str


@dataclass(frozen=True)
class Details:
    """A collapsed group of blocks, labelled `summary`."""

    summary: str
    blocks: Sequence["Block"]


Block = str | Text | Table | Charts | HeatMap | Cards | Heading | Code | Details


@dataclass(frozen=True)
class Section:
    """A titled group of blocks. It is omitted if it has no `blocks` and no `lead`."""

    title: str
    blocks: Sequence[Block]
    intro: str = ""
    lead: str = ""
    """The answer, in a sentence or two of large type. In a page's first section it replaces the title."""
