"""Regression with Faddy's birth process, whose rate in state n is a (b + n)^c.

The count part is log lambda1, the rate in state 1, and scales every rate, as exposure does. The
zero part is -log b. The dispersion part is -log(1 - c): 0 at the Poisson and infinite at the NB,
and never past c = 1, where the process could reach infinity in finite time.
"""

import jax.numpy as jnp

from jaxcount.distributions import Faddy
from jaxcount.families.base import Family, Moments, Parameter, Start
from jaxcount.observations import Array
from jaxcount.special.elementary import softplus


def _distribution(count: Array, zero: Array, dispersion: Array) -> Faddy:
    c = -jnp.expm1(-dispersion)
    return Faddy(log_lambda0=count - c * softplus(zero), log_b=-zero, c=c)


def _starts(moments: Moments) -> list[Start]:
    xp, mean = moments.xp, moments.mean
    ratio = xp.maximum(1 + moments.excess * mean, 0.05)  # Var / mean

    def matched(b: Array) -> Start:
        """By the diffusion approximation, with Var / mean taken as (1 + mean / b)^c."""
        growth = xp.log1p(mean / b)
        c = xp.clip(xp.log(ratio) / growth, -20, 0.9)
        c = xp.where(xp.abs(c) < 0.05, xp.copysign(0.05, c), c)  # at c = 0, b has no effect
        log_lambda0 = xp.log(b * xp.expm1((1 - c) * growth) / (1 - c))
        count = log_lambda0 + c * xp.log1p(1 / b)
        return {"count": count, "zero": -xp.log(b), "dispersion": -xp.log1p(-c)}

    b = mean / xp.maximum(ratio**1.5 - 1, 1)  # about c = 2 / 3 where the NB would fit
    return [matched(b), matched(0.05 * b), matched(5 * b)]


FADDY = Family(
    name="faddy",
    parts=("count", "zero", "dispersion"),
    distribution=_distribution,
    starts=_starts,
    parameters=(
        Parameter("lambda1", {"count": 1}),
        Parameter("b", {"zero": -1}),
        Parameter("1 - c", {"dispersion": -1}),
    ),
    costly=True,
)
