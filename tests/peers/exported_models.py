"""For each model: both modes, gradients, five steps, a strict load, and ONNX."""

import copy
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
import transformers as hf
from exporting import AUTO, Tensors, behaviour, named_tensors
from run_onnx import run, under
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torchvision import models

BUILD = Path(sys.argv[1])
CLASSES = 5
BATCH = 8
LEARNING_RATE = 1e-3


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(50, 16)
        self.lstm = nn.LSTM(16, 24, 2, batch_first=True, dropout=0.2, bidirectional=True)
        self.fc = nn.Linear(48, CLASSES)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.fc(self.lstm(self.embedding(tokens))[0][:, -1])


Inputs = Callable[[int], tuple[Tensor, ...]]


def images(count: int) -> tuple[Tensor, ...]:
    return (torch.randn(count, 3, 64, 64),)


def tokens(count: int) -> tuple[Tensor, ...]:
    return (torch.randint(1, 50, (count, 12)),)


def masked_tokens(count: int) -> tuple[Tensor, ...]:
    return *tokens(count), (torch.arange(12) < torch.randint(4, 13, (count, 1))).long()


def vision(name: str) -> tuple[Callable[[], nn.Module], Inputs]:
    return lambda: getattr(models, name)(num_classes=CLASSES), images


def small_vit() -> nn.Module:
    model = models.VisionTransformer(64, 16, 2, 2, 32, 64, 0.1, 0.1, CLASSES)
    nn.init.normal_(model.heads.head.weight, std=0.1)  # it starts at zero
    return model


def language(kind: str, head: str, inputs: Inputs) -> tuple[Callable[[], nn.Module], Inputs]:
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"vocab_size": 50, "intermediate_size": 64, "num_labels": CLASSES}
    sizes |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = hf.AutoConfig.for_model(kind, use_cache=False, **sizes)
    return lambda: getattr(hf, f"AutoModelFor{head}").from_config(config), inputs


MODELS = {
    "resnet18": vision("resnet18"),
    "mobilenet_v3": vision("mobilenet_v3_small"),
    "vit": (small_vit, images),
    "bert": language("bert", "SequenceClassification", masked_tokens),
    "gpt2": language("gpt2", "CausalLM", tokens),
    "lstm": (Lstm, tokens),
    "efficientnet": vision("efficientnet_b0"),
    "convnext": vision("convnext_tiny"),
    "shufflenet": vision("shufflenet_v2_x0_5"),
    "squeezenet": vision("squeezenet1_1"),
    "swin": (
        lambda: models.SwinTransformer([4, 4], 16, [2, 2], [2, 2], [4, 4], num_classes=CLASSES),
        images,
    ),
    "roberta": language("roberta", "MaskedLM", masked_tokens),
    "llama": language("llama", "CausalLM", masked_tokens),
}


def error(found: Tensors, wanted: Tensors) -> float:
    """The norm of the difference over all tensors, as a share of their own."""
    assert found.keys() == wanted.keys(), found.keys() ^ wanted.keys()
    assert all(found[name].shape == wanted[name].shape for name in wanted)
    ours, theirs = (
        torch.cat([one[name].double().flatten() for name in wanted]) for one in (found, wanted)
    )
    return ((ours - theirs).norm() / theirs.norm()).item()


def call(*command: str | Path, folder: Path) -> None:
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert result.returncode == 0 and "warning" not in result.stderr, result.stderr


def compare_passes(model: nn.Module, example: tuple[Tensor, ...], folder: Path) -> dict[str, float]:
    wanted = behaviour(model, example)
    save_file(wanted, folder / "pytorch.safetensors")
    call(BUILD / "tests/exported_side", folder=folder)
    found = load_file(folder / "levin.safetensors")
    parts = ["train", "eval", "single", "gradient"]
    return {part: error(under(found, f"{part}/"), under(wanted, f"{part}/")) for part in parts}


