"""Faddy's (1997) birth process, with rate a (b + n)^c in state n."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxcount.distributions.base import Distribution, log_parameter
from jaxcount.distributions.summed import Summand
from jaxcount.special.contour import Stage, log_passage_tails, log_state_prob
from jaxcount.special.elementary import Pair, as_float, log, softplus
from jaxcount.special.partials import (
    Elementwise,
    Partials,
    from_partials,
    partials_up_to,
    shared_derivatives,
)
from jaxcount.special.summation import node_sum, per_node

LARGEST_COUNT = 100_000  # the work grows with the count; above this the result is NaN

# A filtered Fourier series of period 4 that inverts a smooth function's transform at time 1.
_FREQUENCIES = math.pi / 2 * (np.arange(128) + 0.5)
_FILTER = np.array([math.erfc((frequency - 100) / 17) / 4 for frequency in _FREQUENCIES])


def _log_rate(k: Array, log_lambda0: Array, log_b: Array, c: Array) -> Array:
    """log(lambda0 (1 + k / b)^c)."""
    growth = softplus(log(jnp.maximum(k, 1.0)) - log_b)
    return log_lambda0 + jnp.where(k > 0, c * growth, 0.0)


def _over_states(n: Array, term: Callable[[Array], Any]) -> Any:
    """The sum of `term(k)` over k < n, in a loop as long as the largest n."""

    def add(k: Array, totals: Any) -> Any:
        # The barrier keeps XLA from splitting the loop into one for each derivative.
        terms, totals = term(k.astype(n.dtype)), lax.optimization_barrier(totals)
        return jax.tree.map(lambda total, x: total + jnp.where(k < n, x, 0), totals, terms)

    shapes = jax.eval_shape(term, jnp.zeros((), n.dtype))
    zeros = jax.tree.map(lambda like: jnp.zeros(like.shape, like.dtype), shapes)
    return lax.fori_loop(0, n.max(initial=0).astype(int), add, zeros)


@cache
def _log_transform(stage: Stage) -> Elementwise:
    def partials(order: int, constants: tuple, *parameters: Array) -> Partials:
        n, pole, s = constants

        def term(k: Array) -> Partials:
            return partials_up_to(order, lambda *at: stage(_log_rate(k, *at), pole, s), parameters)

        return _over_states(n, term)

    return from_partials(partials)


class _Stages(NamedTuple):
    """The states below n."""

    n: Array
    parameters: tuple[Array, ...]

    @property
    def slowest(self) -> Array:
        ends = jnp.minimum(self.parameters[0], _log_rate(self.n - 1, *self.parameters))
        return jnp.where(self.n > 0, jnp.exp(ends), jnp.inf)

    def total(self, function: Callable[[Array], Array]) -> Array:
        return _over_states(self.n, lambda k: function(jnp.exp(_log_rate(k, *self.parameters))))

    def log_transform(self, stage: Stage, pole: Array, s: Pair) -> Array:
        return _log_transform(stage)((self.n, pole, s), *self.parameters)


def _raw_moment(power: int, *parameters: Array) -> Array:
    """E[Y^power] = sum of (n^power - (n - 1)^power) P(Y >= n), in one pass over the states.

    All the P(Y >= n) share one vertical contour. That gives absolute accuracy only, which is
    all that a sum needs.
    """
    like = parameters[0]
    eps = jnp.finfo(like.dtype).eps
    damping = -math.log(eps) / 4.5
    frequencies = per_node(_FREQUENCIES, like)
    s = lax.complex(jnp.full_like(frequencies, damping), frequencies)
    start = per_node(_FILTER, like) * jnp.exp(s) / s * jnp.ones_like(like)
    # Each term also holds its value one period later, damped to less than this.
    echo = 30 * math.exp(-4 * damping) * jnp.minimum(jnp.exp(like), 1.0)

    def add(state: tuple) -> tuple:
        k, transform, total, needed = state
        rate = jnp.exp(_log_rate(k, *parameters))
        transform *= rate / (s + rate)
        at_least = node_sum(transform.real)
        term = ((k + 1) ** power - k**power) * at_least
        above_noise = jnp.abs(at_least) > 256 * eps * jnp.abs(transform[0]) + echo
        matters = above_noise & (jnp.abs(term) * (k + 1) > eps**0.85 * jnp.abs(total))
        return k + 1, transform, total + term, jnp.where(matters, 1.25 * k + 8, needed)

    def unfinished(state: tuple) -> Array:
        return (state[0] < state[3]).any() & (state[0] < 10 * LARGEST_COUNT)

    zero = jnp.zeros_like(like)
    k, _, total, needed = lax.while_loop(unfinished, add, (zero.sum(), start, zero, zero + 1))
    return total + jnp.where(k < needed, jnp.nan, 0.0)


_first_moment = shared_derivatives(lambda _, *parameters: _raw_moment(1, *parameters))
_second_moment = shared_derivatives(lambda _, *parameters: _raw_moment(2, *parameters))


class Faddy(Distribution):
    """The state at time 1 of a birth process with rates a (b + n)^c, where c <= 1.

    c = 1 is the NB, c = 0 the Poisson, and c < 0 is under-dispersed. The same rates are
    lambda0 (1 + n / b)^c, with lambda0 = a b^c.
    """

    log_lambda0: Array
    log_b: Array
    c: Array

    def __init__(
        self,
        a: ArrayLike | None = None,
        b: ArrayLike | None = None,
        c: ArrayLike | None = None,
        *,
        log_lambda0: ArrayLike | None = None,
        log_b: ArrayLike | None = None,
    ) -> None:
        if c is None or (a is None) == (log_lambda0 is None):
            raise ValueError("Give c, and either a or log_lambda0.")
        self.log_b, self.c = log_parameter("b", b, log_b), as_float(c)
        if log_lambda0 is None:
            log_lambda0 = log_parameter("a", a, None) + self.c * self.log_b
        self.log_lambda0 = as_float(log_lambda0)

    def is_valid(self) -> Array:
        return jnp.isfinite(self.log_lambda0 + self.c) & (self.log_b > -jnp.inf) & (self.c <= 1)

    def _parameters(self, *others: Array) -> list[Array]:
        """Broadcast, and harmless where invalid so that they cannot prolong a loop."""
        valid = self.is_valid()
        parameters = (jnp.where(valid, x, 0.0) for x in (self.log_lambda0, self.log_b, self.c))
        return jnp.broadcast_arrays(*others, *parameters)

    def _below(self, n: Array) -> tuple[_Stages, Array]:
        """The states below n, and NaN to add where the result is not to be had."""
        within = (n <= LARGEST_COUNT) & self.is_valid()
        n, *parameters = self._parameters(lax.stop_gradient(jnp.where(within, n, 1.0)))
        return _Stages(n, tuple(parameters)), jnp.where(within, 0.0, jnp.nan)

    @jax.jit
    def log_kernel(self, n: Array) -> Array:
        stages, refusal = self._below(n)
        positive = log_state_prob(stages, jnp.exp(_log_rate(stages.n, *stages.parameters)))
        return jnp.where(n > 0, positive, -jnp.exp(self.log_lambda0)) + refusal

    def log_tails(self, n: Array) -> Pair:
        stages, refusal = self._below(n)
        lower, upper = log_passage_tails(stages)
        return lower + refusal, upper + refusal

    def moments(self) -> Pair:
        mean = _first_moment((), *self._parameters())
        return mean, _second_moment((), *self._parameters()) - mean * mean

    def summand(self) -> Summand:
        mean, variance = lax.stop_gradient(self).moments()
        bound = mean + 12 * jnp.sqrt(variance) + 50 * (1 + variance / mean)
        return super().summand()._replace(bound=jnp.ceil(bound))

    def draw(self, key: Array, shape: tuple[int, ...]) -> Array:
        parameters = self._parameters()
        dtype = parameters[0].dtype

        def leave(state: tuple) -> tuple:
            k, left, count = state
            wait = jax.random.exponential(jax.random.fold_in(key, k), shape, dtype)
            left -= wait * jnp.exp(-_log_rate(k.astype(dtype), *parameters))
            return k + 1, left, count + (left > 0)

        def unfinished(state: tuple) -> Array:
            return (state[1] > 0).any() & (state[0] <= LARGEST_COUNT)

        ones = jnp.ones(shape, dtype)
        _, left, count = lax.while_loop(unfinished, leave, (jnp.int32(0), ones, 0 * ones))
        return jnp.where(left > 0, jnp.nan, count)
