"""The rules by which one config's entries replace those in a manifest. No failure replaces a result."""

import socket
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from pulsecheck_core.errors import InputError
from pulsecheck_core.lake.units import compute_fingerprint
from pulsecheck_core.storage.paths import get_file_info, is_local, resolve_path

_SCOPE_SEPARATOR = "\x1f"


class Entry(BaseModel, frozen=True):
    """One simulator's results on one symbol."""

    plan: str | None = None
    """A fingerprint of the requested work. None if part of it failed, so that it is retried."""
    unit: str | None = None
    """The bundle that has its rows."""
    gated_unit: str | None = None
    """The bundle that gates judge, on a footing that no other simulator has narrowed."""
    shortfall: str | None = None
    """Why its runs do not cover the window that gates require, if they do not."""
    is_failure: bool = False
    """Whether it has no result that should replace another."""
    rows: dict[str, list[dict[str, Any]]] = {}
    """Rows that are the result of no unit, such as failures, by table."""
    simulator: str | None = None
    """Set if its key is not the simulator's name. Each config keeps its `rows` under a key of its own."""
    owner: str = ""
    """The `Owner.id` of the config that wrote it."""


Entries = Mapping[str, Entry]
"""One symbol's entries. Those with a unit are by simulator."""


class Owner(BaseModel, frozen=True):
    """A config that writes entries. With no `path`, it stands for every config."""

    path: str = ""
    host: str = ""

    @classmethod
    def from_path(cls, path: str) -> "Owner":
        """Return the owner for the config at `path` on this machine."""
        return cls(path=path, host=socket.gethostname())

    @cached_property
    def id(self) -> str:
        return self.path and compute_fingerprint(self.path)

    @cached_property
    def exists(self) -> bool | None:
        """Whether its file is still there, or None if this machine cannot tell."""
        with suppress(OSError, InputError):
            if self.path and get_file_info(path := resolve_path(self.path)):
                return True
            if self.path and (self.host == socket.gethostname() or not is_local(path)):
                return False
        return None


def join_key(scope: str, name: str) -> str:
    """Return the key in a manifest of the entry `name` in `scope`."""
    return f"{scope}{_SCOPE_SEPARATOR}{name}" if scope or _SCOPE_SEPARATOR in name else name


def split_key(key: str) -> tuple[str, str]:
    """Return the scope and the name that `join_key` was given."""
    scope, separator, name = key.partition(_SCOPE_SEPARATOR)
    return (scope, name) if separator else ("", key)


def merge_entries(old: Entries, new: Entries, owner: Owner, owners: Mapping[str, Owner]) -> dict[str, Entry]:
    """Return one symbol's entries after `owner` has written `new`, which is by simulator.

    A new entry with no unit leaves that simulator's unit in place. `owners` has the configs of `old`, by id.
    """
    merged = {}
    has_failure = any(entry.is_failure for entry in new.values())
    for key, entry in old.items():
        successor, is_own = new.get(entry.simulator or key), entry.owner == owner.id
        exists = None if is_own else owners.get(entry.owner, Owner()).exists
        if not entry.unit:
            is_superseded = successor and not successor.is_failure and not (exists and entry.plan == successor.plan)
            if not is_own and exists is not False and not is_superseded:
                merged[key] = entry
        elif successor is None:
            if not is_own or has_failure:
                merged[key] = entry
        elif not (entry.is_failure and successor.is_failure):
            is_adopted = is_own or exists is False
            merged[key] = entry.model_copy(update={"owner": owner.id, "rows": {}}) if is_adopted else entry
    for name, entry in new.items():
        if entry.unit and not (entry.is_failure and name in merged and merged[name].unit):
            merged[name] = entry.model_copy(update={"owner": owner.id, "rows": {}})
        if any(entry.rows.values()):
            merged[f"{name}\n{owner.id}"] = Entry(plan=entry.plan, rows=entry.rows, simulator=name, owner=owner.id)
    return dict(sorted(merged.items()))
