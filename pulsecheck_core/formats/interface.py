"""The base class of every file format, and the types that its methods take and return."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from upath import UPath

from pulsecheck_core.errors import InputError
from pulsecheck_core.formats.filenames import list_neighbours, strip_compression_suffix
from pulsecheck_core.formats.files import File
from pulsecheck_core.formats.options import ReadOptions
from pulsecheck_core.market_data.tape import Ints, Tape


class Source(NamedTuple):
    """A path that `read` accepts, and every file that reading it opens."""

    path: UPath
    files: tuple[UPath, ...]

    @property
    def own_files(self) -> tuple[UPath, ...]:
        """`files` without the neighbouring daily and status files, each of which is a source itself."""
        neighbours = list_neighbours(str(self.path))
        return tuple(file for file in self.files if str(file) not in neighbours)


class SourceFiles(NamedTuple):
    """The files of one source, not yet read, and the user's read options."""

    files: list[File]
    options: ReadOptions


class Contents(NamedTuple):
    """The symbol, date and number of book levels of one tape in a source."""

    symbol: str | None
    date: dt.date | None
    depth: int


class Piece(Protocol):
    """The records that one file has of a tape, which may continue in other files."""

    @property
    def span(self) -> tuple[int, int]:
        """The times of the first and last records, in nanoseconds since the epoch."""

    @property
    def is_supplement(self) -> bool:
        """Whether the records only qualify a tape of the same symbol and date, as halts do."""

    def load_joined(self, others: Sequence[Any]) -> Tape:
        """Return the tape of this piece and `others`: the later pieces in order, and then the supplements."""


class Entry(NamedTuple):
    """A tape that a format has found in a source, and the function that loads it."""

    format: str
    """The description that `inspect` shows, such as "Databento MBO"."""
    label: str
    """The path of the file, for error messages. A symbol or date missing from `contents` is parsed from it."""
    contents: Contents
    """The symbol and date are None unless the data itself contains them."""
    load: Callable[[], Tape]
    piece: Piece | None = None
    """Set by a format whose tapes may span files."""
    is_primary: bool = True
    """False for a tape that only begins or ends in this source, and that a neighbouring file lists as its own."""


def group_row_indices(*keys: Ints) -> list[Ints]:
    """Return the ascending row indices of each distinct combination of `keys`."""
    if all(key.min() == key.max() for key in keys):
        return [np.arange(len(keys[0]))]
    order = np.lexsort(keys[::-1])
    changes = np.any([np.diff(key[order]) != 0 for key in keys], axis=0)
    return np.split(order, np.flatnonzero(changes) + 1)


class MissingDependencyError(InputError):
    """The library that reads a format is not installed. Reading a directory skips such files with a warning."""


class NoDataError(InputError):
    """A file is valid and has no tape, like that of a holiday. Reading a directory skips such files."""


class Format(ABC):
    """A market data file format. Subclass it, and register the subclass in the entry point group `pulsecheck.formats`.

    Attributes:
        name: A name that no other format has.
        version: Increment it whenever the same file would give a different tape, so that flows recompute results.
        suffixes: The lowercase file name suffixes that the default `matches` accepts, such as `(".itch",)`.
        delegates: The names of the formats whose code this one may call, so that their versions apply to its files.
            "*" stands for all formats.
        is_streamed: Whether its entries hold none of the file's data in memory, so that they are cheap to cache.
    """

    name: str
    version: int
    suffixes: tuple[str, ...] = ()
    delegates: tuple[str, ...] = ()
    is_streamed: bool = False

    def matches(self, paths: list[str]) -> bool:
        """Return whether this format reads the source that consists of `paths`. It must not perform I/O.

        `paths` has one element, unless the names form a pair or a directory of LOB-Bench sequences. The default
        compares the first with `suffixes`, ignoring case and a compression suffix.
        """
        return strip_compression_suffix(paths[0]).lower().endswith(self.suffixes)

    @abstractmethod
    def list_entries(self, source: SourceFiles) -> list[Entry]:
        """Return one Entry per tape in `source`, whose paths `matches` accepted, reading as little as possible.

        The caller applies the options `symbol`, `date`, `levels` and `tick`. If there are several entries, it reuses
        them for other values of `symbol` and `date`. Raise InputError if a file is invalid.
        """

    def read_entry(self, entry: Entry) -> Tape:
        """Return the tape of `entry`, which `list_entries` returned. The default calls `entry.load`."""
        return entry.load()
