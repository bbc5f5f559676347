"""Gymnasium environments on the same desk that a Strategy gets. They need the `gym` extra."""

try:
    import gymnasium
except ModuleNotFoundError:
    raise ModuleNotFoundError("The environments need Gymnasium: pip install 'pulsecheck[gym]'") from None

from pulsecheck_core.strategies.environment.execution_env import ExecutionEnv
from pulsecheck_core.strategies.environment.market_env import MarketEnv
from pulsecheck_core.strategies.environment.vector_env import MarketVectorEnv, create_execution_vector_env

__all__ = ["ExecutionEnv", "MarketEnv", "MarketVectorEnv", "create_execution_vector_env"]

gymnasium.register(
    "pulsecheck/Execution-v0",
    f"{__name__}:ExecutionEnv",
    vector_entry_point=f"{__name__}:create_execution_vector_env",
)
