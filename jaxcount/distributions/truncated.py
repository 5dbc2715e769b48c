"""Any distribution without its zeros."""

import jax.numpy as jnp
from jax import Array

from jaxcount.distributions.base import Distribution
from jaxcount.special.elementary import log1mexp


class ZeroTruncated(Distribution):
    """`base`, given that the count is positive."""

    base: Distribution

    def __init__(self, base: Distribution) -> None:
        self.base = base

    def log_kernel(self, n: Array) -> Array:
        log_positive = log1mexp(self.base.log_kernel(jnp.zeros_like(n)))
        return jnp.where(n > 0, self.base.log_kernel(n) - log_positive, -jnp.inf)

    def log_base(self, n: Array) -> Array:
        return self.base.log_base(n)
