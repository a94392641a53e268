"""PyTorch's sides: torch_peers.py SIDE WORKLOAD_JSON

The side "lightning" is as its tutorials have it. The others are "tuned_lightning", "loop",
"compiled" and "cuda_graph". They use fused Adam, one gather for each batch and flushed denormals,
and on the CPU the channels-last layout.
"""

import json
import sys
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset
from torch_loops import (
    CapturedStep,
    compiled_step,
    device_waiter,
    plain_step,
    run_lightning,
    run_loop,
    set_up,
)
from torch_tasks import Batch, make_task
from turns import Turns
from workload import SAMPLES, Workload, load_data


class ShuffledRows:
    """The row numbers of each batch of an epoch."""

    def __init__(self, workload: Workload) -> None:
        self.workload = workload

    def __iter__(self) -> Iterator[Tensor]:
        steps, batch_size = self.workload.steps, self.workload.batch_size
        order = torch.randperm(SAMPLES, device=self.workload.device)
        return iter(order[: steps * batch_size].view(steps, batch_size))


class Gathered:
    """Shuffled batches, by one gather for each field."""

    def __init__(self, workload: Workload) -> None:
        self.fields = [torch.from_numpy(field).to(workload.device) for field in load_data(workload)]
        self.rows = ShuffledRows(workload)
        self.steps = workload.steps

    def gather(self, rows: Tensor) -> Batch:
        return tuple(field.index_select(0, rows) for field in self.fields)

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[Batch]:
        for rows in self.rows:
            yield self.gather(rows)


def main(side: str, workload: Workload) -> None:
    set_up(side)
    on_cpu = workload.device == "cpu"
    task = make_task(workload).to(workload.device)
    if on_cpu and side != "lightning":
        task.to(memory_format=torch.channels_last)
    batches = Gathered(workload)
    turns = Turns(device_waiter(workload))

    if side == "lightning":
        # Nobody would take samples one by one from a GPU or a replay buffer.
        if on_cpu and workload.model not in ("pinn", "sac"):
            batches = DataLoader(TensorDataset(*batches.fields), workload.batch_size, shuffle=True)
        run_lightning(task, batches, workload, turns)
    elif side == "tuned_lightning":
        run_lightning(task, batches, workload, turns, tuned=True)
    elif side == "cuda_graph":
        run_loop(CapturedStep(task, batches.gather, workload), batches.rows, workload, turns)
    elif side == "compiled":
        run_loop(compiled_step(task, workload), batches, workload, turns)
    else:
        run_loop(plain_step(task), batches, workload, turns)


if __name__ == "__main__":
    main(sys.argv[1], Workload(**json.loads(sys.argv[2])))
