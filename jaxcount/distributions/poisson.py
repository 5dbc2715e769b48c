"""The Poisson distribution."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcount.distributions.base import Distribution, log_parameter
from jaxcount.special.saddlepoint import poisson_deviance, poisson_peak


class Poisson(Distribution):
    """Poisson with mean `mu`."""

    log_mu: Array

    def __init__(self, mu: ArrayLike | None = None, *, log_mu: ArrayLike | None = None) -> None:
        self.log_mu = log_parameter("mu", mu, log_mu)

    def log_kernel(self, n: Array) -> Array:
        return -poisson_deviance(n, self.log_mu)

    def log_base(self, n: Array) -> Array:
        return poisson_peak(n)

    def mean(self) -> Array:
        return jnp.exp(self.log_mu)

    def variance(self) -> Array:
        return self.mean()
