"""How results display themselves in a notebook, without importing the report."""

from collections.abc import Callable
from typing import Any, ClassVar


class Displayable:
    """An object that a notebook shows as its page."""

    build_page: ClassVar[Callable[[Any], Any]]
    """`pc.page`, which the package's `__init__` assigns."""

    def _repr_html_(self) -> str:
        return str(Displayable.build_page(self)._repr_html_())
