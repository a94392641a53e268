"""PyTorch's losses and their gradients, and the rules of the papers for those that it lacks."""

from collections.abc import Callable

import torch
from common import mlp, weights_of, write
from torch import Tensor
from torch.nn import functional

Loss = Callable[[Tensor, Tensor], Tensor]


def binary_focal(logits: Tensor, target: Tensor, alpha: float, gamma: float) -> Tensor:
    """Equation 5 of Lin et al. (2017)."""
    right = torch.where(target == 1, logits.sigmoid(), 1 - logits.sigmoid())
    share = torch.where(target == 1, alpha, 1 - alpha) if alpha >= 0 else 1
    return (-((1 - right) ** gamma) * right.log() * share).mean()


def class_focal(logits: Tensor, labels: Tensor, weight: Tensor) -> Tensor:
    logprobs = logits.log_softmax(1)
    return functional.nll_loss((1 - logprobs.exp()) ** 2 * logprobs, labels, weight)


def dice(probs: Tensor, target: Tensor, counts: Tensor, smooth: float) -> Tensor:
    """All three are [samples, classes, ...]."""
    losses = []
    for sample in zip(probs, target, counts.expand_as(probs), strict=True):
        for own, true, kept in zip(*sample, strict=True):
            if kept.any():
                both, either = (own * true)[kept].sum(), (own + true)[kept].sum()
                losses.append(1 - (2 * both + smooth) / (either + smooth))
    return torch.stack(losses).mean()


def loss_cases() -> dict[str, object]:
    def rounded(*shape: int) -> Tensor:
        return torch.randn(shape, dtype=torch.double).round(decimals=2)

    labels, pixels = torch.randint(3, (8,)), torch.randint(3, (3, 2, 4))
    pixels[0, 0, :2] = pixels[2] = -100
    data = {
        "logits": rounded(8, 3),
        "probs": rounded(8, 3).sigmoid().round(decimals=2),
        "score": rounded(8, 1),
        "image": rounded(3, 3, 2, 4),
        "sequence": rounded(2, 4, 3),
        "labels": labels,
        "padded": labels.masked_fill(torch.arange(8) % 3 == 0, -100),
        "soft": rounded(8, 3).softmax(1),
        "values": rounded(8, 3),
        "bits": torch.randint(2, (8, 3)).double(),
        "flags": torch.randint(2, (8,)),
        "pixels": pixels,
        "regions": torch.randint(2, (3, 3, 2, 4)).double(),
        "tokens": labels.view(2, 4),
    }
    weight = torch.tensor([0.5, 2, 1.25], dtype=torch.double)
    cases = []

    def add(name: str, output: str, target: str, loss: Loss, **options: object) -> None:
        scores = data[output].clone().requires_grad_()
        value = loss(scores, data[target])
        (gradient,) = torch.autograd.grad(value, scores)
        options["teacher_field" if name == "distillation" else "target_field"] = target
        cases.append(
            {
                "name": name,
                "output": output,
                "options": options,
                "value": value,
                "gradient": gradient,
            }
        )

    def add_peer(name: str, peer: str, output: str, target: str, **options: object) -> None:
        function = getattr(functional, peer)
        add(name, output, target, lambda x, y: function(x, y, **options), **options)

    for output, target in [("logits", "padded"), ("logits", "soft"), ("image", "pixels")]:
        for options in [{}, {"weight": weight}, {"weight": weight, "label_smoothing": 0.2}]:
            add_peer("cross_entropy", "cross_entropy", output, target, **options)
    add_peer(
        "cross_entropy", "cross_entropy", "logits", "labels", ignore_index=1, label_smoothing=0.1
    )
    add("cross_entropy", "sequence", "tokens", lambda x, y: functional.cross_entropy(x.mT, y))
    add("cross_entropy", "image", "regions", functional.cross_entropy, class_dim=1)

    with_logits = functional.binary_cross_entropy_with_logits
    for options in [{}, {"weight": weight, "pos_weight": weight.flip(0)}]:
        add_peer("binary_cross_entropy", with_logits.__name__, "logits", "bits", **options)
    add("binary_cross_entropy", "score", "flags", lambda x, y: with_logits(x[:, 0], y.double()))
    add("binary_cross_entropy", "probs", "soft", functional.binary_cross_entropy, input="probs")

    def by_channel(logits: Tensor, target: Tensor) -> Tensor:
        return with_logits(logits, target, pos_weight=weight.view(3, 1, 1))

    def one_channel(logits: Tensor, target: Tensor) -> Tensor:
        return with_logits(logits[:, 0], target.double(), pos_weight=weight[1])

    data |= {"channel": data["image"][:, :1], "region": data["regions"][:, 0].long()}
    add("binary_cross_entropy", "image", "regions", by_channel, pos_weight=weight, class_dim=1)
    add("binary_cross_entropy", "channel", "region", one_channel, pos_weight=[2])

    add_peer("mse", "mse_loss", "logits", "values")
    add("mse", "score", "flags", lambda x, y: functional.mse_loss(x[:, 0], y.double()))
    add_peer("l1_loss", "l1_loss", "logits", "values")
    add_peer("huber", "huber_loss", "logits", "values")
    add_peer("huber", "huber_loss", "logits", "values", delta=0.3)

    add("focal", "logits", "bits", lambda x, y: binary_focal(x, y, 0.25, 2))
    add("focal", "logits", "bits", lambda x, y: binary_focal(x, y, -1, 0.5), alpha=-1, gamma=0.5)
    add("focal", "image", "pixels", lambda x, y: class_focal(x, y, weight), weight=weight)
    add("focal", "logits", "padded", functional.cross_entropy, gamma=0)

    one_hot = functional.one_hot(pixels.clamp(min=0), 3).movedim(-1, 1)
    every = torch.tensor(True)
    add("dice", "image", "pixels", lambda x, y: dice(x.softmax(1), one_hot, y[:, None] >= 0, 1))
    add("dice", "image", "regions", lambda x, y: dice(x.sigmoid()[:, None], y[:, None], every, 1))
    add(
        "dice",
        "image",
        "regions",
        lambda x, y: dice(x.sigmoid(), y, every, 0.1),
        class_dim=1,
        smooth=0.1,
    )

    def distilled(student: Tensor, teacher: Tensor) -> Tensor:
        softened = (student / 3).log_softmax(1), (teacher / 3).softmax(1)
        return 9 * functional.kl_div(*softened, reduction="batchmean")

    add("distillation", "logits", "values", distilled, temperature=3)
    return {"data": data, "cases": cases}


