"""The limits of a page's scores: synthetic history, and simulators that have seen the scored day."""

from collections.abc import Sequence

from pulsecheck_core.formatting import format_list
from pulsecheck_core.report.blocks import Text

L1_DEFINITION = (
    "L1 is the share of a run's samples that would have to move to match history's distribution, from 0 to 1. "
    "The noise floor is history's L1 from itself."
)


def build_caveats(*, is_synthetic: bool, in_sample_names: Sequence[str] = ()) -> list[Text]:
    """Return one paragraph with the caveats that apply, or none."""
    sentences = ["History is synthetic, so these scores say nothing about any real market."] * is_synthetic
    if in_sample_names:
        sentences.append(
            f"In-sample: {format_list(in_sample_names, 4)} saw the scored day or a later one, "
            "and may do worse on a new day."
        )
    return [Text(" ".join(sentences), tone="warn")] * bool(sentences)


def build_synthetic_tags(is_synthetic: bool) -> list[Text]:
    """Return the tag of a page whose history is synthetic, or none."""
    return [Text("synthetic history", tone="warn")] * is_synthetic
