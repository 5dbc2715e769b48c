"""The Conway-Maxwell-Poisson distribution, by its mean (Huang 2017).

P(n) is proportional to lambda^n / n!^nu. Round the whole count c nearest the mean, that is
exp(tilt (n - c) + nu shape(n)), where `shape` is a Poisson log-probability that is 0 at c.
No large terms cancel in this form. The tilt stands for lambda, and is solved to match the mean.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxcount.distributions.base import Parametric, log_parameter
from jaxcount.distributions.summed import Summand
from jaxcount.special.elementary import Pair, log, log1p, reciprocal
from jaxcount.special.partials import (
    Partials,
    computed_once,
    from_partials,
    partial_derivative,
    partials_up_to,
)
from jaxcount.special.saddlepoint import poisson_deviance, poisson_peak
from jaxcount.special.summation import Rule, count_nodes, node_sum

_RULE = Rule(end=32, middle=64)
_DROP = 48.0  # deeper than usual, because the derivatives are moments
_MOST_STEPS = 40


class _Nodes(NamedTuple):
    offsets: Array  # from the centre
    shapes: Array
    weights: Array


def _shape(n: Array, centre: Array) -> Array:
    log_rate = log(jnp.maximum(centre, 1.0))

    def log_poisson(n: Array) -> Array:
        return poisson_peak(n) - poisson_deviance(n, log_rate)

    return jnp.where(n == centre, 0.0, log_poisson(n) - log_poisson(centre))


def _nodes(mu: Array, nu: Array, centre: Array) -> _Nodes:
    """A window from Bernstein's bounds on the Poisson, or from the geometric limit at nu = 0."""
    reach = jnp.sqrt(2 * _DROP * (mu + 1) / nu) + 3
    first = jnp.floor(jnp.maximum(mu - reach - 1 / nu, 0.0))
    last = jnp.ceil(jnp.minimum(mu + reach + 2 * _DROP / (3 * nu), _DROP * (1 + mu)))
    counts, weights = count_nodes(first, last, _RULE)
    return _Nodes(*map(computed_once, (counts - centre, _shape(counts, centre), weights)))


def _solve(nodes: _Nodes, mu: Array, nu: Array, centre: Array) -> Array:
    """The tilt that gives mean mu, or NaN.

    Newton's method balances the logarithms of the pulls from above and below the mean. Unlike
    the mean itself, their difference is nearly linear in the tilt even when nu is huge.
    """
    distances = nodes.offsets - (mu - centre)
    pulls = nodes.weights * jnp.abs(distances)
    above = distances > 0

    def step(state: tuple) -> tuple:
        index, tilt, _ = state
        exponents = jnp.where(pulls == 0, -jnp.inf, tilt * nodes.offsets + nu * nodes.shapes)
        tops = [jnp.where(side, exponents, -jnp.inf).max(0) for side in (above, ~above)]
        terms = pulls * jnp.exp(exponents - jnp.where(above, tops[0], tops[1]))
        up, down = (node_sum(jnp.where(side, terms, 0.0)) for side in (above, ~above))
        slope = node_sum(terms * distances * jnp.where(above, 1 / up, -1 / down))
        imbalance = tops[0] - tops[1] + log(up / down)
        return index + 1, tilt - imbalance / slope, jnp.abs(imbalance)

    eps = jnp.finfo(mu.dtype).eps
    tolerance = eps**0.55 + 16 * eps * nu  # one step follows the last test

    def unfinished(state: tuple) -> Array:
        return (state[2] > tolerance).any() & (state[0] < _MOST_STEPS)

    # Exact at nu = 0, at nu = 1 and as mu goes to 0 or to infinity.
    shift, rate = (2 + mu * nu) / (2 + 2 * mu * nu), jnp.maximum(centre, 1.0)
    start = nu * log1p((mu - rate + shift) / rate) - log1p(shift / mu)
    _, tilt, imbalance = lax.while_loop(unfinished, step, (0, start, jnp.full_like(mu, jnp.inf)))
    return jnp.where(imbalance <= tolerance, tilt, jnp.nan)


@from_partials
def _excess_total(order: int, nodes: _Nodes, tilt: Array, nu: Array) -> Partials:
    """The normalising sum less 1, which keeps the digits of P(0) when that is nearly 1."""
    at_centre = nodes.offsets == 0

    def terms(tilt: Array, nu: Array) -> Array:
        exponential = jnp.exp(tilt * nodes.offsets + nu * nodes.shapes)
        return jnp.where(at_centre, 0.0, nodes.weights) * exponential

    sums = jax.tree.map(node_sum, partials_up_to(order, terms, (tilt, nu)))
    return sums | {(): sums[()] + (node_sum(jnp.where(at_centre, nodes.weights, 0.0)) - 1)}


def _log_total(nodes: _Nodes, tilt: Array, nu: Array) -> Array:
    return log1p(_excess_total(nodes, tilt, nu))


_mean_offset = partial_derivative(_log_total, 1)
_variance, _covariance = partial_derivative(_mean_offset, 1), partial_derivative(_mean_offset, 2)


@jax.custom_jvp
def _implicit(solved: Array, nodes: _Nodes, mu: Array, nu: Array) -> Array:
    """The `solved` tilt, with the derivatives that keep the mean at mu."""
    return solved


@_implicit.defjvp
def _implicit_jvp(primals: tuple, tangents: tuple) -> Pair:
    (_, nodes, _, nu), (_, _, mu_change, nu_change) = primals, tangents
    tilt = _implicit(*primals)
    change = mu_change - _covariance(nodes, tilt, nu) * nu_change
    return tilt, change * reciprocal(_variance(nodes, tilt, nu))


class _Solved(Parametric):
    """The distribution with its tilt and normalising sum at hand."""

    centre: Array
    tilt: Array
    nu: Array
    log_total: Array

    def log_kernel(self, n: Array) -> Array:
        return self.tilt * (n - self.centre) + self.nu * _shape(n, self.centre) - self.log_total


class COMPoisson(Parametric):
    """Conway-Maxwell-Poisson with exact mean `mu`; nu > 1 is under-dispersed, nu < 1 over."""

    log_mu: Array
    log_nu: Array

    def __init__(
        self,
        mu: ArrayLike | None = None,
        nu: ArrayLike | None = None,
        *,
        log_mu: ArrayLike | None = None,
        log_nu: ArrayLike | None = None,
    ) -> None:
        self.log_mu = log_parameter("mu", mu, log_mu)
        self.log_nu = log_parameter("nu", nu, log_nu)

    @jax.jit
    def _solved(self) -> tuple[_Solved, _Nodes]:
        mu, nu = jnp.broadcast_arrays(jnp.exp(self.log_mu), jnp.exp(self.log_nu))
        fixed = lax.stop_gradient((mu, nu, jnp.round(mu)))
        nodes = _nodes(*fixed)
        tilt = _implicit(_solve(nodes, *fixed), nodes, mu, nu)
        return _Solved(fixed[2], tilt, nu, _log_total(nodes, tilt, nu)), nodes  # type: ignore[call-arg]

    def log_kernel(self, n: Array) -> Array:
        return self._solved()[0].log_kernel(n)

    def summand(self) -> Summand:
        return self._solved()[0].summand()

    def moments(self) -> Pair:
        solved, nodes = self._solved()
        return jnp.exp(self.log_mu), _variance(nodes, solved.tilt, solved.nu)
