"""Any distribution without its zeros."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcount.distributions.base import Distribution, float_type
from jaxcount.distributions.summed import Summand
from jaxcount.special.elementary import Pair, log1mexp
from jaxcount.special.summation import complete_tails, node_sum, per_node

_LOG_HALF = math.log(0.5)


class ZeroTruncated(Distribution):
    """`base`, given that the count is positive."""

    base: Distribution

    def __init__(self, base: Distribution) -> None:
        self.base = base

    def log_kernel(self, n: Array) -> Array:
        return jnp.where(n > 0, self.base.log_kernel(n) - log1mexp(self._log_zero()), -jnp.inf)

    def log_base(self, n: Array) -> Array:
        return self.base.log_base(n)

    def _log_zero(self) -> Array:
        return self.base.log_kernel(jnp.zeros((), float_type(self)))

    def is_valid(self) -> Array:
        return self.base.is_valid()

    def summand(self) -> Summand:
        return self.base.summand()._replace(log_prob=super().summand().log_prob)

    def log_tails(self, n: Array) -> Pair:
        lower, upper = self.base.log_tails(jnp.maximum(n, 2.0))
        log_zero = self._log_zero()
        # Subtracting the zeros keeps the digits of a small lower tail, where zeros are few.
        subtract = (lower < _LOG_HALF) & (log_zero < lower)
        without_zero = lower + log1mexp(jnp.where(subtract, log_zero - lower, -1.0))
        side = jnp.where(subtract, without_zero, upper) - log1mexp(log_zero)
        all_above = (n == 1) | (side >= 0)
        lower, upper = complete_tails(jnp.where(all_above, -1.0, side), subtract)
        return jnp.where(all_above, -jnp.inf, lower), jnp.where(all_above, 0.0, upper)

    def moments(self) -> Pair:
        log_zero = self._log_zero()
        positive = jnp.exp(log1mexp(log_zero))
        mean = self.base.mean() / positive
        variance = self.base.variance() / positive - jnp.exp(log_zero) * mean * mean
        # That difference cancels when nearly all counts are 1, and then a few terms are enough.
        excess = per_node(np.arange(1.0, 13), mean)
        chances = jnp.exp(self.log_kernel(excess + 1) + self.log_base(excess + 1))
        first, second = node_sum(excess * chances), node_sum(excess * excess * chances)
        few = (mean < 1.01) & (chances[-1] <= 1e-14 * first)
        return jnp.where(few, 1 + first, mean), jnp.where(few, second - first * first, variance)
