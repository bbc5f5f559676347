"""A lake reuses a unit for as long as the versions in its key stand, so no output may change without its version."""

import json

import pytest

from tests.golden.outputs import RECORD, list_outputs

OUTPUTS = list_outputs()


@pytest.mark.parametrize("name", OUTPUTS)
def test_output_is_that_of_its_declared_version(name):
    recorded = json.loads(RECORD.read_text())
    assert name in recorded, "This version is new. Record it with: python -m tests.golden.outputs"
    output = OUTPUTS[name]()
    expected = {
        key: pytest.approx(value, 1e-9) if type(value) is float else value for key, value in recorded[name].items()
    }
    assert output == expected, "The output has changed. If that is intended, increment the version."
