"""The networks in PyTorch. workloads.h and jax_models.py have the same ones."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from workload import NOISE

leaky_relu = partial(nn.LeakyReLU, 0.2)


def perceptron(*widths: int, activation: Callable[[], nn.Module] = nn.ReLU) -> nn.Sequential:
    layers = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), activation()]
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


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(
            *normalized_convolution(inputs, outputs, 3, stride),
            nn.ReLU(inplace=True),
            *normalized_convolution(outputs, outputs, 3, 1),
        )
        projection = normalized_convolution(inputs, outputs, 1, stride) if stride > 1 else []
        self.shortcut = nn.Sequential(*projection)

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x).add_(self.shortcut(x)).relu_()


def normalized_convolution(inputs: int, outputs: int, size: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]


def resnet18() -> nn.Sequential:
    """It has the layers of torchvision's, and first enlarges its grey images to 112 by 112."""
    widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    return nn.Sequential(
        nn.Upsample(scale_factor=4),
        *normalized_convolution(1, 64, 7, 2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        *(ResidualBlock(inputs, outputs) for inputs, outputs in pairwise(widths)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(512, 10),
    )


def make_classifier(name: str) -> nn.Module:
    makers = {
        "tiny": lambda: perceptron(64, 64, 64, 10),
        "mlp": lambda: perceptron(784, 256, 128, 10),
        "wide": lambda: perceptron(784, 1024, 1024, 10),
        "cnn": convolutional,
        "transformer": RowTransformer,
        "resnet18": resnet18,
    }
    return makers[name]()


def make_generator() -> nn.Module:
    return perceptron(NOISE, 256, 512, 784, activation=leaky_relu).append(nn.Sigmoid())


def make_critic() -> nn.Module:
    return perceptron(784, 512, 256, 1, activation=leaky_relu)
