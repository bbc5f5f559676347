"""The interventions that a user can list in a scenario."""

import datetime as dt
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, ValidationError, model_validator

from pulsecheck_core.errors import InputError, format_validation_error
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.market_data.clock import MINUTE, SECOND, Time, convert_to_nanoseconds, parse_time_of_day
from pulsecheck_core.market_data.tape import Kind, Side, Tape
from pulsecheck_core.market_data.time_intervals import format_spans, format_time
from pulsecheck_core.settings import Settings, describe_unknown_name
from pulsecheck_core.simulators.scenarios.halts import halt_trading
from pulsecheck_core.simulators.scenarios.liquidity import scale_liquidity
from pulsecheck_core.simulators.scenarios.traders import CrashTrader, OrderTrader

VERSION = 1
"""Of the interventions' effects. Increase it when a run with a scenario changes."""

_SIDES = {"buy": Side.BID, "sell": Side.ASK}
_Multiplier = Annotated[float, Field(ge=0.01, le=100)]


def _parse_time(value: Any) -> Any:
    if isinstance(value, dt.datetime):
        return value.time()
    return parse_time_of_day(value) if isinstance(value, str) else value


_Time = Annotated[Time, BeforeValidator(_parse_time)]


class Placement(NamedTuple):
    """One intervention's index in its scenario and its times in nanoseconds, with the inputs of its run."""

    number: int
    start: int
    end: int | None
    history: Tape | None
    set_regime: Callable[..., None]


class Intervention(Settings):
    """A change to a running market, from `start` to `end` on the venue's clock or in seconds after midnight."""

    kind: str
    start: _Time
    end: _Time | None = None

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(f"{type(self).__name__}: {format_validation_error(error)}") from None
        self.model_fields_set.add("kind")  # A dump of the fields that were set must be valid input.

    @abstractmethod
    def schedule(self, market: Market, placement: Placement) -> None:
        """Schedule its actions in `market`."""

    def get_times(self, market: Market) -> tuple[int, int | None]:
        """Return `start` and `end` in nanoseconds. Raise InputError if they are out of order or outside the day."""
        start = convert_to_nanoseconds(self.start, market.start)
        end = None if self.end is None else convert_to_nanoseconds(self.end, market.start)
        if end is not None and end <= start:
            raise InputError(f"A {self.kind} needs start before end, and has {format_spans(((start, end),))}.")
        if not market.start // MINUTE * MINUTE <= start < market.end:
            raise InputError(
                f"A {self.kind} starts at {format_time(start)}, but the market runs "
                f"{format_spans(((market.start, market.end),))}. Set its start within that."
            )
        return max(start, market.start), None if end is None else max(end, market.start)


class LargeOrder(Intervention):
    """Equal market orders at each `interval` seconds until before `end`; or, with no `end`, one at `start`.

    Its total is `size` shares, or the fraction `volume_fraction` of history's traded volume.
    """

    kind: Literal["large-order"] = "large-order"
    side: Literal["buy", "sell"] = "sell"
    size: float | None = Field(None, gt=0, le=1e12)
    volume_fraction: float | None = Field(None, gt=0, le=100)
    interval: float = Field(1, ge=0.001, le=86_400)

    def schedule(self, market: Market, placement: Placement) -> None:
        _, start, end, history, _ = placement
        if self.size:
            size = self.size * 10**market.instrument.size_decimals
        elif history is None or (events := history.events) is None:
            raise InputError("A large-order's volume_fraction needs a history with events. Give one, or set size.")
        else:
            volume = events.size[(events.kind == Kind.EXECUTE) | (events.kind == Kind.HIDDEN)].sum()
            unit = 10.0 ** (market.instrument.size_decimals - history.instrument.size_decimals)
            size = float(volume * unit) * (self.volume_fraction or 0)
        if not 1 <= round(size) <= 2**53:
            raise InputError(f"A large-order of {size:g} size units cannot be traded. It must have from 1 to 2**53.")
        trader = OrderTrader(
            _SIDES[self.side], start, start if end is None else end, round(self.interval * SECOND), round(size)
        )
        market.schedule(start, trader.trade)

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if (self.size is None) == (self.volume_fraction is None):
            raise ValueError("give exactly one of size and volume_fraction")
        return self


