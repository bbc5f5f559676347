"""Volume correlation, as a heat map for each tape."""

import numpy as np

from pulsecheck_core.alignment.footings import HISTORY
from pulsecheck_core.formatting import format_fixed
from pulsecheck_core.market_data.tape import Floats
from pulsecheck_core.report.blocks import Block, Chart, Charts, Heading, Section, Spec
from pulsecheck_core.report.charts import DIVERGING, build_layout, round_significant
from pulsecheck_core.report.scorecard.view_model import ScorecardViewModel
from pulsecheck_core.validation.parts.distances.diagnostics import average_lists
from pulsecheck_core.validation.tables import compute_mean, get_non_null_values, group_rows

_KINDS = {"sizes": "Of the sizes", "changes": "Of their changes"}
_INTRO = (
    "The correlation between the sizes at each pair of levels, from the deepest bid to the deepest ask. "
    "It shows structure across levels that no single distribution does."
)


def build_correlation_section(view_model: ScorecardViewModel) -> Section:
    """A simulator's matrix is the mean of its runs'. The diagonal is left blank, so that it does not set the scale."""
    means = average_lists(view_model.table("correlations"), "of", "matrix", first="depth")
    gaps = group_rows(view_model.rows("correlations", "of", "difference", "floor"), "simulator", "of")
    blocks: list[Block] = []
    for kind, heading in _KINDS.items():
        matrices = {}
        for name in (name for name in view_model.series if (name, kind) in means):
            depth, values = means[name, kind]
            matrices[name] = np.where(np.eye(2 * depth), np.nan, values.reshape(2 * depth, -1).round(2) + 0.0)
        colour_limit = max((float(np.nanmax(np.abs(matrix), initial=0.1)) for matrix in matrices.values()), default=1)
        charts = []
        for name, matrix in matrices.items():
            column, description = ("floor", "Noise floor") if name == HISTORY else ("difference", "Mean difference")
            caption = f"{description} {format_fixed(compute_mean(get_non_null_values(gaps[name, kind], column)))}"
            charts.append(Chart(f"correlation/{kind}/{name}", name, *_build_heat_map(matrix, colour_limit), caption))
        blocks += [Heading(heading), Charts(charts, "square")] if charts else []
    return Section("Correlation", blocks, _INTRO, view_model.describe_faults("correlation"))


def _build_heat_map(matrix: Floats, colour_limit: float) -> tuple[list[Spec], Spec]:
    depth = len(matrix) // 2
    levels = [f"bid {level}" for level in range(depth, 0, -1)] + [f"ask {level + 1}" for level in range(depth)]
    trace = {
        "type": "heatmap",
        "x": levels,
        "y": levels,
        "z": [round_significant(row) for row in matrix.tolist()],
        "zmin": -colour_limit,
        "zmax": colour_limit,
        "colorscale": DIVERGING,
        "colorbar": {"thickness": 8, "outlinewidth": 0, "len": 0.8},
        "hovertemplate": "%{x} and %{y}: %{z}<extra></extra>",
        "hoverongaps": False,
    }
    axis = {"tickvals": [(depth - 1) / 2, (3 * depth - 1) / 2], "ticktext": ["bids", "asks"], "ticks": ""}
    axis |= {"showgrid": False, "showline": True, "mirror": True, "constrain": "domain"}
    return [trace], build_layout(xaxis=axis, yaxis=axis | {"scaleanchor": "x"})


SECTIONS = {70: build_correlation_section}
