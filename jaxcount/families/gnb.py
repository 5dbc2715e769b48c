"""Generalized negative binomial regression, with covariates on all three rates."""

import jax.numpy as jnp

from jaxcount.distributions import GNB
from jaxcount.families.base import Family, Moments, Parameter, Start
from jaxcount.observations import Array


def _starts(moments: Moments) -> list[Start]:
    xp, mean = moments.xp, moments.mean

    def matched(lambda0: Array, a: Array) -> Start:
        """The start whose lambda1 gives the positive counts their mean."""
        positive = -xp.expm1(-lambda0)
        growth = (lambda0 * xp.expm1(a) / a - positive) / (lambda0 + a)  # E[Y - 1; Y > 0] / lambda1
        lambda1 = xp.maximum(mean / (1 - moments.zeros) - 1, 0.05) * positive / growth
        return {"count": xp.log(lambda1), "zero": -xp.log(lambda0), "dispersion": xp.log(a)}

    from_zeros = -xp.log(moments.zeros)
    a = xp.log1p(xp.maximum(moments.excess * mean, 0.01))  # as in the NB with these moments
    at_once, long_tail = 10 * (1 + mean), a > 5
    # In a plain sample, zeros pin lambda0 down.
    unpinned = moments.regression | long_tail | ~moments.has_zeros
    return [
        matched(from_zeros, 0.5 * xp.ones_like(mean)),
        matched(mean * a / xp.expm1(a), a),  # the NB
        matched(at_once, xp.where(unpinned, a, xp.nan)),
        matched(at_once, xp.where(long_tail & ~moments.has_zeros, 0.1 + 0 * a, xp.nan)),
    ]


GNB_FAMILY = Family(
    name="gnb",
    parts=("count", "zero", "dispersion"),
    distribution=lambda count, zero, dispersion: GNB(
        log_lambda0=-zero, log_lambda1=count, log_a=dispersion
    ),
    starts=_starts,
    parameters=(
        Parameter("lambda0", {"zero": -1}),
        Parameter("lambda1", {"count": 1}),
        Parameter("a", {"dispersion": 1}),
        Parameter("b", {"count": 1, "dispersion": -1}, "expm1"),
        Parameter("l0", {"zero": -1}, "identity"),
        Parameter("la", {"dispersion": 1}, "identity"),
        Parameter("lb", {"count": 1, "dispersion": -1}, "identity"),
    ),
    exposure={"count": 1, "zero": -1, "dispersion": 1},  # time scales every rate
    log_zero=lambda _, zero: -jnp.exp(-zero),
    least=1,
    unpinned_below=-0.7,
    costly=True,
)
