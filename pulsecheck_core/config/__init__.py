"""The config file: what to validate, with which simulators, and where. docs/config.md is its reference."""
