"""Count distributions as pytrees. Their parameters broadcast."""

from jaxcount.distributions.base import Distribution, static
from jaxcount.distributions.birth_process import BirthProcess
from jaxcount.distributions.com_poisson import COMPoisson
from jaxcount.distributions.faddy import Faddy
from jaxcount.distributions.generalized_poisson import GenPoisson
from jaxcount.distributions.gnb import GNB
from jaxcount.distributions.hurdle import Hurdle
from jaxcount.distributions.negative_binomial import NB1, NB2
from jaxcount.distributions.poisson import Poisson
from jaxcount.distributions.truncated import ZeroTruncated
from jaxcount.distributions.zero_inflated import ZINB, ZIP, ZeroInflated

__all__ = [
    "GNB",
    "NB1",
    "NB2",
    "ZINB",
    "ZIP",
    "BirthProcess",
    "COMPoisson",
    "Distribution",
    "Faddy",
    "GenPoisson",
    "Hurdle",
    "Poisson",
    "ZeroInflated",
    "ZeroTruncated",
    "static",
]
