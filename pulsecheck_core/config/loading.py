"""From a TOML file to a Config."""

import re
import tomllib
from typing import Any

from pulsecheck_core.config.field_types import SOURCE
from pulsecheck_core.config.model import Config
from pulsecheck_core.errors import InputError
from pulsecheck_core.storage.paths import Location, read_text, resolve_path

# Tables whose keys are the user's own names, and keep their spelling.
_USER_KEYED_TABLES = re.compile(
    r"simulators(\.[^.]+\.(?!read$|scenario$).+)?|impact\.(alongside\.)?parameters(\..*)?|(.*\.)?read\.\w+"
)


def load_config(location: Location) -> Config:
    """Read and check a config."""
    path = resolve_path(location)
    token = SOURCE.set(path)
    try:
        return Config.from_values(**_normalise_keys(tomllib.loads(read_text(path)), ()))
    except tomllib.TOMLDecodeError as error:
        hint = " In a path, write / for \\." if re.search(r"\\|hex value|Escaped", str(error)) else ""
        raise InputError(f"{path} is not valid TOML: {error}.{hint}") from None
    except InputError as error:
        raise InputError(str(error) if str(error).startswith(str(path)) else f"{path}: {error}") from None
    finally:
        SOURCE.reset(token)


def _normalise_keys(value: Any, key_path: tuple[str, ...]) -> Any:
    """Return `value` with its keys in lower case with underscores, so that `Train-Days` is `train_days`."""
    if isinstance(value, list):
        return [_normalise_keys(item, key_path) for item in value]
    if not isinstance(value, dict):
        return value
    table = {}
    for key, item in value.items():
        name = key if _USER_KEYED_TABLES.fullmatch(".".join(key_path)) else re.sub(r"[ -]", "_", key.strip().lower())
        if name in table:
            raise InputError(f"{'.'.join((*key_path, name))} is set twice.")
        table[name] = _normalise_keys(item, (*key_path, name))
    return table
