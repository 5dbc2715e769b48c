"""Count distributions as pytrees. Their parameters broadcast."""

from jaxcount.distributions.base import Distribution
from jaxcount.distributions.gnb import GNB
from jaxcount.distributions.hurdle import Hurdle
from jaxcount.distributions.negative_binomial import NB2
from jaxcount.distributions.poisson import Poisson
from jaxcount.distributions.truncated import ZeroTruncated
from jaxcount.distributions.zero_inflated import ZeroInflated

__all__ = ["GNB", "NB2", "Distribution", "Hurdle", "Poisson", "ZeroInflated", "ZeroTruncated"]
