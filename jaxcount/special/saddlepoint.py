"""Poisson and negative binomial log-probabilities in saddle-point form (Loader 2000).

log P(n) = peak(n) - deviance(n, mu), where the peak is log P(n) at mu = n and the deviance is half
the usual one. No large terms cancel, so counts of 1e12 and dispersions of 1e-12 keep their digits,
and the gamma functions all sit in the peak, which does not depend on the mean.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

from jaxcount.special.elementary import log, log1p, log_gap, polynomial, reciprocal

_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_SERIES_FROM = 8  # Stirling's series is good to 1e-15 from here


def stirling_error(x: Array) -> Array:
    """lgamma(x) minus Stirling's (x - 1/2) log x - x + log(2 pi) / 2, for x > 0."""
    small = x < _SERIES_FROM
    low = jnp.where(small, x, 1.0)
    high = low + _SERIES_FROM
    between = math.prod((low + k for k in range(2, _SERIES_FROM)), start=low + 1)
    shift = (high - 0.5) * log(high) - (low + 0.5) * log(low) - log(between) - _SERIES_FROM
    inverse = reciprocal(jnp.where(small, high, x))
    return inverse * polynomial(_STIRLING, inverse * inverse) + jnp.where(small, shift, 0.0)


def poisson_peak(n: Array) -> Array:
    """log P(n) of the Poisson with mean n."""
    positive = jnp.where(n > 0, n, 1.0)
    return jnp.where(n > 0, -0.5 * log(2 * math.pi * positive) - stirling_error(positive), 0.0)


def negative_binomial_peak(n: Array, log_alpha: Array) -> Array:
    """log P(n) of the negative binomial with mean n and variance n + alpha n^2."""
    size = _size(log_alpha)
    widening = stirling_error(n + size) - stirling_error(size) - 0.5 * log1p(n * reciprocal(size))
    return jnp.where(n > 0, poisson_peak(n) + widening, 0.0)


@jax.custom_jvp
def _size(log_alpha: Array) -> Array:
    """1 / alpha, kept finite so that alpha = 0 gives the Poisson."""
    largest = 0.45 * math.log(jnp.finfo(jnp.result_type(log_alpha, float)).max)
    return jnp.exp(jnp.where(log_alpha < -largest, largest, -log_alpha))


_size.defjvps(lambda change, size, _: -change * size)


@jax.custom_jvp
def poisson_deviance(n: Array, log_mu: Array) -> Array:
    """n log(n / mu) - (n - mu). The count carries no derivative."""
    mu, inverse_n = jnp.exp(log_mu), 1 / jnp.where(n > 0, n, 1.0)
    return jnp.where(n > 0, n * log_gap((mu - n) * inverse_n, mu * inverse_n), mu)


poisson_deviance.defjvps(None, lambda change, _, n, log_mu: change * (jnp.exp(log_mu) - n))


def _negative_binomial_pieces(n: Array, log_mu: Array, log_alpha: Array) -> tuple[Array, ...]:
    """(n - mu) / (1 + alpha mu), the deviance of the size and the deviance of the count."""
    mu, size = jnp.exp(log_mu), _size(log_alpha)
    inverse_total, inverse_n = reciprocal(size + mu), 1 / jnp.where(n > 0, n, 1.0)
    excess, ratio = (n - mu) * inverse_total, (size + n) * inverse_total
    residual = size * excess
    of_count = n * log_gap(-residual * inverse_n, ratio * mu * inverse_n)
    return residual, size * log_gap(excess, ratio), jnp.where(n > 0, of_count, -residual)


@jax.custom_jvp
def negative_binomial_deviance(n: Array, log_mu: Array, log_alpha: Array) -> Array:
    """n log(n / mu) - (n + r) log((n + r) / (mu + r)), r = 1 / alpha, as two positive terms."""
    _, of_size, of_count = _negative_binomial_pieces(n, log_mu, log_alpha)
    return of_size + of_count


def _negative_binomial_deviance_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    # The two slopes are pieces of the value. Expanding them instead gives pairs of large terms
    # that cancel, which costs both digits and time.
    residual, of_size, _ = _negative_binomial_pieces(*primals)
    change = jnp.zeros_like(residual)
    for slope, tangent in zip((residual, of_size), tangents[1:], strict=True):
        if not isinstance(tangent, SymbolicZero):
            change -= slope * tangent
    return negative_binomial_deviance(*primals), change


negative_binomial_deviance.defjvp(_negative_binomial_deviance_jvp, symbolic_zeros=True)
