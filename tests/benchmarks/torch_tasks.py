"""What a training step does on each row, in PyTorch."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer
from torch_models import make_classifier, make_critic, make_generator, perceptron
from workload import AXES, DISCOUNT, FIRST_TEMPERATURE, NOISE, TARGET_RATE, VISCOSITY, Workload

Backward = Callable[..., None]
Batch = Sequence[Tensor]


class Task(nn.Module):
    """By default there is one optimizer, and forward() turns a batch's fields into the loss."""

    automatic_optimization = True
    bf16 = False

    def make_optimizers(self, **options: bool) -> list[Optimizer]:
        return [Adam(self.parameters(), **options)]

    def compile_parts(self, **options: Any) -> None:
        """Applies torch.compile wherever no second derivative is needed."""
        self.compile(**options)

    def step(self, batch: Batch, optimizers: list[Optimizer], backward: Backward) -> Tensor:
        optimizers[0].zero_grad()
        if self.bf16:
            with torch.autocast("cpu", torch.bfloat16):
                loss = self(*batch)
        else:
            loss = self(*batch)
        backward(loss)
        optimizers[0].step()
        return loss


class Classifier(Task):
    def __init__(self, workload: Workload) -> None:
        super().__init__()
        self.net = make_classifier(workload.model)
        self.bf16 = workload.bf16

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self.net(x), y)


class Gan(Task):
    """WGAN-GP, with one step of the critic for each of the generator."""

    automatic_optimization = False

    def __init__(self) -> None:
        super().__init__()
        self.generator = make_generator()
        self.critic = make_critic()

    def make_optimizers(self, **options: bool) -> list[Optimizer]:
        nets = (self.generator, self.critic)
        return [Adam(net.parameters(), 1e-4, (0.5, 0.9), **options) for net in nets]

    def compile_parts(self, **options: Any) -> None:
        self.generator.compile(**options)

    def step(self, batch: Batch, optimizers: list[Optimizer], backward: Backward) -> Tensor:
        (real,) = batch
        generator_optimizer, critic_optimizer = optimizers
        generator_optimizer.zero_grad()
        critic_optimizer.zero_grad()

        fake = self.generator(torch.randn(len(real), NOISE, device=real.device))
        share = torch.rand(len(real), 1, device=real.device)
        mixed = torch.lerp(fake.detach(), real, share).requires_grad_()
        (slope,) = torch.autograd.grad(self.critic(mixed).sum(), mixed, create_graph=True)
        gap = self.critic(fake.detach()).mean() - self.critic(real).mean()
        backward(gap + 10 * (slope.norm(2, 1) - 1).square().mean())
        critic_optimizer.step()

        backward(-self.critic(fake).mean(), inputs=list(self.generator.parameters()))
        generator_optimizer.step()
        return gap


class Pinn(Task):
    """Burgers' equation. The form of u meets the initial and boundary conditions."""

    def __init__(self) -> None:
        super().__init__()
        self.net = perceptron(2, 32, 32, 32, 1, activation=nn.Tanh)

    def forward(self, inputs: Tensor) -> Tensor:
        points = inputs.detach().requires_grad_()
        t, x = points[:, 0], points[:, 1]
        u = t * (1 - x.square()) * self.net(points).squeeze(1) - (math.pi * x).sin()

        (slopes,) = torch.autograd.grad(u.sum(), points, create_graph=True)
        u_t, u_x = slopes[:, 0], slopes[:, 1]
        u_xx = torch.autograd.grad(u_x.sum(), points, create_graph=True)[0][:, 1]
        return (u_t + u * u_x - VISCOSITY * u_xx).square().mean()


class Critics(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = perceptron(2 * AXES, 64, 64, 1)
        self.second = perceptron(2 * AXES, 64, 64, 1)

    def forward(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        inputs = torch.cat((state, action), 1)
        return self.first(inputs), self.second(inputs)


class SoftActorCritic(Task):
    """As in soft_actor_critic.h."""

    automatic_optimization = False

    def __init__(self) -> None:
        super().__init__()
        self.actor = perceptron(AXES, 64, 64, 2 * AXES)
        self.critics = Critics()
        self.targets = Critics().requires_grad_(False)
        self.targets.load_state_dict(self.critics.state_dict())
        self.log_temperature = nn.Parameter(torch.tensor(math.log(FIRST_TEMPERATURE)))

        # Walking the modules on every step would be slow.
        self.critic_weights = list(self.critics.parameters())
        self.target_weights = list(self.targets.parameters())

    def make_optimizers(self, **options: bool) -> list[Optimizer]:
        parts = (self.critic_weights, self.actor.parameters(), [self.log_temperature])
        return [Adam(parameters, **options) for parameters in parts]

    def compile_parts(self, **options: Any) -> None:
        self.critic_loss = torch.compile(self.critic_loss, **options)
        self.actor_loss = torch.compile(self.actor_loss, **options)

    def act(self, state: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = self.actor(state).chunk(2, 1)
        log_std = log_std.clamp(-5, 2)
        noise = torch.randn_like(log_std)
        action = (mean + log_std.exp() * noise).tanh()

        log_density = -0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi)
        log_slope = (1 + 1e-6 - action.square()).log()
        return action, (log_density - log_slope).sum(1, keepdim=True)

    def critic_loss(
        self, state: Tensor, action: Tensor, reward: Tensor, next_state: Tensor
    ) -> Tensor:
        with torch.no_grad():
            next_action, log_prob = self.act(next_state)
            value = torch.minimum(*self.targets(next_state, next_action))
            target = reward + DISCOUNT * (value - self.log_temperature.exp() * log_prob)
        one, other = self.critics(state, action)
        return nn.functional.mse_loss(one, target) + nn.functional.mse_loss(other, target)

    def actor_loss(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """Also returns the mean log-probability of the actions."""
        action, log_prob = self.act(state)
        value = torch.minimum(*self.critics(state, action))
        temperature = self.log_temperature.detach().exp()
        return (temperature * log_prob - value).mean(), log_prob.detach().mean()

    def set_critics_trainable(self, trainable: bool) -> None:
        for weight in self.critic_weights:
            weight.requires_grad_(trainable)

    def step(self, batch: Batch, optimizers: list[Optimizer], backward: Backward) -> Tensor:
        critic_optimizer, actor_optimizer, temperature_optimizer = optimizers
        for optimizer in optimizers:
            optimizer.zero_grad()

        backward(self.critic_loss(*batch))
        critic_optimizer.step()

        self.set_critics_trainable(False)
        actor_loss, log_prob = self.actor_loss(batch[0])
        backward(actor_loss)
        actor_optimizer.step()
        self.set_critics_trainable(True)

        backward(self.log_temperature * (AXES - log_prob))
        temperature_optimizer.step()

        with torch.no_grad():
            torch._foreach_lerp_(self.target_weights, self.critic_weights, TARGET_RATE)
        return actor_loss


def make_task(workload: Workload) -> Task:
    others = {"gan": Gan, "pinn": Pinn, "sac": SoftActorCritic}
    return others[workload.model]() if workload.model in others else Classifier(workload)
