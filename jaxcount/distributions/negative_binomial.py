"""The negative binomial distribution."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcount.distributions.base import Distribution, log_parameter
from jaxcount.special.saddlepoint import negative_binomial_deviance, negative_binomial_peak


class NB2(Distribution):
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

    def mean(self) -> Array:
        return jnp.exp(self.log_mu)

    def variance(self) -> Array:
        return jnp.exp(self.log_mu) + jnp.exp(self.log_alpha + 2 * self.log_mu)
