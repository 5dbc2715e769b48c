"""A small neural network whose three outputs drive a GNB, trained by optax."""

import itertools

import jax
import jax.numpy as jnp
import optax

from jaxcount.distributions import GNB


def initial_layers(key, widths):
    shapes = list(itertools.pairwise(widths))
    return [
        (jax.random.normal(layer_key, shape) / (2 * shape[0] ** 0.5), jnp.zeros(shape[1]))
        for layer_key, shape in zip(jax.random.split(key, len(shapes)), shapes, strict=True)
    ]


def network(layers, x):
    for weights, bias in layers[:-1]:
        x = jnp.tanh(x @ weights + bias)
    weights, bias = layers[-1]
    log_lambda0, log_lambda1, log_a = (x @ weights + bias).T
    return GNB(log_lambda0=log_lambda0, log_lambda1=log_lambda1, log_a=log_a)


def main(rows=4000, steps=1000):
    x_key, y_key, layer_key = jax.random.split(jax.random.key(0), 3)
    x = jax.random.uniform(x_key, (2 * rows, 2), minval=-2, maxval=2)
    truth = GNB(lambda0=jnp.exp(x[:, 0]), lambda1=jnp.exp(1.5 + jnp.sin(2 * x[:, 1])), a=0.5)
    y = truth.sample(y_key, (2 * rows,))
    optimiser = optax.adam(optax.cosine_decay_schedule(0.03, steps))

    @jax.jit
    def step(layers, state, x, y):
        loss, gradient = jax.value_and_grad(lambda at: -network(at, x).log_prob(y).mean())(layers)
        updates, state = optimiser.update(gradient, state)
        return optax.apply_updates(layers, updates), state, loss

    layers = initial_layers(layer_key, [2, 16, 3])
    state = optimiser.init(layers)
    for _ in range(steps):
        layers, state, _ = step(layers, state, x[:rows], y[:rows])

    fitted, best = (-each.log_prob(y)[rows:].mean() for each in (network(layers, x), truth))
    print(f"held-out loss {fitted:.3f}; the true model's is {best:.3f}")
    return float(fitted), float(best)


if __name__ == "__main__":
    main()
