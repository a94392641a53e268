"""What the benchmark compares."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

EAGER, COMPILED = "levin", "levin_compiled"
LEVIN_SIDES = (EAGER, COMPILED)

# The peers that each kind of Python side competes for.
LIGHTNING = ("Lightning", "best Python")
PYTORCH = ("best PyTorch", "best Python")
JAX = ("JAX", "best Python")


@dataclass
class Setup:
    device: str
    programs: Path  # the built C++ sides
    jax_python: str  # an interpreter that has JAX
    fashion_mnist: Path
    tu_data: Path | None
    scratch: Path  # for data that a row makes
    steps: int | None  # in an epoch, in place of each row's own number


@dataclass
class Side:
    """A program that follows turns.py. The fastest side of a peer stands for it."""

    name: str
    peers: tuple[str, ...]
    command: list[str]


@dataclass
class Row:
    name: str
    sides: list[Side]
    # For each of Levin's sides, the speed over each peer.
    targets: dict[str, dict[str, float]] = field(default_factory=dict)
    loss_tolerance: float = 0.15  # relative to the first side's
    notes: list[str] = field(default_factory=list)  # such as why a side is left out
    prepare: Callable[[], None] = lambda: None  # slow work that only this row needs


def python(script: str, interpreter: str = sys.executable) -> list[str]:
    return [interpreter, str(Path(__file__).with_name(script))]
