"""Files as PyTorch and NumPy save them, for Levin to read."""

import argparse
import json
import sys
import zipfile
from pathlib import Path
from unittest import mock

import numpy
import torch
from common import EXPECTED, write
from safetensors import safe_open
from safetensors.torch import load_file, save_file, save_model
from torch import nn

FILES = EXPECTED / "files"


class Noted(nn.Linear):
    def get_extra_state(self) -> object:
        return {"note": "hello", "scale": torch.ones(1)}


class Tied(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.wte = nn.Embedding(2, 3)
        self.lm_head = nn.Linear(3, 2, bias=False)
        self.lm_head.weight = self.wte.weight = linear().weight


def linear(factor: float = 1, kind: type[nn.Linear] = nn.Linear) -> nn.Linear:
    """The weight is [[1, 0, 2], [0, -3, 4]] and the bias is [5, 6], times the factor."""
    layer = kind(3, 2)
    layer.weight.data = factor * torch.tensor([[1.0, 0, 2], [0, -3, 4]])
    layer.bias.data = factor * torch.tensor([5.0, 6])
    return layer


def save_checkpoints() -> None:
    """The weights of linear(), among the other things that training scripts save."""
    state, other = linear().state_dict(), linear(2).state_dict()
    trained = linear()
    optimizer = torch.optim.SGD(trained.parameters(), momentum=0.9)
    trained(torch.ones(3)).sum().backward()
    optimizer.step()

    def prefixed(prefix: str) -> dict[str, torch.Tensor]:
        return {prefix + name: value for name, value in state.items()}

    for name, value in {
        "model": {"model": state, "epoch": 3},
        "model_state_dict": {
            "optimizer_state_dict": optimizer.state_dict(),
            "model_state_dict": state,
            "loss": torch.tensor(0.5),
            "best": {"accuracy": torch.tensor(0.9)},
        },
        "lightning": {"ema": other, "state_dict": state},
        "tuple": (state, 3),
        "several": {"model": prefixed("module."), "nets": {"ema.0.9": other}},
        "compiled": prefixed("_orig_mod."),
        "extra_state": linear(kind=Noted).state_dict(),
        "whole_module": linear(),
    }.items():
        torch.save(value, FILES / f"{name}.pt")

    clutter = [argparse.Namespace(lr=0.1), {1}, frozenset({2}), b"a", bytearray(b"b"), -(2**70)]
    clutter += [numpy.arange(2), Path("a"), None, clutter]
    for protocol in range(2, 6):
        checkpoint = {"clutter": clutter, "net": state}
        torch.save(checkpoint, FILES / f"protocol_{protocol}.pt", pickle_protocol=protocol)

    swapped = {name: torch.from_numpy(value.numpy().byteswap()) for name, value in state.items()}
    with mock.patch.object(sys, "byteorder", "big"):
        torch.save(swapped, FILES / "big_endian.pt")


def save_tensor_kinds() -> None:
    """Each entry but the last four stands for the weight of linear()."""
    weight = linear().weight.detach()
    parameter = nn.Parameter(weight)
    parameter.note = "hello"
    kinds = {
        "negative": torch.complex(weight, -weight).conj().imag,
        "parameter": parameter,
        "buffer": nn.Buffer(weight),
        "e4m3": weight.to(torch.float8_e4m3fn),
        "e5m2": weight.to(torch.float8_e5m2),
        "coo": weight.to_sparse(),
        "csr": weight.to_sparse_csr(),
        "bsc": weight.to_sparse_bsc((1, 1)),
        "conjugate": torch.tensor([1 + 2j]).conj(),
        "uint16": torch.tensor([65535], dtype=torch.uint16),
        "meta": weight.to("meta"),
        "epoch": 3,
    }
    assert kinds["negative"].is_neg() and kinds["negative"].equal(weight)
    torch.save(kinds, FILES / "kinds.pt")

    outside = torch.sparse_coo_tensor([[7]], [1.0], (2,), check_invariants=False)
    torch.save({"bias": outside}, FILES / "bad_index.pt")


def save_hub_files() -> None:
    """Tied weights and shards, laid out as Hugging Face's libraries do it."""
    save_model(Tied(), FILES / "tied.safetensors")
    for stem, ending, save in (
        ("model", "safetensors", save_file),
        ("pytorch_model", "bin", torch.save),
    ):
        shards = {}
        for number, (name, value) in enumerate(linear().state_dict().items(), start=1):
            shards[name] = f"{stem}-{number:05}-of-00002.{ending}"
            save({name: value}, FILES / shards[name])
        index = {"metadata": {"total_size": 32}, "weight_map": shards}
        (FILES / f"{stem}.{ending}.index.json").write_text(json.dumps(index) + "\n")


def save_rewritten_checkpoints() -> None:
    source = EXPECTED.parent.parent / "frozen/format_1.ckpt"
    with safe_open(source, "pt") as file:
        metadata = file.metadata()
    tensors = load_file(source)
    save_file(tensors, FILES / "rewritten.ckpt", metadata)
    save_file({"w": linear().weight}, FILES / "edited.ckpt", metadata)


def save_other_formats() -> None:
    # Both formats record where their code came from, so that is kept out of them.
    script = torch.jit.ScriptModule()
    script.define("def forward(self, x):\n    return x\n")
    torch.jit.save(script, FILES / "script.pt")

    torch.save({}, FILES / "legacy.pt", pickle_protocol=4, _use_new_zipfile_serialization=False)


def save_archives() -> None:
    array = numpy.arange(24).reshape(2, 3, 4)
    arrays = {
        "x": array.astype("<f4"),
        "fortran": numpy.asfortranarray(array.astype(">i2")),
        "flag": numpy.array(True),
        "empty": numpy.zeros((0, 2)),
    }
    numpy.savez(FILES / "plain.npz", **arrays)
    numpy.savez_compressed(FILES / "compressed.npz", **arrays)
    numpy.savez_compressed(FILES / "long.npz", numpy.arange(600_000, dtype="u4") % 7)
    numpy.savez(FILES / "objects.npz", names=numpy.array([None]))

    # With a lower limit, a small archive gets the records of one above 4 GB.
    with mock.patch.object(zipfile, "ZIP64_LIMIT", 0):
        numpy.savez_compressed(FILES / "zip64.npz", **arrays)


def make_model() -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(8, 3))


def main() -> None:
    torch.manual_seed(0)
    model, x = make_model(), torch.randn(4, 1, 3, 3)
    model(x)  # moves the batch-norm statistics
    write("weights", {"x": x, "output": model.eval()(x)})
    save_file(model.state_dict(), EXPECTED / "weights.safetensors")
    torch.save(model.state_dict(), EXPECTED / "weights.pt")

    array = numpy.arange(24).reshape(2, 3, 4)
    numpy.save(EXPECTED / "plain.npy", array.astype("<f4"))
    numpy.save(EXPECTED / "fortran_big_endian.npy", numpy.asfortranarray(array.astype(">i4")))

    FILES.mkdir(exist_ok=True)
    save_checkpoints()
    save_tensor_kinds()
    save_hub_files()
    save_rewritten_checkpoints()
    save_other_formats()
    save_archives()


if __name__ == "__main__":
    main()
