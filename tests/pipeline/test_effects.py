"""The effect of each setting of a sweep."""

import pytest

from pulsecheck_core.pipeline.sweep.effects import compute_effect, compute_omega_squared


def create_points(scores, margin):
    """`scores` is by (mix, reach), best first."""
    gap = {"behind": 0.0, "behind_high": margin}
    return [{"settings": {"mix": mix, "reach": reach}, "score": score} | gap for (mix, reach), score in scores.items()]


def test_omega_squared_measures_explained_variance():
    # Between the two levels 13.5 of 17.5, and 1 for each degree of freedom within: (13.5 − 1) / (17.5 + 1).
    assert compute_omega_squared([1, 2, 3, 4, 5, 6], [0, 0, 0, 1, 1, 1]) == pytest.approx(12.5 / 18.5)
    assert compute_omega_squared([1, 2, 1, 2], [0, 0, 1, 1]) == 0
    assert compute_omega_squared([1, 1], [0, 1]) == 0


@pytest.mark.parametrize(("margin", "expected"), [(0.01, True), (0.03, False), (None, None)])
def test_grid_effect_is_significant_only_beyond_the_margin_over_seeds(margin, expected):
    scores = {("a", 1): 0.10, ("a", 2): 0.10, ("b", 1): 0.12, ("b", 2): 0.12}
    effect = compute_effect(create_points(scores, margin), "mix")
    assert (effect.levels, effect.means, effect.is_significant) == (["a", "b"], pytest.approx([0.1, 0.12]), expected)


def test_sampled_setting_is_not_credited_with_the_effect_of_another():
    reaches = [3, 6, 1, 4, 7, 2, 5, 0]
    points = create_points({(mix, reach): 0.1 * mix for mix, reach in enumerate(reaches)}, 0.001)
    assert [compute_effect(points, setting).is_significant for setting in ("mix", "reach")] == [True, False]
