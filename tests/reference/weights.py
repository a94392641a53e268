"""Files as PyTorch and NumPy save them, for Levin to read."""

import numpy
import torch
from common import EXPECTED, write
from safetensors.torch import save_file
from torch import nn


def make_model() -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(8, 3))


def main() -> None:
    torch.manual_seed(0)
    model, x = make_model(), torch.randn(4, 1, 3, 3)
    model(x)  # moves the batch-norm statistics
    write("weights", {"x": x, "output": model.eval()(x)})
    save_file(model.state_dict(), EXPECTED / "weights.safetensors")
    torch.save(model.state_dict(), EXPECTED / "weights.pt")

    array = numpy.arange(24).reshape(2, 3, 4)
    numpy.save(EXPECTED / "plain.npy", array.astype("<f4"))
    numpy.save(EXPECTED / "fortran_big_endian.npy", numpy.asfortranarray(array.astype(">i4")))


if __name__ == "__main__":
    main()
