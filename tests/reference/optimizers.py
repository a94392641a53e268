"""Twenty steps of each of PyTorch's optimizers, from the same weights and batches."""

from fnmatch import fnmatch
from functools import partial

import torch
from common import mlp, weights_of, write
from torch import nn


class Lion(torch.optim.Optimizer):
    """Algorithm 2 of Chen et al., "Symbolic Discovery of Optimization Algorithms"."""

    def __init__(self, params: list, **options: object) -> None:
        defaults = {"lr": 1e-4, "betas": (0.9, 0.99), "weight_decay": 0, "maximize": False}
        super().__init__(params, defaults | options)

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            first, second = group["betas"]
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                gradient = -weight.grad if group["maximize"] else weight.grad
                momentum = self.state[weight].get("momentum", 0)
                blend = first * momentum + (1 - first) * gradient
                weight -= group["lr"] * (blend.sign() + group["weight_decay"] * weight)
                self.state[weight]["momentum"] = second * momentum + (1 - second) * gradient


CLASSES = {
    "sgd": torch.optim.SGD,
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "rmsprop": torch.optim.RMSprop,
    "adagrad": torch.optim.Adagrad,
    "lion": Lion,
    "muon": torch.optim.Muon,
    "lbfgs": torch.optim.LBFGS,
}
SCHEDULERS = {
    "exponential": torch.optim.lr_scheduler.ExponentialLR,
    "cosine": torch.optim.lr_scheduler.CosineAnnealingLR,
    "one_cycle": partial(torch.optim.lr_scheduler.OneCycleLR, total_steps=20),
}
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

HALVING = {"name": "exponential", "interval": "step", "options": {"gamma": 0.5}}
COSINE = {"name": "cosine", "interval": "step", "options": {"T_max": 20}}


def muon(**options: object) -> dict:
    matrices = {"name": "muon", "parameters": "*.weight", "options": options}
    return {"optimizers": [matrices, {"name": "adamw"}]}


def lbfgs(**options: object) -> dict:
    return case("lbfgs", **options) | {"trainer": {"max_steps": 4}}


SEVERAL = {
    "optimizers": [
        {"name": "sgd", "parameters": "net.0.*", "options": {"lr": 0.2, "momentum": 0.9}},
        {"name": "rmsprop", "parameters": "*.weight", "lr_scheduler": HALVING},
        {"name": "adam", "options": {"lr": 0.02}},
    ]
}
OWN_SCHEDULES = [
    {"parameters": "*.bias", "options": {"lr": 0.05}, "lr_scheduler": HALVING},
    {"parameters": "net.0.*", "lr_scheduler": ONE_CYCLE},
    {"parameters": "rare", "options": {"lr": 0.1}},
]

BY_NAME_CASES = [
    case("rmsprop"),
    case("rmsprop", alpha=0.8, eps=1e-3, weight_decay=0.1, momentum=0.5),
    case("rmsprop", NO_DECAY, centered=True, maximize=True, weight_decay=0.1),
    case("rmsprop") | {"lr_scheduler": {"name": "one_cycle", "options": {"max_lr": 0.003}}},
    case("adagrad"),
    case("adagrad", lr=0.1, lr_decay=0.2, initial_accumulator_value=0.3, eps=1e-2),
    case("adagrad", NO_DECAY, weight_decay=0.1, maximize=True),
    case("lion"),
    case("lion", NO_DECAY, lr=0.01, betas=[0.5, 0.8], weight_decay=0.5, maximize=True),
    case("lion") | {"lr_scheduler": ONE_CYCLE},
    muon(),
    muon(lr=0.05, momentum=0.5, nesterov=False, weight_decay=0, adjust_lr_fn="match_rms_adamw"),
    muon(lr=0.05, ns_steps=2, ns_coefficients=[1.5, -0.5, 0], adjust_lr_fn="spectral_unclamped"),
    muon(lr=0.05, eps=0.5) | {"lr_scheduler": ONE_CYCLE},
    lbfgs(lr=0.1, max_iter=3),
    lbfgs(max_iter=4, history_size=2, line_search_fn="strong_wolfe"),
    lbfgs(lr=0.01, max_iter=2, maximize=True),
    SEVERAL,
    SEVERAL | {"lr_scheduler": COSINE},
    SEVERAL | {"trainer": {"gradient_clip_val": 0.4, "accumulate_grad_batches": 2}},
    case("adam", OWN_SCHEDULES, lr=0.02),
    case("lion", OWN_SCHEDULES, lr=0.02) | {"lr_scheduler": COSINE},
]

