"""Storage for the logs of a batch's runs, so that memory does not grow with the length of their days."""

import weakref
from tempfile import SpooledTemporaryFile
from threading import Lock

import numpy as np

from pulsecheck_core.exchange.book import Records
from pulsecheck_core.exchange.log import ENTRY

MEMORY_LIMIT = 2**27
"""In bytes. A larger spool moves to a temporary file."""

Chunk = tuple[int, int]
"""A block's offset in the spool, and the number of entries in it."""


class Spool:
    """Blocks of up to `block_length` entries. A block is reused once it has been read. It is thread-safe."""

    def __init__(self, block_length: int) -> None:
        self._file = SpooledTemporaryFile(MEMORY_LIMIT, prefix="pulsecheck-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._block_size, self._free_offsets, self._lock = block_length * ENTRY.itemsize, list[int](), Lock()
        self.size = 0
        """In bytes, of all blocks, free or not."""

    def write(self, entries: Records) -> Chunk:
        """Store `entries` in one block."""
        with self._lock:
            offset = self._free_offsets.pop() if self._free_offsets else self.size
            self.size = max(self.size, offset + self._block_size)
            self._file.seek(offset)
            self._file.write(entries.view(np.uint8).data)
        return offset, len(entries)

    def pop(self, chunks: list[Chunk]) -> Records:
        """Return the entries of `chunks` as one array, and free their blocks."""
        log, start = np.empty(sum(length for _, length in chunks), ENTRY), 0
        for offset, length in chunks:
            with self._lock:
                self._file.seek(offset)
                self._file.readinto(log[start : start + length].view(np.uint8).data)
                self._free_offsets.append(offset)
            start += length
        return log
