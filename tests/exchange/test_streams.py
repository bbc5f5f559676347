import numpy as np
import pytest
from scipy import stats

from pulsecheck_core.exchange.streams import create_streams, draw_exponential, draw_normal, draw_uniform


def test_first_draw_equals_splitmix64_reference_value():
    assert draw_uniform(np.array([1234567], np.uint64), 0) == (6457827717110365317 >> 11) / 2**53


@pytest.mark.parametrize(
    ("draw", "distribution"), [(draw_uniform, "uniform"), (draw_exponential, "expon"), (draw_normal, "norm")]
)
def test_draws_match_their_distribution(draw, distribution):
    streams = create_streams(0, 1)
    assert stats.kstest([draw(streams, 0) for _ in range(5000)], distribution).pvalue > 0.01


def test_stream_is_independent_of_other_streams():
    few, many = create_streams(5, 2), create_streams(5, 100)
    draw_uniform(many, 0)
    assert draw_uniform(few, 1) == draw_uniform(many, 1)
