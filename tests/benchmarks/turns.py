"""A side's half of the talk with bench.py.

A side trains for an epoch, prints one line of JSON, and sleeps until a line on its standard
input gives it another turn. So only one side at a time uses the cores and the GPU.
"""

import json
import sys
import time
from collections.abc import Callable


class Turns:
    def __init__(self, wait_for_device: Callable[[], None] = lambda: None) -> None:
        self.wait_for_device = wait_for_device
        self.start = time.monotonic()
        self.first_step_at = 0.0
        self.steps = 0

    def step_done(self, steps: int = 1) -> None:
        self.first_step_at = self.first_step_at or time.monotonic()
        self.steps += steps

    def epoch_done(self, loss: float) -> bool:
        """Reports the epoch, and waits for the next turn. False if there is none."""
        self.wait_for_device()
        report = {
            "seconds": time.monotonic() - self.start,
            "steps": self.steps,
            "loss": loss,
            "first_step_at": self.first_step_at,
        }
        print(json.dumps(report), flush=True)
        goes_on = bool(sys.stdin.readline())
        self.steps = 0
        self.start = time.monotonic()
        return goes_on
