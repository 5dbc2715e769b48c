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

from jaxcount.special.elementary import Pair, log, polynomial, reciprocal
from jaxcount.special.partials import computed_once
from jaxcount.special.summation import complete_tails, node_sum, per_node

# Lengths are in units of the saddle's width, which is at most its distance to the nearest pole.
_SHIFT, _SCALE, _ANGLE, _STEP, _NODES = 2.0, 5.0, 0.45, 0.075, 52
_ARGUMENT = _ANGLE - 1j * _STEP * (np.arange(_NODES) + 0.5)
_PATH = _SHIFT + _SCALE * (math.sin(_ANGLE) - np.sin(_ARGUMENT))
_WEIGHTS = _SCALE * np.cos(_ARGUMENT) * _STEP / math.pi  # the upper half, doubled
_CLEARANCE = 5.0  # a saddle this far left of 0 lets the path pass that pole on its left
_MOST_STEPS = 30
_ARCTANGENT = [(-1) ** k / (2 * k + 1) for k in range(20)]  # enough up to tan(pi / 8)

Stage = Callable[[Array, Array, Pair], Array]


class Stages(Protocol):
    """The rates of states 0 to n - 1, for each element of a batch."""

    @property
    def slowest(self) -> Array:
        """The smallest rate; infinite at n = 0."""

    def total(self, function: Callable[[Array], Array]) -> Array:
        """The sum of `function(rate)` over the states. It needs no derivative."""

    def log_transform(self, stage: Stage, pole: Array, s: Pair) -> Array:
        """The sum of `stage(log_rate, pole, s)` over the states."""


# Complex numbers are held as two real arrays. XLA vectorises neither its own, nor arctan2.
@jax.custom_jvp
def _log_modulus(x: Array, y: Array) -> Array:
    scale = jnp.abs(x) + y
    return log(scale * jnp.sqrt((x / scale) ** 2 + (y / scale) ** 2))


@jax.custom_jvp
def _angle(x: Array, y: Array) -> Array:
    """The argument of x + iy, for y > 0."""
    low, high = jnp.minimum(jnp.abs(x), y), jnp.maximum(jnp.abs(x), y)
    turned = low > math.tan(math.pi / 8) * high
    t = jnp.where(turned, low - high, low) / jnp.where(turned, low + high, high)
    octant = t * polynomial(_ARCTANGENT, t * t) + jnp.where(turned, math.pi / 4, 0.0)
    quadrant = jnp.where(y > jnp.abs(x), math.pi / 2 - octant, octant)
    return jnp.where(x < 0, math.pi - quadrant, quadrant)


_log_modulus.defjvps(lambda dx, _, x, y: dx * (x * reciprocal(x * x + y * y)), None)
_angle.defjvps(lambda dx, _, x, y: dx * (-y * reciprocal(x * x + y * y)), None)


@jax.custom_jvp
def _cos_sin(phase: Array) -> Pair:
    return computed_once(jnp.cos(phase)), computed_once(jnp.sin(phase))


@_cos_sin.defjvp
def _cos_sin_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Pair, Pair]:
    cos, sin = _cos_sin(*primals)
    return (cos, sin), (-sin * tangents[0], cos * tangents[0])


def _shifted(rate: Array, pole: Array, s: Pair) -> Pair:
    """s - pole + rate. Measuring s from the nearest pole saves it from large rates."""
    return s[0] + (rate - pole), s[1]


def _stage_size(log_rate: Array, pole: Array, s: Pair) -> Array:
    """The real part of the log-transform of one exponential wait, at s - pole."""
    return log_rate - _log_modulus(*_shifted(jnp.exp(log_rate), pole, s))


def _stage_phase(log_rate: Array, pole: Array, s: Pair) -> Array:
    return -_angle(*_shifted(jnp.exp(log_rate), pole, s))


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
    across, up = (width * per_node(values, pole) for values in (_PATH.real, _PATH.imag))
    s = distance + across, up
    last = _shifted(final, pole, s)
    size = across + stages.log_transform(_stage_size, pole, s) - _log_modulus(*last)
    phase = up + stages.log_transform(_stage_phase, pole, s) - _angle(*last)
    top = lax.stop_gradient(size[0])
    turn = _cos_sin(phase + per_node(np.angle(_WEIGHTS), pole))[0]
    total = node_sum(per_node(np.abs(_WEIGHTS), pole) * jnp.exp(size - top) * turn)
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
