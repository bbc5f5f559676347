"""The tables of a comparison of strategies. docs/costs.md explains each column."""

from collections.abc import Iterator
from itertools import combinations, product

import numpy as np
import pyarrow as pa

from pulsecheck_core.display import Displayable
from pulsecheck_core.market_data.tape import Floats
from pulsecheck_core.strategies.cost_analysis import COST_SUMMARY, COSTS, summarise_costs
from pulsecheck_core.strategies.intervals import get_interval_sign, list_interval_columns, summarise_values
from pulsecheck_core.validation.tables import FLAG, FLOAT, INT, TEXT, Row, create_table, group_rows

METRICS = {"shortfall_bps": -1, "profit": 1}
"""The columns that are compared, with the sign of an improvement."""
SCENARIO_SUFFIX = " + scenario"

_KEYS = {"simulator": TEXT, "strategy": TEXT}
_DIFFERENCE = {"metric": TEXT, "runs": INT} | dict.fromkeys(list_interval_columns("difference"), FLOAT)
_COLUMNS = {
    "executions": _KEYS | {"run": INT} | COSTS | {"in_sample": FLAG, "synthetic": FLAG, "failure": TEXT},
    "summary": _KEYS | COST_SUMMARY,
    "differences": _KEYS | {"other": TEXT} | _DIFFERENCE | {"better": TEXT},
    "scenario_effects": _KEYS | _DIFFERENCE,
    "disagreements": {"strategy": TEXT, "other": TEXT, "metric": TEXT}
    | {"simulator": TEXT, "value": FLOAT, "other_simulator": TEXT, "other_value": FLOAT},
}


class Comparison(dict[str, pa.Table], Displayable):
    """A comparison's tables by name. `pc.page` draws it."""

    def __repr__(self) -> str:
        return f"<Comparison with the tables {', '.join(self)}>"

    @property
    def metric(self) -> str:
        """The column that ranks the strategies: `shortfall_bps` if all have a target, and otherwise `profit`."""
        return _choose_metric(self["summary"].to_pylist())


def summarise_comparison(executions: list[Row]) -> Comparison:
    """Return the tables of `executions`, which has a row for each simulator, run and strategy, in that order."""
    groups = group_rows(executions, "simulator", "strategy")
    summary = [dict(zip(_KEYS, key, strict=True)) | summarise_costs(rows) for key, rows in groups.items()]
    differences, effects = [], []
    for (first, second), metric in product(combinations(groups, 2), METRICS):
        (simulator, strategy), (other_simulator, other) = first, second
        keys = {"simulator": simulator, "strategy": strategy}
        if other_simulator == simulator:
            row = _compute_difference(groups[first], groups[second], metric)
            better = {1: strategy, -1: other, 0: None}[METRICS[metric] * get_interval_sign(row, "difference")]
            differences.append(keys | row | {"other": other, "better": better})
        elif second == (simulator + SCENARIO_SUFFIX, strategy):
            effects.append(keys | _compute_difference(groups[second], groups[first], metric))
    rows = {"executions": executions, "summary": summary, "differences": differences, "scenario_effects": effects}
    tables = {name: _create_table(name, one) for name, one in rows.items()}
    disagreements = _find_disagreements(tables["summary"].to_pylist(), tables["differences"].to_pylist())
    return Comparison(tables | {"disagreements": _create_table("disagreements", list(disagreements))})


def _create_table(name: str, rows: list[Row]) -> pa.Table:
    return create_table(pa.schema(_COLUMNS[name]), rows)


def _choose_metric(summary: list[Row]) -> str:
    return "shortfall_bps" if all(row["target"] for row in summary if row["runs"]) else "profit"


def _compute_difference(first: list[Row], second: list[Row], metric: str) -> Row:
    """Return the mean of `metric` in `first` less that in `second`, over the runs in which both have it."""
    values: Floats = np.array([[row[metric] for row in rows] for rows in (first, second)], np.float64)
    differences = values[0] - values[1]
    run_count = int(np.count_nonzero(~np.isnan(differences)))
    return {"metric": metric, "runs": run_count} | summarise_values("difference", differences)


def _find_disagreements(summary: list[Row], differences: list[Row]) -> Iterator[Row]:
    """Yield each figure whose interval is above zero under one simulator, and below zero under another.

    The figures are the differences in the ranking metric, and the profits of strategies with no target.
    """
    metric = _choose_metric(summary)
    figures = [(row | {"other": None, "metric": "profit"}, "profit") for row in summary if not row["target"]]
    figures += [(row, "difference") for row in differences if row["metric"] == metric]
    rows = (row | {"value": row[name], "sign": get_interval_sign(row, name)} for row, name in figures)
    for group in group_rows(rows, "strategy", "other").values():
        for first, second in combinations(group, 2):
            is_same_condition = len({row["simulator"].endswith(SCENARIO_SUFFIX) for row in (first, second)}) == 1
            if is_same_condition and first["sign"] * second["sign"] < 0:
                yield {name: first[name] for name in ("strategy", "other", "metric", "simulator", "value")} | {
                    "other_simulator": second["simulator"],
                    "other_value": second["value"],
                }
