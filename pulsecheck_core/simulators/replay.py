"""The non-reactive baseline: history, replayed through the exchange."""

from typing import Literal
from weakref import WeakKeyDictionary

from pulsecheck_core.exchange.book import Records
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.market_data.tape import Tape
from pulsecheck_core.simulators.base import Interactive, Model, require_history, require_order_flow
from pulsecheck_core.simulators.replay_messages import build_history_script
from pulsecheck_core.simulators.replay_regime import ScriptTransform, set_replay_regime

SIMULATORS = {"replay": f"{__name__}:Replay"}

_scripts: WeakKeyDictionary[Tape, Records] = WeakKeyDictionary()


class Replay(Interactive):
    """Reproduces history row for row, unless a strategy trades. It has no settings, and ignores its seed."""

    kind: Literal["replay"] = "replay"

    def open(self, model: Model, history: Tape | None, seed: int) -> Market:
        history = require_history(history, self.kind)
        require_order_flow(history, self.kind)
        if history not in _scripts:
            _scripts[history] = build_history_script(history)
        return Market(
            history.instrument,
            history.date,
            start=int(history.time[0]),
            end=int(history.time.max()),
            depth=history.depth,
            script=_scripts[history],
            world=ScriptTransform(_scripts[history], history.instrument.tick),
            fitted_on=(history.label,),
        )

    def set_regime(self, market: Market, *, activity: float = 1.0, volatility: float = 1.0, depth: float = 1.0) -> None:
        set_replay_regime(market, activity=activity, volatility=volatility, depth=depth)

    def reseed(self, market: Market, model: Model, history: Tape | None, seed: int) -> bool:
        return True
