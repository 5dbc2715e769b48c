"""Inflation, hurdle and truncation: three treatments of zeros that wrap any base family."""

from dataclasses import replace

from jaxcount.distributions import Hurdle, ZeroInflated, ZeroTruncated
from jaxcount.families.base import Family, Moments, Parameter, Start
from jaxcount.observations import Array

_PI = Parameter("pi", {"zero": 1}, "expit")


def zero_inflated(base: Family, name: str | None = None, contains: tuple[str, ...] = ()) -> Family:
    """`base` with structural zeros; the zero part is the logit of their probability."""

    def starts(moments: Moments) -> list[Start]:
        xp = moments.xp
        likely = _structural_share(moments)
        first = {**base.starts(_without(moments, likely))[0], "zero": _logit(moments, likely)}
        if not moments.regression:
            return [first]
        # The other ends of the ridge: every zero from the base, and as few as can be.
        none, most = 1e-4 * likely, xp.maximum(0.9 * moments.zeros, likely)
        return [
            first,
            {**base.starts(moments)[0], "zero": _logit(moments, none)},
            *(
                {**start, "zero": _logit(moments, most)}
                for start in base.starts(_without(moments, most))[:2]
            ),
        ]

    return replace(
        _with_zero_part(base, ZeroInflated),
        name=name or f"zero_inflated_{base.name}",
        starts=starts,
        contains=(base.name, *base.contains, *contains),
        mixture=True,
    )


def hurdle(base: Family, name: str | None = None, contains: tuple[str, ...] = ()) -> Family:
    """Positive counts from `base`; the zero part is the logit of P(Y = 0)."""

    def starts(moments: Moments) -> list[Start]:
        drawn = base.starts(_without(moments, _structural_share(moments)))
        return [{**start, "zero": _logit(moments, moments.zeros)} for start in drawn]

    return replace(
        _with_zero_part(base, Hurdle),
        name=name or f"hurdle_{base.name}",
        starts=starts,
        contains=contains,
    )


def truncated(base: Family, name: str | None = None, contains: tuple[str, ...] = ()) -> Family:
    """`base` for data in which a zero cannot be seen."""

    def starts(moments: Moments) -> list[Start]:
        mean = _untruncated_mean(moments, moments.mean)
        excess = (1 + moments.excess) * moments.mean / mean - 1
        return list(base.starts(moments._replace(mean=mean, excess=excess)))

    return replace(
        base,
        name=name or f"truncated_{base.name}",
        distribution=lambda *predictors: ZeroTruncated(base.distribution(*predictors)),
        starts=starts,
        contains=contains,
        positive=True,
    )


def _with_zero_part(base: Family, wrapper: type[ZeroInflated] | type[Hurdle]) -> Family:
    if "zero" in base.parts or base.quasi:
        raise ValueError(
            f"{base.name} cannot be given a zero part: choose a base family that has a "
            "likelihood and no zero part of its own."
        )
    return replace(
        base,
        parts=("count", "zero", *base.parts[1:]),
        distribution=lambda count, zero, *rest: wrapper(
            base.distribution(count, *rest), logit=zero
        ),
        parameters=(*base.parameters, _PI),
        positive=False,
    )


def _logit(moments: Moments, share: Array) -> Array:
    return moments.xp.log(share / (1 - share))


def _untruncated_mean(moments: Moments, positive_mean: Array) -> Array:
    """Nearly the root of mu / (1 - exp(-mu)) = `positive_mean`."""
    above_one = moments.xp.maximum(positive_mean - 1, 0.02)
    return above_one - moments.xp.expm1(-above_one)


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