class FlashCrash(Intervention):
    """A trader that moves the price by the fraction `move` from `start` to `end`, whatever size that takes."""

    kind: Literal["flash-crash"] = "flash-crash"
    end: _Time
    side: Literal["buy", "sell"] = "sell"
    move: float = Field(0.03, gt=0, le=0.4)
    interval: float = Field(1, ge=0.001, le=86_400)

    def schedule(self, market: Market, placement: Placement) -> None:
        _, start, end, _, _ = placement
        trader = CrashTrader(_SIDES[self.side], start, end or 0, round(self.interval * SECOND), self.move)
        market.schedule(start, trader.trade)


class Withdrawal(Intervention):
    """Removes `fraction` of the size of each of the simulator's orders on `side`, until `end` or the close."""

    kind: Literal["withdrawal"] = "withdrawal"
    fraction: float = Field(0.8, gt=0, le=1)
    side: Literal["bid", "ask", "both"] = "both"

    def schedule(self, market: Market, placement: Placement) -> None:
        number, start, end, _, _ = placement
        bid_scale, ask_scale = (1 - self.fraction * (self.side in (side, "both")) for side in ("bid", "ask"))
        market.schedule(start, partial(scale_liquidity, key=number, bid_scale=bid_scale, ask_scale=ask_scale))
        if end is not None:
            market.schedule(end, partial(scale_liquidity, key=number, bid_scale=1, ask_scale=1))


class Regime(Intervention):
    """Multiplies the event rate, the volatility and the resting size, until `end` or the close."""

    kind: Literal["regime"] = "regime"
    activity: _Multiplier = 1
    volatility: _Multiplier = 1
    depth: _Multiplier = 1

    def schedule(self, market: Market, placement: Placement) -> None:
        number, start, end, _, set_regime = placement
        market.schedule(start, partial(_replace_regime, set_regime, number, self))
        if end is not None:
            market.schedule(end, partial(_replace_regime, set_regime, number, None))


class Halt(Intervention):
    """Stops trading from `start` to `end`."""

    kind: Literal["halt"] = "halt"
    end: _Time

    def schedule(self, market: Market, placement: Placement) -> None:
        market.schedule(placement.start, partial(halt_trading, placement.end or 0))


def _replace_regime(set_regime: Callable[..., None], number: int, regime: Regime | None, market: Market) -> None:
    """Set the product of the multipliers of all regimes in force."""
    regimes = market.action_state.setdefault("regimes", {})
    regimes[number] = regime
    names = "activity", "volatility", "depth"
    set_regime(market, **{name: math.prod(getattr(one, name) for one in regimes.values() if one) for name in names})


ScenarioLike = Intervention | Sequence[Intervention | Mapping[str, Any]] | Mapping[str, Any] | None
"""One intervention or several. A mapping has an intervention's `kind` and its other fields."""


def parse_scenario(scenario: ScenarioLike) -> tuple[Intervention, ...]:
    """Return the interventions of `scenario`. Raise InputError if one is invalid."""
    if scenario is None:
        return ()
    return tuple(map(_parse_intervention, scenario if isinstance(scenario, list | tuple) else [scenario]))


def _parse_intervention(value: object) -> Intervention:
    if isinstance(value, Intervention):
        return value
    classes = {
        "large-order": LargeOrder,
        "flash-crash": FlashCrash,
        "withdrawal": Withdrawal,
        "regime": Regime,
        "halt": Halt,
    }
    if not isinstance(value, Mapping) or "kind" not in value:
        raise InputError(
            f"A scenario lists interventions, such as pc.Halt(...), or tables with a kind ({', '.join(classes)}); "
            f"not {value!r}."
        )
    if problem := describe_unknown_name([kind := str(value["kind"]).strip().lower()], list(classes), "kind"):
        raise InputError(f"A scenario has the {problem}")
    intervention: Intervention = classes[kind](**{**value, "kind": kind})
    return intervention


Scenario = Annotated[tuple[SerializeAsAny[Intervention], ...], BeforeValidator(parse_scenario)]


def describe_scenario(scenario: Sequence[Intervention]) -> dict[str, Any]:
    """Return the JSON values that runs with `scenario` depend on. An empty scenario has none."""
    interventions = [intervention.model_dump(mode="json") for intervention in scenario]
    return {"scenario": interventions, "scenario_version": VERSION} if scenario else {}


def schedule_scenario(
    market: Market, scenario: Sequence[Intervention], history: Tape | None, set_regime: Callable[..., None]
) -> None:
    """Schedule each intervention of `scenario` in `market`, whose simulator has this `set_regime`."""
    for number, intervention in enumerate(scenario):
        intervention.schedule(market, Placement(number, *intervention.get_times(market), history, set_regime))
