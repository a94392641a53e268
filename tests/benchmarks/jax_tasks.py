"""The training steps of torch_tasks.py in JAX."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax_models as models
import numpy as np
import optax
from jax import Array
from jax_models import Tree, leaky_relu, make_perceptron, perceptron
from workload import AXES, DISCOUNT, FIRST_TEMPERATURE, NOISE, TARGET_RATE, VISCOSITY

Batch = Sequence[Array]

ADAM = optax.adam(1e-3)
GAN_ADAM = optax.adam(1e-4, b1=0.5, b2=0.9)


class Task(NamedTuple):
    state: Tree  # on the host
    step: Callable[[Tree, Batch, Array], tuple[Tree, Array]]  # also takes a key, and gives a loss


class Trained(NamedTuple):
    """Weights, and their optimizer's state."""

    weights: Tree
    moments: Tree

    @staticmethod
    def start(weights: Tree) -> "Trained":
        shapes = jax.eval_shape(ADAM.init, weights)
        return Trained(weights, jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), shapes))

    def updated(self, gradients: Tree, adam: optax.GradientTransformation = ADAM) -> "Trained":
        updates, moments = adam.update(gradients, self.moments)
        return Trained(optax.apply_updates(self.weights, updates), moments)


def single_loss(weights: Tree, loss_of: Callable[[Tree, Batch, Array], Array]) -> Task:
    def step(net: Trained, batch: Batch, key: Array) -> tuple[Trained, Array]:
        loss, gradients = jax.value_and_grad(loss_of)(net.weights, batch, key)
        return net.updated(gradients), loss

    return Task(Trained.start(weights), step)


def classifier(weights: Tree, net: Callable[..., Array], has_dropout: bool = False) -> Task:
    def loss_of(weights: Tree, batch: Batch, key: Array) -> Array:
        x, y = batch
        logits = net(weights, x, key) if has_dropout else net(weights, x)
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()

    return single_loss(weights, loss_of)


def burgers_loss(weights: Tree, batch: Batch, _key: Array) -> Array:
    """Takes the derivatives in forward mode, which suits a function of two inputs."""
    t, x = jnp.unstack(batch[0], axis=1)
    ones = jnp.ones_like(x)

    def solution(t: Array, x: Array) -> Array:
        output = perceptron(weights, jnp.stack((t, x), 1), jnp.tanh)[:, 0]
        return t * (1 - x**2) * output - jnp.sin(math.pi * x)

    def value_and_slope(x: Array) -> tuple[Array, Array]:
        return jax.jvp(lambda x: solution(t, x), (x,), (ones,))

    (u, u_x), (_, u_xx) = jax.jvp(value_and_slope, (x,), (ones,))
    _, u_t = jax.jvp(lambda t: solution(t, x), (t,), (ones,))
    return jnp.mean((u_t + u * u_x - VISCOSITY * u_xx) ** 2)


def gan_step(state: Tree, batch: Batch, key: Array) -> tuple[Tree, Array]:
    generator, critic = state
    (real,) = batch
    noise_key, share_key = jax.random.split(key)
    noise = jax.random.normal(noise_key, (len(real), NOISE))
    fake, generator_backward = jax.vjp(
        lambda weights: jax.nn.sigmoid(perceptron(weights, noise, leaky_relu)), generator.weights
    )
    mixed = fake + jax.random.uniform(share_key, (len(real), 1)) * (real - fake)

    def score(weights: Tree, x: Array) -> Array:
        return perceptron(weights, x, leaky_relu)

    def critic_loss(weights: Tree) -> tuple[Array, Array]:
        slope = jax.grad(lambda x: score(weights, x).sum())(mixed)
        gap = score(weights, fake).mean() - score(weights, real).mean()
        return gap + 10 * jnp.mean((jnp.linalg.norm(slope, axis=1) - 1) ** 2), gap

    gradients, gap = jax.grad(critic_loss, has_aux=True)(critic.weights)
    critic = critic.updated(gradients, GAN_ADAM)

    (gradients,) = generator_backward(jax.grad(lambda x: -score(critic.weights, x).mean())(fake))
    return (generator.updated(gradients, GAN_ADAM), critic), gap


def gan() -> Task:
    nets = make_perceptron(NOISE, 256, 512, 784), make_perceptron(784, 512, 256, 1)
    return Task(tuple(map(Trained.start, nets)), gan_step)


def act(actor: Tree, state: Array, key: Array) -> tuple[Array, Array]:
    mean, log_std = jnp.split(perceptron(actor, state), 2, axis=1)
    log_std = log_std.clip(-5, 2)
    noise = jax.random.normal(key, log_std.shape)
    action = jnp.tanh(mean + jnp.exp(log_std) * noise)

    log_density = -0.5 * noise**2 - log_std - 0.5 * math.log(2 * math.pi)
    log_slope = jnp.log(1 + 1e-6 - action**2)
    return action, (log_density - log_slope).sum(1, keepdims=True)


def values(critics: Tree, state: Array, action: Array) -> list[Array]:
    inputs = jnp.concatenate((state, action), 1)
    return [perceptron(critic, inputs) for critic in critics]


def sac_step(agent: Tree, batch: Batch, key: Array) -> tuple[Tree, Array]:
    critics, actor, log_temperature, targets = agent
    state, action, reward, next_state = batch
    critic_key, actor_key = jax.random.split(key)
    temperature = jnp.exp(log_temperature.weights)

    next_action, next_log_prob = act(actor.weights, next_state, critic_key)
    next_value = jnp.minimum(*values(targets, next_state, next_action))
    target = reward + DISCOUNT * (next_value - temperature * next_log_prob)

    def critic_loss(weights: Tree) -> Array:
        return sum(jnp.mean((value - target) ** 2) for value in values(weights, state, action))

    critics = critics.updated(jax.grad(critic_loss)(critics.weights))

    def actor_loss(weights: Tree) -> tuple[Array, Array]:
        chosen, log_prob = act(weights, state, actor_key)
        value = jnp.minimum(*values(critics.weights, state, chosen))
        return jnp.mean(temperature * log_prob - value), log_prob.mean()

    (loss, log_prob), gradients = jax.value_and_grad(actor_loss, has_aux=True)(actor.weights)
    actor = actor.updated(gradients)

    # The temperature's loss is linear in its logarithm, with this slope.
    log_temperature = log_temperature.updated(AXES - log_prob)
    targets = optax.incremental_update(critics.weights, targets, TARGET_RATE)
    return (critics, actor, log_temperature, targets), loss


def soft_actor_critic() -> Task:
    critics = [make_perceptron(2 * AXES, 64, 64, 1) for _ in range(2)]
    actor = make_perceptron(AXES, 64, 64, 2 * AXES)
    log_temperature = np.array(math.log(FIRST_TEMPERATURE), np.float32)
    return Task((*map(Trained.start, (critics, actor, log_temperature)), critics), sac_step)


def make_task(model: str) -> Task:
    makers = {
        "tiny": lambda: classifier(make_perceptron(64, 64, 64, 10), perceptron),
        "mlp": lambda: classifier(make_perceptron(784, 256, 128, 10), perceptron),
        "wide": lambda: classifier(make_perceptron(784, 1024, 1024, 10), perceptron),
        "cnn": lambda: classifier(models.make_convolutional(), models.convolutional),
        "transformer": lambda: classifier(models.make_transformer(), models.transformer, True),
        "pinn": lambda: single_loss(make_perceptron(2, 32, 32, 32, 1), burgers_loss),
        "gan": gan,
        "sac": soft_actor_critic,
    }
    return makers[model]()