def logits(model: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    return next(iter(named_tensors(model(*inputs)).values()))


def compare_steps(model: nn.Module, inputs: Inputs, folder: Path) -> float:
    """It leaves Levin's weights in the model. The error is that of their change."""
    samples = inputs(5 * BATCH)
    shape = logits(copy.deepcopy(model), samples).shape
    labels = torch.randint(shape[-1], shape[:-1])
    fields = {f"x{place}": tensor for place, tensor in enumerate(samples)}
    save_file(fields | {"y": labels}, folder / "data.safetensors")

    data = {"train": "data.safetensors", "batch_size": BATCH, "shuffle": False}
    config = {
        "seed": 0,
        "model": {"name": "exported", "options": {"path": "model.pt2", "inputs": list(fields)}},
        "data": {"name": "arrays", "options": data},
        "losses": [{"name": "cross_entropy", "options": {"class_dim": -1}}],
        "optimizer": {"name": "sgd", "options": {"lr": LEARNING_RATE, "momentum": 0.9}},
        "trainer": {"max_epochs": 1, "accelerator": "cpu", "precision": "64-true"},
    }
    (folder / "config.json").write_text(json.dumps(config))
    levin = [BUILD / "bin/levin", "fit", "export", "--config", "config.json", "--output"]
    call(*levin, "trained.safetensors", folder=folder)

    # In float32, a ReLU that rounds the other way would drown any small fault.
    peer = copy.deepcopy(model).double()
    optimizer = torch.optim.SGD(peer.parameters(), lr=LEARNING_RATE, momentum=0.9)
    torch.manual_seed(0)
    for *batch, y in zip(*(tensor.split(BATCH) for tensor in (*samples, labels)), strict=True):
        optimizer.zero_grad()
        output = logits(peer, [x.double() if x.is_floating_point() else x for x in batch])
        nn.functional.cross_entropy(output.flatten(0, -2), y.flatten()).backward()
        optimizer.step()

    start = copy.deepcopy(model.state_dict())
    trained = load_file(folder / "trained.safetensors")
    model.load_state_dict(trained, strict=True)

    def change(weights: Tensors) -> Tensors:
        return {name: weights[name] - one for name, one in start.items() if one.is_floating_point()}

    return error(change(trained), change(peer.state_dict()))


def compare_onnx(model: nn.Module, inputs: Inputs, folder: Path) -> float:
    levin = [BUILD / "bin/levin", "fit", "export", "--config", "config.json", "--output"]
    in_float32 = ["--trainer.precision=32-true", "--trainer.compile=strict"]
    call(*levin, "trained.onnx", *in_float32, folder=folder)
    call(levin[0], *levin[2:], "trained.safetensors", *in_float32, folder=folder)
    model.load_state_dict(load_file(folder / "trained.safetensors"))

    errors = []
    for batch in (inputs(1), inputs(11)):
        found = run(folder / "trained.onnx", [tensor.numpy() for tensor in batch])
        wanted = named_tensors(model.eval()(*batch))
        errors.append(error({name: torch.tensor(one) for name, one in found.items()}, wanted))
    return max(errors)


def compare(name: str) -> dict[str, float]:
    torch.manual_seed(1)
    make, inputs = MODELS[name]
    model, example = make().train(), inputs(4)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shapes = tuple({0: AUTO} for _ in example)
        program = torch.export.export(copy.deepcopy(model), example, dynamic_shapes=shapes)
        torch.export.save(program, folder / "model.pt2")

        errors = compare_passes(model, example, folder)
        errors["five steps"] = compare_steps(model, inputs, folder)
        return errors | {"onnx": compare_onnx(model, inputs, folder)}


def main() -> None:
    failed = []
    for name in sys.argv[2:] or MODELS:
        try:
            errors = compare(name)
            print(
                f"{name:14}", *(f"{part} {size:.0e}," for part, size in errors.items()), flush=True
            )
            assert all(size < 1e-4 for size in errors.values()), "an error is above 1e-4"
        except AssertionError as failure:
            print(f"{name}: {failure}", flush=True)
            failed.append(name)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


main()
