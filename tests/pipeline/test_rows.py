import pyarrow as pa
import pytest

from pulsecheck_core.validation.tables import create_table

SCHEMA = pa.schema({"run": pa.int64(), "l1": pa.float64(), "l1_floor": pa.float64()})


def test_constants_fill_their_columns_and_nan_is_null():
    table = create_table(SCHEMA, [{"l1": 0.5, "l1_floor": float("nan")}], run=3)
    assert table.to_pylist() == [{"run": 3, "l1": 0.5, "l1_floor": None}]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"l1": 0.5, "l1_floor": 0.1, "l1_flor": 0.1}, r"unknown keys \['l1_flor'\]"),
        ({"l1": 0.5}, r"lacks \['l1_floor'\]"),
    ],
)
def test_unknown_or_missing_key_raises(row, message):
    with pytest.raises(KeyError, match=message):
        create_table(SCHEMA, [row], run=0)


def test_value_of_the_wrong_type_raises():
    with pytest.raises(pa.ArrowInvalid):
        create_table(SCHEMA, [{"l1": "high", "l1_floor": None}], run=0)
