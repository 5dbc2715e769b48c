"""Ratios such as (exp(z) - 1) / z whose values and derivatives stay right through z = 0."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxcount.special.elementary import log1p, polynomial, reciprocal

_SERIES_BELOW = 0.25
_EXPONENTIAL = [1 / math.factorial(k) for k in range(1, 13)]
# Bernoulli numbers B(2k) / (2k)!
_BERNOULLI = (1 / 12, -1 / 720, 1 / 30240, -1 / 1209600, 1 / 47900160, -691 / 1307674368000)


@jax.custom_jvp
def exprel(z: Array) -> Array:
    """(exp(z) - 1) / z."""
    small = jnp.abs(z) < _SERIES_BELOW
    series = polynomial(_EXPONENTIAL, z)
    return jnp.where(small, series, jnp.exp(z) - 1) / jnp.where(small, 1.0, z)


def _bernoulli_tail(z: Array) -> Array:
    """(1 / exprel(z) - 1 + z / 2) / z^2."""
    small = jnp.abs(z) < _SERIES_BELOW
    square = z * z
    series = polynomial(_BERNOULLI, jnp.where(small, square, 0.0))
    direct = reciprocal(exprel(z)) - 1 + z / 2
    return jnp.where(small, series, direct) / jnp.where(small, 1.0, square)


@jax.custom_jvp
def log_exprel_slope(z: Array) -> Array:
    """The derivative of log exprel(z), which rises from 0 through 1/2 to 1."""
    return 0.5 + z * _bernoulli_tail(z)


def log_exprel_curvature(z: Array) -> Array:
    """The second derivative of log exprel(z)."""
    tail = _bernoulli_tail(z)
    return 0.25 - tail * (2 + z * z * tail)


exprel.defjvps(lambda dz, value, z: dz * (value * log_exprel_slope(z)))
log_exprel_slope.defjvps(lambda dz, _, z: dz * log_exprel_curvature(z))


def log1prel(z: Array) -> Array:
    """log(1 + z) / z."""
    return reciprocal(exprel(log1p(z)))
