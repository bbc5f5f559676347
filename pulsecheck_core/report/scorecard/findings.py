"""The scorecard page's summary of findings."""

from collections.abc import Sequence
from urllib.parse import quote

from pulsecheck_core.formatting import format_count, format_fixed
from pulsecheck_core.pipeline.gate_status import BREACHED
from pulsecheck_core.report.blocks import Block, Card, Cards, Section, Text, Tone
from pulsecheck_core.report.caveats import L1_DEFINITION, build_caveats
from pulsecheck_core.report.scorecard.view_model import ScorecardViewModel
from pulsecheck_core.validation.tables import Row
from pulsecheck_core.validation.verdict.wording import Verdict, format_verdicts

_TONES: dict[str, Tone] = {Verdict.PLAUSIBLE: "good", Verdict.UNDETERMINED: "warn"}


def build_findings_section(view_model: ScorecardViewModel, failures: Sequence[Row], gates: Sequence[Row]) -> Section:
    """Return the verdict, the first of `failures` and of the breaches in `gates`, and a card for each simulator."""
    breaches = [row for row in gates if row["status"] == BREACHED]
    problems = [
        Text(
            f"{rows[0]['simulator']} {predicate}: {rows[0]['reason'].partition('\n')[0]}",
            f"and {len(rows) - 1:,} more" * (len(rows) > 1),
            "bad",
            link,
        )
        for rows, predicate, link in ((breaches, "breached a gate", "#gates"), (failures, "failed", "#method"))
        if rows
    ]
    in_sample_names = [name for name, row in view_model.overview.items() if row["in_sample"]]
    blocks: list[Block] = [
        *problems,
        *build_caveats(is_synthetic=view_model.history["synthetic"], in_sample_names=in_sample_names),
        Cards([build_card(view_model, name) for name in view_model.overview]),
        Text(L1_DEFINITION, tone="quiet"),
    ]
    return Section("Findings", blocks, lead=format_verdict(view_model))


def format_verdict(view_model: ScorecardViewModel) -> str:
    """Return each simulator's verdict, the yardstick, and which simulator is closest."""
    rows = list(view_model.overview.values())
    return " ".join([*format_verdicts(rows, merge_equal=True), _format_ranking(view_model)]).strip()


def _format_ranking(view_model: ScorecardViewModel) -> str:
    """Return a sentence naming the closest simulator that may be ranked, and whether its lead is significant."""
    rows = view_model.overview.values()
    candidates = [row for row in rows if row["l1_mean"] is not None and not row["exclusion_reason"]]
    if not candidates:
        return ""
    best, *others = candidates
    name, floor = best["simulator"], best["l1_floor"]
    distance = f"a mean L1 of {format_fixed(best['l1_mean'])}"
    if floor:
        ratio = best["l1_mean"] / floor
        distance += ", within the noise floor" if ratio <= 1 else f", {ratio:.1f}× the noise floor"
    if not others:
        return f"{name} has {distance}."
    second = others[0]["simulator"]
    pairs = view_model.rows("comparisons", "other", "metric", "distance", "low", "verdict")
    comparison = next((row for row in pairs if tuple(row.values())[:4] == (name, second, "mean", "l1")), None)
    lead = "is untested" if comparison is None else "cannot be tested without two runs of each"
    if comparison and comparison["low"] is not None:
        lead = "is more than chance" if comparison["verdict"] == "better" else "may be chance"
    rest = "the closest of the rest" if len(candidates) < len(rows) else "closest to history"
    return f"{name} is {rest}, with {distance}. Its lead over {second} {lead}."


def build_card(view_model: ScorecardViewModel, simulator: str, link: str = "") -> Card:
    """Return the summary card of `simulator`. `link` is the scorecard page's URL, for use on another page."""
    row = view_model.overview[simulator]
    figures = [
        Text(
            format_fixed(row[value], decimals),
            f"{name}, floor {format_fixed(row[floor], decimals)}" if row[floor] else name,
        )
        for name, value, floor, decimals in (
            ("mean L1", "l1_mean", "l1_floor", 3),
            ("impact gap", "impact_gap", "impact_floor", 2),
        )
        if row[value] is not None
    ]
    scores = [
        view_model.diagnostics.scores[key]
        for metric in view_model.spider_metrics
        if (key := (simulator, metric)) in view_model.diagnostics.scores
    ]
    if row["l1_floor"] is not None and (scored := [score for score in scores if score["l1_mean"] is not None]):
        fault_count = sum(view_model.has_metric_fault(simulator, score["metric"]) for score in scored)
        figures.insert(1, Text(f"{fault_count} of {len(scored)}", "metrics clearly off"))
    if row["facts_decided"]:
        figures.append(Text(f"{row['facts_passed']} of {row['facts_decided']}", "facts passed"))
    title = Text(simulator, format_count(row["runs"], "run"), series=simulator)
    return Card(title, figures, build_findings(view_model, simulator, link), _build_tags(row))


def build_findings(view_model: ScorecardViewModel, simulator: str, link: str = "") -> list[Text]:
    """Return the findings of `simulator`, most severe first. `link` prefixes their anchors."""
    return [
        Text(
            row["text"],
            row["evidence"] or "",
            "bad" if row["severe"] else "",
            f"{link}#{quote(row['anchor'])}" if row["anchor"] else "",
            hint=row["check"] if row["part"] == "distances" else "",
        )
        for row in view_model.rows("findings")
        if row["simulator"] == simulator
    ]


def get_verdict_tone(verdict: str) -> Tone:
    """Return the tone in which `verdict` is shown."""
    return _TONES.get(verdict, "bad")


def _build_tags(row: Row) -> list[Text]:
    tags = [Text(row["verdict"], tone=get_verdict_tone(row["verdict"]))]
    tags += [Text(f"{row['failed']:,} failed", tone="bad")] * bool(row["failed"])
    if row["copies"]:
        tags.append(Text(format_count(row["copies"], "copy", "copies"), tone="warn", hint="Runs identical to history"))
    elif row["in_sample"]:
        tags.append(Text("in-sample", tone="warn", hint="It has seen the day that it is scored on"))
    return tags
