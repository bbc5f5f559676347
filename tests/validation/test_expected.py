"""The real GOOG day against figures that were computed apart from this code."""

import csv

import numpy as np
import pytest

import pulsecheck_core as pc
from tests.validation.scorecard_helpers import index_rows

HALF = 77_484


def expected(real_data, name):
    with (real_data / "expected" / name).open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def itself(goog):
    return pc.score(goog, {"copy": goog})


def test_counts_means_and_deviations(real_data, itself):
    found = index_rows(itself.metrics, "metric")
    for row in expected(real_data, "goog_metrics.csv"):
        ours = found[row["metric"]]
        assert ours["samples"] == int(row["n"]), row["metric"]
        assert [ours["mean"], ours["std"]] == pytest.approx([float(row["mean"]), float(row["std"])], rel=1e-8)


def test_distances_between_half_days(real_data, goog):
    card = pc.score(goog.take(slice(HALF)), {"later": goog.take(slice(HALF, None))}, window="none")
    found, rows = index_rows(card.distances, "metric"), expected(real_data, "goog_metrics.csv")
    assert set(found) == {row["metric"] for row in rows}
    for row in rows:
        ours, theirs = found[row["metric"]], [float(row["halves_l1"]), float(row["halves_wasserstein"])]
        assert [ours["l1"], ours["wasserstein"]] == pytest.approx(theirs, abs=1e-8), row["metric"]


def test_impact_curves(real_data, itself):
    found, rows = (
        index_rows(itself.impact, "event", "lag", simulator="historical"),
        expected(real_data, "goog_impact.csv"),
    )
    assert len(found) == len(rows) == 120
    for row in rows:
        ours = found[row["event"], int(row["lag"])]
        assert ours["response"] == pytest.approx(float(row["response"]), abs=1e-6)
        assert ours["low"] <= ours["response"] <= ours["high"]


def test_a_tape_against_itself_is_zero_everywhere(itself):
    for table in (itself.distances, itself.extra_distances):
        for name in ("l1", "wasserstein", "l1_low", "l1_high", "wasserstein_low", "wasserstein_high"):
            assert table[name].to_pylist() == pytest.approx([0] * len(table), abs=1e-6), name
    assert set(itself.drift["l1"].to_pylist()) == {0}
    assert set(itself.vitals["ratio"].to_pylist()) == {1}
    (row,) = itself.overview.to_pylist()
    assert (row["copies"], row["impact_gap"], row["correlation_gap"], row["facts_agreement"]) == (1, 0, 0, 1)


def test_replay_is_flagged_as_copy(goog):
    card = pc.score(goog, {"replay": pc.simulate("replay", goog, runs=1)}, parts=())
    assert card.overview.select(["copies", "l1_mean"]).to_pylist() == [{"copies": 1, "l1_mean": 0}]


def test_noise_floors(goog, itself):
    hour = pc.score(goog, {"copy": goog}, start="10:00", end="11:00", parts=["floors"])
    assert itself.overview["l1_floor"][0].as_py() == pytest.approx(0.09, abs=0.005)
    assert hour.overview["l1_floor"][0].as_py() == pytest.approx(0.16, abs=0.03)


def test_correlations_agree_with_numpy(goog, itself):
    sizes = np.vstack((goog.sizes[0, ::-1], goog.sizes[1]))
    found = index_rows(itself.correlations, "of", simulator="historical")
    for name, values in (("sizes", sizes), ("changes", np.diff(sizes))):
        np.testing.assert_allclose(found[name]["matrix"], np.corrcoef(values).ravel(), atol=1e-10)


def test_a_deep_tape_is_cut_to_the_vendors_shallow_one(real_data, goog):
    shallow = pc.read(real_data / "lobster/LOBSTER_SampleFile_GOOG_2012-06-21_1.zip")
    card = pc.score(goog, {"shallow": shallow}, parts=())
    assert index_rows(card.footing, "aspect")["depth"]["narrowed_by"] == "shallow run 0"
    skipped = {row["metric"] for row in card.distances.to_pylist() if row["l1"] is None and "1 level" in row["reason"]}
    assert len(skipped) == 6
    assert all(name.endswith(("_levels", "_volume")) for name in skipped)
    assert set(card.distances["l1"].to_pylist()) == {0, None}


@pytest.mark.parametrize(
    ("path", "scored"),
    [
        ("lobster-short/MSFT_2012-06-21_34200000_37800000_message_50.csv", 21),
        ("lobster-resaved/AMZN_2012-06-21_34200000_57600000_message_1.csv", 15),
        ("lobster-messages-only/AAPL_2012-06-21_34200000_37800000_message_50.csv.gz", 3),
        ("databento/esh4-glbx-mdp3-20231225.mbo.dbn.zst", 21),
        ("databento/ARL.mbo.csv", 21),
        ("tardis/binance-futures_book_snapshot_5_BTCUSDT.csv", 6),
        ("abides/rmsc04-seed1.json.gz", 21),
    ],
)
@pytest.mark.filterwarnings("error")
def test_every_kind_of_real_file_is_scored(real_data, path, scored):
    tape = pc.read(real_data / path)
    card = pc.score(tape, {"copy": tape})
    assert card.distances["l1"].drop_null().to_pylist() == [0] * scored
    assert all(row["reason"] for row in card.distances.to_pylist() if row["l1"] is None)
