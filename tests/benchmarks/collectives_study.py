"""Times Gloo's collectives on one bucket of gradients, beside messages straight to each rank."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable

import torch
from torch import Tensor, distributed

ELEMENTS = 2**20
REPEATS = 100
WAYS = ("All-reduce", "Reduce-scatter", "All-gather", "Straight messages and their sum")


def scatter_directly(rows: Tensor, arrived: Tensor) -> None:
    rank = distributed.get_rank()
    others = [other for other in range(len(rows)) if other != rank]
    works = [distributed.irecv(arrived[i], other) for i, other in enumerate(others)]
    works += [distributed.isend(rows[other], other) for other in others]
    for work in works:
        work.wait()
    for row in arrived:
        rows[rank] += row


def milliseconds_of(call: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def print_row(rank: int, ranks: int, folder: str) -> None:
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=ranks)
    flat, own = torch.zeros(ELEMENTS), torch.zeros(ELEMENTS // ranks)
    arrived = torch.zeros(ranks - 1, len(own))
    times = [
        milliseconds_of(lambda: distributed.all_reduce(flat)),
        milliseconds_of(lambda: distributed.reduce_scatter_single(own, flat)),
        milliseconds_of(lambda: distributed.all_gather_single(flat, own)),
        milliseconds_of(lambda: scatter_directly(flat.view(ranks, -1), arrived)),
    ]
    if rank == 0:
        print(f"| {ranks} |", *(f"{each:.1f} |" for each in times), flush=True)
    distributed.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    print("\n| Ranks |", *(f"{way}, ms |" for way in WAYS), f"\n{'|---' * 5}|", flush=True)
    for count in (2, 4):
        with tempfile.TemporaryDirectory() as scratch:
            torch.multiprocessing.spawn(print_row, (count, scratch), count)
