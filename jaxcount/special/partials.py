"""Derivatives of elementwise functions, found once and shared by every direction."""

from collections.abc import Callable
from functools import cache, reduce
from itertools import combinations_with_replacement
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

Partials = dict[tuple[int, ...], Array]  # keyed by the sorted positions of the variables
Elementwise = Callable[..., Array]


def partial_derivative(function: Elementwise, position: int) -> Elementwise:
    """The derivative of an elementwise `function` by its argument at `position`."""

    def derivative(*args: Array) -> Array:
        def of_one(x: Array) -> Array:
            return function(*args[:position], x, *args[position + 1 :])

        return jax.jvp(of_one, (args[position],), (jnp.ones_like(args[position]),))[1]

    return derivative


def partials_up_to(order: int, function: Elementwise, variables: tuple[Array, ...]) -> Partials:
    """The value of `function` and each of its distinct partial derivatives up to `order`."""
    derivatives: dict[tuple[int, ...], Elementwise] = {(): function}
    for length in range(1, order + 1):
        for key in combinations_with_replacement(range(len(variables)), length):
            derivatives[key] = partial_derivative(derivatives[key[:-1]], key[-1])
    return {key: derivative(*variables) for key, derivative in derivatives.items()}


def from_partials(partials: Callable[..., Partials]) -> Elementwise:
    """`f(constants, *variables)`, given `partials(order, constants, *variables)`.

    Any nest of forward and reverse derivatives then costs one call of `partials`, traced once,
    and a few products. It may hold loops, which reverse mode could not pass by itself.
    """

    @cache
    def up_to(order: int) -> Callable[..., Partials]:
        evaluate = jax.custom_jvp(jax.jit(lambda *args: partials(order, *args)))

        def chain_rule(primals: tuple, tangents: tuple) -> tuple[Partials, Partials]:
            known = up_to(order + 1)(*primals)
            moving = [(i, t) for i, t in enumerate(tangents[1:]) if type(t) is not SymbolicZero]
            values = {key: value for key, value in known.items() if len(key) <= order}

            def change(key: tuple[int, ...]) -> Array:
                terms = [known[tuple(sorted((*key, i)))] * tangent for i, tangent in moving]
                return reduce(jnp.add, terms or [jnp.zeros_like(known[key])])

            return values, {key: change(key) for key in values}

        evaluate.defjvp(chain_rule, symbolic_zeros=True)
        return evaluate

    return lambda constants, *variables: up_to(0)(constants, *variables)[()]


def shared_derivatives(function: Elementwise) -> Elementwise:
    """`from_partials` for a plain `function(constants, *variables)` of arrays of one shape."""

    def partials(order: int, constants: Any, *variables: Array) -> Partials:
        found = partials_up_to(order, lambda *at: function(constants, *at), variables)
        return {key: computed_once(value) for key, value in found.items()}

    return from_partials(partials)


def computed_once(x: Array) -> Array:
    """`x`, behind a division by 1: XLA copies cheaper arithmetic into each of its users."""
    return x / jnp.where(x == x, 1, x)
