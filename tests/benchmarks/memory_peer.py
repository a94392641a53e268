"""PyTorch's side of memory_study.py: memory_peer.py CASE_JSON"""

import json
import os
import resource
import sys
import time

import torch
from memory_study import Case
from torch import Tensor, distributed, nn
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.utils.checkpoint import checkpoint

WIDTH = 512


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.TransformerEncoderLayer(WIDTH, 8) for _ in range(12))

    def forward(self, x: Tensor, recomputes: bool) -> Tensor:
        hidden = x
        for layer in self.layers:
            hidden = checkpoint(layer, hidden, use_reentrant=False) if recomputes else layer(hidden)
        return (hidden - x).square().mean()


def train(rank: int, case: Case) -> None:
    torch.set_num_threads(max(len(os.sched_getaffinity(0)) // case.ranks, 1))
    distributed.init_process_group(
        "gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=case.ranks
    )
    model: nn.Module = Encoder()
    if case.ranks > 1:
        model = nn.parallel.DistributedDataParallel(model)

    kind = torch.optim.Adam if case.optimizer == "adam" else torch.optim.SGD
    if case.shards:
        optimizer = ZeroRedundancyOptimizer(model.parameters(), kind, lr=1e-3, fused=True)
    else:
        optimizer = kind(model.parameters(), lr=1e-3, fused=True)

    x = torch.randn(case.tokens, case.rows, WIDTH)
    seconds = []
    for step in case.steps:
        start = time.perf_counter()
        optimizer.zero_grad()
        model(x, recomputes=step == "r").backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)

    if case.saves:
        if case.shards:
            optimizer.consolidate_state_dict()
        if rank == 0:
            torch.save([model.state_dict(), optimizer.state_dict()], "memory.ckpt")

    peak = torch.tensor(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    distributed.all_reduce(peak, distributed.ReduceOp.MAX)
    if rank == 0:
        print(peak.item(), *seconds)
    distributed.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    given = Case(**json.loads(sys.argv[1]))
    torch.multiprocessing.spawn(train, (given,), given.ranks)
