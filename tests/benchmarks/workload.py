"""What a side trains on. workloads.h has the same data."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np

SAMPLES = 60_000  # as many as Fashion-MNIST's training set has

NOISE = 64  # the width of the generator's input
VISCOSITY = 0.01 / np.pi

# Soft actor-critic's settings.
AXES = 3  # of a state, and of an action
DISCOUNT = 0.99
TARGET_RATE = 0.005
FIRST_TEMPERATURE = 0.2


@dataclass
class Workload:
    model: str
    batch_size: int
    data: str
    steps: int = 0  # in an epoch; the graph row takes all that its data gives
    bf16: bool = False
    exported: str = ""  # the .pt2 file that Levin takes the model from
    device: str = "cpu"


def read_idx(path: Path, header_bytes: int) -> np.ndarray:
    with gzip.open(path) as file:
        return np.frombuffer(file.read(), dtype=np.uint8, offset=header_bytes)


def read_fashion_mnist(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    images = read_idx(folder / "train-images-idx3-ubyte.gz", 16)
    return images.reshape(-1, 28, 28), read_idx(folder / "train-labels-idx1-ubyte.gz", 8)


def collocation_points() -> tuple[np.ndarray]:
    """Rows of a time from 0 to 1 and a place from -1 to 1."""
    return (np.random.default_rng(0).uniform((0, -1), 1, (SAMPLES, 2)).astype(np.float32),)


def transitions() -> tuple[np.ndarray, ...]:
    """A replay buffer of random pushes on a point that should stay at the origin."""
    state, action = np.random.default_rng(0).uniform(-1, 1, (2, SAMPLES, AXES)).astype(np.float32)
    reward = -np.square(state).sum(1, keepdims=True)
    return state, action, reward, 0.9 * state + 0.1 * action


def load_data(workload: Workload) -> tuple[np.ndarray, ...]:
    """The fields that the model reads, each with a row for each sample."""
    if workload.model == "pinn":
        return collocation_points()
    if workload.model == "sac":
        return transitions()

    images, labels = read_fashion_mnist(Path(workload.data))
    if workload.model == "tiny":
        images = images.reshape(-1, 784)[:, 392:456]
    elif workload.model in ("cnn", "resnet18"):
        images = images.reshape(-1, 1, 28, 28)
    elif workload.model != "transformer":
        images = images.reshape(-1, 784)

    x = np.divide(images, 255, dtype=np.float32)
    return (x,) if workload.model == "gan" else (x, labels.astype(np.int64))
