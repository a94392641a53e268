"""Writes a job that uses every key for saving memory: sharded_job.py FASHION_MNIST_FOLDER"""

import gzip
import json
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn


def read_idx(name: str, header: int) -> np.ndarray:
    with gzip.open(Path(sys.argv[1], name)) as file:
        return np.frombuffer(file.read(), np.uint8, offset=header)


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2), nn.BatchNorm2d(outputs), nn.ReLU())


images = read_idx("train-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28)
labels = read_idx("train-labels-idx1-ubyte.gz", 8)
for part in range(4):
    rows = slice(500 * part, 500 * (part + 1))
    np.savez(f"part-{part}.npz", x=images[rows] / np.float32(255), y=labels[rows])

torch.manual_seed(0)
net = nn.Sequential(block(1, 8), block(8, 16), nn.Flatten(), nn.Linear(16 * 6 * 6, 10))
example = (torch.zeros(2, 1, 28, 28),)
program = torch.export.export(net, example, dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
torch.export.save(program, "net.pt2")

files = {"train": "part-[012].npz", "val": "part-3.npz", "test": "part-3.npz"}
config = {
    "seed": 0,
    "model": {"name": "exported", "options": {"path": "net.pt2", "recompute": ["0", "1"]}},
    "data": {"name": "arrays", "options": files | {"batch_size": 33, "shuffle_buffer_mb": 1}},
    "losses": [{"name": "cross_entropy"}],
    "metrics": [{"name": "accuracy"}],
    "trainer": {
        "shard_optimizer": True,
        "sync_batchnorm": True,
        "checkpoint_in_background": True,
        "gradient_clip_val": 1,
    },
}
Path("sharded.json").write_text(json.dumps(config))
