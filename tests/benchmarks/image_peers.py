"""PyTorch's sides of the images row: image_peers.py pillow|tensors FOLDER BATCH_SIZE WORKERS

With `write FOLDER COUNT FASHION_MNIST`, it makes the files.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import datasets, io, transforms
from torchvision.transforms import v2
from turns import Turns
from workload import read_fashion_mnist

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def write_files(folder: Path, count: int, fashion_mnist: Path) -> None:
    """Tinted mosaics of garments, with about the size of ImageNet's files."""
    garments, _ = read_fashion_mnist(fashion_mnist)
    random = np.random.default_rng(0)
    for index in range(count):
        tiles = garments[random.integers(len(garments), size=(13, 18)), ..., None]
        tinted = (tiles * random.uniform(0.3, 1, (13, 18, 1, 1, 3))).astype(np.uint8)
        path = folder / str(index % 10) / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(tinted.swapaxes(1, 2).reshape(364, 504, 3)).save(path, quality=90)


def make_dataset(side: str, folder: str) -> datasets.ImageFolder:
    if side == "pillow":
        steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
        steps += [transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
        return datasets.ImageFolder(folder, transforms.Compose(steps))

    steps = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]
    steps += [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
    return datasets.ImageFolder(folder, v2.Compose(steps), loader=io.decode_image)


def load(side: str, folder: str, batch_size: int, workers: int) -> None:
    torch.set_num_threads(1)  # so that no idle thread spins beside the workers
    loader = DataLoader(
        make_dataset(side, folder), batch_size, True, num_workers=workers, persistent_workers=True
    )
    turns = Turns()
    while True:
        total = 0.0
        for images, _ in loader:
            total += images[:, :, ::32, ::32].mean().item()
            turns.step_done()
        if not turns.epoch_done(-total / len(loader)):
            return


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write_files(Path(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
    else:
        load(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
