"""PyTorch Geometric's outputs and gradients, in float64, for the layers in tests/graph/layers.h."""

from collections.abc import Callable

import torch
from common import EXPECTED, write
from safetensors.torch import save_file
from torch import Tensor, nn
from torch_geometric import nn as pyg
from torch_geometric.data import Batch, Data

BACKWARDS = "target_to_source"

# Node 4 has no edge, node 3 gets none, node 2 has a loop, and one edge is repeated.
GRAPHS = {
    "plain": torch.tensor([[0, 1, 1, 2, 3, 0, 2], [1, 0, 2, 2, 0, 1, 1]]),
    "no_edges": torch.zeros(2, 0, dtype=torch.long),
    "bipartite": torch.tensor([[0, 1, 4, 2, 3, 0, 2], [1, 0, 2, 2, 0, 1, 1]]),
}


def mlp() -> nn.Sequential:
    return nn.Sequential(nn.Linear(3, 2), nn.ReLU(), nn.Linear(2, 2))


# For each layer: how it is made, what its edges carry, and the graphs that it runs on.
# "pair" is the bipartite graph with narrower targets, and "sources" with no features for them.
LAYERS: dict[str, tuple[Callable[[], nn.Module], str | None, list[str]]] = {
    "gcn": (lambda: pyg.GCNConv(3, 2), None, ["plain", "no_edges"]),
    "gcn_improved": (lambda: pyg.GCNConv(3, 2, improved=True), "edge_weight", ["plain"]),
    "gcn_backwards": (
        lambda: pyg.GCNConv(3, 2, add_self_loops=False, flow=BACKWARDS),
        None,
        ["plain"],
    ),
    "gcn_raw": (lambda: pyg.GCNConv(3, 2, normalize=False, bias=False), "edge_weight", ["plain"]),
    "sage": (lambda: pyg.SAGEConv(3, 2), None, ["plain", "no_edges", "sources"]),
    "sage_all": (
        lambda: pyg.SAGEConv(
            3, 2, ["sum", "mean", "min", "max", "var", "std"], normalize=True, project=True
        ),
        None,
        ["plain"],
    ),
    "sage_rootless": (lambda: pyg.SAGEConv(3, 2, "max", root_weight=False), None, ["plain"]),
    "sage_pair": (lambda: pyg.SAGEConv((3, 2), 2), None, ["pair"]),
    "graph": (lambda: pyg.GraphConv(3, 2), None, ["plain", "no_edges", "bipartite"]),
    "graph_weighted": (lambda: pyg.GraphConv(3, 2, "mean"), "edge_weight", ["plain"]),
    "gin": (lambda: pyg.GINConv(mlp(), 0.25), None, ["plain", "no_edges", "sources"]),
    "gin_trained": (lambda: pyg.GINConv(mlp(), 0.25, True), None, ["bipartite"]),
    "gine": (lambda: pyg.GINEConv(mlp()), "edge_x", ["plain"]),
    "gine_edges": (
        lambda: pyg.GINEConv(mlp(), train_eps=True, edge_dim=2),
        "edge_attr",
        ["no_edges", "bipartite"],
    ),
    "gat": (lambda: pyg.GATConv(3, 2, 2), None, ["plain", "no_edges", "sources"]),
    "gat_edges": (
        lambda: pyg.GATConv(3, 2, 2, concat=False, edge_dim=2, residual=True),
        "edge_attr",
        ["plain"],
    ),
    "gat_backwards": (lambda: pyg.GATConv(3, 2, flow=BACKWARDS), None, ["plain"]),
    "gat_pair": (lambda: pyg.GATConv((3, 2), 2, add_self_loops=False), None, ["pair"]),
    "gatv2": (lambda: pyg.GATv2Conv(3, 2, 2), None, ["plain", "no_edges"]),
    "gatv2_edges": (
        lambda: pyg.GATv2Conv(
            3, 2, negative_slope=0.1, edge_dim=2, fill_value=0.5, share_weights=True, residual=True
        ),
        "edge_attr",
        ["plain"],
    ),
    "gatv2_backwards": (lambda: pyg.GATv2Conv(3, 2, flow=BACKWARDS), None, ["plain"]),
    "gatv2_pair": (lambda: pyg.GATv2Conv((3, 2), 2), None, ["pair"]),
    "transformer": (lambda: pyg.TransformerConv(3, 2, 2), None, ["plain", "no_edges"]),
    "transformer_edges": (
        lambda: pyg.TransformerConv(3, 2, 2, concat=False, beta=True, edge_dim=2),
        "edge_attr",
        ["plain"],
    ),
    "transformer_pair": (
        lambda: pyg.TransformerConv((3, 2), 2, bias=False, root_weight=False),
        None,
        ["pair"],
    ),
}


def short(value: object) -> object:
    """Tensors as flat lists with nine decimals, which keeps the file small."""
    if isinstance(value, dict):
        return {key: short(item) for key, item in value.items() if item is not None}
    if isinstance(value, Tensor):
        return [round(number, 9) for number in value.flatten().tolist()]
    return value


def draw(*shape: int) -> Tensor:
    return torch.randn(shape).round(decimals=2)


