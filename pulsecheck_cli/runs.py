"""Resolution of `[NAME=]RUN` arguments to each simulator's runs."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from upath import UPath

from pulsecheck_core import formats
from pulsecheck_core.errors import InputError
from pulsecheck_core.formats import Source, group_sources
from pulsecheck_core.formats.filenames import list_neighbours
from pulsecheck_core.market_data.tape import Tape
from pulsecheck_core.storage.paths import get_natural_sort_key, glob_files, resolve_path

_DEFAULT_NAME = "simulator"


def find_runs(
    arguments: Sequence[str], *, exclude: Collection[UPath], options: Mapping[str, Any]
) -> dict[str, list[Source]]:
    """Return the runs in `arguments` by simulator name. Directories and patterns skip the files in `exclude`.

    An unnamed run takes the last name given for its directory, or else the directory's name. `options` are the read
    options of the runs.
    """
    names: dict[UPath, str] = {}
    files: dict[str, dict[UPath, None]] = {}
    for argument in arguments:
        name, text = _split_argument(argument)
        path = resolve_path(text)
        if path.is_file():
            run_files, directory = [path], path.parent
        else:
            sources = [
                run for run in group_sources(glob_files(str(path))) if {run.path, *run.own_files}.isdisjoint(exclude)
            ]
            run_files = [file for run in sources for file in run.own_files]
            if not run_files:
                problem = (
                    "holds no run" if path.exists() else "matches no run" if {*"*?"} & {*text} else "does not exist"
                )
                raise InputError(f"{text} {problem}.")
            common_parents = (
                parent for parent in run_files[0].parents if all(parent in file.parents for file in run_files)
            )
            directory = path if path.is_dir() else next(common_parents)
        if name is None and directory not in names:
            name = _DEFAULT_NAME if directory == resolve_path(Path.cwd()) else directory.name or _DEFAULT_NAME
            name = str(directory) if name in files else name
        names[directory] = name = name or names[directory]
        files.setdefault(name, {}).update(dict.fromkeys(run_files))
    return {name: _group_runs(list(run_files), exclude, options) for name, run_files in files.items()}


def _split_argument(argument: str) -> tuple[str | None, str]:
    """Split `argument` into name and path. Both may contain =, so use the first split that matches a file."""
    candidates: list[tuple[str | None, str]] = [(None, argument)]
    candidates += [
        (argument[:index], argument[index + 1 :])
        for index, character in enumerate(argument)
        if character == "=" and index
    ]
    if not candidates[-1][1].strip():
        raise InputError(f"{argument!r} names no run. Write NAME=PATH, with no space.")
    if len(candidates) == 1:
        return candidates[0]
    # In NAME=s3://bucket, the text before the colon is not a protocol.
    valid_candidates = [candidate for candidate in candidates if "=" not in candidate[1].rpartition("://")[0]]
    return next(
        (candidate for candidate in valid_candidates if glob_files(str(resolve_path(candidate[1])))), candidates[1]
    )


def _group_runs(files: list[UPath], exclude: Collection[UPath], options: Mapping[str, Any]) -> list[Source]:
    """Group `files` into sorted runs. A LOBSTER pair is one run, and so is each file with an unrecognised name.

    A file that only completes the tape of a neighbour in `files` or `exclude` is no run. Each run has only its own
    files, since reading its path finds all its neighbours.
    """
    sources = group_sources(files)
    neighbours = {name for file in (*files, *exclude) for name in list_neighbours(str(file))}
    grouped_files = {file for source in sources for file in source.files}
    runs = [
        Source(source.path, source.own_files)
        for source in sources
        if str(source.path) not in neighbours or _has_own_tape(source, options)
    ]
    runs += [Source(file, (file,)) for file in files if file not in grouped_files]
    return sorted(runs, key=lambda run: get_natural_sort_key(str(run.path)))


def _has_own_tape(source: Source, options: Mapping[str, Any]) -> bool:
    try:
        return bool(formats.list_contents(source.path, **options))
    except InputError:
        return True  # Reading it reports the error.


def read_run(source: Source, **options: Any) -> Tape:
    """Return the tape of `source`, which `find_runs` returned, with the read `options`."""
    return formats.read(source if len(source.files) > 1 else source.path, **options)
