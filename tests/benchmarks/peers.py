"""The Python sides: peers.py lightning|tuned_lightning|loop|compiled WORKLOAD_JSON

"lightning" is as its tutorials have it. The others are tuned: fused Adam, one gather for each
batch, flushed denormals and channels-last.
"""

import json
import sys
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from turns import Turns
from workloads import NOISE, Workload, load_data, make_classifier, make_critic, make_generator

Backward = Callable[..., None]


class Gathered:
    """Shuffled batches, by one gather for each field."""

    def __init__(self, workload: Workload) -> None:
        self.x, self.y = load_data(workload)
        self.workload = workload

    def __len__(self) -> int:
        return self.workload.steps

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        for rows in torch.randperm(len(self.x)).split(self.workload.batch_size)[: len(self)]:
            yield self.x.index_select(0, rows), self.y.index_select(0, rows)


class Classifier(nn.Module):
    def __init__(self, name: str, tuned: bool) -> None:
        super().__init__()
        self.net = make_classifier(name)
        self.tuned = tuned
        if tuned:
            self.net.to(memory_format=torch.channels_last)

    def make_optimizers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.Adam(self.parameters(), fused=self.tuned or None)]

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self.net(x), y)


class Gan(nn.Module):
    """WGAN-GP, with one step of the critic for each of the generator."""

    def __init__(self, tuned: bool) -> None:
        super().__init__()
        self.generator = make_generator()
        self.critic = make_critic()
        self.tuned = tuned

    def make_optimizers(self) -> list[torch.optim.Optimizer]:
        return [
            torch.optim.Adam(net.parameters(), 1e-4, (0.5, 0.9), fused=self.tuned or None)
            for net in (self.generator, self.critic)
        ]

    def step(self, real: Tensor, optimizers: list, backward: Backward) -> Tensor:
        generator_optimizer, critic_optimizer = optimizers
        fake = self.generator(torch.randn(len(real), NOISE))
        mixed = torch.lerp(fake.detach(), real, torch.rand(len(real), 1)).requires_grad_()
        (slope,) = torch.autograd.grad(self.critic(mixed).sum(), mixed, create_graph=True)
        gap = self.critic(fake.detach()).mean() - self.critic(real).mean()

        critic_optimizer.zero_grad()
        backward(gap + 10 * (slope.norm(2, 1) - 1).square().mean())
        critic_optimizer.step()

        generator_optimizer.zero_grad()
        backward(-self.critic(fake).mean(), inputs=list(self.generator.parameters()))
        generator_optimizer.step()
        return gap


def run_loop(model: Classifier | Gan, workload: Workload) -> None:
    optimizers = model.make_optimizers()

    def classifier_step(x: Tensor, y: Tensor) -> Tensor:
        if workload.bf16:
            with torch.autocast("cpu", torch.bfloat16):
                loss = model(x, y)
        else:
            loss = model(x, y)
        optimizers[0].zero_grad()
        loss.backward()
        optimizers[0].step()
        return loss

    def gan_step(x: Tensor, _: Tensor) -> Tensor:
        return model.step(x, optimizers, Tensor.backward)

    step = gan_step if isinstance(model, Gan) else classifier_step
    batches, turns = Gathered(workload), Turns()
    while True:
        total = 0.0
        for x, y in batches:
            total += step(x, y).item()
            turns.step_done()
        if not turns.epoch_done(total / len(batches)):
            return


def run_lightning(model: Classifier | Gan, workload: Workload) -> None:
    # Imported here, so that the bare loops pay for it neither in time nor in memory.
    import lightning

    turns = Turns()

    class Module(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.model = model
            self.automatic_optimization = not isinstance(model, Gan)

        def configure_optimizers(self) -> list[torch.optim.Optimizer]:
            return model.make_optimizers()

        def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
            if self.automatic_optimization:
                loss = model(*batch)
            else:
                loss = model.step(batch[0], self.optimizers(), self.manual_backward)
            self.log("loss", loss, on_step=False, on_epoch=True, batch_size=len(batch[0]))
            turns.step_done()
            return loss

        def on_train_epoch_end(self) -> None:
            loss = self.trainer.callback_metrics["loss"].item()
            self.trainer.should_stop = not turns.epoch_done(loss)

    if model.tuned:
        batches = Gathered(workload)
    else:
        samples = torch.utils.data.TensorDataset(*load_data(workload))
        batches = torch.utils.data.DataLoader(samples, workload.batch_size, shuffle=True)
    lightning.Trainer(
        accelerator="cpu",
        max_epochs=-1,
        limit_train_batches=workload.steps,
        precision="bf16-mixed" if workload.bf16 else "32-true",
        logger=False if model.tuned else lightning.pytorch.loggers.CSVLogger("."),
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(Module(), batches)


def main(side: str, workload: Workload) -> None:
    tuned = side != "lightning"
    torch.set_flush_denormal(tuned)  # before any worker thread exists, so that all inherit it
    torch.set_num_threads(2)
    torch.manual_seed(0)

    model = Gan(tuned) if workload.model == "gan" else Classifier(workload.model, tuned)
    if side == "compiled":
        # torch.compile has no second derivatives, which the critic needs.
        (model.generator if isinstance(model, Gan) else model).compile(dynamic=False)
    (run_lightning if side.endswith("lightning") else run_loop)(model, workload)


if __name__ == "__main__":
    main(sys.argv[1], Workload(**json.loads(sys.argv[2])))
