"""The generalised negative binomial of Salasar, Leite and Louzada-Neto (2010)."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxcount.distributions.base import Parametric, log_parameter
from jaxcount.special import variates
from jaxcount.special.birth_integrals import (
    LinearBirth,
    capped,
    log_delayed_prob,
    log_delayed_tails,
)
from jaxcount.special.elementary import Pair, log, log1mexp
from jaxcount.special.ratios import exprel
from jaxcount.special.summation import gauss_legendre, node_sum, per_node

_WAIT_RULE = gauss_legendre(64)
_LARGEST_A_FOR_MOMENTS = 100.0


class GNB(Parametric):
    """The state at time 1 of a birth process with rates lambda0, then lambda1 + a (n - 1)."""

    log_lambda0: Array
    log_lambda1: Array
    log_a: Array

    def __init__(
        self,
        lambda0: ArrayLike | None = None,
        lambda1: ArrayLike | None = None,
        a: ArrayLike | None = None,
        *,
        log_lambda0: ArrayLike | None = None,
        log_lambda1: ArrayLike | None = None,
        log_a: ArrayLike | None = None,
    ) -> None:
        self.log_lambda0 = log_parameter("lambda0", lambda0, log_lambda0)
        self.log_lambda1 = log_parameter("lambda1", lambda1, log_lambda1)
        self.log_a = log_parameter("a", a, log_a)

    def _after_first_jump(self, jumps: Array) -> tuple[LinearBirth, Array]:
        """The process from state 1 on, and the log-rate of the wait before it."""
        *birth, log_lambda0 = jnp.broadcast_arrays(
            jnp.maximum(jumps, 0.0), self.log_lambda1, self.log_a, self.log_lambda0
        )
        return LinearBirth(*birth), log_lambda0

    def log_kernel(self, n: Array) -> Array:
        positive = log_delayed_prob(*self._after_first_jump(n - 1))
        return jnp.where(n > 0, positive, -jnp.exp(self.log_lambda0))

    def log_tails(self, n: Array) -> Pair:
        lower, upper = log_delayed_tails(*self._after_first_jump(n - 2))
        log_zero = -jnp.exp(self.log_lambda0)
        return jnp.where(n > 1, lower, log_zero), jnp.where(n > 1, upper, log1mexp(log_zero))

    def moments(self) -> Pair:
        """Averages over the wait in state 0, after which the count is 1 plus an NB.

        The closed forms cancel badly as lambda0 or a goes to 0; these sums have positive terms.
        """
        rates = jnp.broadcast_arrays(capped(self.log_lambda0), self.log_lambda1, self.log_a)
        lambda0, lambda1, a = map(jnp.exp, rates)
        u, weights = (per_node(values, a) for values in _WAIT_RULE)
        half = jnp.minimum(1.0, 45 / lax.stop_gradient(lambda0)) / 2
        wait = half * (1 + u)
        chances = half * weights * lambda0 * jnp.exp(-lambda0 * wait)
        jumps = lambda1 * (1 - wait) * exprel(a * (1 - wait))
        mean = node_sum(chances * (1 + jumps))
        spread = jumps * jnp.exp(a * (1 - wait)) + (1 + jumps - mean) ** 2
        variance = node_sum(chances * spread) + jnp.exp(-lambda0) * mean * mean
        unverified = jnp.where(a > _LARGEST_A_FOR_MOMENTS, jnp.nan, 0.0)
        return mean + unverified, variance + unverified

    def draw(self, key: Array, shape: tuple[int, ...]) -> Array:
        wait_key, jump_key = jax.random.split(key)
        a = jnp.exp(self.log_a)
        wait = jax.random.exponential(wait_key, shape, a.dtype) / jnp.exp(self.log_lambda0)
        left = jnp.maximum(1 - wait, 0.0)
        log_mu = self.log_lambda1 + log(left * exprel(a * left))
        jumps = variates.negative_binomial(jump_key, log_mu, self.log_a - self.log_lambda1)
        return jnp.where(wait < 1, 1 + jumps, 0.0)
