"""The wide model on two ranks of one thread. Times are for each 256 samples."""

import json

from row import EAGER, Row, Setup, Side, python

# The trainer's keys, and the target over each peer.
ROWS = {
    "two_ranks": ({}, {"one rank": 1.25, "Lightning": 1.7}),
    "two_ranks_sharded": ({"shard_optimizer": True}, {"one rank": 1.6}),
    "two_ranks_compressed": ({"shard_optimizer": True, "gradient_compression": "bf16"}, {}),
    "two_ranks_by_8": ({"accumulate_grad_batches": 8}, {"one rank": 1.7}),
}

# One rank takes as many steps as two, but on half the samples.
LOSS_TOLERANCE = 0.25


def sides(keys: dict[str, object], setup: Setup) -> list[Side]:
    workload = json.dumps(
        {"model": "wide", "batch_size": 256, "steps": 48, "data": str(setup.fashion_mnist)}
    )
    cpp = [str(setup.programs / "bench_ranks"), workload]
    accumulate = keys.get("accumulate_grad_batches", 1)
    return [
        Side(EAGER, (), [*cpp, json.dumps(keys | {"devices": 2})]),
        Side("one_rank", ("one rank",), [*cpp, json.dumps(keys)]),
        Side("lightning", ("Lightning",), [*python("ranks_peer.py"), workload, str(accumulate)]),
    ]


def rows(setup: Setup) -> list[Row]:
    if setup.device != "cpu":
        return []
    return [
        Row(name, sides(keys, setup), {EAGER: targets}, LOSS_TOLERANCE)
        for name, (keys, targets) in ROWS.items()
    ]
