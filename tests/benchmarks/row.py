"""What the benchmark compares."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Places:
    programs: Path  # the built C++ sides
    fashion_mnist: Path
    tu_data: Path | None


@dataclass
class Side:
    """A program that follows turns.py. The fastest side of a peer stands for it."""

    name: str
    peer: str  # "Levin", or who it is compared with
    command: list[str]


@dataclass
class Row:
    name: str
    sides: list[Side]
    targets: dict[str, float] = field(default_factory=dict)  # speed over each peer
    loss_tolerance: float = 0.15  # relative to Levin's
