"""Finding parts, formats and simulators: those that the modules of a package declare, and those of other packages."""

import pkgutil
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pulsecheck_core.errors import InputError


def load_declarations(package: str, attribute: str) -> list[Any]:
    """Import each module directly in `package`, and return the value of `attribute` in those that define it."""
    names = (f"{package}.{module.name}" for module in pkgutil.iter_modules(import_module(package).__path__))
    return [getattr(module, attribute) for module in map(import_module, names) if hasattr(module, attribute)]


@cache
def find_entry_points(kind: str) -> dict[str, EntryPoint]:
    """Return the entry points of the group `pulsecheck.<kind>` by name, without importing them."""
    return {entry.name: entry for entry in sorted(entry_points(group=f"pulsecheck.{kind}"), key=lambda e: e.name)}


def load_entry_point(entry: EntryPoint) -> Any:
    """Return the object that `entry` names. Raise InputError, naming the entry point, if it cannot be imported."""
    try:
        return entry.load()
    except Exception as error:
        raise InputError(f"The entry point {entry.name} = {entry.value} of {entry.group} failed: {error!r}") from error
