"""The families by name."""

from jaxcount.families.base import Family, Moments, Parameter
from jaxcount.families.com_poisson import COMPOISSON
from jaxcount.families.custom import custom
from jaxcount.families.faddy import FADDY
from jaxcount.families.generalized_poisson import GENPOISSON
from jaxcount.families.gnb import GNB_FAMILY
from jaxcount.families.negative_binomial import NB1_FAMILY, NB2_FAMILY
from jaxcount.families.poisson import POISSON, QUASIPOISSON
from jaxcount.families.zeros import hurdle, truncated, zero_inflated

__all__ = [
    "FAMILIES",
    "Family",
    "Moments",
    "Parameter",
    "custom",
    "get_family",
    "hurdle",
    "truncated",
    "zero_inflated",
]

FAMILIES = {
    family.name: family
    for family in (
        POISSON,
        QUASIPOISSON,
        NB2_FAMILY,
        NB1_FAMILY,
        zero_inflated(POISSON, "zip"),
        zero_inflated(NB2_FAMILY, "zinb", contains=("zip",)),
        hurdle(POISSON),
        hurdle(NB2_FAMILY, "hurdle_nb", contains=("hurdle_poisson",)),
        truncated(POISSON),
        truncated(NB2_FAMILY, "truncated_nb", contains=("truncated_poisson",)),
        GENPOISSON,
        COMPOISSON,
        GNB_FAMILY,
        FADDY,
    )
}


def get_family(family: str | Family) -> Family:
    """The family of that name, in any letter case. A `Family` is returned as it is."""
    if isinstance(family, Family):
        return family
    name = str(family).lower()
    if name in FAMILIES:
        return FAMILIES[name]
    from difflib import get_close_matches

    guess = "".join(f" Did you mean {close!r}?" for close in get_close_matches(name, FAMILIES, 1))
    raise ValueError(f"There is no family {family!r}.{guess} Choose one of: {', '.join(FAMILIES)}.")
