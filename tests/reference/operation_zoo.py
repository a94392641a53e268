"""A call of each operation that Levin translates to ONNX, on x of [batch, 4, 6, 6]."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as fn

Cases = dict[str, Callable[[Tensor], Tensor]]


def whole(x: Tensor) -> Tensor:
    return (x * 5).long()


def assigned(x: Tensor) -> Tensor:
    y = torch.zeros_like(x)
    y[:, :2] = x[:, 2:] * 2
    y[:, 1, ::2].add_(1)
    y[..., -1] = 3
    return y


UNARY = ["abs", "neg", "sign", "exp", "erf", "sin", "cos", "atan", "sinh", "cosh", "asinh"]
UNARY += ["floor", "ceil", "round", "trunc", "expm1", "relu", "sigmoid", "tanh"]
ON_FRACTIONS = ["reciprocal", "sqrt", "rsqrt", "log", "log1p", "log2", "log10", "tan", "asin"]
ON_FRACTIONS += ["acos", "atanh"]
ACTIVATIONS = ["mish", "hardswish", "gelu", "elu", "selu", "celu", "softplus", "glu", "relu6"]
ACTIVATIONS += ["hardsigmoid", "leaky_relu", "silu", "logsigmoid", "normalize", "rrelu"]
ACTIVATIONS += ["hardshrink", "softshrink"]
BINARY = ["add", "sub", "mul", "maximum", "minimum", "eq", "ne", "lt", "le", "gt", "ge"]
BINARY += ["logical_and", "logical_or", "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor"]
REDUCTIONS = ["sum", "mean", "prod", "amax", "amin", "logsumexp", "argmax", "argmin", "var", "std"]
REDUCTIONS += ["softmax", "log_softmax", "cumsum"]


def elementwise() -> Cases:
    cases: Cases = {name: getattr(torch, name) for name in UNARY}
    cases |= {name: getattr(fn, name) for name in ACTIVATIONS}
    for name in ON_FRACTIONS:
        cases[name] = lambda x, name=name: getattr(torch, name)(x.sigmoid())
    for name in BINARY:
        cases[name] = lambda x, name=name: getattr(torch, name)(whole(x), whole(x).mT)
    return cases | {
        "acosh": lambda x: torch.acosh(x.abs() + 1.5),
        "gelu_tanh": lambda x: fn.gelu(x, approximate="tanh"),
        "threshold": lambda x: fn.threshold(x, 0.2, -3),
        "alpha": lambda x: torch.add(x, x.mT, alpha=3) - (1 - x),
        "promotion": lambda x: whole(x) / 2 + (x > 0) + (whole(x) < 1.5),
        "floor_divide": lambda x: whole(x) // 3 + whole(x) % -3 + torch.fmod(whole(x), 3),
        "remainder": lambda x: x % 0.7 + torch.div(x, 0.3, rounding_mode="trunc") + x // 0.3,
        "pow": lambda x: x**3 + 2**x + x.abs() ** x.mT.sigmoid(),
        "addc": lambda x: torch.addcmul(x, x, x.mT, value=2) + torch.addcdiv(x, x, x.exp()),
        "lerp": lambda x: torch.lerp(x, x.mT, 0.3),
        "clamp": lambda x: x.clamp(-0.5, 0.2) + x.clamp(min=x.mT) + x.clamp_max(0),
        "whole_relu": lambda x: whole(x).relu().clamp(max=3),
        "nan_to_num": lambda x: torch.nan_to_num(whole(x) / whole(x).mT, 7, 8, 9),
        "not_finite": lambda x: torch.stack([x.log().isnan(), (1 / whole(x)).isinf()]),
        "where": lambda x: torch.where(~(x > 0), x, 0.5).masked_fill((x < -1) | (x > 1), 9),
        "where_bools": lambda x: torch.where(x > 0, x.mT > 0, (x < -1).logical_not()),
        "filled": lambda x: torch.ones_like(x) + x.new_full((6,), 2) + torch.eye(6),
        "batch_size": lambda x: x / x.size(0) + torch.arange(x.size(0)).view(-1, 1, 1, 1),
    }


def reductions() -> Cases:
    cases: Cases = {}
    for name in REDUCTIONS:
        cases[name] = lambda x, name=name: getattr(torch, name)(x, 2)
    return cases | {
        "everything": lambda x: x.mean() + x.max() + x.var() + x.argmax(),
        "over_batch": lambda x: x - x.mean((0, -1), keepdim=True),
        "any": lambda x: (x > 1).any(1) ^ (x > -1).all(1),
        "max": lambda x: x.max(1).values + x.min(1).indices,
        "var_mean": lambda x: torch.stack(torch.var_mean(x, (1, 3), correction=0)),
        "norms": lambda x: x.norm(1, 1) + x.norm(3, 1) + x.norm(float("inf"), 1),
        "topk": lambda x: x.topk(2, 1).values + x.sort(1).indices[:, :2],
    }


def indexing() -> Cases:
    rows, columns = torch.tensor([[0, 3], [-1, 2]]), torch.tensor([5, 1])
    return {
        "views": lambda x: x.permute(2, 0, 3, 1)[1:, :, ::2, 3].unsqueeze(1).expand(-1, 2, -1, -1),
        "uneven_steps": lambda x: (
            x[..., 1::4] + x.unfold(3, 2, 1).sum(3) + x.diagonal(0, 2, 3)[..., None]
        ),
        "last_sample": lambda x: x - x[-1],
        "pairs": lambda x: (x.flatten(1) @ x.flatten(1).T).flatten(),
        "assigned": assigned,
        "cat": lambda x: torch.cat([x, whole(x)[:, :1]], 1).chunk(2, 2)[1],
        "cat_batch": lambda x: torch.cat([x, x * 2]).mT.reshape(-1, 8),
        "repeat": lambda x: x.repeat(2, 1, 1, 1, 2) + x[:1, :1, :1, :1].repeat(x.size(0), 1, 1, 1),
        "flip": lambda x: x.flip(1, -1).roll((1, -2), (2, 3)),
        "triangles": lambda x: x.triu(1) + (x > 0).tril(),
        "index": lambda x: x[:, :, rows],
        "neighbours": lambda x: x[:, :, rows, columns],
        "apart": lambda x: x[:, rows, :, columns],
        "each_sample": lambda x: x[torch.arange(x.size(0)), x[:, :, 0, 0].argmax(1)],
        "gather": lambda x: x.gather(1, x.argsort(1)[:, :2]).index_select(2, columns),
        "scatter": lambda x: x.scatter(1, x.argmax(1, True), 5.0).scatter_add(1, x.argsort(1), x),
        "index_add": lambda x: x.index_add(2, torch.tensor([5, 1, 5]), x[:, :, :3], alpha=2),
        "pads": lambda x: fn.pad(x, (1, 2, 0, 1), value=3) + fn.pad(x, (2, 1, 1, 0), "reflect"),
        "edges": lambda x: (
            fn.pad(x, (1, 2, 1, 0), "replicate") + fn.pad(x, (2, 1, 0, 1), "circular")
        ),
    }


def spatial() -> Cases:
    def resized(**options: object) -> Callable[[Tensor], Tensor]:
        return lambda x: fn.interpolate(x, **options)

    return {
        "max_pool": lambda x: fn.max_pool2d(x, 3, 2, 1, ceil_mode=True),
        "max_pool1d": lambda x: fn.max_pool1d(x.flatten(2), 3, dilation=2),
        "dilated_pool": lambda x: fn.max_pool2d(x, 2, 2, 1, dilation=2, ceil_mode=True),
        "padded_pool": lambda x: fn.max_pool2d(fn.pad(-x.abs(), (1, 1, 1, 1)), 3, 2),
        "avg_pool": lambda x: fn.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
        "avg_pool_inner": lambda x: fn.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
        "pool3d": lambda x: fn.avg_pool3d(x[:, None], 2) + fn.max_pool3d(x[:, None], 2),
        "adaptive": lambda x: fn.adaptive_avg_pool2d(x, (4, 7)),
        "adaptive_even": lambda x: fn.adaptive_avg_pool2d(x, 2) + fn.adaptive_max_pool2d(x, 2),
        "nearest": resized(scale_factor=2),
        "nearest_uneven": resized(size=(7, 4)),
        "nearest_exact": resized(scale_factor=1.4, mode="nearest-exact"),
        "bilinear": resized(scale_factor=1.4, mode="bilinear"),
        "corners": resized(size=(9, 4), mode="bilinear", align_corners=True),
        "bicubic": resized(size=(9, 8), mode="bicubic"),
        "shuffle": lambda x: fn.pixel_unshuffle(fn.pixel_shuffle(x, 2), 3),
        "unfold": lambda x: fn.unfold(x, (3, 2), (1, 2), 1, (2, 1)),
        "affine_grid": lambda x: fn.affine_grid(x[:, 0, :2, :3], (x.size(0), 1, 3, 5), False),
        "grid_sample": lambda x: fn.grid_sample(x, x[..., :2], align_corners=False),
    }


def products() -> Cases:
    attention = fn.scaled_dot_product_attention
    return {
        "einsum": lambda x: torch.einsum("bchw,bdhw->bcd", x, x),
        "baddbmm": lambda x: torch.baddbmm(x[:, 0], x[:, 1], x[:, 2], beta=2, alpha=3),
        "vectors": lambda x: x[0, 0] @ x[0, 1, 0] + x[0, 0, 0] @ x[0, 0, 1],
        "vdot": lambda x: torch.vdot(x[0, 0, 0], x[0, 0, 1]),
        "causal": lambda x: attention(x, x * 2, x + 1, is_causal=True),
        "masked": lambda x: attention(x, x, x, attn_mask=x[:, :1] > 0.8, scale=0.3),
        "grouped": lambda x: attention(x, x[:, :2], x[:, 2:], enable_gqa=True),
        "plain_attention": lambda x: attention(x[:, 0], x[:, 1], x[:, 2], x[:, 3] > 0.8),
    }


class Zoo(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleDict(
            {
                "conv": nn.Conv2d(4, 6, (3, 2), 2, 1, (1, 2), groups=2),
                "same": nn.Conv2d(4, 2, 3, padding="same", padding_mode="reflect"),
                "transposed": nn.ConvTranspose2d(4, 2, 3, 2, 1, output_padding=1),
                "conv1d": nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 2, 3)),
                "weight_norm": nn.utils.parametrizations.weight_norm(nn.Linear(6, 2)),
                "group_norm": nn.GroupNorm(2, 4),
                "instance_norm": nn.InstanceNorm2d(4, affine=True),
                "layer_norm": nn.LayerNorm((6, 6), elementwise_affine=False),
                "rms_norm": nn.RMSNorm(6),
                "prelu": nn.PReLU(4),
            }
        )
        for parameter in self.parameters():
            nn.init.normal_(parameter, std=0.5)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        cases = elementwise() | reductions() | indexing() | spatial() | products()
        return {name: case(x) for name, case in (cases | dict(self.layers)).items()}
