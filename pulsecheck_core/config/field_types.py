"""The types of values that configs share."""

from contextvars import ContextVar
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, StringConstraints
from upath import UPath

from pulsecheck_core.storage.paths import resolve_path

SOURCE: ContextVar[UPath] = ContextVar("source")
"""The config that is being read."""


def _resolve_location(text: str) -> str:
    if text.startswith(("http://", "https://")) and urlsplit(text).query:
        raise ValueError("a URL in a config may not have a query, since that often holds a credential")
    absolute = "://" in text or text.startswith(("/", "~"))
    return str(resolve_path(text if absolute else f"{SOURCE.get().parent}/{text.removeprefix('./')}"))


def wrap_in_list(value: Any) -> Any:
    """Return `value` as a list, unless it is already one or is None."""
    return value if value is None or isinstance(value, list | tuple) else [value]


def normalise_case(value: Any) -> Any:
    """Return a string `value` stripped and in lower case."""
    return value.strip().lower() if isinstance(value, str) else value


def _convert_int_to_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), BeforeValidator(_convert_int_to_text)]
ConfigLocation = Annotated[Text, AfterValidator(_resolve_location)]
"""A path or URL, made absolute. A relative one starts from the config's directory."""
Symbols = Annotated[tuple[Text, ...], BeforeValidator(wrap_in_list)]
Score = Annotated[Literal["l1", "wasserstein", "impact_gap"], BeforeValidator(normalise_case)]
