"""Consul's generalised Poisson distribution, in the GP-1 form."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcount.distributions.base import Parametric, log_parameter
from jaxcount.special.elementary import Pair, log, log_gap
from jaxcount.special.saddlepoint import poisson_peak


class GenPoisson(Parametric):
    """Generalised Poisson with mean `mu` and variance phi mu.

    For phi < 1 the support ends below mu / (1 - sqrt(phi)), and the probabilities sum to nearly 1.
    `log_prob`, `mean` and `variance` are the usual formulas; tails and draws are renormalised.
    """

    log_mu: Array
    log_phi: Array

    def __init__(
        self,
        mu: ArrayLike | None = None,
        phi: ArrayLike | None = None,
        *,
        log_mu: ArrayLike | None = None,
        log_phi: ArrayLike | None = None,
    ) -> None:
        self.log_mu = log_parameter("mu", mu, log_mu)
        self.log_phi = log_parameter("phi", phi, log_phi)

    def log_kernel(self, n: Array) -> Array:
        # P(n) = (theta / rate) Poisson(n; rate), where rate = theta + (1 - scale) n.
        log_scale = -self.log_phi / 2
        log_theta, count = self.log_mu + log_scale, jnp.where(n > 0, n, 1.0)
        theta = jnp.exp(log_theta)
        ratio = theta / count - jnp.expm1(log_scale)  # rate / n
        outside = ratio <= 0
        excess = jnp.where(outside, 0.0, (theta - jnp.exp(log_scale) * count) / count)
        ratio = jnp.where(outside, 1.0, ratio)
        positive = log_theta - log(ratio * count) - count * log_gap(excess, ratio)
        # At n = 1 the rate cancels, which matters where it is tiny.
        positive = jnp.where(n == 1, log_theta - excess, positive)
        return jnp.where(n > 0, jnp.where(outside, -jnp.inf, positive), -theta)

    def log_base(self, n: Array) -> Array:
        return poisson_peak(n)

    def is_valid(self) -> Array:
        return super().is_valid() & jnp.isfinite(self.log_phi)

    def moments(self) -> Pair:
        return jnp.exp(self.log_mu), jnp.exp(self.log_mu + self.log_phi)
