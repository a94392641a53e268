"""Ten steps of a GAN in PyTorch, with binary cross-entropy and as a WGAN-GP."""

import torch
from common import mlp, weights_of, write
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits


def bce(logits: torch.Tensor, target: float) -> torch.Tensor:
    return binary_cross_entropy_with_logits(logits, torch.full_like(logits, target))


def critic_loss(kind: str, critic: nn.Module, fake: torch.Tensor, batch: dict) -> torch.Tensor:
    if kind == "bce":  # a high logit means fake
        return bce(critic(fake), 1) + bce(critic(batch["x"]), 0)

    mix = batch["mix"][:, None]
    point = (mix * fake + (1 - mix) * batch["x"]).requires_grad_()
    (gradient,) = torch.autograd.grad(critic(point).sum(), point, create_graph=True)
    penalty = ((gradient.norm(dim=1) - 1) ** 2).mean()
    return critic(fake).mean() - critic(batch["x"]).mean() + 10 * penalty


def train(kind: str, data: dict) -> dict:
    torch.manual_seed(1)
    model = nn.ModuleDict({"generator": mlp(2, 4, 3), "critic": mlp(3, 4, 1)})
    start = weights_of(model)
    generator_optimizer = torch.optim.Adam(model.generator.parameters(), lr=0.01)
    critic_optimizer = torch.optim.Adam(model.critic.parameters(), lr=0.02, betas=(0.5, 0.9))

    for step in range(10):
        batch = {name: field[4 * step : 4 * step + 4] for name, field in data.items()}
        fake = model.generator(batch["z"])

        critic_optimizer.zero_grad()
        critic_loss(kind, model.critic, fake.detach(), batch).backward()
        critic_optimizer.step()

        generator_optimizer.zero_grad()
        (bce(model.critic(fake), 0) if kind == "bce" else -model.critic(fake).mean()).backward()
        generator_optimizer.step()
    return {"start": start, "end": weights_of(model)}


if __name__ == "__main__":
    torch.manual_seed(0)
    fields = {"x": torch.randn(40, 3), "z": torch.randn(40, 2), "mix": torch.rand(40)}
    fields = {name: field.double() for name, field in fields.items()}
    write(
        "adversarial", {"data": fields} | {kind: train(kind, fields) for kind in ["bce", "wgan_gp"]}
    )
