"""The networks of torch_models.py in JAX, with PyTorch's distributions of initial weights."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Tree = Any  # arrays, nested in lists, tuples and dictionaries

HEADS = 4
DROPOUT = 0.1

# Drawing the initial weights on the host saves compiling a program for each shape.
generator = np.random.default_rng(0)


def uniform(bound: float, *shape: int) -> np.ndarray:
    return generator.uniform(-bound, bound, shape).astype(np.float32)


def make_layer(*shape: int) -> Tree:
    """A weight whose last dimension counts the outputs, and its bias."""
    bound = 1 / math.sqrt(math.prod(shape[:-1]))
    return uniform(bound, *shape), uniform(bound, shape[-1])


def linear(layer: Tree, x: Array) -> Array:
    weight, bias = layer
    return x @ weight + bias


def leaky_relu(x: Array) -> Array:
    return jax.nn.leaky_relu(x, 0.2)


def make_perceptron(*widths: int) -> Tree:
    return [make_layer(inputs, outputs) for inputs, outputs in pairwise(widths)]


def perceptron(layers: Tree, x: Array, activation: Callable[[Array], Array] = jax.nn.relu) -> Array:
    for layer in layers[:-1]:
        x = activation(linear(layer, x))
    return linear(layers[-1], x)


def make_convolutional() -> Tree:
    return [make_layer(3, 3, 1, 16), make_layer(3, 3, 16, 32), make_layer(32 * 7 * 7, 10)]


def convolutional(layers: Tree, images: Array) -> Array:
    x = images.reshape(-1, 28, 28, 1)
    for weight, bias in layers[:-1]:
        x = jax.lax.conv_general_dilated(
            x, weight, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        samples, side, _, channels = x.shape
        windows = jax.nn.relu(x + bias).reshape(samples, side // 2, 2, side // 2, 2, channels)
        x = windows.max((2, 4))
    return linear(layers[-1], x.reshape(len(x), -1))


def make_encoder_layer(width: int, hidden: int) -> Tree:
    zeros, ones = np.zeros(width, np.float32), np.ones(width, np.float32)
    return {
        "attention_in": (uniform(math.sqrt(6 / (4 * width)), width, 3 * width), np.tile(zeros, 3)),
        "attention_out": (make_layer(width, width)[0], zeros),
        "attention_norm": (ones, zeros),
        "expand": make_layer(width, hidden),
        "contract": make_layer(hidden, width),
        "norm": (ones, zeros),
    }


def dropout(x: Array, key: Array) -> Array:
    return jnp.where(jax.random.bernoulli(key, 1 - DROPOUT, x.shape), x / (1 - DROPOUT), 0)


def layer_norm(layer: Tree, x: Array) -> Array:
    scale, shift = layer
    return jax.nn.standardize(x, epsilon=1e-5) * scale + shift


def attention(layer: Tree, x: Array, key: Array) -> Array:
    projected = linear(layer["attention_in"], x).reshape(*x.shape[:2], 3, HEADS, -1)
    queries, keys, values = jnp.unstack(projected, axis=2)
    scores = jnp.einsum("bqhd,bkhd->bhqk", queries, keys) / math.sqrt(keys.shape[-1])
    mixed = jnp.einsum("bhqk,bkhd->bqhd", dropout(jax.nn.softmax(scores), key), values)
    return linear(layer["attention_out"], mixed.reshape(x.shape))


def encoder_layer(layer: Tree, x: Array, key: Array) -> Array:
    keys = jax.random.split(key, 4)
    x = layer_norm(layer["attention_norm"], x + dropout(attention(layer, x, keys[0]), keys[1]))
    hidden = dropout(jax.nn.relu(linear(layer["expand"], x)), keys[2])
    return layer_norm(layer["norm"], x + dropout(linear(layer["contract"], hidden), keys[3]))


def make_transformer() -> Tree:
    return {
        "embed": make_layer(28, 128),
        "position": np.zeros((28, 128), np.float32),
        "layers": [make_encoder_layer(128, 512) for _ in range(2)],
        "head": make_layer(128, 10),
    }


def transformer(weights: Tree, images: Array, key: Array) -> Array:
    tokens = linear(weights["embed"], images) + weights["position"]
    for number, layer in enumerate(weights["layers"]):
        tokens = encoder_layer(layer, tokens, jax.random.fold_in(key, number))
    return linear(weights["head"], tokens.mean(1))
