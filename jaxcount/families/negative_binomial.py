"""Negative binomial regression, with a quadratic (NB2) or a linear (NB1) variance."""

from jaxcount.distributions import NB1, NB2
from jaxcount.families.base import MEAN, Family, Moments, Parameter, Start
from jaxcount.special.saddlepoint import negative_binomial_peak

_PARAMETERS = (MEAN, Parameter("alpha", {"dispersion": 1}), Parameter("theta", {"dispersion": -1}))


def _nb2_starts(moments: Moments) -> list[Start]:
    xp, mean = moments.xp, moments.mean
    slight = 0.05 / (1 + mean)  # adds at most 5% to the Poisson's variance
    alpha = xp.clip(moments.excess, slight, 20 + 1 / mean)
    # A plain sample has one maximum. In a regression, the mean and alpha compete for large counts.
    values = [alpha, 1e-3 * slight, 2 + 2 * alpha] if moments.regression else [alpha]
    return [{"count": xp.log(mean), "dispersion": xp.log(value)} for value in values]


def _nb1_starts(moments: Moments) -> list[Start]:
    return [
        {**start, "dispersion": start["dispersion"] + start["count"]}
        for start in _nb2_starts(moments)
    ]


NB2_FAMILY = Family(
    name="nb2",
    parts=("count", "dispersion"),
    distribution=lambda count, dispersion: NB2(log_mu=count, log_alpha=dispersion),
    starts=_nb2_starts,
    parameters=_PARAMETERS,
    log_base=negative_binomial_peak,
    contains=("poisson",),
)

NB1_FAMILY = Family(
    name="nb1",
    parts=("count", "dispersion"),
    distribution=lambda count, dispersion: NB1(log_mu=count, log_alpha=dispersion),
    starts=_nb1_starts,
    parameters=_PARAMETERS,
    contains=("poisson",),
    least=0,
)
