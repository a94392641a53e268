"""The rows that train on dense tensors in one process."""

import json
import subprocess
from typing import NamedTuple

from row import COMPILED, EAGER, JAX, LIGHTNING, PYTORCH, Row, Setup, Side, python
from workload import SAMPLES


class Size(NamedTuple):
    batch: int
    cpu_steps: int  # in an epoch
    gpu_steps: int | None  # None if the row is for the CPU alone


SIZES = {
    "tiny": Size(32, 1875, 600),
    "mlp": Size(64, 500, 500),
    "wide": Size(256, 50, 234),
    "cnn": Size(64, 125, 300),
    "gan": Size(64, 80, 150),
    "transformer": Size(64, 20, 100),
    "resnet18": Size(32, 12, 100),
    "pinn": Size(128, 400, 100),
    "sac": Size(128, 200, 100),
    "mlp_bf16": Size(64, 400, None),
    "wide_bf16": Size(256, 50, None),
}

EAGER_CPU_TARGETS = {
    "tiny": {"Lightning": 12, "best PyTorch": 2, "plain LibTorch": 2},
    "mlp": {"Lightning": 6, "best PyTorch": 2, "plain LibTorch": 2},
    "wide": {"Lightning": 2.8, "best PyTorch": 2.2, "plain LibTorch": 2.5},
    "cnn": {"Lightning": 3.5, "best PyTorch": 2.2, "plain LibTorch": 1.7},
    "gan": {"Lightning": 3, "best PyTorch": 1.8, "plain LibTorch": 1.8},
    "transformer": {"Lightning": 2, "best PyTorch": 1.6, "plain LibTorch": 1.6},
    "resnet18": {"best PyTorch": 1.2},
    "wide_bf16": {"Levin in float32": 1.5},
}
COMPILED_CPU_TARGETS = {
    "tiny": {"JAX": 1.3, "the hand-fused limit": 0.67},
    "mlp": {"JAX": 1.2},
    "wide": {"JAX": 1},
    "cnn": {"JAX": 2.5, "Lightning": 3.5},
    "gan": {"JAX": 1, "eager Levin": 1.3},
    "transformer": {"JAX": 1, "eager Levin": 1.3},
    "resnet18": {"best PyTorch": 1.2},
    "pinn": {"JAX": 1.2},
    "sac": {"JAX": 1.2},
}

# These losses depend more on the random numbers than a classifier's does.
LOSS_TOLERANCES = {"gan": 0.3, "resnet18": 0.3, "pinn": 0.5, "sac": 0.3}


def targets(name: str, device: str) -> dict[str, dict[str, float]]:
    if device == "cpu":
        return {
            EAGER: EAGER_CPU_TARGETS.get(name, {}),
            COMPILED: COMPILED_CPU_TARGETS.get(name, {}),
        }
    over_lightning = {"Lightning": 10} if name in ("tiny", "mlp") else {}
    return {COMPILED: {"best Python": 1} | over_lightning}


def left_out(name: str, device: str) -> dict[str, str]:
    """The sides that cannot do a row, and why."""
    if name.endswith("_bf16"):
        return dict.fromkeys(("jax_step", "jax_scan"), "JAX has no autocast")
    if name == "resnet18":
        return dict.fromkeys(
            ("jax_step", "jax_scan"), "the model is PyTorch's, and comes from a .pt2 file"
        )
    if name == "pinn":
        return {"compiled": "torch.compile cannot take a second derivative"}
    if name == "cnn" and device == "cpu":
        return {"jax_scan": "convolutions in a scan take minutes on the CPU"}
    return {}


def make_row(name: str, size: Size, setup: Setup) -> Row:
    on_cpu = setup.device == "cpu"
    steps = setup.steps or (size.cpu_steps if on_cpu else size.gpu_steps)
    workload = {
        "model": name.removesuffix("_bf16"),
        "batch_size": size.batch,
        "steps": min(steps, SAMPLES // size.batch),
        "bf16": name.endswith("_bf16"),
        "device": setup.device,
        "data": str(setup.fashion_mnist),
    }

    if name == "resnet18":
        workload["exported"] = str(setup.scratch / "resnet18.pt2")

    def prepare() -> None:
        if "exported" in workload:
            subprocess.run([*python("export_resnet.py"), workload["exported"]], check=True)

    def cpp(side: str, **changes: bool) -> list[str]:
        return [str(setup.programs / "bench_side"), side, json.dumps(workload | changes)]

    def scripted(script: list[str], side: str, peers: tuple[str, ...]) -> Side:
        return Side(side, peers, [*script, side, json.dumps(workload)])

    pytorch = python("torch_peers.py")
    # Left to itself, JAX would reserve most of the GPU's memory, which all sides share.
    jax = ["env", "XLA_PYTHON_CLIENT_PREALLOCATE=false", f"JAX_PLATFORMS={setup.device}"]
    jax += python("jax_peers.py", setup.jax_python)
    pytorch_sides = ("loop", "compiled", "tuned_lightning" if on_cpu else "cuda_graph")
    sides = [
        Side(EAGER, ("eager Levin",), cpp("levin")),
        Side(COMPILED, (), cpp("levin", compile=True)),
        Side("libtorch", ("plain LibTorch",), cpp("libtorch")),
        scripted(pytorch, "lightning", LIGHTNING),
        *(scripted(pytorch, side, PYTORCH) for side in pytorch_sides),
        *(scripted(jax, side, JAX) for side in ("jax_step", "jax_scan")),
    ]
    if workload["bf16"]:
        sides.append(Side("levin_float32", ("Levin in float32",), cpp("levin", bf16=False)))
    if name == "tiny" and on_cpu:
        command = [str(setup.programs / "bench_fused"), json.dumps(workload)]
        sides.append(Side("hand_fused", ("the hand-fused limit",), command))

    reasons = left_out(name, setup.device)
    return Row(
        name,
        [side for side in sides if side.name not in reasons],
        targets(name, setup.device),
        LOSS_TOLERANCES.get(name, Row.loss_tolerance),
        [f"`{side}` is left out: {reason}." for side, reason in reasons.items()],
        prepare,
    )


def rows(setup: Setup) -> list[Row]:
    return [
        make_row(name, size, setup)
        for name, size in SIZES.items()
        if setup.device == "cpu" or size.gpu_steps
    ]
