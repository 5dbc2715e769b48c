"""Extra zeros on top of any distribution."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcount.distributions.base import Distribution
from jaxcount.special.elementary import as_float, logaddexp, softplus


class ZeroInflated(Distribution):
    """A structural zero with log-odds `logit`, and otherwise a draw from `base`."""

    base: Distribution
    logit: Array

    def __init__(self, base: Distribution, *, logit: ArrayLike) -> None:
        self.base, self.logit = base, as_float(logit)

    def log_kernel(self, n: Array) -> Array:
        drawn = self.base.log_kernel(n)
        return jnp.where(n == 0, logaddexp(drawn, self.logit), drawn) - softplus(self.logit)

    def log_base(self, n: Array) -> Array:
        return self.base.log_base(n)
