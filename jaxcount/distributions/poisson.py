"""The Poisson distribution."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcount.distributions.base import Parametric, log_parameter
from jaxcount.special import variates
from jaxcount.special.birth_integrals import log_negative_binomial_tails
from jaxcount.special.elementary import Pair
from jaxcount.special.saddlepoint import poisson_deviance, poisson_peak


class Poisson(Parametric):
    """Poisson with mean `mu`."""

    log_mu: Array

    def __init__(self, mu: ArrayLike | None = None, *, log_mu: ArrayLike | None = None) -> None:
        self.log_mu = log_parameter("mu", mu, log_mu)

    def log_kernel(self, n: Array) -> Array:
        return -poisson_deviance(n, self.log_mu)

    def log_base(self, n: Array) -> Array:
        return poisson_peak(n)

    def log_tails(self, n: Array) -> Pair:
        return log_negative_binomial_tails(n, self.log_mu, jnp.full_like(n, -jnp.inf))

    def moments(self) -> Pair:
        return jnp.exp(self.log_mu), jnp.exp(self.log_mu)

    def draw(self, key: Array, shape: tuple[int, ...]) -> Array:
        return variates.poisson(key, jnp.broadcast_to(jnp.exp(self.log_mu), shape))
