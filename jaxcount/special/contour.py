"""Probabilities of any pure birth process at time 1, by inverting their Laplace transforms.

The transform of P(n) is prod_{k<n} rate_k / (s + rate_k), over (s + rate_n). It is integrated
along a hyperbola that crosses the real axis near the saddle point and opens to the left. There
the integrand hardly changes sign, so tiny probabilities keep their digits, and equal rates are
no special case. Dividing by s instead of (s + rate_n) gives P(Y >= n).
"""

import math
from collections.abc import Callable
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcount.special.elementary import Pair, log, reciprocal
from jaxcount.special.summation import complete_tails, node_sum, per_node

# Lengths are in units of the saddle's width, which is at most its distance to the nearest pole.
_SHIFT, _SCALE, _ANGLE, _STEP, _NODES = 2.0, 5.0, 0.45, 0.075, 52
_ARGUMENT = _ANGLE - 1j * _STEP * (np.arange(_NODES) + 0.5)
_PATH = _SHIFT + _SCALE * (math.sin(_ANGLE) - np.sin(_ARGUMENT))
_WEIGHTS = _SCALE * np.cos(_ARGUMENT) * _STEP / math.pi  # the upper half, doubled
_CLEARANCE = 5.0  # a saddle this far left of 0 lets the path pass that pole on its left
_MOST_STEPS = 30


class Stages(Protocol):
    """The rates of states 0 to n - 1, for each element of a batch."""

    @property
    def slowest(self) -> Array:
        """The smallest rate; infinite at n = 0."""

    def total(self, function: Callable[[Array], Array]) -> Array:
        """The sum of `function(rate)` over the states. It needs no derivative."""

    def log_transform(self, pole: Array, s: Array) -> Array:
        """The sum of `log_stage(log_rate, pole, s)` over the states."""


@jax.custom_jvp
def _complex_log(real: Array, imaginary: Array) -> Array:
    scale = jnp.abs(real) + jnp.abs(imaginary)
    modulus = scale * jnp.sqrt((real / scale) ** 2 + (imaginary / scale) ** 2)
    return lax.complex(log(modulus), jnp.arctan2(imaginary, real))


def _complex_reciprocal(real: Array, imaginary: Array) -> Array:
    inverse = reciprocal(real * real + imaginary * imaginary)
    return lax.complex(real * inverse, -imaginary * inverse)


_complex_log.defjvps(lambda change, _, *z: change * _complex_reciprocal(*z), None)


def _log_factor(rate: Array, pole: Array, s: Array) -> Array:
    """log(s - pole + rate). Measuring s from the nearest pole saves it from large rates."""
    return _complex_log(s.real + (rate - pole), s.imag)


def log_stage(log_rate: Array, pole: Array, s: Array) -> Array:
    """The log-transform of one exponential wait, at s - pole."""
    return log_rate - _log_factor(jnp.exp(log_rate), pole, s)


def _saddle(stages: Stages, final: Array) -> tuple[Array, Array, Array]:
    """The nearest pole's rate, and the saddle's distance from that pole and its width."""
    stages, final = lax.stop_gradient((stages, final))
    pole = jnp.minimum(stages.slowest, final)

    def step(state: tuple) -> tuple:
        index, distance, _, _ = state

        def powers(rate: Array) -> Array:
            inverse = 1 / (distance + jnp.maximum(rate - pole, 0.0))
            return jnp.stack([inverse, inverse * inverse])

        first, second = stages.total(powers) + powers(final)
        # Newton's method on 1 / first = 1, which is concave, climbs to the root from the left.
        move, width = first * (first - 1) / second, lax.rsqrt(second)
        return index + 1, distance + move, width, move / width

    def unfinished(state: tuple) -> Array:
        return (state[3] > 0.02).any() & (state[0] < _MOST_STEPS)

    ones = jnp.ones_like(pole)
    _, distance, width, _ = lax.while_loop(unfinished, step, (0, ones, ones, ones))
    return pole, distance, width


def _log_inverse(stages: Stages, final: Array, pole: Array, distance: Array, width: Array) -> Array:
    """log of the size of the inverse, at time 1, of the stages' transform over (s + final)."""
    path, weights = (
        lax.complex(per_node(values.real, pole), per_node(values.imag, pole))
        for values in (_PATH, _WEIGHTS)
    )
    s = distance + width * path
    exponents = width * path + stages.log_transform(pole, s) - _log_factor(final, pole, s)
    top = lax.stop_gradient(exponents[0].real)
    total = node_sum((weights * jnp.exp(exponents - top)).real)
    return (distance - pole + top) + log(jnp.abs(total) * width)


def log_state_prob(stages: Stages, rate: Array) -> Array:
    """log P(Y = n), where `rate` is that of state n."""
    return _log_inverse(stages, rate, *_saddle(stages, rate))


def log_passage_tails(stages: Stages) -> Pair:
    """log P(Y < n) and log P(Y >= n), for n >= 1.

    A path to the left of the pole at 0 misses its residue, 1, and so gives minus the lower tail.
    """
    zero = jnp.zeros_like(stages.slowest)
    pole, distance, width = left = _saddle(stages, zero + jnp.inf)
    lower = distance - pole < -_CLEARANCE * width
    saddle = (jnp.where(lower, *pair) for pair in zip(left, _saddle(stages, zero), strict=True))
    side = _log_inverse(stages, zero, *saddle)
    return complete_tails(jnp.minimum(side, -jnp.finfo(side.dtype).tiny), lower)
