"""Makes what a fine-tuning job starts from: prepare.py FASHION_MNIST_FOLDER

net.pt2 is a network that has learned the first five classes of Fashion-MNIST. The
folder photos has a few PNG files of the other five, which it has never seen.
"""

import gzip
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

NEW_CLASSES = {5: "sandal", 6: "shirt", 7: "sneaker", 8: "bag", 9: "ankle_boot"}


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential()
        for inputs, outputs in pairwise((1, 16, 32, 64)):
            convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
            block = nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2))
            self.features.append(block)
        self.dropout = nn.Dropout(0.2)
        self.fc = nn.Linear(64 * 3 * 3, 5)

    def forward(self, images: Tensor) -> Tensor:
        return self.fc(self.dropout(self.features(images).flatten(1)))


def read_split(name: str) -> tuple[np.ndarray, np.ndarray]:
    def read(kind: str, header_bytes: int) -> np.ndarray:
        with gzip.open(Path(sys.argv[1]) / f"{name}-{kind}-ubyte.gz") as file:
            return np.frombuffer(file.read(), np.uint8, offset=header_bytes)

    return read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)


def pretrain(images: np.ndarray, labels: np.ndarray) -> Net:
    net = Net()
    optimizer = torch.optim.Adam(net.parameters())
    x, y = torch.tensor(images)[:, None] / 255, torch.tensor(labels).long()
    for rows in torch.randperm(len(x)).split(64):
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(x[rows]), y[rows]).backward()
        optimizer.step()
    return net


def write_photos(split: str, images: np.ndarray, labels: np.ndarray, rows: slice) -> None:
    for label, name in NEW_CLASSES.items():
        folder = Path("photos") / split / name
        folder.mkdir(parents=True, exist_ok=True)
        for index, image in enumerate(images[labels == label][rows]):
            Image.fromarray(image).save(folder / f"{index}.png")


torch.manual_seed(0)
images, labels = read_split("train")
write_photos("train", images, labels, slice(200))
write_photos("val", images, labels, slice(200, 300))
write_photos("test", *read_split("t10k"), slice(None))

net = pretrain(images[labels < 5], labels[labels < 5]).train()
example, shapes = (torch.zeros(2, 1, 28, 28),), ({0: torch.export.Dim.DYNAMIC},)
torch.export.save(torch.export.export(net, example, dynamic_shapes=shapes), "net.pt2")
