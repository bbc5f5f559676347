"""Finding and instantiating the strategy that a study or a comparison names."""

import ast
import inspect
import re
from collections.abc import Mapping
from typing import Any

from pulsecheck_core.errors import InputError
from pulsecheck_core.storage.user_code import UserCode
from pulsecheck_core.strategies.builtin import BUILT_IN
from pulsecheck_core.strategies.session import format_user_traceback
from pulsecheck_core.strategies.strategy import Strategy
from pulsecheck_core.strategies.study import Agent

Sources = Mapping[str, UserCode]
"""Each user's file, by the name that the settings give it."""
StrategySpec = Strategy | type[Strategy] | str


def find_strategy_class(agent: Agent, sources: Sources) -> type[Strategy]:
    """Return the class that `agent.strategy` names."""
    if agent.file is None:
        if agent.strategy not in BUILT_IN:
            raise InputError(f"There is no strategy {agent.strategy!r}. Name {', '.join(BUILT_IN)} or FILE.py:Class.")
        return BUILT_IN[agent.strategy]
    module, name = sources[agent.file].load(), agent.strategy[len(agent.file) + 1 :]
    classes = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Strategy) and value.__module__ == module.__name__
    }
    if not classes:
        raise InputError(f"{agent.file} defines no strategy. Write a class that extends pc.Strategy.")
    if name not in classes and (name or len(classes) > 1):
        raise InputError(
            f"{agent.file} defines {', '.join(classes)}. Name one, as in {agent.file}:{next(iter(classes))}."
        )
    return classes[name or next(iter(classes))]


def accepts_parameter(strategy_type: type[Strategy], name: str) -> bool:
    """Return whether `strategy_type` has the parameter `name`."""
    return name in inspect.signature(strategy_type).parameters


def create_strategy(agent: Agent, strategy_type: type[Strategy], defaults: Mapping[str, Any]) -> Strategy:
    """Instantiate `strategy_type` with the parameters of `agent`, and with those of `defaults` that it accepts."""
    values = {
        name: value for name, value in defaults.items() if accepts_parameter(strategy_type, name)
    } | agent.model_dump()["parameters"]
    try:
        strategy = strategy_type(**values)
    except Exception as error:
        is_call_error = agent.file is None or error.__traceback__ is None or error.__traceback__.tb_next is None
        raise InputError(f"{agent.strategy}: {error if is_call_error else format_user_traceback(error)}") from None
    if agent.latency is not None:
        strategy.latency = agent.latency
    return strategy


def resolve_strategy(spec: StrategySpec, defaults: Mapping[str, Any]) -> Strategy:
    """Return `spec` if it is an instance, or else one of the class that it is or names. See `create_strategy`."""
    if isinstance(spec, Strategy):
        return spec
    if isinstance(spec, type) and issubclass(spec, Strategy):
        return create_strategy(Agent(strategy=spec.__name__), spec, defaults)
    if not isinstance(spec, str):
        raise InputError(f'A strategy is a Strategy, its class, or a name such as "twap"; not {spec!r}.')
    agent = _parse_agent(spec)
    sources = {agent.file: UserCode.read(agent.file)} if agent.file else {}
    return create_strategy(agent, find_strategy_class(agent, sources), defaults)


def _parse_agent(text: str) -> Agent:
    """Parse `NAME` or `NAME(PARAMETER=VALUE, ...)`, whose values are Python literals."""
    if not (match := re.fullmatch(r"(.*?\.py(?::\w+)?|[^(]*)(\(.*\))", text, re.DOTALL)):
        return Agent.from_values(strategy=text)
    try:
        call = ast.parse(f"f{match[2]}", mode="eval").body
        if not isinstance(call, ast.Call) or call.args or not all(keyword.arg for keyword in call.keywords):
            raise ValueError
        parameters = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (SyntaxError, TypeError, ValueError):
        raise InputError(
            f"The strategy {text!r} has invalid parameters. Write each as NAME=VALUE, with text in quotes, as in "
            'twap(target=500, side="sell").'
        ) from None
    return Agent.from_values(strategy=match[1].strip(), parameters=parameters)
