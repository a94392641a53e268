"""The learning rates that PyTorch's schedulers give over thirty steps."""

import torch
from common import write
from torch.optim import lr_scheduler

CLASSES = {
    "step": lr_scheduler.StepLR,
    "multi_step": lr_scheduler.MultiStepLR,
    "exponential": lr_scheduler.ExponentialLR,
    "linear": lr_scheduler.LinearLR,
    "cosine": lr_scheduler.CosineAnnealingLR,
    "cosine_warm_restarts": lr_scheduler.CosineAnnealingWarmRestarts,
    "one_cycle": lr_scheduler.OneCycleLR,
    "plateau": lr_scheduler.ReduceLROnPlateau,
}
WARMUP = {"steps": 4, "start_factor": 0.1}
RATE_BY_HAND = 0.03
MONITORED = [5, 4, 4, 4.1, 3.9999, 4, 3, 3, 3, 3, 3, 3.5, 2.95, 3, 3] * 2

SPECS = [
    {"name": "step", "options": {"step_size": 7}},
    {"name": "multi_step", "options": {"milestones": [3, 10, 10, 20], "gamma": 0.5}},
    {"name": "exponential", "options": {"gamma": 0.9}},
    {"name": "linear", "options": {}},
    {"name": "linear", "options": {"start_factor": 1, "end_factor": 0.1, "total_iters": 20}},
    {"name": "cosine", "options": {"T_max": 12, "eta_min": 0.01}},
    {"name": "cosine_warm_restarts", "options": {"T_0": 7}},
    {"name": "cosine_warm_restarts", "options": {"T_0": 3, "T_mult": 2, "eta_min": 0.01}},
    {"name": "one_cycle", "options": {"max_lr": 1, "total_steps": 30}},
    {
        "name": "one_cycle",
        "options": {
            "max_lr": 2,
            "epochs": 3,
            "steps_per_epoch": 10,
            "pct_start": 0.25,
            "anneal_strategy": "linear",
            "div_factor": 10,
            "final_div_factor": 100,
            "three_phase": True,
        },
    },
    {"name": "cosine", "options": {"T_max": 26}, "warmup": WARMUP},
    {"name": "step", "options": {"step_size": 5}, "warmup": WARMUP},
    {"name": "exponential", "options": {"gamma": 0.8}, "warmup": WARMUP},
    {"name": "plateau", "monitor": "m", "options": {"patience": 2}},
    {
        "name": "plateau",
        "monitor": "m",
        "options": {
            "patience": 1,
            "factor": 0.5,
            "cooldown": 2,
            "min_lr": 0.02,
            "threshold": 0.1,
            "threshold_mode": "abs",
        },
    },
    {"name": "plateau", "monitor": "m", "options": {"mode": "max", "patience": 3, "eps": 0.01}},
]


def rates(spec: dict, set_by_hand_at: int | None = None) -> list[float]:
    optimizer = torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))], lr=0.5)
    scheduler = CLASSES[spec["name"]](optimizer, **spec["options"])
    if "warmup" in spec:
        warmup = lr_scheduler.LinearLR(
            optimizer, WARMUP["start_factor"], total_iters=WARMUP["steps"]
        )
        scheduler = lr_scheduler.SequentialLR(optimizer, [warmup, scheduler], [WARMUP["steps"]])

    seen = []
    for step, value in enumerate(MONITORED):
        if step == set_by_hand_at:
            optimizer.param_groups[0]["lr"] = RATE_BY_HAND
        seen.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step(*([value] if "monitor" in spec else []))
    return seen


if __name__ == "__main__":
    cases = [{"spec": spec, "rates": rates(spec)} for spec in SPECS]
    by_hand = [
        {"spec": spec, "at": at, "rates": rates(spec, at)} for spec in SPECS for at in (2, 12)
    ]
    write("schedulers", {"monitored": MONITORED, "cases": cases})
    write("rates_by_hand", {"monitored": MONITORED, "rate": RATE_BY_HAND, "cases": by_hand})
