"""Hashes of PulseCheck's source, which detect outdated compiled code and mismatched workers."""

import hashlib
import re
from functools import cache
from pathlib import Path

_ROOT = Path(__file__).parent.parent
_IMPORT = re.compile(r"^\s*from ((?:pulsecheck_core|tasks)[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def compute_source_hash(*modules: str) -> str:
    """Return a hash of `modules` and of all the PulseCheck modules that they import, transitively."""
    sources: dict[str, str] = {}
    pending = list(modules)
    while pending:
        module = pending.pop()
        if module not in sources and (result := _read_module(module)):
            sources[module], imports = result
            pending += imports
    return hashlib.sha256("".join(sources[module] for module in sorted(sources)).encode()).hexdigest()[:16]


@cache
def compute_installed_hash() -> str:
    """Return a hash of all the code that a worker runs."""
    files = (file for package in (__package__, "tasks") for file in (_ROOT / package).rglob("*.py"))
    return compute_source_hash(*sorted(".".join(file.relative_to(_ROOT).with_suffix("").parts) for file in files))


@cache
def _read_module(module: str) -> tuple[str, list[str]] | None:
    """Return `module`'s source and its imported names that may be PulseCheck modules, or None if it is not a module."""
    if module == __package__:  # The root package only re-exports, and would pull in every module.
        return None
    path = _ROOT.joinpath(*module.split("."))
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    if not path.is_file():
        return None
    text = path.read_text(encoding="utf-8")
    imports = []
    for package, names in _IMPORT.findall(text):
        imports += [package, *(f"{package}.{name}" for name in re.findall(r"\w+", names))]
    return text, imports
