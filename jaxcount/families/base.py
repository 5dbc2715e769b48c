"""A family: a distribution, the linear predictors that drive it, and where to start them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp

from jaxcount.distributions import Distribution
from jaxcount.observations import Array

Start = Mapping[str, Array]  # part -> a typical value of its linear predictor


class Moments(NamedTuple):
    """What starting values are made from, one value a dataset, after a rough fit of the mean."""

    xp: Any  # numpy or jax.numpy, whichever holds the values
    regression: bool  # whether rows differ in more than their counts
    mean: Array
    zeros: Array  # the share of zeros, kept off 0 and 1
    has_zeros: Array
    excess: Array  # (Var - mean) / mean^2, the moment estimate of the NB's alpha


class Parameter(NamedTuple):
    """A quantity on its natural scale: `transform` of a sum of multiples of the predictors."""

    name: str
    multiples: Mapping[str, float]
    transform: Literal["identity", "exp", "expm1", "expit"] = "exp"
    # In place of the sum: a JAX function of an unused count and those multiples of the predictors.
    combine: Callable[..., Array] | None = None


MEAN = Parameter("mu", {"count": 1})


@dataclass(frozen=True, eq=False)
class Family:
    """Everything that the engine knows about a model. None of it is derivative code."""

    name: str
    parts: tuple[str, ...]  # in the order count, zero, dispersion
    distribution: Callable[..., Distribution]  # from one linear predictor for each part
    # The first start is always used, and the others where its maximum is in doubt, unless NaN.
    starts: Callable[[Moments], Sequence[Start]]
    parameters: tuple[Parameter, ...] = (MEAN,)
    # The distribution's `log_base` as a function of the count and the dispersion predictor.
    # Wrappers pass on their base's, so that one compiled kernel serves them all.
    log_base: Callable[..., Array] | None = None
    # log P(0) from the count and the zero predictor alone, which spares zeros a costly kernel.
    log_zero: Callable[..., Array] | None = None
    # For a likelihood whose maximum can lie on an edge or a kink: a function of the count and the
    # predictors that falls without limit towards there. See `core.path`.
    restraint: Callable[..., Array] | None = None
    exposure: Mapping[str, float] = field(default_factory=lambda: {"count": 1})  # times log t
    contains: tuple[str, ...] = ()  # the families that are its special or limiting cases
    uninflated: "Family | None" = None  # the base of a mixture, whose zeros have two sources
    # Counts up to this one keep their probability as the count predictor falls without limit.
    least: int | None = None
    # Under this zero predictor, zeros are too rare to rule out a second maximum. See `core.probes`.
    unpinned_below: float | None = None
    positive: bool = False  # a zero count is impossible
    quasi: bool = False  # the variance has a free scale, and there is no likelihood
    costly: bool = False  # a probability takes a quadrature or a series

    @property
    def mixture(self) -> bool:
        return self.uninflated is not None

    def log_kernel(self, counts: Array, count: Array, *others: Array) -> Array:
        """The log-probability, less `log_base` if the family keeps that apart."""
        # Separation can push a mean out of range on rows that no longer depend on it.
        far = 0.28 * math.log(jnp.finfo(count.dtype).max)
        if self.mixture:
            count = jnp.where((counts == 0) & (count > far), far, count)
        if self.least is not None:
            count = jnp.where((counts <= self.least) & (count < -far), -far, count)
        distribution = self.distribution(count, *others)
        kernel = distribution.log_kernel(counts)
        return kernel if self.log_base else kernel + distribution.log_base(counts)

    def log_at_least(self, counts: Array, *predictors: Array) -> Array:
        return self.distribution(*predictors).log_at_least(counts)

    def __repr__(self) -> str:
        return f"Family({self.name!r})"
