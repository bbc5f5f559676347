"""A stored model: a directory with `model.json` and `arrays.safetensors`. Its stored keys are literals here."""

import datetime as dt
import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import safetensors.numpy

from pulsecheck_core.errors import InputError
from pulsecheck_core.market_data.tape import Instrument, Tape
from pulsecheck_core.simulators.base import Model, Progress, RunSource, fit_model
from pulsecheck_core.simulators.discovery import create_simulator, get_simulator_class
from pulsecheck_core.storage.outputs import MODEL, MODEL_METADATA, check_replaceable
from pulsecheck_core.storage.paths import Location, delete_file, resolve_path, write_atomically
from pulsecheck_core.version import __version__

DESCRIPTION_FILE = "model.json"
_ARRAYS_FILE = "arrays.safetensors"
_CHECKPOINT_FILE = "checkpoint.safetensors"
_INSTRUMENT_KEYS = {
    "symbol": "symbol",
    "venue": "venue",
    "zone": "zone",
    "tick": "tick",
    "price_decimals": "price_decimals",
    "size_decimals": "size_decimals",
}
"""The stored key of each field of Instrument."""


def check_model_directory(directory: Location) -> None:
    """Raise InputError if a fit in `directory` would replace a file that is not a model's."""
    for name in (DESCRIPTION_FILE, _ARRAYS_FILE, _CHECKPOINT_FILE):
        check_replaceable(resolve_path(directory) / name, MODEL)


def fit_and_save(
    directory: Location,
    simulator: RunSource,
    days: Sequence[Tape],
    progress: Progress | None = None,
    base: Model | None = None,
) -> Model:
    """Fit `simulator` to `days`, and save the model in `directory`, where a checkpoint lets the same fit resume."""
    checkpoint = resolve_path(directory) / _CHECKPOINT_FILE
    model = fit_model(simulator, days, progress, checkpoint, base)
    save_model(model, directory)
    if simulator.learns:
        delete_file(checkpoint)
    return model


def save_model(model: Model, directory: Location) -> None:
    """Save a model as `arrays.safetensors` and then `model.json`, so a directory with the latter is complete.

    Args:
        model: The result of `fit`.
        directory: A local path or S3 URL. It is created if absent, and a model in it is replaced.
    """
    path = resolve_path(directory)
    _require_storable(type(model.simulator), model.simulator.kind)
    arrays = safetensors.numpy.save(
        {name: np.ascontiguousarray(array) for name, array in model.arrays.items()}, MODEL_METADATA
    )
    description = {
        "version": model.simulator.format_version,
        "made_by": f"pulsecheck {__version__}",
        "simulator": model.simulator.model_dump(mode="json"),
        "instrument": {_INSTRUMENT_KEYS[name]: value for name, value in asdict(model.instrument).items()},
        "date": model.date and model.date.isoformat(),
        "fitted_on": model.fitted_on,
        "fitted_digests": model.fitted_digests,
        "facts": model.facts,
        "arrays_sha256": hashlib.sha256(arrays).hexdigest(),
    }
    write_atomically(path / _ARRAYS_FILE, arrays)
    write_atomically(path / DESCRIPTION_FILE, json.dumps(description, indent=1).encode())


def load_model(directory: Location) -> Model:
    """Load a model that `save_model` or `fit` wrote.

    Args:
        directory: The model's local path or S3 URL.

    Returns:
        The Model. `cuda_batch` is specific to a machine, so it is reset to its default.

    Raises:
        InputError: The model is absent, incomplete or damaged, its kind is not installed, or its format is later.
    """
    path = resolve_path(directory)
    try:
        description = json.loads((path / DESCRIPTION_FILE).read_bytes())
        settings = description["simulator"]
        _require_storable(get_simulator_class(settings["kind"]), settings["kind"])
        if description["version"] > (supported := get_simulator_class(settings["kind"]).format_version):
            raise InputError(
                f"{path} has {settings['kind']} model format {description['version']}, and the installed simulator "
                f"reads up to {supported}. Upgrade PulseCheck, or the package that provides it."
            )
        arrays = (path / _ARRAYS_FILE).read_bytes()
        if hashlib.sha256(arrays).hexdigest() != description["arrays_sha256"]:
            raise InputError(f"{path / _ARRAYS_FILE} is damaged, or belongs to another model. Copy or fit it again.")
        model = Model(
            create_simulator(**{name: value for name, value in settings.items() if name != "cuda_batch"}),
            Instrument(**{name: description["instrument"][key] for name, key in _INSTRUMENT_KEYS.items()}),
            description["date"] and dt.date.fromisoformat(description["date"]),
            tuple(description["fitted_on"]),
            description["facts"],
            safetensors.numpy.load(arrays),
            tuple(description.get("fitted_digests", ())),
        )
        is_outdated = description["version"] < supported
        return model.simulator.migrate_model(model, description["version"]) if is_outdated else model
    except (FileNotFoundError, NotADirectoryError):
        if (path / _CHECKPOINT_FILE).exists():
            raise InputError(f"The fit in {path} was interrupted. Run the same fit again to finish it.") from None
        raise InputError(
            f"{path} is not a model: expected a directory with {DESCRIPTION_FILE} and {_ARRAYS_FILE}."
        ) from None
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path / DESCRIPTION_FILE} is damaged ({error!r}). Copy or fit it again.") from None


def _require_storable(simulator_class: type[RunSource], kind: str) -> None:
    """Loading a model must never run a user's code."""
    if not simulator_class.stores_model:
        raise InputError(f"A simulator of kind {kind} has no model to save or load. Simulate with it directly.")
