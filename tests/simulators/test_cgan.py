from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import pulsecheck_core as pc
from pulsecheck_core.exchange import devices
from pulsecheck_core.market_data.clock import MINUTE
from pulsecheck_core.market_data.tape import Kind, Side
from pulsecheck_core.parallel import limit_threads
from pulsecheck_core.simulators.cgan import initial_state
from pulsecheck_core.simulators.cgan import simulator as simulator_module
from pulsecheck_core.simulators.cgan.agent.layout import Head
from pulsecheck_core.simulators.cgan.agent.network import Generator
from pulsecheck_core.simulators.cgan.agent.training import Trainer
from pulsecheck_core.simulators.cgan.agent.training_set import convert_contexts
from pulsecheck_core.simulators.cgan.paper import network as paper_network
from pulsecheck_core.simulators.cgan.stored_names import select_prefix
from pulsecheck_core.simulators.cgan.weights import load_stored_weights
from tests.tapes import assert_same_rows

SMALL = {"cgan": {"steps": 40, "width": 16}, "cgan-paper": {"steps": 4, "warmup_minutes": 1}}


@pytest.fixture(scope="module")
def day():
    return pc.synthetic_day(minutes=10)


@pytest.fixture(scope="module")
def models(day):
    return {kind: pc.fit(kind, day, **settings) for kind, settings in SMALL.items()}


def assert_same_weights(model, expected):
    assert model.arrays.keys() == expected.arrays.keys()
    for name, values in expected.arrays.items():
        np.testing.assert_array_equal(model.arrays[name], values, err_msg=name)


def replace_weights(model, **arrays):
    return replace(model, arrays=model.arrays | {f"generator/{name}": value for name, value in arrays.items()})


def test_short_fit_on_goog_is_close_to_history_without_copying(goog):
    runs = pc.simulate(pc.fit("cgan", goog, steps=300), goog, runs=2)
    scorecard = pc.score(goog, {"cgan": runs}, parts=("vitals",))
    (row,) = scorecard.overview.to_pylist()
    assert row["l1_mean"] < 0.16  # The distance between that day's morning and its afternoon.
    assert all(0.5 < row[f"{sign}_ratio"] < 2 for sign in ("volatility", "event_rate", "traded_volume"))
    assert (row["failed"], row["copies"], row["broken_rows"], row["in_sample"]) == (0, 0, 0, True)
    assert {*runs[0].events.kind.tolist()} >= {Kind.ADD, Kind.DELETE, Kind.EXECUTE, Kind.HIDDEN}
    minutes = np.arange(571, 960) * MINUTE
    mids = [tape.prices[:, 0, np.searchsorted(tape.time, minutes) - 1].sum(axis=0) for tape in (goog, *runs)]
    assert np.abs(np.corrcoef(np.diff(mids)) - np.eye(3)).max() < 4 / len(minutes) ** 0.5


def test_run_depends_only_on_first_timestamp_of_history(models, day):
    later = day.time > day.time[0]
    changed = replace(day, sizes=day.sizes * (1 + later), events=replace(day.events, size=day.events.size + later))
    assert_same_rows(pc.simulate(models["cgan"], changed)[0], pc.simulate(models["cgan"], day)[0])


def test_warmup_replays_history_and_sets_warmup_end(models, day):
    (run,) = pc.simulate(models["cgan"], day, warmup_minutes=2)
    assert run.warmup_end == (9 * 60 + 32) * MINUTE
    rows = slice(1, int(np.searchsorted(day.time, run.warmup_end)))
    first = int(np.searchsorted(run.time, day.time[rows][0]))
    np.testing.assert_array_equal(run.time[first : first + rows.stop - 1][-50:], day.time[rows][-50:])


@pytest.mark.parametrize("kind", SMALL)
def test_loaded_model_gives_equal_runs_and_needs_no_history(models, day, kind, tmp_path):
    pc.save_model(models[kind], tmp_path)
    first, second = pc.simulate(pc.load_model(tmp_path), day, runs=2)
    assert_same_rows(first, pc.simulate(models[kind], day)[0])
    assert not np.array_equal(first.time, second.time)
    (alone,) = pc.simulate(pc.load_model(tmp_path))
    assert len(alone) > 100
    assert {name.split("/")[1] for name in models[kind].arrays if name.startswith("samples/")} == {
        "real", "early", "middle", "late", "kept"
    }  # fmt: skip


def test_paper_model_emits_no_cancels(models, day):
    (run,) = pc.simulate(models["cgan-paper"], day)
    assert {*run.events.kind[run.time >= run.warmup_end].tolist()} <= {Kind.ADD, Kind.EXECUTE}


def randomise_generator(model, width):
    """Return `model` with random weights of another width, and its generator in torch."""
    simulator = model.simulator.model_copy(update={"width": width})
    generator, rng = Generator(1, width), torch.Generator().manual_seed(width)
    weights = {name: 0.1 * torch.randn(value.shape, generator=rng) for name, value in generator.state_dict().items()}
    weights |= {name: torch.tensor(model.arrays[f"generator/{name}"]) for name in ("norms", "biases", "calibration")}
    generator.load_state_dict(weights)
    return replace(
        replace_weights(model, **{name: value.numpy() for name, value in weights.items()}), simulator=simulator
    ), generator