# L-BFGS on Rosenbrock's function. The rates are chosen to take the line search down all its paths.
VALLEY_CASES = [
    {},
    {"lr": 0.3, "history_size": 1},
    {"max_eval": 7, "tolerance_grad": 3},
    *(
        {"lr": lr, "max_iter": max_iter, "line_search_fn": "strong_wolfe"}
        for lr in (1e-4, 0.05, 1, 7, 300)
        for max_iter in (1, 3, 8)
    ),
    {"max_iter": 100, "line_search_fn": "strong_wolfe", "tolerance_change": 1e-4},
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


def take(parameters: dict, pattern: str) -> dict:
    return {name: parameters.pop(name) for name in list(parameters) if fnmatch(name, pattern)}


def make_optimizers(config: dict, model: Model) -> tuple[list, list]:
    """Each group is an optimizer of its own, since PyTorch has one schedule for all groups."""
    optimizers, schedulers = [], []
    rest = dict(model.named_parameters())
    for spec in config.get("optimizers") or [config["optimizer"]]:
        own = take(rest, spec.get("parameters", "*"))
        for group in [*spec.get("groups", []), {"parameters": "*"}]:
            options = spec.get("options", {}) | group.get("options", {})
            parameters = list(take(own, group["parameters"]).values())
            optimizers.append(CLASSES[spec["name"]](parameters, **options))
            if scheduler := (config | spec | group).get("lr_scheduler"):
                make = SCHEDULERS[scheduler["name"]]
                schedulers.append(make(optimizers[-1], **scheduler["options"]))
    return optimizers, schedulers


def train(config: dict, start: dict, x: torch.Tensor, y: torch.Tensor) -> dict:
    model = Model()
    model.load_state_dict(start)
    optimizers, schedulers = make_optimizers(config, model)

    trainer = config.get("trainer", {})
    window = trainer.get("accumulate_grad_batches", 1)
    by_value = trainer.get("gradient_clip_algorithm") == "value"
    clip = nn.utils.clip_grad_value_ if by_value else nn.utils.clip_grad_norm_
    batches = list(zip(x.split(2), y.split(2), strict=True))
    losses = []

    def evaluate(step: int) -> torch.Tensor:
        model.zero_grad()
        for batch in batches[step * window : (step + 1) * window]:
            losses.append(model.loss(*batch, step))
            (losses[-1] / window).backward()
        if "gradient_clip_val" in trainer:
            clip(model.parameters(), trainer["gradient_clip_val"])
        return losses[-1].detach()

    for step in range(trainer.get("max_steps", len(batches) // window)):
        if isinstance(optimizers[0], torch.optim.LBFGS):
            optimizers[0].step(partial(evaluate, step))
        else:
            evaluate(step)
            for optimizer in optimizers:
                optimizer.step()
        for scheduler in schedulers:
            scheduler.step()
    return {"config": config, "losses": losses, "weights": weights_of(model)}


def descend_valley(options: dict) -> dict:
    point = torch.tensor([-1.2, 1, 0.5], dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([point], **options)
    losses = []

    def evaluate() -> torch.Tensor:
        optimizer.zero_grad()
        losses.append((100 * (point[1:] - point[:-1] ** 2) ** 2 + (1 - point[:-1]) ** 2).sum())
        losses[-1].backward()
        return losses[-1].detach()

    for _ in range(2):
        optimizer.step(evaluate)
    return {"options": options, "evaluations": len(losses), "point": point}


def main() -> None:
    torch.manual_seed(0)
    start = weights_of(Model())
    x, y = torch.randn(40, 3).double(), torch.randn(40, 2).double()
    cases = [train(config, start, x, y) for config in CASES]
    write("optimizers", {"start": start, "x": x, "y": y, "cases": cases})

    by_name = [train(config, start, x, y) for config in BY_NAME_CASES]
    valley = [descend_valley(options) for options in VALLEY_CASES]
    write("optimizers_by_name", {"cases": by_name, "valley": valley})


if __name__ == "__main__":
    main()
