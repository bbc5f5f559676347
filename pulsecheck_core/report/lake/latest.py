"""The findings of the lake's latest date."""

from collections import Counter
from urllib.parse import urlencode

import numpy as np

from pulsecheck_core.formatting import escape_unprintable, format_count, format_fixed, format_list
from pulsecheck_core.report.blocks import Block, Card, Cards, Section, Text
from pulsecheck_core.report.charts import Series
from pulsecheck_core.report.lake.day_pages import get_day_link
from pulsecheck_core.report.lake.heatmap import HeatMapData
from pulsecheck_core.report.lake.queries import LakeQueries
from pulsecheck_core.report.scorecard.findings import build_card, format_verdict, get_verdict_tone
from pulsecheck_core.report.scorecard.spiders import build_spider_charts
from pulsecheck_core.report.scorecard.view_model import ScorecardViewModel
from pulsecheck_core.validation.parts.distances.labels import get_metric_labels
from pulsecheck_core.validation.tables import Row, compute_mean, get_non_null_values, group_rows

MAX_DETAILED_SYMBOLS = 3
"""Up to this many have their findings and spider plots on the lake's own page."""
_WORST = 3


def build_simulator_cards(lake_queries: LakeQueries, heat: HeatMapData, base: str) -> Cards:
    """Each simulator's means over the latest date's symbols, with its worst metrics and symbols."""
    date, cards = lake_queries.dates[-1], []
    latest = (row for row in lake_queries.scores if row["date"] == date and row["l1_mean"] is not None)
    for name, rows in group_rows(latest, "simulator").items():
        l1, floor, change = (
            compute_mean(get_non_null_values(rows, column)) for column in ("l1_mean", "l1_floor", "change")
        )
        figures = [Text(format_fixed(l1), "mean L1" if floor is None else f"mean L1, floor {format_fixed(floor)}")]
        if change is not None:
            figures.append(Text(f"{change:+z.3f}", "since the date before"))
        items = [_format_worst_metrics(heat, lake_queries.simulators.index(name), rows)]
        worst = max(rows, key=lambda row: row["l1_mean"] - (row["l1_floor"] or 0))
        worst_label = "Furthest from history" if worst["l1_floor"] is None else "Furthest above its floor"
        items.append(_format_symbol(worst_label, worst, f"mean L1 {format_fixed(worst['l1_mean'])}", base))
        if (risen := max(rows, key=lambda row: row["change"] or 0))["change"] and risen["change"] > 0:
            items.append(_format_symbol("Largest rise", risen, f"{risen['change']:+.3f}", base))
        verdicts = Counter(filter(None, (row["verdict"] for row in rows)))
        tags = [
            Text(f"{verdict}: {count:,}", tone=get_verdict_tone(verdict)) for verdict, count in verdicts.most_common()
        ]
        title = Text(name, format_count(len(rows), "symbol"), series=name)
        cards.append(Card(title, figures, items, tags))
    return Cards(cards)


def build_symbol_section(lake_queries: LakeQueries, symbol: str, simulators: dict[str, Series], base: str) -> Section:
    """The opening of one symbol's scorecard."""
    date = lake_queries.dates[-1]
    view_model, link = ScorecardViewModel(lake_queries.lake.scorecard(symbol, date)), base + get_day_link(symbol, date)
    shown = {name: simulators[name] for name in view_model.overview if name in simulators}
    blocks: list[Block] = [
        Text("Open the whole scorecard →", f"compared on {view_model.footing[0]['description']}", link=link),
        Cards([build_card(view_model, name, link) for name in shown]),
        build_spider_charts(view_model.rows("summary"), shown, f"{symbol}/"),
    ]
    return Section(f"{symbol} {date}", blocks, format_verdict(view_model))


def _format_worst_metrics(heat: HeatMapData, simulator_index: int, rows: list[Row]) -> Text:
    """Return the metrics furthest above their floors in `rows`, linked to the heat map sorted by the worst."""
    days = [row["day"] for row in rows]
    excess = heat.l1[simulator_index, days] - np.nan_to_num(heat.floors[days])
    means = np.nansum(excess, axis=0) / np.maximum(np.isfinite(excess).sum(axis=0), 1)
    worst = [get_metric_labels(heat.metrics[index]).short for index in np.argsort(-means)[:_WORST] if means[index] > 0]
    if not worst:
        return Text("No metric is above its floor")
    state = {"simulator": rows[0]["simulator"], "date": rows[0]["date"], "sort": worst[0]}
    query = urlencode({name: escape_unprintable(value) for name, value in state.items()})
    return Text(f"Worst metrics: {format_list(worst)}", link=f"#symbols?{query}")


def _format_symbol(text: str, row: Row, evidence: str, base: str) -> Text:
    return Text(f"{text}: {row['symbol']}", evidence, link=base + get_day_link(row["symbol"], row["date"]))
