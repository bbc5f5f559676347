import json

import pytest
import safetensors.numpy

import pulsecheck_core as pc
from pulsecheck_core.simulators.cgan.paper.network import Generator
from pulsecheck_core.simulators.cgan.weights import get_stored_weights
from pulsecheck_core.simulators.discovery import create_simulator
from pulsecheck_core.storage.paths import resolve_path


def test_weight_without_stored_name_raises_key_error():
    generator = Generator()
    generator.renamed = generator.output
    with pytest.raises(KeyError, match="renamed"):
        get_stored_weights(generator)


@pytest.mark.parametrize(
    ("kind", "expected_weights"),
    [
        ("cgan", {"average/scorers", "generator/calibration", "critic/layers.0.weight"}),
        ("cgan-paper", {"generator/emit.weight", "generator/one.bias", "critic/out.weight"}),
    ],
)
def test_checkpoint_has_version_2_names(kind, expected_weights, tmp_path):
    path = resolve_path(tmp_path) / "checkpoint.safetensors"
    create_simulator(kind, steps=1).fit([pc.synthetic_day(minutes=6)], checkpoint=path)
    tensors = safetensors.numpy.load_file(path)
    assert expected_weights <= tensors.keys()
    metadata = json.loads(tensors["notes"].tobytes())
    assert metadata["version"] == 2
    assert metadata["diary"].keys() >= {"step", "seconds", "losses", "checks", "kept_step", "stages", "sums"}
