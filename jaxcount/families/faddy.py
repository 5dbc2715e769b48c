"""Regression with Faddy's birth process, whose rate in state n is a (b + n)^c.

The count part is log lambda1, the rate in state 1, and scales every rate, as exposure does. The
zero part is z = log(lambda1 / lambda0). The dispersion part is log(c / (tanh(z) sqrt(1 - c))).
So c never passes 1, where the process could reach infinity in finite time, and each limit of the
family lies along one predictor. In b and c they lie along curves, which a solver crawls along.
"""

import jax.numpy as jnp

from jaxcount.distributions import Faddy
from jaxcount.families.base import Family, Moments, Parameter, Start
from jaxcount.observations import Array
from jaxcount.special.elementary import Pair, log1mexp, reciprocal
from jaxcount.special.ratios import exprel


def _shape(zero: Array, dispersion: Array) -> Pair:
    """log b and log(1 - c)."""
    turn = jnp.arcsinh(jnp.tanh(zero) * jnp.exp(dispersion) / 2)
    over_tanh = zero + reciprocal(exprel(2 * zero))  # zero / tanh(zero)
    span = over_tanh * jnp.exp(turn - dispersion)  # log(1 + 1 / b)
    return -span - log1mexp(-span), -2 * turn


def _distribution(count: Array, zero: Array, dispersion: Array) -> Faddy:
    log_b, log_gap = _shape(zero, dispersion)
    return Faddy(log_lambda0=count - zero, log_b=log_b, c=-jnp.expm1(log_gap))


def _starts(moments: Moments) -> list[Start]:
    xp, mean = moments.xp, moments.mean
    ratio = xp.maximum(1 + moments.excess * mean, 0.05)  # Var / mean

    def matched(b: Array) -> Start:
        """By the diffusion approximation, with Var / mean taken as (1 + mean / b)^c."""
        growth, span = xp.log1p(mean / b), xp.log1p(1 / b)
        c = xp.clip(xp.log(ratio) / growth, -20, 0.9)
        c = xp.where(xp.abs(c) < 0.05, xp.copysign(0.05, c), c)  # at c = 0, b has no effect
        log_lambda0 = xp.log(b * xp.expm1((1 - c) * growth) / (1 - c))
        dispersion = xp.log(c / (xp.sqrt(1 - c) * xp.tanh(c * span)))
        return {"count": log_lambda0 + c * span, "zero": c * span, "dispersion": dispersion}

    b = mean / xp.maximum(ratio**1.5 - 1, 1)  # about c = 2 / 3 where the NB would fit
    at_once = xp.where(moments.has_zeros, xp.nan, -6 + 0 * mean)  # no wait for the first jump
    hurried = {"count": xp.log(mean), "zero": at_once, "dispersion": 0 * mean - 2}
    return [matched(b), matched(0.05 * b), matched(5 * b), hurried]


FADDY = Family(
    name="faddy",
    parts=("count", "zero", "dispersion"),
    distribution=_distribution,
    starts=_starts,
    parameters=(
        Parameter("lambda0", {"count": 1, "zero": -1}),
        Parameter("lambda1", {"count": 1}),
        Parameter("b", {"zero": 1, "dispersion": 1}, combine=lambda _, *at: _shape(*at)[0]),
        Parameter("1 - c", {"zero": 1, "dispersion": 1}, combine=lambda _, *at: _shape(*at)[1]),
    ),
    costly=True,
)
