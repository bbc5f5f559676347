"""How much each setting of a sweep affects its score."""

from collections.abc import Sequence
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from pulsecheck_core.validation.tables import Row

_MAX_LEVELS = 12
_ALPHA = 0.05


class Effect(NamedTuple):
    """The effect of one setting, over the points of a sweep."""

    setting: str
    levels: list[Any]
    """Its distinct values, or the medians of equal groups of sampled values."""
    means: list[float]
    """The mean score at each level."""
    variance_share: float
    is_significant: bool | None
    """None if the points have no intervals over seeds."""


def compute_effect(points: Sequence[Row], setting: str) -> Effect:
    """Return the effect of `setting` on the `score` of `points`, which are rows of a ranking, best first.

    It is significant if the means differ by more than the typical 95% margin of a gap between two points. A sampled
    setting is confounded with the others, so it must also pass an F-test, with a Bonferroni correction.
    """
    from scipy.stats import f_oneway

    values, scores = [point["settings"][setting] for point in points], np.array([point["score"] for point in points])
    is_numeric = all(type(value) in (int, float) for value in values)
    levels = sorted(set(values), key=lambda value: value if is_numeric else str(value))
    level_indices = {level: index for index, level in enumerate(levels)}
    groups = np.array([level_indices[value] for value in values])
    if is_sampled := is_numeric and (len(levels) > _MAX_LEVELS or _is_confounded(points, setting)):
        groups = groups * min(max(len(levels) // 4, 2), 8) // len(levels)
        levels = [float(np.median(np.array(values)[groups == group])) for group in range(groups.max() + 1)]
    means = np.bincount(groups, scores) / np.bincount(groups)
    margins = [point["behind_high"] - point["behind"] for point in points[1:] if point["behind_high"] is not None]
    is_significant = bool(np.ptp(means) > median(margins)) if margins else None
    if is_significant and is_sampled:
        p_value = f_oneway(*(scores[groups == group] for group in range(len(levels)))).pvalue
        is_significant = bool(p_value * len(points[0]["settings"]) < _ALPHA)
    return Effect(
        setting, levels, means.tolist(), compute_omega_squared(scores.tolist(), groups.tolist()), is_significant
    )


def compute_omega_squared(scores: Sequence[float], levels: Sequence[int]) -> float:
    """Return ω², the bias-corrected share of the variance of `scores` explained by `levels`, clipped at 0."""
    values, counts = np.asarray(scores), np.bincount(levels)
    total, groups = values.var() * len(values), np.count_nonzero(counts)
    if not total:
        return 0.0
    within = ((values - (np.bincount(levels, values) / np.maximum(counts, 1))[list(levels)]) ** 2).sum()
    noise = within / (len(values) - groups) if len(values) > groups else 0.0
    return max(0.0, float((total - within - (groups - 1) * noise) / (total + noise)))


def _is_confounded(points: Sequence[Row], setting: str) -> bool:
    """Whether each of its values comes with one value of another setting, whose effect it would then be given."""
    own = {point["settings"][setting] for point in points}
    pairings = (
        {(point["settings"][setting], point["settings"][other]) for point in points}
        for other in points[0]["settings"]
        if other != setting
    )
    return len(own) > 2 and any(len(own) == len(pairs) and len({pair[1] for pair in pairs}) > 1 for pairs in pairings)
