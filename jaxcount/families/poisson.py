"""Poisson and quasi-Poisson regression."""

from dataclasses import replace

from jaxcount.distributions import Poisson
from jaxcount.families.base import Family
from jaxcount.special.saddlepoint import poisson_peak

POISSON = Family(
    name="poisson",
    parts=("count",),
    distribution=lambda count: Poisson(log_mu=count),
    starts=lambda moments: [{"count": moments.xp.log(moments.mean)}],
    log_base=poisson_peak,
)

QUASIPOISSON = replace(POISSON, name="quasipoisson", quasi=True)
