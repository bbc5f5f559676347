"""The classifier's AUC, the two distances between features, and the features that give each simulator away."""

from pulsecheck_core.alignment.footings import HISTORY
from pulsecheck_core.formatting import format_fixed, format_number, format_percent
from pulsecheck_core.report.blocks import Block, Cell, Heading, Section, Table, Text
from pulsecheck_core.report.scorecard.view_model import ScorecardViewModel
from pulsecheck_core.validation.parts.classifier import rank_features
from pulsecheck_core.validation.parts.classifier.features import FEATURES, WINDOW_ROWS
from pulsecheck_core.validation.tables import Row, compute_column_mean, group_rows

_FEATURE_COUNT = 4
_INTRO = (
    f"Boosted trees try to tell a run's windows of {WINDOW_ROWS} rows from history's, in blocks of time that they were "
    "not trained on. An AUC of 0.5 is chance, and 1 is certainty. Two real days also differ, so theirs is above 0.5. "
    "Under it is the 99% interval of one run. The two distances are between the windows' features: lower is closer."
)


def build_classifier_section(view_model: ScorecardViewModel) -> Section:
    """Return the section, with each simulator's means over its runs."""
    runs = group_rows(view_model.rows("classifier"), "simulator")
    names = [name for name in view_model.simulators if name in runs]
    if not names:
        return Section("Classifier", [])
    rows = [[Text(name, series=name), *_build_score_cells(runs[name])] for name in names]
    rows.append([Text("history's alternate blocks", tone="quiet"), *_build_score_cells(runs.get(HISTORY, []))])
    features, feature_rows = group_rows(view_model.rows("classifier_features"), "simulator"), list[list[Cell]]()
    for name in names:
        feature_rows += (
            [
                Text(name, series=name),
                FEATURES[row["feature"]],
                format_percent(row["importance"]),
                format_fixed(max(row["auc"], 1 - row["auc"]), 2),
                format_number(row["mean"]),
                format_number(row["history_mean"]),
            ]
            for row in rank_features(features[name])[:_FEATURE_COUNT]
            if row["importance"]
        )
    headers = ["", "feature of a window", ">share of the trees' gain", ">AUC alone", ">mean", ">history's mean"]
    blocks: list[Block] = [Table(["", ">AUC", ">Fréchet distance", ">sliced Wasserstein"], rows)]
    blocks += [Heading("The features that the trees use most"), Table(headers, feature_rows)] * bool(feature_rows)
    return Section("Classifier", blocks, _INTRO, view_model.describe_faults("classifier"))


def _build_score_cells(runs: list[Row]) -> list[Cell]:
    auc, low, high, frechet, sliced = (
        format_fixed(compute_column_mean(runs, column), 2)
        for column in ("auc", "auc_low", "auc_high", "frechet", "sliced_wasserstein")
    )
    interval = "" if compute_column_mean(runs, "auc") is None else f"{low} to {high}"
    return [Text(auc, interval), frechet, sliced]


SECTIONS = {66: build_classifier_section}
