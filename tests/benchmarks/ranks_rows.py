"""The wide model on two ranks of one thread. Times are for each 256 samples."""

import json
import sys
from pathlib import Path

from row import Places, Row, Side

# The batches in a window, and the target over each peer.
ROWS = {
    "two_ranks": (1, {"one rank": 1.25, "Lightning": 1.7}),
    "two_ranks_by_8": (8, {"one rank": 1.7}),
}

# One rank takes as many steps as two, but on half the samples.
LOSS_TOLERANCE = 0.25


def sides(accumulate: int, places: Places) -> list[Side]:
    workload = json.dumps(
        {"model": "wide", "batch_size": 256, "steps": 48, "data": str(places.fashion_mnist)}
    )
    cpp = [str(places.programs / "bench_ranks"), workload]
    python = [sys.executable, str(Path(__file__).with_name("ranks_peer.py")), workload]
    return [
        Side("levin", "Levin", [*cpp, "2", str(accumulate)]),
        Side("one_rank", "one rank", [*cpp, "1", str(accumulate)]),
        Side("lightning", "Lightning", [*python, str(accumulate)]),
    ]


def rows(places: Places) -> list[Row]:
    return [
        Row(name, sides(accumulate, places), targets, LOSS_TOLERANCE)
        for name, (accumulate, targets) in ROWS.items()
    ]
