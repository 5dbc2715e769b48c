"""Extra zeros on top of any distribution."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcount.distributions.base import Distribution, logit_parameter
from jaxcount.distributions.negative_binomial import NB2
from jaxcount.distributions.poisson import Poisson
from jaxcount.distributions.summed import Summand
from jaxcount.special.elementary import Pair, logaddexp, sigmoids, softplus


class ZeroInflated(Distribution):
    """A structural zero with probability `pi`, and otherwise a draw from `base`."""

    base: Distribution
    logit: Array

    def __init__(
        self, base: Distribution, pi: ArrayLike | None = None, *, logit: ArrayLike | None = None
    ) -> None:
        self.base, self.logit = base, logit_parameter(pi, logit)

    def _with_zeros(self, log_drawn: Array, holds_zero: Array | bool) -> Array:
        """The log-probability of a set of counts, from the one that `base` gives it."""
        log_odds = jnp.where(holds_zero, logaddexp(log_drawn, self.logit), log_drawn)
        return jnp.where(holds_zero & (self.logit == jnp.inf), 0.0, log_odds - softplus(self.logit))

    def log_kernel(self, n: Array) -> Array:
        return self._with_zeros(self.base.log_kernel(n), n == 0)

    def log_base(self, n: Array) -> Array:
        return self.base.log_base(n)

    def is_valid(self) -> Array:
        return self.base.is_valid() & ~jnp.isnan(self.logit)

    def summand(self) -> Summand:
        own, base = super().summand(), self.base.summand()
        return Summand(own.log_prob, jnp.minimum(own.bound, base.bound), base.smooth)

    def log_tails(self, n: Array) -> Pair:
        lower, upper = self.base.log_tails(n)
        return self._with_zeros(lower, holds_zero=True), upper - softplus(self.logit)

    def moments(self) -> Pair:
        (zero, drawn), mean = sigmoids(self.logit), self.base.mean()
        return drawn * mean, drawn * (self.base.variance() + zero * mean * mean)

    def draw(self, key: Array, shape: tuple[int, ...]) -> Array:
        zero_key, base_key = jax.random.split(key)
        structural = jax.random.logistic(zero_key, shape, self.logit.dtype) < self.logit
        return jnp.where(structural, 0.0, self.base.sample(base_key, shape))


class ZIP(ZeroInflated):
    """Zero-inflated Poisson. `mu` is the mean before inflation."""

    def __init__(
        self,
        mu: ArrayLike | None = None,
        pi: ArrayLike | None = None,
        *,
        log_mu: ArrayLike | None = None,
        logit: ArrayLike | None = None,
    ) -> None:
        super().__init__(Poisson(mu, log_mu=log_mu), pi, logit=logit)


class ZINB(ZeroInflated):
    """Zero-inflated `NB2`. `mu` and `alpha` are those before inflation."""

    def __init__(
        self,
        mu: ArrayLike | None = None,
        alpha: ArrayLike | None = None,
        pi: ArrayLike | None = None,
        *,
        log_mu: ArrayLike | None = None,
        log_alpha: ArrayLike | None = None,
        logit: ArrayLike | None = None,
    ) -> None:
        super().__init__(NB2(mu, alpha, log_mu=log_mu, log_alpha=log_alpha), pi, logit=logit)
