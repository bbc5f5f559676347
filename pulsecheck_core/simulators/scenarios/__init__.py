"""Timed interventions on a running market. They act through the exchange, and through `Interactive.set_regime`."""