def collect_states(model, history, count):
    """Return the state after each of `count` successive decisions."""
    market, states = model.simulator.open(model, history, 0), []
    market.run(int(market.exchange.script["time"].max()))
    for _ in range(count):
        market.run(int(market.world.states["scheduler"]["due_time"][0]))
        states.append(market.world.states.copy())
    return np.concatenate(states)


@pytest.mark.parametrize("width", [16, 64, pytest.param(136, marks=pytest.mark.slow)])
def test_compiled_step_makes_the_choices_of_the_trained_network(models, day, width):
    model, generator = randomise_generator(models["cgan"], width)
    contexts = collect_states(model, day, 1500)["context"]
    columns = convert_contexts(contexts, 0, int(model.arrays["habits/short_wait_count"][0]))
    with torch.no_grad():
        all_logits = generator.compute_logits({name: torch.tensor(values) for name, values in columns.items()})
    for head, logits in zip(Head, all_logits, strict=True):
        if head == Head.KIND:  # The network orders the kinds from the last event's side.
            logits = logits.gather(1, torch.arange(8) ^ torch.tensor(contexts["last_side"].copy())[:, None])
        expected = (logits.double().softmax(1).cumsum(1).numpy() <= contexts["draws"][:, head, None]).sum(1)
        choices = contexts["choices"][:, head]
        agreed = (choices == expected)[choices >= 0]
        assert len(agreed) > 5
        assert agreed.mean() > 0.995, head


def test_compiled_step_of_the_papers_model_gives_the_trained_networks_output(models, day):
    model, generator = models["cgan-paper"], paper_network.Generator()
    load_stored_weights(
        generator, {name: torch.tensor(value) for name, value in select_prefix("generator", model.arrays).items()}
    )
    states = collect_states(model, day, 60)
    windows = [np.roll(state["window"], -1 - state["newest_index"], axis=0) for state in states]
    with torch.no_grad():
        expected = generator(torch.tensor(np.array(windows)), torch.tensor(states["noise"].copy()))
    np.testing.assert_allclose(states["choices"], expected, atol=1e-4)


def test_runs_are_equal_for_any_thread_count(models, day):
    with limit_threads(1):
        expected = pc.simulate(models["cgan"], day, runs=11)
    with limit_threads(3):
        for run, alone in zip(pc.simulate(models["cgan"], day, runs=11), expected, strict=True):
            assert_same_rows(run, alone)


@pytest.mark.parametrize(("run_count", "expected"), [(2, "cpu"), (4096, "cuda")])
def test_auto_uses_a_gpu_only_for_a_large_batch(models, monkeypatch, run_count, expected):
    chosen, model = [], models["cgan"]
    busy = replace(model, facts=model.facts | {"symbols": [model.facts["symbols"][0] | {"events_per_second": 250}]})
    monkeypatch.setattr(simulator_module, "find_cuda_problem", lambda: None)
    monkeypatch.setattr(simulator_module, "run_on_device", lambda *arguments: chosen.append(arguments[2]) or ())
    with limit_threads(4):
        list(busy.simulator.simulate(busy, None, range(run_count)))
    assert chosen == [expected]


@pytest.mark.parametrize(("version", "cause"), [((3, 14), "Install the extra"), ((3, 15), "no build for Python 3.15")])
def test_cuda_without_numba_cuda_is_refused_with_the_cause(models, day, monkeypatch, version, cause):
    monkeypatch.setattr(devices, "find_spec", lambda name: None)
    monkeypatch.setattr(devices, "sys", SimpleNamespace(version_info=version))
    with pytest.raises(pc.InputError, match=cause):
        pc.simulate(models["cgan"], day, device="cuda")


def test_fit_survives_a_check_whose_event_rate_runs_away(day, monkeypatch):
    monkeypatch.setattr(initial_state, "MAX_ROWS", 300)
    training = pc.fit("cgan", day, steps=3, width=8).facts["training"]
    assert {check["failure"] for check in training["checks"]} == {"runaway event rate: more than 300 rows"}
    assert not training["converged"]
    assert "more than 300 rows" in training["convergence"]


