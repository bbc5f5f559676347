import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import pulsecheck_core as pc
from pulsecheck_core.market_data.tape import Kind, Side
from pulsecheck_core.strategies.environment import ExecutionEnv, MarketEnv, MarketVectorEnv, start_states
from tests.strategies.test_scenarios import Quoter
from tests.tapes import create_tape

pytestmark = pytest.mark.xdist_group("tests.strategies.test_backtest")  # It has fitted the same models.

BOOK = [(99, 50), (96, 50)], [(101, 10), (103, 50)]
SECONDS = {"start": "09:30:01", "end": "09:30:04", "interval": 1}


class IdleEnv(MarketEnv):
    action_space = observation_space = gymnasium.spaces.Discrete(1)

    def observe(self, desk):
        return 0

    def act(self, desk, action):
        pass


def create_history(*rows):
    last_book = rows[-1][-2:] if rows else BOOK
    return create_tape(
        [(0, Kind.ADD, Side.BID, 1, 99, 50, *BOOK), *rows, (9, Kind.CROSS, Side.BID, 0, 100, 1, *last_book)]
    )


def run_idle_episode(env, **arguments):
    """Return the tape's last hundred rows at the start, and at the end."""
    env.reset(**arguments)
    first = env.desk._market.build_tape()
    while not env.step(0)[3]:
        pass
    return [
        np.vstack([tape.time, tape.prices[:, 0]])[:, -100:].tolist() for tape in (first, env.desk._market.build_tape())
    ]


@pytest.mark.filterwarnings("error")
def test_gymnasiums_checker_passes(model, day):
    settings = {"start": "09:35", "end": "09:36", "interval": 10, "limit_orders": True, "states": 1}
    check_env(
        gymnasium.make("pulsecheck/Execution-v0", model=model, history=day, render_mode=None, **settings).unwrapped
    )


def test_return_is_minus_the_shortfall():
    env = ExecutionEnv("replay", create_history(), target=20, **SECONDS)
    observation, _ = env.reset(seed=0)
    np.testing.assert_allclose(observation, [1, 1, 40 / 60, np.tanh(4), 0], rtol=1e-6)
    steps = [env.step(np.float32([share])) for share in (0.5, 0, 0)]
    # Half at 101, which lifts the mid to 101; the rest at 103, when time runs out.
    assert [step[1] for step in steps] == pytest.approx([-100, 0, -100])
    assert [step[2:4] for step in steps] == [(False, False), (False, False), (True, False)]
    assert steps[-1][4] == {"time": 34_204, "position": 20, "cash": -2040}


@pytest.mark.parametrize(
    ("side", "target", "cash"),
    [("buy", 60, -(1010 + 5150)), ("sell", 60, 4950 + 960), ("buy", 120, -(1010 + 5150 + 60 * 105))],
)
def test_waiting_costs_what_finishing_at_the_deadline_costs(side, target, cash):
    """The asks have 60 shares in three ticks, so 60 more are priced at 104, 105 and 106."""
    env = ExecutionEnv("replay", create_history(), **SECONDS)
    env.reset(options={"side": side, "target": target})
    rewards = [env.step([0])[1] for _ in range(3)]
    assert rewards == pytest.approx([0, 0, -1e4 * abs(abs(cash) / (100 * target) - 1)])


def test_deadline_in_a_halt_is_priced_with_fees():
    halt = pc.Halt(start="09:30:02", end="09:30:08")
    env = ExecutionEnv("replay", create_history(), target=20, fees={"taker": 0.5}, scenario=halt, **SECONDS)
    env.reset()
    steps = [env.step([fraction]) for fraction in (0.5, 1, 1)]
    assert [step[4]["position"] for step in steps] == [10, 10, 20]
    assert sum(step[1] for step in steps) == pytest.approx(-1e4 * (1010 + 1030 + 10 - 2000) / 2000)


def test_doing_nothing_earns_less_than_an_even_schedule(day):
    env = ExecutionEnv("abm", day, target=20_000, start="09:35", end="09:45", interval=20, states=1)
    returns = []
    for fractions in (np.zeros(30), 1 / np.arange(30, 0, -1)):
        env.reset(seed=0)
        returns.append(sum(env.step([fraction])[1] for fraction in fractions))
    assert returns[0] < 2 * returns[1] < 0


def test_limit_order_keeps_its_priority_and_earns_the_spread():
    history = create_history(
        (1.5, Kind.ADD, Side.BID, 2, 99, 30, [(99, 80), (96, 50)], BOOK[1]),
        (2.4, Kind.EXECUTE, Side.BID, 1, 99, 50, [(99, 30), (96, 50)], BOOK[1]),
        (2.5, Kind.EXECUTE, Side.BID, 2, 99, 20, [(99, 10), (96, 50)], BOOK[1]),
    )
    env = ExecutionEnv("replay", history, target=20, limit_orders=True, **SECONDS)
    env.reset()
    assert env.step([0, 1, 0])[0][5] == 1
    assert env.step([0, 1, 0])[1:] == (pytest.approx(100), True, False, {"time": 34_203, "position": 20, "cash": -1980})


