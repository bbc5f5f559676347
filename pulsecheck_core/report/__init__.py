"""Pages and their figures. A page is a tree of plain blocks, which one template turns into offline HTML."""

from importlib import import_module
from typing import TYPE_CHECKING

from pulsecheck_core.errors import InputError

if TYPE_CHECKING:
    from pulsecheck_core.report.rendering import Page
    from pulsecheck_core.validation.scorecard import Scorecard

# The module and function that build a page, by the class name of its subject.
_PAGES = {
    "ImpactStudy": ("impact", "build_impact_page"),
    "Backtest": ("backtest", "build_backtest_page"),
    "Comparison": ("comparison", "build_comparison_page"),
    "Scorecard": ("scorecard.page", "build_scorecard_page"),
    "Calibration": ("lake.sweep", "build_calibration_page"),
    "Lake": ("lake.page", "build_lake_page"),
    "Tape": ("tape", "build_tape_page"),
    "Model": ("model", "build_model_page"),
}


def page(subject: object) -> "Page":
    """Build the report page of `subject`.

    Args:
        subject: A `Scorecard`, an `ImpactStudy`, a `Backtest`, a `Comparison`, a `Calibration`, a `Tape`, a `Model`,
            or a `Lake` or its sweep.

    Returns:
        A `Page`. It displays in a notebook, `save(path)` writes it as HTML, and `figures` has its Plotly figures.
    """
    if (kind := type(subject).__name__) not in _PAGES:
        raise InputError(f"A {kind} has no page. These have one: {', '.join(_PAGES)}.")
    module, function = _PAGES[kind]
    result: Page = getattr(import_module(f"{__name__}.{module}"), function)(subject)
    return result


def findings(card: "Scorecard") -> dict[str, list[str]]:
    """Describe how each simulator differs from history.

    Args:
        card: The result of `score` or `Lake.scorecard`.

    Returns:
        A list of sentences for each simulator name, most severe first.
    """
    from pulsecheck_core.report.scorecard.findings import build_findings
    from pulsecheck_core.report.scorecard.view_model import ScorecardViewModel

    view_model = ScorecardViewModel(card)
    return {
        name: [
            finding.text + (f" ({finding.small})" if finding.small else "")
            for finding in build_findings(view_model, name)
        ]
        for name in view_model.overview
    }
