"""How long a training lasts."""

import math
import time


class Budget:
    """A number of steps, a number of minutes, or whichever runs out first.

    The learning rate follows the share that is spent, so a short training is a finished one too.
    """

    def __init__(
        self, max_steps: int | None, max_minutes: float | None, default_steps: int
    ) -> None:
        self.steps = default_steps if max_steps is None and max_minutes is None else max_steps
        self.seconds = math.inf if max_minutes is None else 60 * max_minutes
        self.started = time.monotonic()

    def start(self, seconds_spent: float = 0.0) -> None:
        """Start the clock, or go on with it; preparing the data does not count."""
        self.started = time.monotonic() - seconds_spent

    def seconds_spent(self) -> float:
        return time.monotonic() - self.started

    def progress(self, step: int) -> float:
        """The share that is spent after this many steps, from 0 to 1."""
        by_time = self.seconds_spent() / self.seconds
        if self.steps is None:
            return min(by_time, 1.0)
        return 1.0 if step >= self.steps else min(max(by_time, step / self.steps), 1.0)
