"""The pages of a lake: its index, its sweeps and its days."""
