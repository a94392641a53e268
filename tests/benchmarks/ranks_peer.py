"""Lightning's DDP on two ranks: ranks_peer.py WORKLOAD_JSON ACCUMULATE

It is set up as Lightning's tutorials have it, and counts steps as ranks_side.cpp does.
"""

import json
import os
import sys

import lightning
import torch
from torch import Tensor, nn
from torch_models import make_classifier
from turns import Turns
from workload import Workload, load_data

RANKS = 2


class Replica(lightning.LightningModule):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.net = make_classifier(name)
        self.turns = Turns()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters())

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        x, y = batch
        loss = nn.functional.cross_entropy(self.net(x), y)
        self.log("loss", loss, on_step=False, on_epoch=True, sync_dist=True, batch_size=len(x))
        for _ in range(RANKS):
            self.turns.step_done()
        return loss

    def on_train_epoch_end(self) -> None:
        loss = self.trainer.callback_metrics["loss"].item()
        goes_on = self.trainer.is_global_zero and self.turns.epoch_done(loss)
        self.trainer.should_stop = not self.trainer.strategy.broadcast(goes_on)


def main(workload: Workload, accumulate: int) -> None:
    os.environ.update(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
    torch.set_num_threads(1)
    torch.manual_seed(0)

    samples = torch.utils.data.TensorDataset(*map(torch.from_numpy, load_data(workload)))
    lightning.Trainer(
        accelerator="cpu",
        devices=RANKS,
        strategy="ddp",
        max_epochs=-1,
        limit_train_batches=workload.steps,
        accumulate_grad_batches=accumulate,
        logger=lightning.pytorch.loggers.CSVLogger("."),
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(
        Replica(workload.model),
        torch.utils.data.DataLoader(samples, workload.batch_size, shuffle=True),
    )


if __name__ == "__main__":
    main(Workload(**json.loads(sys.argv[1])), int(sys.argv[2]))
