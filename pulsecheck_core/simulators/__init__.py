"""Simulators: the interfaces in `base`, and the built-in kinds, which `discovery` finds."""
