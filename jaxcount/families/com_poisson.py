"""Conway-Maxwell-Poisson regression on the exact mean; the dispersion part is log(1 / nu)."""

import jax.numpy as jnp

from jaxcount.distributions import COMPoisson
from jaxcount.families.base import MEAN, Family, Parameter
from jaxcount.families.generalized_poisson import variance_ratio_starts

COMPOISSON = Family(
    name="compoisson",
    parts=("count", "dispersion"),
    distribution=lambda count, dispersion: COMPoisson(log_mu=count, log_nu=-dispersion),
    starts=variance_ratio_starts,
    parameters=(MEAN, Parameter("nu", {"dispersion": -1})),
    # As nu grows, the likelihood develops a kink wherever a mean is a whole number.
    restraint=lambda counts, _, dispersion: -jnp.exp(-dispersion) / (1 + counts),
    contains=("poisson",),
    least=0,
    costly=True,
)
