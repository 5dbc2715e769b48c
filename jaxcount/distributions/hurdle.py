"""Zeros from one process and positive counts from another."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcount.distributions.base import Distribution
from jaxcount.distributions.truncated import ZeroTruncated
from jaxcount.distributions.zero_inflated import ZeroInflated
from jaxcount.special.elementary import softplus


class Hurdle(ZeroInflated):
    """Zero with probability `pi`, and otherwise a positive draw from `base`."""

    def __init__(
        self, base: Distribution, pi: ArrayLike | None = None, *, logit: ArrayLike | None = None
    ) -> None:
        super().__init__(ZeroTruncated(base), pi, logit=logit)

    def log_kernel(self, n: Array) -> Array:
        drawn = jnp.where(n > 0, self.base.log_kernel(jnp.maximum(n, 1.0)), 0.0)
        return drawn - softplus(jnp.where(n > 0, self.logit, -self.logit))