def two_tasks(kind: str) -> dict[str, object]:
    """Two steps of SGD on each of three tasks, with elastic weight consolidation."""
    torch.manual_seed(1)
    net = mlp(2, 3, 3)
    start = weights_of(net)
    x, y = torch.randn(3, 2, 4, 2).double(), torch.randint(3, (3, 2, 4))
    optimizer = torch.optim.SGD(net.parameters(), lr=0.3)
    fisher = {name: torch.zeros_like(value) for name, value in start.items()}
    anchor = start

    def squares(score: Tensor) -> list[Tensor]:
        return [g**2 for g in torch.autograd.grad(score, net.parameters(), retain_graph=True)]

    for task_x, task_y in zip(x, y, strict=True):
        for inputs, labels in zip(task_x, task_y, strict=True):
            optimizer.zero_grad()
            penalty = sum(
                (fisher[n] * (p - anchor[n]) ** 2).sum() for n, p in net.named_parameters()
            )
            (functional.cross_entropy(net(inputs), labels) + 2 * penalty / 2).backward()
            optimizer.step()

        anchor = weights_of(net)
        fisher = {name: 0.5 * value for name, value in fisher.items()}
        for sample, label in zip(task_x.flatten(0, 1), task_y.flatten(), strict=True):
            scores = net(sample) if kind == "gaussian" else net(sample).log_softmax(0)
            shares = {
                "exact": scores.detach().exp(),
                "empirical": torch.eye(3)[label],
                "gaussian": torch.ones(3),
            }
            for score, share in zip(scores, shares[kind], strict=True):
                for name, square in zip(fisher, squares(score), strict=True):
                    fisher[name] += share * square / 8
    return {"start": start, "x": x, "y": y, "end": weights_of(net)}


def main() -> None:
    torch.manual_seed(0)
    ewc = {f"ewc_{kind}": two_tasks(kind) for kind in ["exact", "empirical", "gaussian"]}
    write("losses", loss_cases() | ewc)


if __name__ == "__main__":
    main()
