"""Loads the weights and the checkpoint of tests/callbacks/tensorboard_test.cpp."""

import json
import sys
import zlib
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import nn

folder = Path(sys.argv[1])
model = nn.ModuleDict({"net": nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 1))})
model.load_state_dict(load_file(folder / "weights.safetensors"))

path = folder / "version_0/checkpoints/last.ckpt"
with safe_open(path, "pt") as checkpoint:
    metadata = checkpoint.metadata()
    assert json.loads(metadata["levin.config"])["trainer"]["max_epochs"] == 3
    assert checkpoint.get_tensor("levin/optimizers/0/state/net.0.weight/step") == 3
    for name, weight in model.state_dict().items():
        assert torch.equal(checkpoint.get_tensor(name), weight)
    output = model["net"].eval()(torch.eye(3))
    torch.testing.assert_close(output, checkpoint.get_tensor("levin/extra/output"))

checksum = metadata["levin.crc32"]
blanked = path.read_bytes().replace(f'crc32":"{checksum}'.encode(), b'crc32":"00000000', 1)
assert f"{zlib.crc32(blanked):08x}" == checksum
print("PyTorch loads the weights and gives the same output; safetensors opens the checkpoint")
