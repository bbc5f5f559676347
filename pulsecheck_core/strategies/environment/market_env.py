"""The base of every environment."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import gymnasium
import numpy as np

from pulsecheck_core.errors import InputError, RunError
from pulsecheck_core.exchange.lockstep import Request
from pulsecheck_core.exchange.state import Op
from pulsecheck_core.market_data.clock import SECOND, Time
from pulsecheck_core.market_data.tape import Tape
from pulsecheck_core.settings import describe_unknown_name
from pulsecheck_core.simulators.base import Model
from pulsecheck_core.simulators.discovery import create_simulator
from pulsecheck_core.simulators.registry import fit, resolve_model
from pulsecheck_core.simulators.scenarios.interventions import ScenarioLike, parse_scenario
from pulsecheck_core.strategies.desk import Desk
from pulsecheck_core.strategies.environment.start_states import StartStates
from pulsecheck_core.strategies.fees import Fees
from pulsecheck_core.strategies.strategy import Strategy

Info = dict[str, Any]

_MAX_RESET_ATTEMPTS = 10


class MarketEnv[Observation, Action](gymnasium.Env[Observation, Action], ABC):
    """An episode is one window of one day, with an action at each `interval` seconds.

    A subclass sets the two spaces, and writes `observe` and `act`. An episode is truncated at the end of its window;
    or if the market diverges, with the reason in `info["error"]`.

    Args:
        model: A fitted Model, or a kind. One that learns is fitted to all the days, and any other to each.
        history: A day, several days, or None for a day like those that `model` was fitted to.
        start: The start of the window.
        end: Its end.
        windows: Several pairs of start and end, in place of those. Each episode draws a day and a window.
        interval: The seconds between actions.
        latency: The agent's, in seconds.
        fees: The exchange's fees and rebates, as `Fees` or its fields.
        scenario: Interventions in each day.
        states: The number of stored states for each day and window. None simulates each episode from the open.
        state_seed: The base seed of the runs whose states are stored.
        render_mode: Must be None.

    Attributes:
        option_names: The keys that `reset` accepts in `options`. A subclass can add to them.
        options: Those of the current episode.
    """

    option_names: ClassVar[tuple[str, ...]] = ("day", "window", "start", "end")

    def __init__(
        self,
        model: Model | str = "abm",
        history: Tape | Sequence[Tape] | None = None,
        *,
        start: Time = "10:30",
        end: Time = "11:00",
        windows: Sequence[tuple[Time, Time]] | None = None,
        interval: float = 60,
        latency: float = Strategy.latency,
        fees: Fees | Mapping[str, float] | None = None,
        scenario: ScenarioLike = None,
        states: int | None = 16,
        state_seed: int = 0,
        render_mode: None = None,
    ) -> None:
        if not 0 <= latency < interval < 1e9:
            raise InputError(f"interval ({interval} s) must be longer than latency ({latency} s), which is at least 0.")
        if render_mode is not None:
            raise InputError(f"render_mode is {render_mode!r}, and this environment does not render. Use None.")
        if states is not None and not (isinstance(states, int | np.integer) and states > 0):
            raise InputError(f"states must be a positive integer or None, and is {states!r}.")
        self._windows = [(start, end)] if windows is None else list(windows)
        if not self._windows or not all(isinstance(one, tuple | list) and len(one) == 2 for one in self._windows):
            raise InputError(f'windows lists pairs of times, such as [("10:30", "11:00")], and is {windows!r}.')
        self.interval, self._latency, self._fees = interval, latency, Fees.from_values(**dict(fees or {}))
        self._states = StartStates(_resolve_days(model, history, parse_scenario(scenario)), states, state_seed)
        self._is_running = False

    @abstractmethod
    def observe(self, desk: Desk) -> Observation:
        """Return the agent's observation."""

    @abstractmethod
    def act(self, desk: Desk, action: Action) -> None:
        """Send the orders that `action` encodes."""

    def begin(self, desk: Desk) -> None:
        """Called at the start of each episode."""

    def settle(self, desk: Desk) -> None:
        """Called at the end of each episode, before its last `value` and `observe`."""

    def value(self, desk: Desk) -> float:
        """Return the value whose change is a step's reward."""
        return desk.profit

    def finished(self, desk: Desk) -> bool:
        """Return whether the episode terminates."""
        return False

    def get_info(self, desk: Desk) -> Info:
        """Return the `info` of a reset or a step."""
        return {"time": desk.now, "position": desk.position, "cash": desk.cash}

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Observation, Info]:
        """`options` may fix the index of the `day` and of the `window`, or that window's `start` and `end`."""
        super().reset(seed=seed)
        self.options, self._is_running = dict(options or {}), False
        if problem := describe_unknown_name(self.options, self.option_names, "option"):
            raise InputError(f"reset was given the {problem}")
        day_index = self._select_index("day", len(self._states.days))
        window_index = self._select_index("window", len(self._windows))
        start, end = self._windows[window_index]
        start_time, self._end_time = self._states.convert_window(
            day_index, (self.options.get("start", start), self.options.get("end", end))
        )
        self.start, self.end = start_time / SECOND, self._end_time / SECOND
        self._start_episode(day_index, start_time)
        return self.observe(self.desk), self.get_info(self.desk) | {"day": day_index, "window": window_index}

    def step(self, action: Action) -> tuple[Observation, float, bool, bool, Info]:
        return self._complete_step(self._request_step(action).run_alone())

    def _select_index(self, name: str, count: int) -> int:
        index = self.options.get(name, self.np_random.integers(count))
        if not (isinstance(index, int | np.integer) and 0 <= index < count):
            raise InputError(f"The option {name} is an index from 0 to {count - 1}, and was given {index!r}.")
        return int(index)

    def _start_episode(self, day_index: int, start_time: int) -> None:
        """A run that fails before the episode is replaced with another, so that it does not end a training."""
        for attempt in range(1, _MAX_RESET_ATTEMPTS + 1):
            run_seed = int(self.np_random.integers(2**63))
            try:
                market = self._states.create_market(day_index, start_time, run_seed)
                self.desk = Desk(market, self._latency, run_seed, self._fees)
                self.begin(self.desk)
                break
            except RunError:
                if attempt == _MAX_RESET_ATTEMPTS:
                    raise
        self._is_running = True

    def _request_step(self, action: Action) -> Request:
        """Send the orders of `action`, and return the request that runs the market to the next action."""
        if not self._is_running:
            raise gymnasium.error.ResetNeeded("No episode is in progress. Call reset before step.")
        market = self.desk._market
        self._previous_value = self.value(self.desk)
        self._step_end = min(market.now + round(self.interval * SECOND), self._end_time)
        self.act(self.desk, action)
        return Request(market, self._step_end, self._apply_notice)

    def _apply_notice(self) -> None:
        notice = self.desk._market.exchange.working[0]
        if (op := int(notice["op"])) != Op.WAKE:
            self.desk._apply_notice(op, int(notice["order"]), int(notice["price"]), int(notice["size"]))

    def _complete_step(self, error: RunError | None) -> tuple[Observation, float, bool, bool, Info]:
        desk = self.desk
        if error is None:
            desk._market.exchange.status["now"] = self._step_end
        is_terminated = bool(self.finished(desk))
        is_truncated = not is_terminated and (error is not None or self._step_end == self._end_time)
        if is_terminated or is_truncated:
            self._is_running = False
            self.settle(desk)
        info = self.get_info(desk) | ({"error": str(error)} if error else {})
        return self.observe(desk), self.value(desk) - self._previous_value, is_terminated, is_truncated, info


def _resolve_days(
    model: Model | str, history: Tape | Sequence[Tape] | None, scenario: ScenarioLike
) -> list[tuple[Model, Tape | None]]:
    """Return each day of `history`, with the model that simulates it."""
    if history is None or isinstance(history, Tape):
        return [(resolve_model(model, history, {}, scenario), history)]
    if not isinstance(history, Sequence) or not history or not all(isinstance(day, Tape) for day in history):
        raise InputError(f"history must be a Tape, a list of Tapes or None, and is {history!r}. Use pc.read.")
    if not isinstance(model, Model) and create_simulator(model).learns:
        model = fit(model, history)
    return [(resolve_model(model, day, {}, scenario), day) for day in history]
