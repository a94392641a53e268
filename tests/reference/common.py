"""What the scripts that make expected values share."""

import json
from pathlib import Path

import torch
from torch import nn

EXPECTED = Path(__file__).parent / "expected"


def plain(value: object) -> object:
    """The value with its tensors as lists, and NaN spelled as Levin reads it."""
    if isinstance(value, torch.Tensor):
        return plain(value.detach().tolist())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return "nan" if value != value else value


def write(name: str, values: dict[str, object]) -> None:
    """One line for each key, which keeps the files short and their diffs readable."""
    lines = [f"{json.dumps(key)}: {json.dumps(plain(value))}" for key, value in values.items()]
    (EXPECTED / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def weights_of(module: nn.Module) -> dict[str, torch.Tensor]:
    return {name: value.detach().clone() for name, value in module.named_parameters()}


def mlp(*widths: int) -> nn.Sequential:
    """Linear, Tanh, Linear, in float64 but with values that float32 holds exactly."""
    first, hidden, last = widths
    return nn.Sequential(nn.Linear(first, hidden), nn.Tanh(), nn.Linear(hidden, last)).double()
