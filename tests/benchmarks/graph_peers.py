"""PyTorch Geometric's sides: graph_peers.py SIDE WORKLOAD_JSON EPOCHS_IN_A_TURN

The sides are "lightning", "loop" and "compiled".
"""

import json
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

from torch import Tensor, nn
from torch.utils.data import DataLoader
from torch_geometric.data import Batch as GraphBatch
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.io import read_tu_data
from torch_geometric.nn import GINConv, global_add_pool
from torch_loops import device_waiter, plain_step, run_lightning, run_loop, set_up
from torch_tasks import Batch, Task
from turns import Turns
from workload import Workload

WIDTH = 32


def read_graphs(folder: Path) -> list[Data]:
    """A list, which is faster to batch than the TUDataset that it comes from."""
    (edges,) = folder.glob("*_A.txt")
    dataset = InMemoryDataset()
    dataset.data, dataset.slices, _ = read_tu_data(str(folder), edges.name.removesuffix("_A.txt"))
    return list(dataset)


def collate(graphs: list[Data]) -> Batch:
    batch = GraphBatch.from_data_list(graphs)
    return batch.x, batch.edge_index, batch.batch, batch.y


class Gin(Task):
    """As in examples/graph/gin.h."""

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            GINConv(
                nn.Sequential(
                    nn.Linear(width, WIDTH),
                    nn.BatchNorm1d(WIDTH),
                    nn.ReLU(),
                    nn.Linear(WIDTH, WIDTH),
                )
            )
            for width in (features, WIDTH, WIDTH)
        )
        self.head = nn.Linear(WIDTH, classes)

    def forward(self, x: Tensor, edge_index: Tensor, graph_of_node: Tensor, y: Tensor) -> Tensor:
        for conv in self.convs:
            x = conv(x, edge_index).relu()
        logits = self.head(global_add_pool(x, graph_of_node, y.size(0)))
        return nn.functional.cross_entropy(logits, y)


class LongTurns(Turns):
    """A turn lasts several epochs, and reports their mean loss."""

    def __init__(self, epochs: int, wait_for_device: Callable[[], None]) -> None:
        super().__init__(wait_for_device)
        self.epochs = epochs
        self.losses: list[float] = []

    def epoch_done(self, loss: float) -> bool:
        self.losses.append(loss)
        if len(self.losses) % self.epochs != 0:
            return True
        return super().epoch_done(statistics.mean(self.losses[-self.epochs :]))


def main(side: str, workload: Workload, epochs_in_turn: int) -> None:
    set_up(side)
    graphs = read_graphs(Path(workload.data))
    classes = 1 + max(int(graph.y) for graph in graphs)
    task = Gin(graphs[0].num_features, classes).to(workload.device)
    batches = DataLoader(
        graphs,
        workload.batch_size,
        shuffle=True,
        collate_fn=collate,
        pin_memory=workload.device != "cpu",
    )
    turns = LongTurns(epochs_in_turn, device_waiter(workload))

    if side == "lightning":
        run_lightning(task, batches, workload, turns)
        return
    if side == "compiled":
        # Every batch has another shape, which rules out CUDA graphs.
        task.compile_parts(dynamic=True)
    step = plain_step(task)

    def upload_and_step(batch: Batch) -> Tensor:
        return step([field.to(workload.device, non_blocking=True) for field in batch])

    run_loop(upload_and_step, batches, workload, turns)


if __name__ == "__main__":
    main(sys.argv[1], Workload(**json.loads(sys.argv[2])), int(sys.argv[3]))
