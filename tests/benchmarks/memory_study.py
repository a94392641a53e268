"""What sharding and recomputing save on a transformer of 12 layers, beside PyTorch.

Each case is a fresh job, which reports the highest peak of resident memory among its ranks. The
memory of a thing is the difference from a job that lacks it.
"""

import json
import statistics
import subprocess
import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

from row import python

ROUNDS = 9


@dataclass
class Case:
    ranks: int = 1
    optimizer: str = "sgd"  # which has no state
    shards: bool = False
    steps: str = "kkkk"  # each keeps its activations, or with "r" recomputes them
    saves: bool = False
    rows: int = 1  # for each rank
    tokens: int = 1


class Cost(NamedTuple):
    peak_mb: float
    seconds: list[float]  # of each step


def cost_of(command: list[str], case: Case) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        printed = subprocess.check_output([*command, json.dumps(asdict(case))], cwd=folder)
    peak_mb, *seconds = map(float, printed.split())
    return Cost(peak_mb, seconds)


def sharding_row(command: list[str]) -> str:
    # It is not sharded, so whatever sharding adds counts against it.
    stateless = cost_of(command, Case(ranks=4)).peak_mb
    adam, saving = [], []
    for shards in (False, True):
        case = Case(ranks=4, optimizer="adam", shards=shards)
        adam.append(cost_of(command, case).peak_mb - stateless)
        saving.append(cost_of(command, replace(case, saves=True)).peak_mb)
    return (
        f"{adam[0]:.0f} | {adam[1]:.0f} | {adam[1] / adam[0]:.2f} | "
        f"{saving[0]:.0f} | {saving[1]:.0f}"
    )


def recomputing_row(command: list[str]) -> str:
    idle = cost_of(command, Case()).peak_mb
    plain = Case(rows=16, tokens=128)
    kept = cost_of(command, plain).peak_mb - idle
    recomputed = cost_of(command, replace(plain, steps="rrrr")).peak_mb - idle

    # The two kinds of step take turns, so that the machine's drift hits both alike.
    seconds = cost_of(command, replace(plain, steps="kr" * (1 + ROUNDS))).seconds[2:]
    times = [second / first for first, second in zip(seconds[::2], seconds[1::2], strict=True)]
    return (
        f"{kept:.0f} | {recomputed:.0f} | {recomputed / kept:.2f} | "
        f"{statistics.median(seconds[::2]):.2f} | "
        f"{statistics.median(times):.2f} ({min(times):.2f} to {max(times):.2f})"
    )


def study_memory(programs: Path) -> None:
    sides = {"Levin": [str(programs / "bench_memory")], "PyTorch": python("memory_peer.py")}
    tables = {
        "Adam on four ranks | Whole, MB | Sharded, MB | Ratio (target 0.3) | "
        "Peak with a checkpoint, whole, MB | The same, sharded, MB": sharding_row,
        "Activations | Kept, MB | Recomputed, MB | Ratio (target 0.4) | "
        "Plain step, s | Times as long (target 1.4)": recomputing_row,
    }
    for header, row in tables.items():
        print(f"\n| {header} |\n{'|---' * 6}|", flush=True)
        for name, command in sides.items():
            print(f"| {name} | {row(command)} |", flush=True)
