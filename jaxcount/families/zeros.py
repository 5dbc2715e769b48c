"""Inflation, hurdle and truncation: three treatments of zeros that wrap any base family."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from jaxcount.distributions import Distribution, Hurdle, ZeroInflated, ZeroTruncated
from jaxcount.families.base import Family, Moments, Parameter, Start
from jaxcount.observations import Array

_PI = Parameter("pi", {"zero": 1}, "expit")


def zero_inflated(base: Family, name: str | None = None, contains: tuple[str, ...] = ()) -> Family:
    """`base` with structural zeros; the zero part is the logit of their probability."""
    return replace(
        _with_zero_part(base, ZeroInflated),
        name=name or f"zero_inflated_{base.name}",
        starts=partial(_inflated_starts, base),
        contains=(base.name, *base.contains, *contains),
        uninflated=base,
    )


def hurdle(base: Family, name: str | None = None, contains: tuple[str, ...] = ()) -> Family:
    """Positive counts from `base`; the zero part is the logit of P(Y = 0)."""
    return replace(
        _with_zero_part(base, Hurdle),
        name=name or f"hurdle_{base.name}",
        starts=partial(_hurdle_starts, base),
        contains=contains,
        least=1,
    )


def truncated(base: Family, name: str | None = None, contains: tuple[str, ...] = ()) -> Family:
    """`base` for data in which a zero cannot be seen."""
    return replace(
        base,
        name=name or f"truncated_{base.name}",
        distribution=partial(_truncated, base),
        starts=partial(_truncated_starts, base),
        contains=contains,
        log_zero=None,
        least=1,
        positive=True,
    )


def _with_zero_part(base: Family, wrapper: Callable[..., Distribution]) -> Family:
    if "zero" in base.parts or base.quasi:
        raise ValueError(
            f"{base.name} cannot be given a zero part: choose a base family that has a "
            "likelihood and no zero part of its own."
        )
    return replace(
        base,
        parts=("count", "zero", *base.parts[1:]),
        distribution=partial(_wrapped, base, wrapper),
        parameters=(*base.parameters, _PI),
        restraint=base.restraint and partial(_ignoring_zero_part, base.restraint),
        positive=False,
    )


def _wrapped(
    base: Family, wrapper: Callable, count: Array, zero: Array, *rest: Array
) -> Distribution:
    return wrapper(base.distribution(count, *rest), logit=zero)


def _truncated(base: Family, *predictors: Array) -> Distribution:
    return ZeroTruncated(base.distribution(*predictors))


def _ignoring_zero_part(function: Callable, counts: Array, *predictors: Array) -> Array:
    return function(counts, predictors[0], *predictors[2:])


def _inflated_starts(base: Family, moments: Moments) -> list[Start]:
    """The likeliest share of structural zeros, then none, then nearly all."""

    def given(share: Array) -> list[Start]:
        drawn = base.starts(_without(moments, share))
        return [{**start, "zero": _logit(moments, share)} for start in drawn]

    likely = _structural_share(moments)
    if not moments.regression:
        return given(likely)[:1]
    most = moments.xp.maximum(0.9 * moments.zeros, likely)
    return [given(likely)[0], given(1e-4 * likely)[0], *given(most)[:2]]


def _hurdle_starts(base: Family, moments: Moments) -> list[Start]:
    drawn = base.starts(_without(moments, _structural_share(moments)))
    return [{**start, "zero": _logit(moments, moments.zeros)} for start in drawn]


def _truncated_starts(base: Family, moments: Moments) -> list[Start]:
    above_one = moments.xp.maximum(moments.mean - 1, 0.02)
    mean = above_one - moments.xp.expm1(-above_one)  # nearly solves mu / (1 - exp(-mu)) = mean
    excess = (1 + moments.excess) * moments.mean / mean - 1
    return list(base.starts(moments._replace(mean=mean, excess=excess)))


def _logit(moments: Moments, share: Array) -> Array:
    return moments.xp.log(share / (1 - share))


def _structural_share(moments: Moments) -> Array:
    """The share of zeros beyond the NB that matches the first two factorial moments."""
    xp, zeros = moments.xp, moments.zeros
    share = zeros
    for _ in range(3):
        drawn = _without(moments, share)
        alpha = xp.maximum(drawn.excess, 1e-6)
        drawn_zeros = xp.minimum((1 + alpha * drawn.mean) ** (-1 / alpha), 0.99)
        share = xp.maximum((zeros - drawn_zeros) / (1 - drawn_zeros), 0.2 * zeros)
    return share


def _without(moments: Moments, share: Array) -> Moments:
    """The moments that are left when `share` of the sample is taken out as zeros."""
    kept = 1 - share
    return moments._replace(mean=moments.mean / kept, excess=(1 + moments.excess) * kept - 1)
