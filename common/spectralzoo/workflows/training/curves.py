"""What a training's steps add to its curves."""

import time
from statistics import fmean

from ignite.engine import Engine


class StepMeter:
    """Averages the loss, the time of a step, and the share of it that is spent waiting for data.

    Call `waiting` when a batch is asked for, `working` when it is there, and `done` after the step.
    """

    def __init__(self) -> None:
        self.losses: list[float] = []
        self._waited = self._worked = 0.0
        self.waiting()

    def waiting(self) -> None:
        self._asked = self._arrived = time.perf_counter()

    def working(self, _: Engine) -> None:
        self._arrived = time.perf_counter()

    def done(self, loss: float) -> None:
        self.losses.append(loss)
        self._waited += self._arrived - self._asked
        self._worked += time.perf_counter() - self._arrived

    def take(self) -> dict[str, float]:
        """The means since the last call."""
        means = {
            "train.loss": fmean(self.losses),
            "train.step_seconds": (self._waited + self._worked) / len(self.losses),
            "train.data_wait": self._waited / (self._waited + self._worked),
        }
        self.losses.clear()
        self._waited = self._worked = 0.0
        return means
