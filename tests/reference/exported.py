"""Small exports, with what PyTorch computes from the same models."""

import copy
import zipfile

import small_models as models
import torch
from common import EXPECTED
from exporting import behaviour, export, save_program
from operation_zoo import Zoo
from safetensors.torch import save_file
from torch import Tensor, nn

FOLDER = EXPECTED / "exported"


def save_case(name: str, model: nn.Module, arguments: tuple, dynamic: int = 1) -> None:
    save_program(export(model, arguments, dynamic), FOLDER / f"{name}.pt2")
    save_file(behaviour(model, arguments), FOLDER / f"{name}.safetensors")


def save_script(script: torch.jit.ScriptModule, name: str) -> None:
    """Without the debugging notes, which name this machine's files."""
    path = FOLDER / name
    torch.jit.save(script, path)
    with zipfile.ZipFile(path) as archive:
        records = {entry: archive.read(entry) for entry in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for entry, contents in records.items():
            if not entry.endswith(".debug_pkl"):
                archive.writestr(entry, contents)


class LowRank(nn.Module):
    """LoRA as its paper has it: W x + alpha / rank * B A x."""

    def __init__(self, layer: nn.Linear, rank: int, alpha: float) -> None:
        super().__init__()
        self.weight, self.bias, self.scale = layer.weight, layer.bias, alpha / rank
        self.lora_A = nn.Linear(layer.in_features, rank, bias=False)
        self.lora_B = nn.Linear(rank, layer.out_features, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight.T + self.bias + self.scale * self.lora_B(self.lora_A(x))


def trained(model: nn.Module, x: Tensor, y: Tensor) -> dict[str, Tensor]:
    """Five steps of SGD with momentum, on batches of 4."""
    model = copy.deepcopy(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for inputs, labels in zip(x.split(4), y.split(4), strict=True):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
    return model.state_dict()


def save_training(perceptron: models.Perceptron) -> None:
    x, y = torch.randn(17, 4), torch.randint(3, (17,))
    save_file({"x": x, "y": y}, FOLDER / "data.safetensors")
    save_file(trained(perceptron, x, y), FOLDER / "trained.safetensors")

    adapted = copy.deepcopy(perceptron).requires_grad_(False)
    for place in (0, 2):
        adapted.body[place] = LowRank(adapted.body[place], rank=2, alpha=6)
    save_file(adapted.state_dict(), FOLDER / "lora_start.safetensors")
    save_file(trained(adapted, x, y), FOLDER / "lora_trained.safetensors")


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    torch.manual_seed(1)
    rows = (torch.randn(4, 4),)

    convnet, images = models.ConvNet(), (torch.randn(4, 3, 6, 6),)
    save_case("convnet", convnet, images)

    lengths = torch.tensor([[5], [3], [4]])
    text = {"tokens": torch.randint(11, (3, 5)), "mask": torch.arange(5) < lengths}
    save_case("language", models.Language(), (text, 0.5), dynamic=2)
    save_case("recurrent", models.Recurrent(), (torch.randn(3, 4, 3),))
    save_case("regions", models.Regions(), rows)

    regularized = models.Regularized()
    save_case("regularized", regularized, rows)
    save_program(export(regularized, rows).run_decompositions({}), FOLDER / "functional.pt2")
    save_script(torch.jit.script(regularized), "script.pt")
    save_script(torch.jit.script(models.Saving()), "saving.pt")
    save_program(export(regularized.eval(), rows), FOLDER / "in_eval_mode.pt2")

    perceptron = models.Perceptron()
    save_case("perceptron", perceptron, rows)
    save_program(export(perceptron, rows, dynamic=0), FOLDER / "static.pt2")
    save_training(perceptron)

    noisy = models.Noisy()
    save_case("noisy", noisy, rows)
    save_program(export(noisy.eval(), rows), FOLDER / "noisy_eval.pt2")
    save_program(export(models.Picky(), (torch.randn(4, 6),), dynamic=2), FOLDER / "picky.pt2")
    save_program(export(Zoo(), (torch.randn(3, 4, 6, 6),)), FOLDER / "zoo.pt2")

    save_case("siamese", models.Siamese(), rows)
    save_program(export(models.Averaging(), rows), FOLDER / "averaging.pt2")
    save_program(export(models.Supervised(), (*rows, torch.arange(4) % 3)), FOLDER / "own_loss.pt2")
    save_script(torch.jit.trace(models.Regularized(), rows, check_trace=False), "trace.pt")


main()
