"""Ratios such as (exp(z) - 1) / z whose values and derivatives stay right through z = 0."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxcount.special.elementary import log1p, polynomial, reciprocal

_SERIES_BELOW = 0.25
# Bernoulli numbers B(2k) / (2k)!
_BERNOULLI = (1 / 12, -1 / 720, 1 / 30240, -1 / 1209600, 1 / 47900160, -691 / 1307674368000)


@jax.custom_jvp
def exprel(z: Array) -> Array:
    """(exp(z) - 1) / z."""
    return jnp.where(z == 0, 1.0, jnp.expm1(z) / z)


def _log_exprel_slope(z: Array) -> Array:
    """The derivative of log exprel(z), which rises from 0 through 1/2 to 1."""
    small = jnp.abs(z) < _SERIES_BELOW
    near = jnp.where(small, z, 0.0)
    series = 0.5 + near * polynomial(_BERNOULLI, near * near)
    direct = 1 + (reciprocal(exprel(z)) - 1) * reciprocal(jnp.where(small, 1.0, z))
    return jnp.where(small, series, direct)


exprel.defjvps(lambda dz, value, z: dz * (value * _log_exprel_slope(z)))


def exprel2(z: Array) -> Array:
    """(exp(z) - 1 - z) / z^2."""
    small = jnp.abs(z) < _SERIES_BELOW
    series = polynomial([1 / math.factorial(k) for k in range(2, 15)], jnp.where(small, z, 0.0))
    far = jnp.where(small, 1.0, z)
    return jnp.where(small, series, (exprel(far) - 1) / far)


def log1prel(z: Array) -> Array:
    """log(1 + z) / z."""
    return reciprocal(exprel(log1p(z)))