@pytest.mark.parametrize(("side", "prices"), [("buy", [96, 99, 100]), ("sell", [103, 101, 100])])
def test_limit_price_spans_the_book_and_the_spread(side, prices):
    env = ExecutionEnv("replay", create_history(), target=20, side=side, limit_orders=True, **SECONDS)
    env.reset()
    env.step([0, 0.5, -1])
    env.step([0, 0.5, 0])
    assert [(order.price, order.remaining) for order in env.desk.pending] == [(prices[1], 10)]
    for offset, price in zip((-1, 0, 1), prices, strict=True):
        env.reset()
        env.step([0, 0.5, offset])
        assert [order.price for order in env.desk.pending] == [price]


def test_time_limit_truncates_and_a_further_step_needs_a_reset():
    env = IdleEnv("replay", create_history(), **SECONDS)
    env.reset()
    assert [env.step(0)[2:4] for _ in range(3)] == [(False, False), (False, False), (False, True)]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


def test_reset_draws_days_and_windows_unless_options_fix_them(day):
    days = [day, pc.synthetic_day("OTHER", minutes=5)]
    env = IdleEnv("replay", days, windows=[("09:31", "09:32"), ("09:33", "09:34")], states=1)
    draws = {(env.reset(seed=seed)[1]["time"], env.desk.symbol) for seed in range(20)}
    assert draws == {(time, symbol) for time in (34_260, 34_380) for symbol in ("DEMO", "OTHER")}
    env.reset(options={"day": 1, "window": 0, "end": "09:34"})
    assert (env.desk.symbol, env.start, env.end) == ("OTHER", 34_260, 34_440)


def test_episodes_share_a_stored_state_and_then_differ(model, day):
    env = IdleEnv(model, day, start="09:35", end="09:36", states=1)
    first, second, repeated = (run_idle_episode(env, seed=seed) for seed in (1, 2, 1))
    assert first == repeated
    assert first[0] == second[0]
    assert (first[1] == second[1]) == (model.simulator.kind == "replay")


def test_stored_state_is_a_simulated_run_whatever_the_order_of_resets(day, monkeypatch):
    model, windows = pc.fit("abm", day), [("09:32", "09:33"), ("09:45", "09:46")]
    tape = pc.simulate(model, day, seed=3)[0].between("09:30", "09:45")
    env = IdleEnv(model, day, windows=windows, states=1, state_seed=3)
    run_idle_episode(env, options={"window": 0})
    continued = run_idle_episode(env, seed=0, options={"window": 1})
    assert continued[0] == np.vstack([tape.time, tape.prices[:, 0]])[:, -100:].tolist()
    monkeypatch.setattr(start_states, "MAX_BYTES", 0)
    run_idle_episode(env, options={"start": "09:31"})
    assert run_idle_episode(env, seed=0, options={"window": 1}) == continued


def test_simulator_that_cannot_be_reseeded_runs_from_the_open(day):
    class Fixed(Quoter):
        def reseed(self, market, model, history, seed):
            return False

    env = IdleEnv(Fixed(kind="fixed").fit([day]), day, start="09:31", end="09:32", states=1)
    assert run_idle_episode(env, seed=1)[0] != run_idle_episode(env, seed=2)[0]


@pytest.mark.parametrize("mode", AutoresetMode)
def test_vector_env_equals_separate_envs(model, day, mode):
    settings = {"model": model, "history": [day, day.between("09:31", "09:40")], "windows": [("09:35", "09:35:08")]}
    settings |= {"interval": 2, "target": 600, "limit_orders": True, "states": 1}
    settings["scenario"] = pc.Halt(start="09:35:03", end="09:35:05")
    native = gymnasium.make_vec("pulsecheck/Execution-v0", 3, autoreset_mode=mode, **settings)
    separate = SyncVectorEnv([lambda: ExecutionEnv(**settings)] * 3, autoreset_mode=mode)
    assert isinstance(native, MarketVectorEnv)
    assert data_equivalence(native.reset(seed=5), separate.reset(seed=5), exact=True)
    native.action_space.seed(0)
    for _ in range(12):
        actions = native.action_space.sample()
        result = native.step(actions)
        assert data_equivalence(result, separate.step(actions), exact=True)
        if mode == AutoresetMode.DISABLED and (mask := result[2] | result[3]).any():
            resets = [env.reset(options={"reset_mask": mask}) for env in (native, separate)]
            assert data_equivalence(*resets, exact=True)


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"start": "10:30", "end": "11:00"}, None, "10:30–11:00, is not within"),
        ({"windows": ["09:31"]}, None, "pairs of times"),
        ({"states": 0}, None, "states must be"),
        ({"render_mode": "human"}, None, "does not render"),
        ({}, {"day": 1}, "day is an index from 0 to 0"),
        ({}, {"windows": 0}, "did you mean 'window'"),
        ({}, {"target": -1}, "target is a number"),
        ({"limit_orders": True}, None, "An action must be"),
    ],
)
def test_invalid_argument_is_refused(settings, options, message):
    def run_step():
        env = ExecutionEnv("replay", create_history(), **SECONDS | settings)
        env.reset(options=options)
        env.step([0])

    with pytest.raises(pc.InputError, match=message):
        run_step()
