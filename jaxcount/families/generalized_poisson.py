"""Generalized Poisson (GP-1) regression: Var = phi mu, and the dispersion part is log phi."""

from jaxcount.distributions import GenPoisson
from jaxcount.families.base import MEAN, Family, Moments, Parameter, Start
from jaxcount.special.saddlepoint import poisson_peak


def variance_ratio_starts(moments: Moments) -> list[Start]:
    """Starts for a dispersion part that is about log(Var / mean), and 0 at the Poisson."""
    xp = moments.xp
    count = xp.log(moments.mean)
    # Never below the Poisson, where every count is inside the support.
    ratio = xp.log1p(xp.maximum(moments.excess * moments.mean, 0))
    return [{"count": count, "dispersion": value} for value in (ratio, 0 * ratio)]


GENPOISSON = Family(
    name="genpoisson",
    parts=("count", "dispersion"),
    distribution=lambda count, dispersion: GenPoisson(log_mu=count, log_phi=dispersion),
    starts=variance_ratio_starts,
    parameters=(MEAN, Parameter("phi", {"dispersion": 1})),
    log_base=lambda counts, _: poisson_peak(counts),
    contains=("poisson",),
)
