"""The ways in which the PyTorch sides train a task."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch_tasks import Batch, Task
from turns import Turns
from workload import Workload

Step = Callable[[Any], Tensor]  # trains on a batch, and returns its loss


def set_up(side: str) -> None:
    # This comes before any worker thread exists, so that all of them inherit it.
    torch.set_flush_denormal(side != "lightning")
    torch.set_num_threads(2)
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False  # products have it off already
    torch.backends.cudnn.benchmark = side != "lightning"


def device_waiter(workload: Workload) -> Callable[[], None]:
    return torch.get_device_module(workload.device).synchronize


def plain_step(task: Task, **optimizer_options: bool) -> Step:
    optimizers = task.make_optimizers(fused=True, **optimizer_options)
    return lambda batch: task.step(batch, optimizers, Tensor.backward).detach()


def compiled_step(task: Task, workload: Workload) -> Step:
    if workload.device == "cpu":
        task.compile_parts(dynamic=False)
        return plain_step(task)

    task.compile_parts(dynamic=False, mode="reduce-overhead")
    step = plain_step(task)

    def marked_step(batch: Batch) -> Tensor:
        torch.compiler.cudagraph_mark_step_begin()
        return step(batch)

    return marked_step


class CapturedStep:
    """One CUDA graph for all from the gather to the optimizer. It takes a batch's row numbers."""

    def __init__(self, task: Task, gather: Callable[[Tensor], Batch], workload: Workload) -> None:
        self.step = plain_step(task, capturable=True)  # owns state that the graph writes to
        self.rows = torch.arange(workload.batch_size, device=workload.device)

        # The optimizer's state and the libraries' workspaces must exist before the capture.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                self.step(gather(self.rows))
        torch.cuda.current_stream().wait_stream(stream)

        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=stream):
            self.loss = self.step(gather(self.rows))

    def __call__(self, rows: Tensor) -> Tensor:
        self.rows.copy_(rows)
        self.graph.replay()
        return self.loss


def run_loop(step: Step, batches: Iterable, workload: Workload, turns: Turns) -> None:
    while True:
        # The sum stays on the device, so that no step waits for it.
        total = torch.zeros((), device=workload.device)
        steps = 0
        for batch in batches:
            total += step(batch)
            steps += 1
            turns.step_done()
        if not turns.epoch_done(total.item() / steps):
            return


def run_lightning(
    task: Task, batches: Iterable, workload: Workload, turns: Turns, tuned: bool = False
) -> None:
    # Imported here, so that the bare loops pay for it neither in time nor in memory.
    import lightning
    from lightning.pytorch.loggers import CSVLogger
    from lightning.pytorch.plugins.environments import LightningEnvironment

    class Module(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.task = task
            self.automatic_optimization = task.automatic_optimization

        def configure_optimizers(self) -> list[torch.optim.Optimizer]:
            return task.make_optimizers(fused=True) if tuned else task.make_optimizers()

        def training_step(self, batch: Batch) -> Tensor:
            if self.automatic_optimization:
                loss = task(*batch)
            else:
                loss = task.step(batch, self.optimizers(), self.manual_backward)
            self.log("loss", loss, on_step=False, on_epoch=True, batch_size=workload.batch_size)
            turns.step_done()
            return loss

        def on_train_epoch_end(self) -> None:
            loss = self.trainer.callback_metrics["loss"].item()
            self.trainer.should_stop = not turns.epoch_done(loss)

    lightning.Trainer(
        accelerator=workload.device,
        devices=1,
        plugins=[LightningEnvironment()],  # or it would look for a cluster, and start MPI
        max_epochs=-1,
        limit_train_batches=workload.steps or None,
        precision="bf16-mixed" if workload.bf16 else "32-true",
        logger=False if tuned else CSVLogger("."),
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(Module(), batches)
