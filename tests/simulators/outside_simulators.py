"""Simulators of another package, which the tests declare as entry points."""

from dataclasses import replace

import numpy as np

from pulsecheck_core.errors import RunError
from pulsecheck_core.simulators.base import Model, RunSource, Trainable


class Scaled(RunSource):
    factor: int = 2

    def generate_tape(self, history, seed):
        return replace(history, events=None, sizes=history.sizes * (self.factor + seed % 7))


class Faulty(RunSource):
    fault: str

    def generate_tape(self, history, seed):
        if self.fault != "no tape":
            raise {"run": RunError, "bug": ZeroDivisionError}[self.fault]("injected")


class Incomplete(RunSource):
    pass


class MaxSize(Trainable):
    format_version = 2

    def fit(self, days, progress=None, checkpoint=None):
        arrays = {"sizes": np.array([day.sizes.max() for day in days])}
        return Model(self, days[-1].instrument, days[-1].date, tuple(day.label for day in days), arrays=arrays)

    def simulate_run(self, model, history, seed):
        return replace(history, events=None, sizes=np.sign(history.sizes) * model.arrays["sizes"].max())
