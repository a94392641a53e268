"""Twenty steps of each of PyTorch's optimizers, from the same weights and batches."""

from fnmatch import fnmatch

import torch
from common import mlp, weights_of, write
from torch import nn

CLASSES = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}
NO_DECAY = [{"parameters": "*.bias", "options": {"weight_decay": 0, "lr": 0.001}}]
ONE_CYCLE = {"name": "one_cycle", "options": {"max_lr": 0.1}}


def case(name: str, groups: list[dict] | None = None, **options: object) -> dict:
    return {"optimizer": {"name": name, "options": options, "groups": groups or []}}


CASES = [
    case("sgd"),
    case("sgd", lr=0.1, momentum=0.9, weight_decay=0.01),
    case("sgd", lr=0.1, momentum=0.8, dampening=0.3),
    case("sgd", lr=0.05, momentum=0.9, nesterov=True),
    case("sgd", lr=0.01, maximize=True),
    case("sgd", NO_DECAY, lr=0.1, momentum=0.5, weight_decay=0.1),
    case("adam"),
    case("adam", lr=0.02, betas=[0.5, 0.9], eps=1e-3, weight_decay=0.1),
    case("adam", lr=0.02, betas=[0.9, 0.5], amsgrad=True),
    case("adam", lr=0.01, maximize=True),
    case("adam", NO_DECAY, lr=0.02, weight_decay=0.1),
    case("adamw"),
    case("adamw", lr=0.02, weight_decay=0.3, amsgrad=True),
    case("adamw", NO_DECAY, lr=0.02),
    case("sgd", lr=0.5) | {"trainer": {"gradient_clip_val": 0.4}},
    case("sgd", lr=0.5)
    | {"trainer": {"gradient_clip_val": 0.05, "gradient_clip_algorithm": "value"}},
    case("sgd", momentum=0.5) | {"lr_scheduler": ONE_CYCLE},
    case("adam") | {"lr_scheduler": ONE_CYCLE},
]


class Model(nn.Module):
    """`unused` never has a gradient, and `rare` has one on every third step from the third."""

    def __init__(self) -> None:
        super().__init__()
        self.net = mlp(3, 4, 2)
        self.unused = nn.Parameter(torch.ones(2).double())
        self.rare = nn.Parameter(torch.ones(2).double())

    def loss(self, x: torch.Tensor, y: torch.Tensor, step: int) -> torch.Tensor:
        output = self.net(x) * self.rare if step % 3 == 2 else self.net(x)
        return nn.functional.mse_loss(output, y)


def make_optimizer(spec: dict, model: Model) -> torch.optim.Optimizer:
    rest = dict(model.named_parameters())
    groups = []
    for group in spec["groups"]:
        names = [name for name in rest if fnmatch(name, group["parameters"])]
        groups.append({"params": [rest.pop(name) for name in names], **group["options"]})
    return CLASSES[spec["name"]]([{"params": list(rest.values())}, *groups], **spec["options"])


def train(config: dict, start: dict, x: torch.Tensor, y: torch.Tensor) -> dict:
    model = Model()
    model.load_state_dict(start)
    optimizer = make_optimizer(config["optimizer"], model)
    scheduler = None
    if "lr_scheduler" in config:
        scheduler = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, total_steps=20, **ONE_CYCLE["options"]
        )

    trainer = config.get("trainer", {})
    by_value = trainer.get("gradient_clip_algorithm") == "value"
    clip = nn.utils.clip_grad_value_ if by_value else nn.utils.clip_grad_norm_

    losses = []
    for step, batch in enumerate(zip(x.split(2), y.split(2), strict=True)):
        optimizer.zero_grad()
        losses.append(model.loss(*batch, step))
        losses[-1].backward()
        if trainer:
            clip(model.parameters(), trainer["gradient_clip_val"])
        optimizer.step()
        if scheduler:
            scheduler.step()
    return {"config": config, "losses": losses, "weights": weights_of(model)}


def main() -> None:
    torch.manual_seed(0)
    start = weights_of(Model())
    x, y = torch.randn(40, 3).double(), torch.randn(40, 2).double()
    cases = [train(config, start, x, y) for config in CASES]
    write("optimizers", {"start": start, "x": x, "y": y, "cases": cases})


if __name__ == "__main__":
    main()
