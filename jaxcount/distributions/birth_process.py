"""The pure birth process with any rates."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxcount.distributions.base import Distribution
from jaxcount.distributions.summed import Summand
from jaxcount.special import variates
from jaxcount.special.contour import Stage, log_passage_tails, log_state_prob
from jaxcount.special.elementary import Pair, as_float, log


class _Stages(NamedTuple):
    """The states below n: each of the `rates`, on the leading axis, is passed `visits` times."""

    rates: Array
    visits: Array

    @property
    def slowest(self) -> Array:
        return jnp.where(self.visits > 0, self.rates, jnp.inf).min(0)

    def total(self, function: Callable[[Array], Array]) -> Array:
        def add(total: Array, stage: _Stages) -> tuple[Array, None]:
            return total + jnp.where(
                stage.visits > 0, stage.visits * function(stage.rates), 0
            ), None

        return lax.scan(add, jnp.zeros_like(function(self.rates[0])), self)[0]

    def log_transform(self, stage: Stage, pole: Array, s: Pair) -> Array:
        return self.total(lambda rate: stage(log(rate), pole, s))


class BirthProcess(Distribution):
    """The state at `time` of a process that starts at 0 and leaves state n at rate `rates[..., n]`.

    The last rate holds for all later states too. A rate of 0 stops the process.
    """

    rates: Array  # in units of 1 / time

    def __init__(self, rates: ArrayLike, time: ArrayLike = 1.0) -> None:
        rates, time = as_float(rates), jnp.asarray(time)[..., None]
        if rates.ndim == 0 or rates.shape[-1] == 0:
            raise ValueError("rates needs a last axis that lists the rates of states 0, 1, 2, ...")
        self.rates = jnp.where(time >= 0, rates * time, jnp.nan)

    def is_valid(self) -> Array:
        return ((self.rates >= 0) & (self.rates < jnp.inf)).all(-1)

    def _below(self, n: Array) -> tuple[_Stages, Array, Array]:
        """The states below n, whether a rate of 0 blocks the way, and the rate of state n."""
        shape = jnp.broadcast_shapes(n.shape, self.rates.shape[:-1])
        size = self.rates.shape[-1]
        rates = jnp.moveaxis(jnp.broadcast_to(self.rates, (*shape, size)), -1, 0)
        states = jnp.arange(size, dtype=rates.dtype).reshape(-1, *[1] * len(shape))
        visits = jnp.clip(n - states, 0, jnp.where(states < size - 1, 1, jnp.inf))
        visits = jnp.broadcast_to(lax.stop_gradient(visits), rates.shape)
        final = jnp.where(states == jnp.minimum(n, size - 1), rates, 0.0).sum(0)
        stages = _Stages(jnp.where(rates > 0, rates, 1.0), visits)
        return stages, ((visits > 0) & (rates == 0)).any(0), final

    def log_kernel(self, n: Array) -> Array:
        stages, blocked, final = self._below(n)
        positive = jnp.where(blocked, -jnp.inf, log_state_prob(stages, final))
        return jnp.where(n > 0, positive, -self.rates[..., 0])

    def log_tails(self, n: Array) -> Pair:
        stages, blocked, _ = self._below(n)
        lower, upper = log_passage_tails(stages)
        return jnp.where(blocked, 0.0, lower), jnp.where(blocked, -jnp.inf, upper)

    def summand(self) -> Summand:
        fastest = lax.stop_gradient(self.rates.max(-1))  # a Poisson at this rate stays ahead
        return super().summand()._replace(bound=jnp.ceil(fastest + 12 * jnp.sqrt(fastest) + 50))

    def draw(self, key: Array, shape: tuple[int, ...]) -> Array:
        def leave(state: Pair, stage: Pair) -> tuple[Pair, None]:
            (left, count), (key, rate) = state, stage
            left -= jax.random.exponential(key, shape, rate.dtype) / rate
            return (left, count + (left > 0)), None

        rates = jnp.moveaxis(self.rates, -1, 0)
        keys, ones = jax.random.split(key, len(rates)), jnp.ones(shape, rates.dtype)
        (left, count), _ = lax.scan(leave, (ones, 0 * ones), (keys[:-1], rates[:-1]))
        return count + variates.poisson(keys[-1], rates[-1] * jnp.where(left > 0, left, 0.0))
