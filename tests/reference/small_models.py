"""Models that are small enough to commit, and have what real ones have."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils import _pytree
from torchvision.ops import StochasticDepth


class ConvNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(True))
        self.block = nn.Sequential(
            nn.Conv2d(4, 4, 3, padding=1, bias=False),
            nn.BatchNorm2d(4),
            nn.InstanceNorm2d(4, track_running_stats=True),
            StochasticDepth(0.3, "row"),
        )
        self.always = nn.BatchNorm2d(4, track_running_stats=False)
        self.dropout = nn.Dropout(0.25)
        self.fc = nn.Linear(16, 5)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        x = self.always(x + self.block(x))
        return self.fc(self.dropout(functional.adaptive_avg_pool2d(x, 2).view(x.size(0), -1)))


class Perceptron(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh())
        self.fc = nn.Linear(8, 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc(self.body(x))


class Regularized(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(4, 6), nn.BatchNorm1d(6), nn.ReLU(), nn.Dropout(0.5), nn.Linear(6, 3)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)


class Hidden(NamedTuple):
    tokens: Tensor
    pooled: Tensor


_pytree._register_namedtuple(Hidden, serialized_type_name="Hidden")


class Language(nn.Module):
    """Tied weights, a constant, a transient buffer, regions, and nested arguments."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(11, 8)
        self.register_buffer("frequencies", torch.linspace(0.1, 1, 8), persistent=False)
        self.offset = torch.linspace(-1, 1, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, 0.2, "gelu", batch_first=True)
        self.head = nn.Linear(8, 11, bias=False)
        self.head.weight = self.embedding.weight

    def forward(self, batch: dict[str, Tensor], scale: float) -> dict[str, Tensor | Hidden]:
        tokens = batch["tokens"]
        x = self.embedding(tokens) * scale
        with torch.no_grad():
            level = x.mean(-1, keepdim=True)
        with torch.autocast("cpu", enabled=False):
            places = torch.arange(tokens.size(1), dtype=torch.float32)[:, None]
            waves = torch.sin(places @ self.frequencies[None])
        x = self.layer(x - level + waves + self.offset, src_key_padding_mask=~batch["mask"])
        return {"logits": self.head(x), "hidden": Hidden(x, x.sum(1) / tokens.size(1))}


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(3, 4, 2, batch_first=True, dropout=0.3, bidirectional=True)
        self.gru = nn.GRU(8, 3, batch_first=True)

    def forward(self, x: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        sequence, (_, cells) = self.lstm(x)
        sequence, last = self.gru(sequence)
        return sequence, (last[0], cells.transpose(0, 1))


class Regions(nn.Module):
    """Autocast that is switched on, and a branch on a value."""

    def __init__(self) -> None:
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        with torch.autocast("cpu", dtype=torch.bfloat16):
            rough = self.fc(x)
        y = self.fc(x)
        return (
            rough,
            torch.cond(x.square().sum() > 0, torch.sin, torch.cos, (y,)),
            torch.cond(x.square().sum() < 0, torch.sin, torch.cos, (y,)),
        )


class Noisy(nn.Module):
    """Its code differs between the modes."""

    def __init__(self) -> None:
        super().__init__()
        self.fc = nn.Linear(4, 3)

    def forward(self, x: Tensor) -> Tensor:
        y = self.fc(x)
        return y + torch.randn_like(y) if self.training else y


class Siamese(nn.Module):
    """A norm that is called twice, and stochastic depth as Hugging Face writes it."""

    def __init__(self) -> None:
        super().__init__()
        self.fc = nn.Linear(4, 4)
        self.norm = nn.BatchNorm1d(4)

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm(self.fc(x))
        if self.training:
            kept = (0.7 + torch.rand(x.size(0), 1)).floor_()
            y = y.div(0.7) * kept
        return y + self.norm(x)


class Averaging(nn.Module):
    """It changes a buffer through a view."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("level", torch.zeros(4))

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            self.level[:2].add_(x.mean())
        return x - self.level


class Supervised(nn.Module):
    """It computes its own loss, as Hugging Face's models do."""

    def __init__(self) -> None:
        super().__init__()
        self.fc = nn.Linear(4, 3)

    def forward(self, x: Tensor, y: Tensor) -> dict[str, Tensor]:
        logits = self.fc(x)
        return {"loss": functional.cross_entropy(logits, y), "logits": logits}


class Picky(nn.Module):
    """Its code depends on a size."""

    def forward(self, x: Tensor) -> Tensor:
        assert x.size(1) <= 20
        return x * 2 if x.size(1) % 3 == 0 else x


class Saving(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        torch.save(x, "written.pt")
        return x
