"""The row that only loads JPEG files, with the transforms that ImageNet is trained with."""

import subprocess
from pathlib import Path

from machine import python_of
from row import EAGER, Row, Setup, Side, python

BATCH_SIZE = 32
STEPS = 40
WORKERS = 2


def rows(setup: Setup) -> list[Row]:
    program = setup.programs / "bench_images"
    if setup.device != "cpu" or not program.exists():
        return []

    arguments = [str(setup.scratch / "photos"), str(BATCH_SIZE), str(WORKERS)]
    peers = [Side(name, ("DataLoader",), []) for name in ("pillow", "tensors")]

    def prepare() -> None:
        environment = Path(__file__).resolve().parents[1] / "reference/models-environment.yml"
        script = python("image_peers.py", python_of(environment))
        count = BATCH_SIZE * (setup.steps or STEPS)
        subprocess.run(
            [*script, "write", arguments[0], str(count), setup.fashion_mnist], check=True
        )
        for peer in peers:
            peer.command = [*script, peer.name, *arguments]

    notes = [
        f"A step is a batch of {BATCH_SIZE} files of 504 by 364 pixels, on {WORKERS} workers.",
        "In place of a loss, each side reports minus the mean of its pixels.",
    ]
    sides = [Side(EAGER, (), [str(program), *arguments]), *peers]
    return [Row("images", sides, {EAGER: {"DataLoader": 1}}, notes=notes, prepare=prepare)]
