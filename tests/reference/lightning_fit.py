"""Fits under the real Lightning: hooks, rates, logged rows, stopping epoch and weights."""

import csv
import logging
import tempfile
import warnings
from pathlib import Path

import lightning
import torch
from common import mlp, weights_of, write
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.loggers import CSVLogger
from torch.nn.functional import mse_loss
from torch.optim import lr_scheduler

LOOP_HOOKS = ["start", "epoch_start", "batch_start", "batch_end", "epoch_end", "end"]
HOOKS = [f"on_{loop}_{hook}" for loop in ["train", "validation", "test"] for hook in LOOP_HOOKS] + [
    "setup",
    "teardown",
    "on_fit_start",
    "on_fit_end",
    "on_sanity_check_start",
    "on_sanity_check_end",
    "on_before_zero_grad",
    "on_before_backward",
    "on_after_backward",
    "on_before_optimizer_step",
]
STOPPING = {"monitor": "val_loss", "patience": 2, "min_delta": 0.02}
EXPONENTIAL = {"name": "exponential", "options": {"gamma": 0.8}}
PLATEAU = {
    "name": "plateau",
    "monitor": "val_loss",
    "options": {"patience": 0, "threshold": 0.05, "factor": 0.5},
}

CASES = [
    {
        "trainer": {"max_epochs": 30, "log_every_n_steps": 3},
        "lr_scheduler": EXPONENTIAL,
        "stops": True,
    },
    {"trainer": {"max_epochs": 4, "log_every_n_steps": 2}, "lr_scheduler": PLATEAU},
    {"trainer": {"max_epochs": 30, "min_epochs": 7, "log_every_n_steps": 4}, "stops": True},
    {"trainer": {"max_epochs": 2, "accumulate_grad_batches": 2, "gradient_clip_val": 0.3}},
    {
        "trainer": {"max_steps": 6, "val_check_interval": 2, "log_every_n_steps": 1},
        "lr_scheduler": EXPONENTIAL | {"interval": "step"},
    },
    {
        "trainer": {
            "max_epochs": 3,
            "check_val_every_n_epoch": 2,
            "limit_train_batches": 0.5,
            "limit_val_batches": 1,
        }
    },
]


def record_hooks(target: object, tag: str, calls: list[str]) -> None:
    for hook in HOOKS:
        if hasattr(target, hook):
            setattr(target, hook, lambda *_, name=hook, **__: calls.append(f"{tag} {name}"))


class Model(lightning.LightningModule):
    def __init__(self, schedule: dict | None, calls: list[str]) -> None:
        super().__init__()
        torch.manual_seed(1)
        self.net = mlp(3, 4, 2)
        self.schedule = schedule
        self.calls = calls
        self.rates: list[float] = []

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        self.calls.append("M training_step")
        self.rates.append(self.optimizers().param_groups[0]["lr"])
        output = self.net(batch[0])
        loss = mse_loss(output, batch[1])
        self.log("train_loss", loss, on_step=False, on_epoch=True)
        self.log("size", output.abs().mean(), on_step=True, on_epoch=True)
        self.log("peak", output.max(), on_step=False, on_epoch=True, reduce_fx="max")
        return loss

    def validation_step(self, batch: list[torch.Tensor]) -> None:
        self.calls.append("M validation_step")
        self.log("val_loss", mse_loss(self.net(batch[0]), batch[1]))

    def test_step(self, batch: list[torch.Tensor]) -> None:
        self.calls.append("M test_step")
        self.log("test_loss", mse_loss(self.net(batch[0]), batch[1]))

    def configure_optimizers(self) -> dict:
        optimizer = torch.optim.Adam(self.parameters(), lr=0.05)
        if self.schedule is None:
            return {"optimizer": optimizer}
        kinds = {
            "exponential": lr_scheduler.ExponentialLR,
            "plateau": lr_scheduler.ReduceLROnPlateau,
        }
        scheduler = kinds[self.schedule["name"]](optimizer, **self.schedule["options"])
        extra = {key: self.schedule[key] for key in ["monitor", "interval"] if key in self.schedule}
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, **extra}}


def fit(case: dict, train: list, val: list) -> dict:
    calls: list[str] = []
    model, recorder = Model(case.get("lr_scheduler"), calls), lightning.Callback()
    record_hooks(model, "M", calls)
    record_hooks(recorder, "C", calls)

    config = {key: value for key, value in case.items() if key != "stops"}
    if case.get("stops"):
        config["callbacks"] = [{"name": "early_stopping", "options": STOPPING}]

    with tempfile.TemporaryDirectory() as folder:
        trainer = lightning.Trainer(
            **case["trainer"],
            precision="64-true",
            logger=CSVLogger(folder),
            callbacks=[recorder] + ([EarlyStopping(**STOPPING)] if case.get("stops") else []),
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        loader = torch.utils.data.DataLoader
        trainer.fit(model, loader(train, batch_size=4), loader(val, batch_size=4))
        trainer.test(model, loader(val, batch_size=4), verbose=False)
        with (Path(trainer.logger.log_dir) / "metrics.csv").open() as file:
            rows = [
                {key: float(cell) for key, cell in row.items() if cell}
                for row in csv.DictReader(file)
            ]

    return {
        "config": config,
        "hooks": ",".join(calls),
        "rates": model.rates,
        "rows": rows,
        "epochs": trainer.current_epoch,
        "weights": weights_of(model),
    }


def main() -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    torch.manual_seed(0)
    x = torch.randn(28, 3).double()
    y = (x[:, :2] + torch.randn(28, 2)).float().double()
    samples = list(zip(x, y, strict=True))
    cases = [fit(case, samples[:16], samples[16:]) for case in CASES]
    write("lightning", {"x": x, "y": y, "start": weights_of(Model(None, [])), "cases": cases})


if __name__ == "__main__":
    main()
