"""The manifest of a date: which unit is current for each symbol and simulator."""

import datetime as dt
from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, ValidationError
from upath import UPath

from pulsecheck_core.errors import DamagedFileError
from pulsecheck_core.lake.concurrency import update_files
from pulsecheck_core.lake.layout import RECEIPTS, Layout
from pulsecheck_core.lake.ownership import Entries, Entry, Owner, join_key, merge_entries, split_key
from pulsecheck_core.storage.paths import read_bytes, read_bytes_or_none

NO_SYMBOL = ""
"""The key of a date's failures that belong to no symbol."""

Changes = Mapping[str, Entries]
"""By symbol and simulator."""


class Manifest(BaseModel):
    """Entries by symbol."""

    version: Literal[1, 2]
    entries: dict[str, dict[str, Entry]]
    owners: dict[str, Owner] = {}

    def get_entries(self, symbol: str, scope: str = "") -> dict[str, Entry]:
        """Return the entries of `symbol` in `scope`, with the scope removed from their keys."""
        keyed = ((split_key(key), entry) for key, entry in self.entries.get(symbol, {}).items())
        return {name: entry for (key_scope, name), entry in keyed if key_scope == scope}

    def apply_changes(self, changes: Changes, owner: Owner, scope: str = "") -> "Manifest":
        """Return a copy with the `changes` of `owner` to the entries in `scope`."""
        merged = dict(self.entries)
        for symbol, new in changes.items():
            entries = {key: entry for key, entry in merged.get(symbol, {}).items() if split_key(key)[0] != scope}
            for name, entry in merge_entries(self.get_entries(symbol, scope), new, owner, self.owners).items():
                entries[join_key(scope, name)] = entry
            merged[symbol] = dict(sorted(entries.items()))
        used = {entry.owner for entries in merged.values() for entry in entries.values()}
        return Manifest(
            version=2,
            entries={symbol: merged[symbol] for symbol in sorted(merged) if merged[symbol]},
            owners={key: one for key, one in (self.owners | {owner.id: owner}).items() if key and key in used},
        )


class Receipt(BaseModel):
    """What a date's tables were built from, and their SHA-256 by name. It is also the manifest's backup."""

    digest: str
    hashes: dict[str, str]
    manifest: Manifest


def get_receipt_path(manifest_path: UPath) -> UPath:
    """Return the path of the receipt of the manifest at `manifest_path`. It outlives the loss of `manifests`."""
    return manifest_path.parents[2] / RECEIPTS / manifest_path.parent.name / manifest_path.name


def read_receipt(manifest_path: UPath) -> Receipt | None:
    """Return the receipt of the manifest at `manifest_path`, or None if there is no valid one."""
    try:
        return Receipt.model_validate_json(read_bytes(get_receipt_path(manifest_path)))
    except (FileNotFoundError, ValidationError):
        return None


def read_manifest(path: UPath) -> Manifest:
    """Read the manifest at `path`. If it is missing or damaged, return its backup, or else an empty one."""
    try:
        return Manifest.model_validate_json(read_bytes(path))
    except (FileNotFoundError, ValidationError) as error:
        if receipt := read_receipt(path):
            return receipt.manifest
        if isinstance(error, FileNotFoundError):
            return Manifest(version=2, entries={})
        raise DamagedFileError(
            f"{path} is damaged, and has no backup. Delete it, and run that date with each of the lake's configs."
        ) from None


def change_manifest(
    layout: Layout, collection: str, date: dt.date, changes: Changes, owner: Owner, scope: str = ""
) -> None:
    """Apply `changes` to the manifest of `date`, preserving concurrent changes by other flows."""
    path = layout.manifest(collection, date)

    def build() -> dict[UPath, bytes]:
        data = read_manifest(path).apply_changes(changes, owner, scope).model_dump_json(exclude_defaults=True).encode()
        return {} if read_bytes_or_none(path) == data else {path: data}

    update_files(layout, [path], build)
