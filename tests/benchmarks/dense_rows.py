"""The rows that train on Fashion-MNIST in one process."""

import json
import sys
from pathlib import Path

from row import Places, Row, Side

PEERS = ("Lightning", "best Python", "plain LibTorch")

# The model, the batch size, the steps in an epoch, and the target over each peer.
WORKLOADS = {
    "tiny": ("tiny", 32, 1875, (12, 2, 2)),
    "mlp": ("mlp", 64, 500, (6, 2, 2)),
    "wide": ("wide", 256, 50, (2.8, 2.2, 2.5)),
    "cnn": ("cnn", 64, 125, (3.5, 2.2, 1.7)),
    "gan": ("gan", 64, 80, (3, 1.8, 1.8)),
    "transformer": ("transformer", 64, 16, (2, 1.6, 1.6)),
    "mlp_bf16": ("mlp", 64, 400, ()),
    "wide_bf16": ("wide", 256, 50, ()),
}


def sides(workload: str, places: Places) -> list[Side]:
    cpp = str(places.programs / "bench_side")
    python = [sys.executable, str(Path(__file__).with_name("peers.py"))]
    return [
        Side("levin", "Levin", [cpp, "levin", workload]),
        Side("libtorch", "plain LibTorch", [cpp, "libtorch", workload]),
        Side("lightning", "Lightning", [*python, "lightning", workload]),
        *(
            Side(name, "best Python", [*python, name, workload])
            for name in ("tuned_lightning", "loop", "compiled")
        ),
    ]


def rows(places: Places) -> list[Row]:
    result = []
    for name, (model, batch_size, steps, targets) in WORKLOADS.items():
        workload = {
            "model": model,
            "batch_size": batch_size,
            "steps": steps,
            "bf16": name.endswith("_bf16"),
            "data": str(places.fashion_mnist),
        }
        row = Row(
            name, sides(json.dumps(workload), places), dict(zip(PEERS, targets, strict=False))
        )
        if workload["bf16"]:
            float32 = sides(json.dumps(workload | {"bf16": False}), places)[0]
            row.sides.append(Side("levin_float32", "Levin in float32", float32.command))
            row.targets = {"Levin in float32": 1.5} if model == "wide" else {}
        result.append(row)
    return result
