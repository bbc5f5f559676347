"""A page, and its three forms: offline HTML, a notebook's output, and Plotly figures."""

import base64
import gzip
import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from pulsecheck_core.formatting import escape_unprintable
from pulsecheck_core.report.blocks import Block, Chart, Charts, Details, HeatMap, Section, Text
from pulsecheck_core.report.charts import TEMPLATE, Series, label
from pulsecheck_core.storage.paths import Location, resolve_path, write_atomically
from pulsecheck_core.version import __version__

_SCRIPTS = ("state", "figures", "page", "heat")
_MAX_PLAIN_BYTES = 800_000
"""A larger page is compressed in a notebook's output."""
_DECOMPRESSOR = """<script>
const blob = new Blob([Uint8Array.from(atob("DATA"), (byte) => byte.charCodeAt(0))]);
new Response(blob.stream().pipeThrough(new DecompressionStream("gzip"))).text().then((html) => {
  document.open();
  document.write(html);
  document.close();
});
</script>"""


@dataclass(frozen=True, repr=False)
class Page:
    """One page of a report. It displays itself in a notebook."""

    kind: str
    title: str
    sections: Sequence[Section]
    subtitle: str = ""
    series: Sequence[Series] = ()
    """The key, whose switches hide a series in every figure."""
    tags: Sequence[Text] = ()
    """Warnings beside the title."""
    links: Sequence[Text] = ()
    """Links to other pages, under the title."""
    day: Mapping[str, str] | None = None
    """The `symbol`, `date` and `file` of a scorecard in a lake, from which it links to the adjacent dates."""

    def __repr__(self) -> str:
        return f"<{self.kind} page: {self.title}>"

    @property
    def figures(self) -> "Figures":
        """Each figure by name, as a `plotly.graph_objects.Figure`."""
        return Figures(self._charts())

    def html(self, script: str | None = None) -> str:
        """Return the page as HTML. With `script`, the URL of `get_shared_script()`, it links that 5 MB script."""
        return self._render(script, None if script else get_shared_script())

    def _render(self, script_url: str | None, script: str | None) -> str:
        charts = self._charts()
        figures = {name: {"data": chart.data, "layout": chart.layout} for name, chart in charts.items()}
        return _load_template().render(
            page=self,
            sections=[section for section in self.sections if section.blocks or section.lead],
            series={series.name: series for series in self.series},
            data={"template": TEMPLATE, "figures": figures, "day": self.day},
            script_url=script_url,
            script=script and Markup(script),
            version=__version__,
        )

    def save(self, path: Location) -> None:
        """Write the page to `path` as one self-contained HTML file."""
        write_atomically(resolve_path(path), self.html().encode())

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and scripts apart from the notebook's.
        source = self._render(None, _read_scripts("svg_charts", *_SCRIPTS))
        if len(data := source.encode()) > _MAX_PLAIN_BYTES:
            source = _DECOMPRESSOR.replace("DATA", base64.b64encode(gzip.compress(data, mtime=0)).decode())
        source = source.replace("&", "&amp;").replace("'", "&#39;")
        return f"<iframe sandbox='allow-scripts' style='width:100%;height:820px;border:0' srcdoc='{source}'></iframe>"

    def _charts(self) -> dict[str, Chart]:
        return {chart.name: chart for section in self.sections for chart in _iterate_charts(section.blocks)}


class Figures(Mapping[str, Any]):
    """A page's figures, each built when it is asked for."""

    def __init__(self, charts: Mapping[str, Chart]) -> None:
        self._charts = charts

    def __getitem__(self, name: str) -> Any:
        from plotly.graph_objects import Figure

        chart = self._charts[name]
        return Figure(list(chart.data), chart.layout | {"template": TEMPLATE, "title": {"text": label(chart.title)}})

    def __iter__(self) -> Iterator[str]:
        return iter(self._charts)

    def __len__(self) -> int:
        return len(self._charts)

    def __repr__(self) -> str:
        return f"<Figures: {', '.join(self)}>"


@cache
def get_shared_script() -> str:
    """Return plotly.js concatenated with the pages' own scripts."""
    plotly = files("plotly") / "package_data" / "plotly.min.js"
    # Running it takes most of the time to open a page, so that waits for the first figure.
    return f"function loadPlotly() {{\n{plotly.read_text(encoding='utf-8')}\n}}\n{_read_scripts(*_SCRIPTS)}"


@cache
def get_shared_script_name() -> str:
    """Return a file name with the script's content hash, so that old pages keep their version."""
    return f"pulsecheck-{hashlib.sha256(get_shared_script().encode()).hexdigest()[:12]}.js"


def _read_scripts(*names: str) -> str:
    return "\n".join((files(__package__) / "templates" / f"{name}.js").read_text(encoding="utf-8") for name in names)


def _iterate_charts(blocks: Iterable[Block]) -> Iterator[Chart]:
    for block in blocks:
        if isinstance(block, Details):
            yield from _iterate_charts(block.blocks)
        elif isinstance(block, Charts | HeatMap):
            yield from block.charts


def _to_script_json(value: Any) -> Markup:
    """Return `value` as JSON with < escaped, so that it cannot close its script element."""
    return Markup(json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"))


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(str(__package__)),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: escape_unprintable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "json": _to_script_json,
        "kind": lambda value: type(value).__name__,
        "anchor": lambda title: re.sub(r"\W+", "-", title.lower()),
    }
    return environment.get_template("page.html")
