"""Logarithms and their relatives, built from arithmetic that XLA vectorises on a CPU.

XLA's own float64 `log` and `log1p` cost about three times as much. Each function has a derivative
rule that reuses its value, which keeps nested derivatives short and free of cancellation.
"""

import math
from collections.abc import Iterable
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

Pair = tuple[Array, Array]


def as_float(x: ArrayLike) -> Array:
    """`x` in its own floating type, or in the default one."""
    x = jnp.asarray(x)
    return x if jnp.issubdtype(x.dtype, jnp.floating) else x.astype(float)


def polynomial(coefficients: Iterable[float], x: Array) -> Array:
    """c0 + c1 x + c2 x^2 + ..., summed in pairs so that the products do not wait on each other."""
    terms: list = [float(c) for c in coefficients]
    while len(terms) > 1:
        pairs = [low + high * x for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = pairs + terms[2 * len(pairs) :], x * x
    return terms[0]


@cache
def _gap_fraction(order: int) -> tuple[np.ndarray, np.ndarray]:
    """Polynomials whose ratio is (f - log(1 + f)) / f^2, the integral of t / (1 + f t) on [0, 1].

    They are a Gauss-Legendre sum for it, put over one denominator.
    """
    nodes, weights = np.polynomial.legendre.leggauss(order)
    numerator, denominator = np.polynomial.Polynomial([0]), np.polynomial.Polynomial([1])
    for t, weight in zip((1 + nodes) / 2, weights / 2, strict=True):
        numerator, denominator = numerator * [1, t] + weight * t * denominator, denominator * [1, t]
    return numerator.coef, denominator.coef


def _less_log(x: Array | None, u: Array, excess: Array) -> Array:
    """x - log(u), or log(u) without an x. Near u = 1 the digits come from `excess` = u - 1.

    It ends in its only division, which stops XLA from copying it into each of its users.
    """
    info = jnp.finfo(u.dtype)
    integer = np.dtype(f"int{info.bits}")
    bits = lax.bitcast_convert_type(u, integer)
    exponent = (bits - np.array(math.sqrt(0.5), u.dtype).view(integer)) >> info.nmant
    mantissa = lax.bitcast_convert_type(bits - (exponent << info.nmant), u.dtype)
    # AVX2 cannot convert 64-bit integers, so the exponent is read through a float's low bits.
    carrier = np.array(1.5 * 2.0**info.nmant, u.dtype)
    power = lax.bitcast_convert_type(exponent + carrier.view(integer), u.dtype) - carrier
    f = jnp.where(power == 0, excess, mantissa - 1)  # u = 2^power (1 + f)
    whole = jnp.where(u < jnp.inf, power * math.log(2), u)
    whole = jnp.where(u > 0, whole, jnp.where(u == 0, -jnp.inf, jnp.nan))
    above, below = (polynomial(side, f) for side in _gap_fraction(8 if info.bits == 64 else 4))
    if x is None:
        return ((whole + f) * below - f * f * above) / below
    return ((x - f - whole) * below + f * f * above) / below


@jax.custom_jvp
def reciprocal(x: Array) -> Array:
    """1 / x, with derivatives that need no further division."""
    return 1 / x


reciprocal.defjvps(lambda dx, inverse, x: -dx * inverse * inverse)


@jax.custom_jvp
def log(x: Array) -> Array:
    """The natural logarithm."""
    x = as_float(x)
    return _less_log(None, x, x - 1)


log.defjvps(lambda dx, _, x: dx * reciprocal(x))


@jax.custom_jvp
def log1p(x: Array) -> Array:
    """log(1 + x)."""
    x = as_float(x)
    return _less_log(None, 1 + x, x)


log1p.defjvps(lambda dx, _, x: dx * reciprocal(1 + x))


@jax.custom_jvp
def log_gap(x: Array, one_plus_x: Array) -> Array:
    """x - log(1 + x) to full relative accuracy, near 0 and, given `one_plus_x`, near -1."""
    return _less_log(x, one_plus_x, x)


@log_gap.defjvp
def _log_gap_jvp(primals: Pair, tangents: Pair) -> Pair:
    x, one_plus_x = primals
    change = jnp.where(x > -0.5, *tangents)  # from whichever argument holds the digits
    return log_gap(x, one_plus_x), change * (x * reciprocal(one_plus_x))


@jax.custom_jvp
def sigmoids(x: Array) -> Pair:
    """1 / (1 + exp(-x)) and its complement, each to full relative accuracy."""
    odds = jnp.exp(-jnp.abs(x))
    larger = 1 / (1 + odds)
    smaller = odds * larger
    return jnp.where(x > 0, larger, smaller), jnp.where(x > 0, smaller, larger)


@sigmoids.defjvp
def _sigmoids_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Pair, Pair]:
    chance, complement = sigmoids(*primals)
    change = tangents[0] * (chance * complement)
    return (chance, complement), (change, -change)


@jax.custom_jvp
def softplus(x: Array) -> Array:
    """log(1 + exp(x))."""
    return jnp.maximum(x, 0) + log1p(jnp.exp(-jnp.abs(x)))


softplus.defjvps(lambda dx, _, x: dx * sigmoids(x)[0])


@jax.custom_jvp
def _expm1(x: Array) -> Array:
    return jnp.expm1(x)


# JAX's own rule, expm1(x) + 1, rounds to 0 far below x = 0.
_expm1.defjvps(lambda dx, _, x: dx * jnp.exp(x))


@jax.custom_jvp
def log1mexp(x: Array) -> Array:
    """log(1 - exp(x)) for x <= 0."""
    return _less_log(None, -jnp.expm1(x), -jnp.exp(x))


log1mexp.defjvps(lambda dx, _, x: dx * jnp.exp(x) * reciprocal(_expm1(x)))


@jax.custom_jvp
def logaddexp(x: Array, y: Array) -> Array:
    """log(exp(x) + exp(y))."""
    return jnp.maximum(x, y) + log1p(jnp.exp(-jnp.abs(_difference(x, y))))


@logaddexp.defjvp
def _logaddexp_jvp(primals: Pair, tangents: Pair) -> Pair:
    shares = sigmoids(_difference(*primals))
    return logaddexp(*primals), shares[0] * tangents[0] + shares[1] * tangents[1]


def _difference(x: Array, y: Array) -> Array:
    """x - y, and not NaN where both are minus infinity."""
    return x - jnp.where(y == -jnp.inf, jnp.finfo(y.dtype).min, y)
