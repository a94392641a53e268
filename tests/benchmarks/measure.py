"""Runs a row's sides in turns."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from row import Row, Side


@dataclass
class Measurement:
    side: str
    peer: str
    step_us: list[float] = field(default_factory=list)  # one for each round
    loss: float = 0
    first_step_s: float = 0
    peak_mb: float = 0

    @property
    def median_us(self) -> float:
        return statistics.median(self.step_us)


class Player:
    """A running side. Its first epoch, with all its warming up, is dropped."""

    def __init__(self, side: Side, stack: ExitStack) -> None:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        self.errors = Path(folder, "errors")
        self.result = Measurement(side.name, side.peer)

        started = time.monotonic()
        self.process = subprocess.Popen(
            side.command,
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stack.enter_context(self.errors.open("w")),
            text=True,
        )
        stack.callback(self.process.kill)
        self.result.first_step_s = self.read()["first_step_at"] - started

    def read(self) -> dict[str, float]:
        for line in self.process.stdout:
            if line.startswith("{"):
                return json.loads(line)
        raise SystemExit(f"{self.result.side} ended early:\n{self.errors.read_text()}")

    def take_turn(self) -> None:
        time.sleep(0.25)  # OpenMP's idle workers spin for 0.2 s
        print(file=self.process.stdin, flush=True)
        epoch = self.read()
        self.result.step_us.append(1e6 * epoch["seconds"] / epoch["steps"])
        self.result.loss = epoch["loss"]

    def finish(self) -> Measurement:
        self.process.stdin.close()
        _, self.process.returncode, usage = os.wait4(self.process.pid, 0)
        self.result.peak_mb = usage.ru_maxrss / 1024
        return self.result


def measure(row: Row, rounds: int) -> list[Measurement]:
    with ExitStack() as stack:
        players = [Player(side, stack) for side in row.sides]
        for _ in range(rounds):
            for player in players:
                player.take_turn()
        return [player.finish() for player in players]
