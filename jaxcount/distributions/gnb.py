"""The generalised negative binomial of Salasar, Leite and Louzada-Neto (2010)."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcount.distributions.base import Distribution, log_parameter
from jaxcount.special.birth_integrals import LinearBirth, log_delayed_prob


class GNB(Distribution):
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
