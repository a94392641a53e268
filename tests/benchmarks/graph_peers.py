"""PyTorch Geometric's sides: graph_peers.py lightning|loop TU_FOLDER EPOCHS_IN_A_TURN"""

import statistics
import sys
from pathlib import Path

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data, InMemoryDataset
from torch_geometric.io import read_tu_data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GINConv, global_add_pool
from turns import Turns

WIDTH = 32


def read_graphs(folder: Path) -> list[Data]:
    """A list, which is faster to batch than the TUDataset that it comes from."""
    (edges,) = folder.glob("*_A.txt")
    dataset = InMemoryDataset()
    dataset.data, dataset.slices, _ = read_tu_data(str(folder), edges.name.removesuffix("_A.txt"))
    return list(dataset)


class Gin(nn.Module):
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

    def forward(self, batch: Batch) -> Tensor:
        x = batch.x
        for conv in self.convs:
            x = conv(x, batch.edge_index).relu()
        logits = self.head(global_add_pool(x, batch.batch, batch.num_graphs))
        return nn.functional.cross_entropy(logits, batch.y)


class LongTurns(Turns):
    """A turn lasts several epochs, and reports their mean loss."""

    def __init__(self, epochs: int) -> None:
        super().__init__()
        self.epochs = epochs
        self.losses: list[float] = []

    def epoch_done(self, loss: float) -> bool:
        self.losses.append(loss)
        if len(self.losses) % self.epochs != 0:
            return True
        return super().epoch_done(statistics.mean(self.losses[-self.epochs :]))


def run_loop(model: Gin, batches: DataLoader, turns: Turns) -> None:
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    while True:
        total = 0.0
        for batch in batches:
            loss = model(batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item() * batch.num_graphs
            turns.step_done()
        if not turns.epoch_done(total / len(batches.dataset)):
            return


def run_lightning(model: Gin, batches: DataLoader, turns: Turns) -> None:
    # Imported here, so that the bare loop pays for it neither in time nor in memory.
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return torch.optim.Adam(model.parameters())

        def training_step(self, batch: Batch) -> Tensor:
            loss = model(batch)
            self.log("loss", loss, on_step=False, on_epoch=True, batch_size=batch.num_graphs)
            turns.step_done()
            return loss

        def on_train_epoch_end(self) -> None:
            loss = self.trainer.callback_metrics["loss"].item()
            self.trainer.should_stop = not turns.epoch_done(loss)

    lightning.Trainer(
        accelerator="cpu",
        max_epochs=-1,
        logger=lightning.pytorch.loggers.CSVLogger("."),
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(Module(), batches)


def main(side: str, folder: Path, epochs_in_turn: int) -> None:
    torch.set_flush_denormal(side == "loop")
    torch.set_num_threads(2)
    torch.manual_seed(0)

    graphs = read_graphs(folder)
    model = Gin(graphs[0].num_features, 1 + max(int(graph.y) for graph in graphs))
    run = run_lightning if side == "lightning" else run_loop
    run(model, DataLoader(graphs, batch_size=32, shuffle=True), LongTurns(epochs_in_turn))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