def with_drawn_weights(module: nn.Module) -> nn.Module:
    """Biases too, since a zero would hide a mistake."""
    for parameter in module.parameters():
        parameter.data = (draw(*parameter.shape) / 2).round(decimals=2)
    return module


def differentiated(module: nn.Module, output: Tensor, inputs: dict[str, Tensor]) -> dict:
    """The gradients are those of sum(output[i] * cos(i)), over the flat output."""
    (output.flatten() * torch.arange(output.numel()).cos()).sum().backward()
    leaves = dict(module.named_parameters()) | inputs
    return {"output": output, "gradients": {name: leaf.grad for name, leaf in leaves.items()}}


def layer_case(name: str, graph: str, data: dict[str, Tensor]) -> dict:
    make, carried, _ = LAYERS[name]
    layer = with_drawn_weights(make())
    edge_index = GRAPHS.get(graph, GRAPHS["bipartite"])

    inputs = {"x": data["x"]}
    if graph in ("bipartite", "pair"):
        inputs["x_target"] = data["x_target"][:, : 2 if graph == "pair" else 3]
    if carried:
        inputs["edge_attr"] = data[carried][: edge_index.size(1)]
    inputs = {key: value.clone().requires_grad_() for key, value in inputs.items()}

    x = inputs["x"] if graph in ("plain", "no_edges") else (inputs["x"], inputs.get("x_target"))
    arguments = [x, edge_index, *([inputs["edge_attr"]] if carried else [])]
    output = layer(*arguments, **({"size": (5, 4)} if graph == "sources" else {}))
    case = {"weights": layer.state_dict()} | differentiated(layer, output, inputs)
    if name in ("gat_edges", "gatv2_backwards", "transformer_edges"):
        _, (case["edge_index"], case["attention"]) = layer(
            *arguments, return_attention_weights=True
        )
    return case


def hetero_cases(data: dict[str, Tensor]) -> dict:
    convs = {
        ("paper", "cites", "paper"): pyg.GCNConv(3, 2),
        ("paper", "is.by", "author"): pyg.GATConv((3, 3), 2, add_self_loops=False, edge_dim=2),
        ("author", "writes", "paper"): pyg.SAGEConv(3, 2),
    }
    cites, is_by, writes = convs
    edges = {cites: GRAPHS["plain"], is_by: GRAPHS["bipartite"]}
    edges[writes] = GRAPHS["bipartite"].flip(0)
    weights = with_drawn_weights(pyg.HeteroConv(convs)).state_dict()
    save_file(weights, EXPECTED / "hetero_conv.safetensors")

    cases = {}
    for aggr in ["sum", "mean", "min", "max", "cat", "none"]:
        layer = pyg.HeteroConv(convs, None if aggr == "none" else aggr)
        layer.load_state_dict(weights)
        layer.zero_grad()
        x = {"paper": data["x"].clone(), "author": data["x_target"].clone()}
        x = {key: value.requires_grad_() for key, value in x.items()}
        out = layer(x, edges, edge_attr_dict={is_by: data["edge_attr"]})
        output = torch.cat([out["author"].flatten(), out["paper"].flatten()])
        case = differentiated(layer if aggr == "max" else nn.Module(), output, x)
        cases[f"hetero/{aggr}"] = short(case) | {"shape": list(out["paper"].shape)}
    return cases


def pool_cases(data: dict[str, Tensor]) -> dict:
    cases = {}
    for name in ["add", "mean", "max"]:
        x = data["x"].clone().requires_grad_()
        output = getattr(pyg, f"global_{name}_pool")(x, torch.tensor([0, 0, 0, 2, 2]), 4)
        cases[f"pool/{name}"] = short(differentiated(nn.Module(), output, {"x": x}))
    return cases


def batch_norm_cases(data: dict[str, Tensor]) -> dict:
    """Two training batches and one in eval mode. The gradients are of the second."""
    cases = {}
    for name, momentum in [("default", 0.1), ("cumulative", None)]:
        norm = with_drawn_weights(pyg.BatchNorm(3, momentum=momentum))
        case = short({"weights": norm.state_dict()})
        norm(data["x_target"])
        x = data["x"].clone().requires_grad_()
        case |= short(differentiated(norm, norm(x), {"x": x}))
        case |= short({"after": norm.state_dict(), "eval": norm.eval()(x)})
        cases[f"batch_norm/{name}"] = case
    return cases


def collated(data: dict[str, Tensor]) -> dict:
    graphs = [Data(data["x"], GRAPHS[name]) for name in ("plain", "no_edges", "bipartite")]
    batch = Batch.from_data_list(graphs)
    return {key: batch[key] for key in ("edge_index", "batch", "ptr")}


def main() -> None:
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    data = {
        "x": draw(5, 3),
        "x_target": draw(4, 3),
        "edge_attr": draw(7, 2),
        "edge_x": draw(7, 3),
        "edge_weight": (draw(7).abs() + 0.5).round(decimals=2),
    }
    values = {"data": data | GRAPHS, "collated": collated(data)}
    for name, (_, _, graphs) in LAYERS.items():
        values |= {f"{name}/{graph}": short(layer_case(name, graph, data)) for graph in graphs}
    write("graph_layers", values | hetero_cases(data) | pool_cases(data) | batch_norm_cases(data))


if __name__ == "__main__":
    main()
