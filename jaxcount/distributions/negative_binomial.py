"""The negative binomial distribution, with quadratic or linear variance."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcount.distributions.base import Parametric, log_parameter
from jaxcount.special import variates
from jaxcount.special.birth_integrals import log_negative_binomial_tails
from jaxcount.special.elementary import Pair
from jaxcount.special.saddlepoint import negative_binomial_deviance, negative_binomial_peak


class NB2(Parametric):
    """Negative binomial with mean `mu` and variance mu + alpha mu^2."""

    log_mu: Array
    log_alpha: Array

    def __init__(
        self,
        mu: ArrayLike | None = None,
        alpha: ArrayLike | None = None,
        *,
        log_mu: ArrayLike | None = None,
        log_alpha: ArrayLike | None = None,
    ) -> None:
        self.log_mu = log_parameter("mu", mu, log_mu)
        self.log_alpha = log_parameter("alpha", alpha, log_alpha)

    def log_kernel(self, n: Array) -> Array:
        return -negative_binomial_deviance(n, self.log_mu, self.log_alpha)

    def log_base(self, n: Array) -> Array:
        return negative_binomial_peak(n, self.log_alpha)

    def log_tails(self, n: Array) -> Pair:
        return log_negative_binomial_tails(n, self.log_mu, self.log_alpha)

    def moments(self) -> Pair:
        mu = jnp.exp(self.log_mu)
        return mu, mu + jnp.exp(self.log_alpha + 2 * self.log_mu)

    def draw(self, key: Array, shape: tuple[int, ...]) -> Array:
        return variates.negative_binomial(key, jnp.broadcast_to(self.log_mu, shape), self.log_alpha)


class NB1(Parametric):
    """Negative binomial with mean `mu` and variance mu (1 + alpha)."""

    log_mu: Array
    log_alpha: Array

    def __init__(
        self,
        mu: ArrayLike | None = None,
        alpha: ArrayLike | None = None,
        *,
        log_mu: ArrayLike | None = None,
        log_alpha: ArrayLike | None = None,
    ) -> None:
        self.log_mu = log_parameter("mu", mu, log_mu)
        self.log_alpha = log_parameter("alpha", alpha, log_alpha)

    def _as_nb2(self) -> NB2:
        log_alpha = jnp.where(self.log_mu == -jnp.inf, 0.0, self.log_alpha - self.log_mu)
        return NB2(log_mu=self.log_mu, log_alpha=log_alpha)

    def log_kernel(self, n: Array) -> Array:
        same = self._as_nb2()
        return same.log_kernel(n) + same.log_base(n)

    def log_tails(self, n: Array) -> Pair:
        return self._as_nb2().log_tails(n)

    def moments(self) -> Pair:
        return self._as_nb2().moments()

    def draw(self, key: Array, shape: tuple[int, ...]) -> Array:
        return self._as_nb2().draw(key, shape)
