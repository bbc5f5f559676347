"""The `[impact]` table: a study, with the simulators that it runs on and the locations of its files."""

from typing import Annotated, Any

from pydantic import BeforeValidator, PrivateAttr, TypeAdapter

from pulsecheck_core.config.field_types import ConfigLocation, Text, wrap_in_list
from pulsecheck_core.strategies.study import Study

DEFAULT_SIMULATORS = {"replay": {"kind": "replay"}, "cgan": {"kind": "cgan"}}
"""The simulators of a config that has an `[impact]` table and names none."""


class Impact(Study):
    """Its `runs` counts for every simulator, whatever their own tables say."""

    simulators: Annotated[tuple[Text, ...], BeforeValidator(wrap_in_list)] = ()
    """By default, all but those of kind `files`."""
    _locations: dict[str, str] = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        self._locations = {file: TypeAdapter(ConfigLocation).validate_python(file) for file in self.files}

    @property
    def locations(self) -> dict[str, str]:
        """The absolute location of each of `files`."""
        return self._locations

    @property
    def study(self) -> Study:
        """All that decides a run's result."""
        return Study(**self.model_dump(exclude={"simulators"}))
