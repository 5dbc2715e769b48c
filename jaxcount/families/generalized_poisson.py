"""Generalized Poisson (GP-1) regression: Var = phi mu, and the dispersion part is log phi."""

import jax.numpy as jnp

from jaxcount.distributions import GenPoisson
from jaxcount.families.base import MEAN, Family, Moments, Parameter, Start
from jaxcount.observations import Array
from jaxcount.special.elementary import log
from jaxcount.special.saddlepoint import poisson_peak


def variance_ratio_starts(moments: Moments) -> list[Start]:
    """Starts for a dispersion part that is about log(Var / mean), and 0 at the Poisson."""
    xp = moments.xp
    count = xp.log(moments.mean)
    # Never below the Poisson, where every count is inside the support.
    ratio = xp.log1p(xp.maximum(moments.excess * moments.mean, 0))
    return [{"count": count, "dispersion": value} for value in (ratio, 0 * ratio)]


def _restraint(counts: Array, count: Array, dispersion: Array) -> Array:
    """Keeps a count of 1 inside the support, and probabilities below 1, which phi < 1 may not."""
    log_prob = GenPoisson(log_mu=count, log_phi=dispersion).log_kernel(counts) + poisson_peak(
        counts
    )
    inside = jnp.where(counts == 1, jnp.exp(count) + jnp.expm1(dispersion / 2), 1.0)
    room = jnp.where(counts > 0, -log_prob, 1.0)
    return log(inside / (1 + jnp.abs(inside))) + log(room / (1 + jnp.abs(room)))


GENPOISSON = Family(
    name="genpoisson",
    parts=("count", "dispersion"),
    distribution=lambda count, dispersion: GenPoisson(log_mu=count, log_phi=dispersion),
    starts=variance_ratio_starts,
    parameters=(MEAN, Parameter("phi", {"dispersion": 1})),
    log_base=lambda counts, _: poisson_peak(counts),
    restraint=_restraint,
    contains=("poisson",),
)
