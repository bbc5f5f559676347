"""The figures of Coletta et al. (2021), drawn again from one day."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from pulsecheck_core.alignment.footings import compute_footing
from pulsecheck_core.alignment.outlines import compute_outline
from pulsecheck_core.errors import RunError
from pulsecheck_core.formatting import format_count
from pulsecheck_core.market_data.tape import Floats, Tape
from pulsecheck_core.report.blocks import Block, Chart, Charts, Heading, Section, Spec, Text
from pulsecheck_core.report.caveats import build_caveats, build_synthetic_tags
from pulsecheck_core.report.charts import (
    CLOCK_AXIS,
    REAL,
    Series,
    assign_colours,
    build_duration_hover,
    build_layout,
    build_time_coordinates,
    round_significant,
)
from pulsecheck_core.report.impact import LAW, build_impact_sections
from pulsecheck_core.report.rendering import Page
from pulsecheck_core.simulators.base import Model
from pulsecheck_core.strategies.results import ImpactStudy
from pulsecheck_core.validation.part import PartView
from pulsecheck_core.validation.series import get_series

_LAGS = 30
_PATHS = 8
_ORDER_VIEWS: dict[str, tuple[str, Callable[[Floats], Floats]]] = {
    "price": ("price", np.asarray),
    "depth": ("ticks from the mid", np.asarray),
    "size": ("log₁₀ of the volume", np.log10),
    "direction": ("direction", np.asarray),
    "wait": ("time since the last order, on a log scale", lambda wait: np.log10(np.maximum(wait, 1e-7))),
}


@dataclass(frozen=True)
class Minutes:
    """All that the figures need of a tape. Returns are over one minute, in basis points."""

    path: Spec
    returns: Floats
    autocorrelation: Floats
    clustering: Floats
    volume_correlation: float

    @classmethod
    def from_tape(cls, tape: Tape) -> "Minutes":
        outline = compute_outline(tape)
        view = PartView(tape, compute_footing(outline, {}), outline)
        mids = get_series(view)
        minutes = mids.compute_returns(60)
        assert mids.traded is not None

        def correlations(values: Floats) -> Floats:
            centred = minutes.subtract_mean(values)
            products = [centred @ minutes.sum_lagged(centred, lag, lag) for lag in range(1, _LAGS + 1)]
            return np.array(products) / (centred @ centred)

        returns, half = 1e4 * minutes.values, mids.compute_returns(30).end
        with np.errstate(divide="ignore", invalid="ignore"):
            sizes, volumes = np.abs(returns)[minutes.valid], minutes.change(mids.traded)[minutes.valid]
            return cls(
                build_time_coordinates(mids.second[half].tolist())
                | {"y": round_significant(mids.mid[half] * float(view.footing.tick), 8)},
                returns[minutes.valid],
                correlations(returns),
                correlations(np.abs(returns)),
                float(np.corrcoef(sizes, volumes)[0, 1]),
            )


def build_paper_page(
    history: Tape, model: Model, runs: Mapping[str, Iterable[Tape | RunError]], study: ImpactStudy
) -> Page:
    """`model` is the CGAN, and `runs` holds its runs under its kind, beside those of the agent mixes."""
    kind, real = model.simulator.kind, Minutes.from_tape(history)
    minutes_by_name = {
        name: [Minutes.from_tape(run) if isinstance(run, Tape) else None for run in results]
        for name, results in runs.items()
    }
    days = {name: [run for run in results if run] for name, results in minutes_by_name.items()}
    colours = assign_colours(dict.fromkeys([*runs, *study["impact_summary"]["simulator"].to_pylist()]))
    tags = build_synthetic_tags(history.synthetic)
    tags += [Text("in-sample", tone="warn")] * (history.label in model.fitted_on)
    tags += [
        Text(f"{name}: {format_count(results.count(None), 'run')} failed", tone="bad")
        for name, results in minutes_by_name.items()
        if None in results
    ]
    impact_sections = build_impact_sections(study, colours)
    findings = [block for block in impact_sections[0].blocks if isinstance(block, Text)]
    caveats = build_caveats(is_synthetic=history.synthetic, in_sample_names=[kind] * (history.label in model.fitted_on))
    sections = [
        Section("Summary", [*findings, *caveats], lead=impact_sections[0].lead),
        _build_training_section(model, colours[kind]),
        _build_paths_section(real, days[kind], colours[kind]),
        _build_facts_section(real, {colours[name]: results for name, results in days.items() if results}),
        *impact_sections,
    ]
    subtitle = f"The figures of Coletta et al. (2021), Towards Realistic Market Simulations, redrawn with {kind}"
    return Page("Paper", history.label, sections, subtitle, [REAL, *colours.values(), LAW], tags)


def _build_training_section(model: Model, colour: Series) -> Section:
    steps = model.facts["training"]["stages"]
    blocks: list[Block] = []
    for name, (unit, scale) in _ORDER_VIEWS.items():
        real = scale(model.arrays[f"samples/real/{name}"])
        stages = {stage: scale(model.arrays.get(f"samples/{stage}/{name}", real[:0])) for stage in steps}
        edges = (
            np.array([-2.0, 0, 2])
            if name == "direction"
            else _compute_bin_edges([real, *stages.values()] if name == "price" else [real, stages["late"]])
        )
        xaxis = {"tickvals": [-1, 1], "ticktext": ["sell", "buy"]} if name == "direction" else {}
        if name == "wait":
            xaxis = {"tickvals": [-6, -3, 0], "ticktext": ["1 µs", "1 ms", "1 s"]}
        charts = [
            Chart(
                f"orders/{name}/{stage}",
                f"{stage.capitalize()}, after {format_count(steps[stage], 'step')}",
                [
                    _build_histogram_trace(series, sample, edges)
                    | (build_duration_hover(series, 10**edges) if name == "wait" else {})
                    for series, sample in ((REAL, real), (colour, values))
                ],
                build_layout(unit, xaxis=xaxis, yaxis={"tickformat": ".0%", "rangemode": "tozero"}),
                "" if len(values) else "The market did not survive at this stage.",
            )
            for stage, values in stages.items()
        ]
        blocks += [
            Heading({"size": "Volume", "wait": "Inter-arrival time"}.get(name, name.capitalize())),
            Charts(charts, "third"),
        ]
    intro = (
        "Limit orders, real (shaded) and generated in a closed loop. The bin at each end holds all that lies beyond."
    )
    return Section("Orders as training goes on", blocks, intro)


def _build_paths_section(real: Minutes, runs: list[Minutes], colour: Series) -> Section:
    data = [*(colour.trace(**run.path, width=1, opacity=0.7) for run in runs[:_PATHS]), REAL.trace(**real.path)]
    chart = Chart(
        "paths", "The mid", data, build_layout(xaxis=CLOCK_AXIS), f"History and {format_count(len(data) - 1, 'run')}."
    )
    return Section("Generated days", [Charts([chart], "full")])


def _build_facts_section(real: Minutes, runs: dict[Series, list[Minutes]]) -> Section:
    runs = {REAL: [real]} | runs
    pooled = {colour: np.concatenate([run.returns for run in results]) for colour, results in runs.items()}
    edges = _compute_bin_edges(pooled.values())

    def curves(name: str) -> list[Spec]:
        means = {colour: np.mean([getattr(run, name) for run in results], axis=0) for colour, results in runs.items()}
        return [colour.trace(x0=1, dx=1, y=round_significant(values), width=1.6) for colour, values in means.items()]

    boxes = [
        {"type": "box", "name": colour.key, "legendgroup": colour.key, "marker": {"color": colour.colour}}
        | {"y": round_significant(run.volume_correlation for run in results)}
        for colour, results in runs.items()
    ]
    histograms = [_build_histogram_trace(colour, values, edges) for colour, values in pooled.items()]
    lags = build_layout("lag in minutes", "correlation")
    charts = [
        Chart(
            "returns", "One-minute returns", histograms, build_layout("bps", "share", yaxis={"type": "log", "dtick": 1})
        ),
        Chart(
            "clustering", "Volatility clustering", curves("clustering"), lags, "Autocorrelation of absolute returns."
        ),
        Chart(
            "volume", "Volume and volatility", boxes, build_layout("", "correlation"), "Volume against absolute return."
        ),
        Chart("autocorrelation", "Return autocorrelation", curves("autocorrelation"), lags),
    ]
    intro = (
        "From one-minute returns. A simulator's curve is its mean over runs. The agent mixes follow history's own "
        "price, so they inherit its returns."
    )
    return Section("Stylised facts", [Charts(charts)], intro)


def _compute_bin_edges(samples: Iterable[Floats]) -> Floats:
    ends = np.array([np.quantile(values, [0.002, 0.998]) for values in samples if len(values)])
    return np.histogram_bin_edges(ends, 40)


def _build_histogram_trace(colour: Series, values: Floats, edges: Floats) -> Spec:
    counts, _ = np.histogram(np.clip(values, edges[0], edges[-1]), edges)
    shares, style = (
        counts / max(1, len(values)),
        {"fill": "tozeroy", "fillcolor": REAL.get_rgba(0.16)} if colour == REAL else {},
    )
    steps = {"x": round_significant(edges, 7), "y": round_significant([*shares, shares[-1]]), "line": {"shape": "hv"}}
    return colour.trace(**steps, **style, width=0.6 if style else 1.6)
