"""The wide model on two ranks of one thread. Times are for each 256 samples."""

import json

from row import EAGER, Row, Setup, Side, python

# The batches in a window, and the target over each peer.
ROWS = {
    "two_ranks": (1, {"one rank": 1.25, "Lightning": 1.7}),
    "two_ranks_by_8": (8, {"one rank": 1.7}),
}

# One rank takes as many steps as two, but on half the samples.
LOSS_TOLERANCE = 0.25


def sides(accumulate: int, setup: Setup) -> list[Side]:
    workload = json.dumps(
        {"model": "wide", "batch_size": 256, "steps": 48, "data": str(setup.fashion_mnist)}
    )
    cpp = [str(setup.programs / "bench_ranks"), workload]
    return [
        Side(EAGER, (), [*cpp, "2", str(accumulate)]),
        Side("one_rank", ("one rank",), [*cpp, "1", str(accumulate)]),
        Side("lightning", ("Lightning",), [*python("ranks_peer.py"), workload, str(accumulate)]),
    ]


def rows(setup: Setup) -> list[Row]:
    if setup.device != "cpu":
        return []
    return [
        Row(name, sides(accumulate, setup), {EAGER: targets}, LOSS_TOLERANCE)
        for name, (accumulate, targets) in ROWS.items()
    ]
