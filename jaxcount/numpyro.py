"""jaxcount's distributions as NumPyro likelihoods. It needs the extra `jaxcount[numpyro]`."""

import jax
from jax import Array
from jax.typing import ArrayLike
from numpyro import distributions as dist
from numpyro.distributions.util import validate_sample

from jaxcount.distributions import Distribution


class Counts(dist.Distribution):
    """Any jaxcount distribution, as in `numpyro.sample("y", Counts(GNB(...)), obs=y)`."""

    support = dist.constraints.nonnegative_integer
    pytree_data_fields = ("distribution",)

    def __init__(self, distribution: Distribution, *, validate_args: bool | None = None) -> None:
        if not isinstance(distribution, Distribution):
            raise ValueError(
                f"Counts takes a distribution from jaxcount.distributions, not {distribution!r}."
            )
        self.distribution = distribution
        batch_shape = jax.eval_shape(type(distribution).is_valid, distribution).shape
        super().__init__(batch_shape, validate_args=validate_args)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:  # type: ignore[override]
        """Whole numbers as floats, which neither wrap round nor hide an invalid parameter."""
        return self.distribution.sample(key, (*sample_shape, *self.batch_shape))

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        return self.distribution.log_prob(value)

    def cdf(self, value: ArrayLike) -> Array:
        return self.distribution.cdf(value)

    def icdf(self, q: ArrayLike) -> Array:
        return self.distribution.quantile(q)

    @property
    def mean(self) -> Array:
        return self.distribution.mean()

    @property
    def variance(self) -> Array:
        return self.distribution.variance()
