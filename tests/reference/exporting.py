"""Exports a model, and notes what PyTorch computes with it."""

import copy
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

Tensors = dict[str, Tensor]
AUTO = torch.export.Dim.AUTO


def save_program(program: torch.export.ExportedProgram, path: Path) -> None:
    """Without the notes that name this machine's files, and without the example."""
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            for key in ("stack_trace", "source_fn_stack", "torch_fn", "from_node"):
                node.meta.pop(key, None)
    program.example_inputs = None
    torch.export.save(program, path)


def export(model: nn.Module, arguments: tuple, dynamic: int = 1) -> torch.export.ExportedProgram:
    """The first `dynamic` dimensions of each tensor are dynamic."""
    shapes = pytree.tree_map(
        lambda leaf: dict.fromkeys(range(dynamic), AUTO) if torch.is_tensor(leaf) else None,
        arguments,
    )
    return torch.export.export(copy.deepcopy(model), arguments, dynamic_shapes=shapes)


def named_tensors(tree: object) -> Tensors:
    """Under the names that levin::Exported gives to outputs."""
    named = {}
    for path, leaf in pytree.tree_leaves_with_path(tree):
        keys = [str(key).strip("[]'.") for key in path]
        if torch.is_tensor(leaf):
            named[".".join(keys) or "output"] = leaf
    return named


def probe(outputs: Tensors) -> Tensor:
    """A loss to which every element adds in its own way."""
    return sum(
        (value.flatten() * torch.arange(value.numel()).cos()).sum()
        for value in outputs.values()
        if value.requires_grad
    )


def first_rows(arguments: tuple, count: int) -> tuple:
    return pytree.tree_map_only(Tensor, lambda tensor: tensor[:count], arguments)


def behaviour(model: nn.Module, arguments: tuple) -> Tensors:
    """A pass in training mode with its gradients, and then two in eval mode."""
    model = copy.deepcopy(model).train()
    torch.manual_seed(0)
    outputs = named_tensors(model(*arguments))
    probe(outputs).backward()

    gradients = model.named_parameters(remove_duplicate=False)
    parts = {
        "input": dict(enumerate(named_tensors(arguments).values())),
        "train": outputs,
        "gradient": {name: value.grad for name, value in gradients if value.grad is not None},
        "state": copy.deepcopy(model.state_dict()),
        "eval": named_tensors(model.eval()(*arguments)),
        "single": named_tensors(model(*first_rows(arguments, 1))),
    }
    return {
        f"{part}/{name}": value.detach().contiguous().clone()
        for part, tensors in parts.items()
        for name, value in tensors.items()
    }
