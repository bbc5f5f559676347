"""PulseCheck's library: read, simulate and score limit order books, with no cluster."""

from importlib import import_module
from types import FunctionType
from typing import TYPE_CHECKING, Any

from pulsecheck_core.arguments import explain_wrong_types
from pulsecheck_core.display import Displayable
from pulsecheck_core.version import __version__ as __version__

if TYPE_CHECKING:
    from pulsecheck_core.errors import InputError as InputError
    from pulsecheck_core.errors import RunError as RunError
    from pulsecheck_core.formats import read as read
    from pulsecheck_core.formats import write as write
    from pulsecheck_core.formats.abides import from_abides as from_abides
    from pulsecheck_core.formats.inspection import inspect as inspect
    from pulsecheck_core.lake.pruning import prune as prune
    from pulsecheck_core.lake.reading import Lake as Lake
    from pulsecheck_core.lake.saved_scorecards import load_scorecard as load_scorecard
    from pulsecheck_core.lake.saved_scorecards import save_scorecard as save_scorecard
    from pulsecheck_core.market_data.tape import Kind as Kind
    from pulsecheck_core.market_data.tape import Side as Side
    from pulsecheck_core.market_data.tape import Tape as Tape
    from pulsecheck_core.pipeline.in_memory import score as score
    from pulsecheck_core.pipeline.in_memory import stylised_facts as stylised_facts
    from pulsecheck_core.pipeline.simulator_check import check_simulator as check_simulator
    from pulsecheck_core.pipeline.sweep.calibration import Calibration as Calibration
    from pulsecheck_core.pipeline.sweep.calibration import calibrate as calibrate
    from pulsecheck_core.pipeline.trends.changes import find_changes as find_changes
    from pulsecheck_core.pipeline.trends.standings import compare_simulators as compare_simulators
    from pulsecheck_core.report import findings as findings
    from pulsecheck_core.report import page as page
    from pulsecheck_core.simulators.base import Interactive as Interactive
    from pulsecheck_core.simulators.base import Model as Model
    from pulsecheck_core.simulators.base import RunSource as RunSource
    from pulsecheck_core.simulators.base import Trainable as Trainable
    from pulsecheck_core.simulators.registry import fit as fit
    from pulsecheck_core.simulators.registry import simulate as simulate
    from pulsecheck_core.simulators.scenarios.interventions import FlashCrash as FlashCrash
    from pulsecheck_core.simulators.scenarios.interventions import Halt as Halt
    from pulsecheck_core.simulators.scenarios.interventions import LargeOrder as LargeOrder
    from pulsecheck_core.simulators.scenarios.interventions import Regime as Regime
    from pulsecheck_core.simulators.scenarios.interventions import Withdrawal as Withdrawal
    from pulsecheck_core.simulators.store import load_model as load_model
    from pulsecheck_core.simulators.store import save_model as save_model
    from pulsecheck_core.simulators.synthetic import synthetic_day as synthetic_day
    from pulsecheck_core.strategies.backtest import backtest as backtest
    from pulsecheck_core.strategies.builtin import MarketMaker as MarketMaker
    from pulsecheck_core.strategies.builtin import Pov as Pov
    from pulsecheck_core.strategies.builtin import Twap as Twap
    from pulsecheck_core.strategies.comparison import compare_strategies as compare_strategies
    from pulsecheck_core.strategies.desk import Desk as Desk
    from pulsecheck_core.strategies.fees import Fees as Fees
    from pulsecheck_core.strategies.impact import impact_study as impact_study
    from pulsecheck_core.strategies.orders import Fill as Fill
    from pulsecheck_core.strategies.orders import Order as Order
    from pulsecheck_core.strategies.strategy import Strategy as Strategy
    from pulsecheck_core.validation.checks import Check as Check
    from pulsecheck_core.validation.checks import Explanation as Explanation
    from pulsecheck_core.validation.metrics import metric as metric
    from pulsecheck_core.validation.part import Part as Part
    from pulsecheck_core.validation.scorecard import Scorecard as Scorecard
    from pulsecheck_core.validation.view import TapeView as TapeView

# Each name is imported on first use, so that a quick command does not wait for Numba or SciPy.
_MODULE_EXPORTS = {
    "errors": ("InputError", "RunError"),
    "formats": ("read", "write"),
    "lake.pruning": ("prune",),
    "lake.saved_scorecards": ("load_scorecard", "save_scorecard"),
    "lake.reading": ("Lake",),
    "formats.abides": ("from_abides",),
    "formats.inspection": ("inspect",),
    "report": ("findings", "page"),
    "simulators.base": ("Interactive", "Model", "RunSource", "Trainable"),
    "simulators.registry": ("fit", "simulate"),
    "simulators.scenarios.interventions": ("FlashCrash", "Halt", "LargeOrder", "Regime", "Withdrawal"),
    "simulators.store": ("load_model", "save_model"),
    "simulators.synthetic": ("synthetic_day",),
    "strategies.backtest": ("backtest",),
    "strategies.builtin": ("MarketMaker", "Pov", "Twap"),
    "strategies.comparison": ("compare_strategies",),
    "strategies.desk": ("Desk",),
    "strategies.fees": ("Fees",),
    "strategies.impact": ("impact_study",),
    "strategies.orders": ("Fill", "Order"),
    "strategies.strategy": ("Strategy",),
    "market_data.tape": ("Kind", "Side", "Tape"),
    "pipeline.in_memory": ("score", "stylised_facts"),
    "pipeline.simulator_check": ("check_simulator",),
    "pipeline.sweep.calibration": ("Calibration", "calibrate"),
    "pipeline.trends.changes": ("find_changes",),
    "pipeline.trends.standings": ("compare_simulators",),
    "validation.metrics": ("metric",),
    "validation.checks": ("Check", "Explanation"),
    "validation.part": ("Part",),
    "validation.scorecard": ("Scorecard",),
    "validation.view": ("TapeView",),
}
_EXPORT_MODULES = {name: module for module, names in _MODULE_EXPORTS.items() for name in names}
__all__ = list(_EXPORT_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = getattr(import_module(f"{__name__}.{_EXPORT_MODULES[name]}"), name)
    if isinstance(value, FunctionType):
        value = explain_wrong_types(value)
        value.__module__ = __name__  # Where pickle finds it.
    return globals().setdefault(name, value)


def __dir__() -> list[str]:
    return __all__


Displayable.build_page = lambda subject: __getattr__("page")(subject)