def test_interrupted_fit_resumes_to_equal_model(models, day, tmp_path):
    fractions = []

    def interrupt(fraction, _):
        if fraction > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pc.fit("cgan", day, out=tmp_path, progress=interrupt, **SMALL["cgan"])
    pc.fit("cgan", day, out=tmp_path, progress=lambda fraction, _: fractions.append(fraction), **SMALL["cgan"])
    assert min(filter(None, fractions)) > 0.4
    assert_same_weights(pc.load_model(tmp_path), models["cgan"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["arrays.safetensors", "model.json"]


def test_kept_checkpoint_is_near_the_best_and_a_short_fit_has_not_converged(models):
    training = models["cgan"].facts["training"]
    scores = {check["step"]: check["score"] for check in training["checks"]}
    assert scores[training["kept_step"]] <= 1.2 * min(scores.values())
    assert {"likelihood", "held_out", "critic_accuracy"} <= {name for losses in training["losses"] for name in losses}
    assert not training["converged"]
    assert "too short" in training["convergence"]


def test_fit_whose_loss_is_not_finite_keeps_the_checkpoint_before(day, monkeypatch):
    take_step = Trainer.take_step

    def diverge(trainer):
        if trainer.log.step == 20:
            trainer.generator.first.data.fill_(np.nan)
        return take_step(trainer)

    monkeypatch.setattr(Trainer, "take_step", diverge)
    model = pc.fit("cgan", day, steps=30, width=8)
    assert model.facts["training"]["kept_step"] <= 20
    assert not model.facts["training"]["converged"]
    assert "got worse in closed loop" in model.facts["training"]["convergence"]
    assert model.facts["training"]["checks"][-1]["failure"].startswith("NaN")
    assert len(pc.simulate(model, day)[0]) > 100


def test_fine_tuned_model_starts_from_the_base_and_is_in_sample_on_both_days(models, day, cli, tmp_path):
    pc.save_model(models["cgan"], tmp_path / "base")
    pc.write(other := pc.synthetic_day("OTHER", minutes=10), tmp_path / "other.parquet")
    assert cli("fit", tmp_path / "base", tmp_path / "other.parquet", "--out", tmp_path / "tuned")[0] == 0
    tuned = pc.load_model(tmp_path / "tuned")
    assert (tuned.fitted_on, tuned.facts["training"]["steps"]) == ((day.label, other.label), 4)
    first_layers = [model.arrays["generator/first"].ravel() for model in (models["cgan"], tuned)]
    assert np.corrcoef(first_layers)[0, 1] > 0.99
    with pytest.raises(pc.InputError, match="cannot differ from the 16"):
        pc.fit(models["cgan"], other, width=8)
    with pytest.raises(pc.InputError, match="cgan-paper cannot be fine-tuned"):
        pc.fit(models["cgan-paper"], other)


def test_minutes_overrides_steps(day, cli, tmp_path):
    pc.write(day, path := tmp_path / "day.parquet")
    settings = ("--set", "steps=100000000", "--set", "width=8")
    assert cli("fit", "cgan", path, "--out", tmp_path / "model", "--minutes", 0.005, *settings)[0] == 0
    assert 0 < pc.load_model(tmp_path / "model").facts["training"]["steps"] < 100_000


def test_multi_symbol_model_reproduces_each_symbols_spread(day):
    wide = pc.synthetic_day("WIDE", minutes=10, large_tick=True)
    model = pc.fit("cgan", [day, wide], steps=300, width=16)

    def spread(tape):
        return np.mean(tape.prices[Side.ASK, 0] - tape.prices[Side.BID, 0]) / tape.instrument.tick

    small_tick, large_tick = (np.median([*map(spread, pc.simulate(model, one, runs=5))]) for one in (day, wide))
    assert large_tick < (spread(day) * spread(wide)) ** 0.5 < small_tick


def test_one_level_book_stays_two_sided(day):
    (run,) = pc.simulate(pc.fit("cgan", day.truncate_depth(1), **SMALL["cgan"]), day.truncate_depth(1))
    assert (run.depth, (run.sizes > 0).all()) == (1, True)
    assert run.time[-1] > day.time[-1] - MINUTE


def test_diverged_runs_are_counted_as_failed_with_reasons(models, day):
    model = models["cgan"]
    zero_wait_biases = model.arrays["generator/biases"].copy()
    zero_wait_biases[:, 0] = 1000  # Always the wait of zero.
    failing_models = [
        replace_weights(model, biases=zero_wait_biases * np.nan),
        replace_weights(model, biases=zero_wait_biases),
    ]
    scorecard = pc.score(day, {"cgan": [pc.simulate(one, day)[0] for one in (model, *failing_models)]}, parts=())
    assert [(row["runs"], row["failed"]) for row in scorecard.overview.to_pylist()] == [(1, 2)]
    nan, runaway = scorecard.runs["failure"].drop_null().to_pylist()
    assert nan.startswith("NaN")
    assert runaway.startswith("runaway")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no CUDA device")
def test_cuda_without_device_raises_before_training(day):
    with pytest.raises(pc.InputError, match="no CUDA device"):
        pc.fit("cgan", day, device="cuda", progress=pytest.fail)


@pytest.mark.parametrize(
    ("change", "cause"),
    [(lambda day: day.take(slice(50)), "at least 200 events"), (lambda day: replace(day, events=None), "no events")],
)
def test_unusable_history_raises_input_error(day, change, cause):
    with pytest.raises(pc.InputError, match=cause):
        pc.fit("cgan", change(day))


def test_gpu_model_runs_on_cpu_and_rejects_changed_width(models, day):
    model = models["cgan"]
    gpu_model = replace(model, simulator=model.simulator.model_copy(update={"device": "cuda"}))
    assert_same_rows(pc.simulate(gpu_model, day, device="cpu")[0], pc.simulate(model, day)[0])
    with pytest.raises(pc.InputError, match="width cannot be changed"):
        pc.simulate(model, day, width=8)
