"""The models and the data. workloads.h has the same ones."""

import gzip
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn

NOISE = 64


@dataclass
class Workload:
    model: str
    batch_size: int
    steps: int  # in an epoch
    data: str
    bf16: bool = False


def read_idx(path: Path, header_bytes: int) -> Tensor:
    with gzip.open(path) as file:
        return torch.frombuffer(bytearray(file.read()), dtype=torch.uint8, offset=header_bytes)


def load_data(workload: Workload) -> tuple[Tensor, Tensor]:
    x = read_idx(Path(workload.data, "train-images-idx3-ubyte.gz"), 16).view(-1, 784)
    if workload.model == "tiny":
        x = x[:, 392:456]
    elif workload.model == "cnn":
        x = x.view(-1, 1, 28, 28)
    elif workload.model == "transformer":
        x = x.view(-1, 28, 28)
    y = read_idx(Path(workload.data, "train-labels-idx1-ubyte.gz"), 8)
    return x.float().div_(255), y.long()


def perceptron(*widths: int, leaky: bool = False) -> nn.Sequential:
    layers = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.LeakyReLU(0.2) if leaky else nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def convolutional() -> nn.Sequential:
    layers = []
    for inputs, outputs in pairwise((1, 16, 32)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 7 * 7, 10))


class RowTransformer(nn.Module):
    """Reads an image as a sequence of 28 rows."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Linear(28, 128)
        self.position = nn.Parameter(torch.zeros(28, 1, 128))
        self.first = nn.TransformerEncoderLayer(128, 4, 512)
        self.second = nn.TransformerEncoderLayer(128, 4, 512)
        self.head = nn.Linear(128, 10)

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.embed(images.transpose(0, 1)) + self.position
        return self.head(self.second(self.first(tokens)).mean(0))


def make_classifier(name: str) -> nn.Module:
    makers = {
        "tiny": lambda: perceptron(64, 64, 64, 10),
        "mlp": lambda: perceptron(784, 256, 128, 10),
        "wide": lambda: perceptron(784, 1024, 1024, 10),
        "cnn": convolutional,
        "transformer": RowTransformer,
    }
    return makers[name]()


def make_generator() -> nn.Module:
    return perceptron(NOISE, 256, 512, 784, leaky=True).append(nn.Sigmoid())


def make_critic() -> nn.Module:
    return perceptron(784, 512, 256, 1, leaky=True)
