"""A side's process, and bench.py's half of the talk with it. See turns.py."""

import json
import os
import queue
import re
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from row import Side

ERROR_LINES = 6  # of a side that has failed, which the report shows
ERROR_WIDTH = 300


@dataclass
class Measurement:
    side: Side
    step_us: list[float] = field(default_factory=list)  # one for each round
    loss: float = 0  # the mean over the last round
    first_step_s: float = 0
    peak_mb: float = 0
    failure: str | None = None
    error_output: str = ""  # its end, after a failure

    @property
    def median_us(self) -> float:
        return statistics.median(self.step_us)


class Player:
    """A running side. Once it has failed, it does nothing more."""

    def __init__(self, side: Side, log: Path, environment: dict[str, str]) -> None:
        self.result = Measurement(side)
        self.log = log
        self.folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.reports: queue.Queue[str | None] = queue.Queue()  # None once the output has ended
        self.started = time.monotonic()
        self.process = None
        try:
            with log.open("w") as errors:
                self.process = subprocess.Popen(
                    side.command,
                    cwd=self.folder.name,
                    env=os.environ | environment,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    bufsize=0,
                    process_group=0,  # so that kill() reaches its compilers and ranks too
                )
        except OSError as error:
            self.result.failure = f"could not start: {error}"
            return
        threading.Thread(target=self.collect_reports, daemon=True).start()

    def collect_reports(self) -> None:
        for line in self.process.stdout:
            if line.startswith(b'{"seconds"'):
                self.reports.put(line.decode())
        self.reports.put(None)

    def lower_priority(self) -> None:
        if not self.result.failure:
            os.setpriority(os.PRIO_PGRP, self.process.pid, 10)

    def warm_up(self, seconds_from_start: float) -> None:
        """Waits for the first epoch, which holds all compiling and is dropped."""
        left = self.started + seconds_from_start - time.monotonic()
        if epoch := self.read(left, f"was not ready within {seconds_from_start:g} s"):
            self.result.first_step_s = epoch["first_step_at"] - self.started

    def take_turn(self, seconds: float) -> None:
        if self.result.failure:
            return
        with suppress(BrokenPipeError):  # read() says how it ended
            self.process.stdin.write(b"\n")
        if epoch := self.read(seconds, f"did not finish its turn within {seconds:g} s"):
            self.result.step_us.append(1e6 * epoch["seconds"] / epoch["steps"])
            self.result.loss = epoch["loss"]
            self.note_peak_memory()

    def read(self, seconds: float, if_late: str) -> dict[str, float] | None:
        if self.result.failure:
            return None
        try:
            line = self.reports.get(timeout=max(seconds, 0))
        except queue.Empty:
            return self.fail(if_late)

        if line is None:
            return self.fail(f"ended early, with status {self.wait_for_exit()}")
        try:
            return json.loads(line)
        except ValueError:  # C++ prints a loss that is not finite as no JSON number
            return self.fail(f"reported {line.strip()}")

    def wait_for_exit(self) -> int:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout=2)
        self.kill()
        return self.process.wait()

    def note_peak_memory(self) -> None:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        if peak := re.search(r"VmHWM:\s*(\d+) kB", status):
            self.result.peak_mb = int(peak[1]) / 1024

    def fail(self, how: str) -> None:
        self.kill()
        self.process.wait()
        lines = self.log.read_text(errors="replace").strip().splitlines()[-ERROR_LINES:]
        self.result.failure = how
        self.result.error_output = "\n".join(line[:ERROR_WIDTH] for line in lines)

    def kill(self) -> None:
        if self.process and self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        if self.process:
            self.process.wait()
        self.folder.cleanup()
