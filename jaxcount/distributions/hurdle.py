"""Zeros from one process and positive counts from another."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcount.distributions.base import Distribution
from jaxcount.distributions.truncated import ZeroTruncated
from jaxcount.special.elementary import as_float, softplus


class Hurdle(Distribution):
    """Zero with log-odds `logit`, and otherwise a positive draw from `base`."""

    positive: Distribution
    logit: Array

    def __init__(self, base: Distribution, *, logit: ArrayLike) -> None:
        self.positive, self.logit = ZeroTruncated(base), as_float(logit)

    def log_kernel(self, n: Array) -> Array:
        drawn = jnp.where(n > 0, self.positive.log_kernel(jnp.maximum(n, 1.0)), 0.0)
        return drawn - softplus(jnp.where(n > 0, self.logit, -self.logit))

    def log_base(self, n: Array) -> Array:
        return self.positive.log_base(n)
