"""Empirical-Bayes shrinkage of the datasets' scales towards their trend.

The true scales are taken to be a trend times an inverse chi-square (Smyth 2004), so that each
estimate is the trend times an F variate. Both are fitted by maximum likelihood, which unlike
moments of logarithms can take estimates of 0 and fractions of a degree of freedom.

Only the variance beyond the Poisson's differs between datasets. So the prior is firmer where that
is a small share, and datasets of low counts, which all look alike, cannot vouch for the others.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from jaxcount.inference.screening.fdr import adjusted
from jaxcount.inference.screening.scale import Scale
from jaxcount.inference.screening.smoothing import Smoother, spread_over

_MOST_USED = 20_000
_PRIOR_DFS = np.geomspace(0.25, 1024, 97)
_OUTLIER_DF = 2.0
_LEAST_SHARE, _AMPLE_SHARE = 0.1, 0.5
_ROUNDS = 9
_PLAUSIBLE = 2.0  # in log-likelihood below the best


class Moderated(NamedTuple):
    scale: np.ndarray  # (N,)
    df: np.ndarray  # (N,), its own and the prior's
    prior_df: np.ndarray  # (N,)


def moderate(scale: Scale, abundance: np.ndarray) -> Moderated:
    used = spread_over(abundance, (scale.df > 0) & (scale.value > 0), _MOST_USED)
    trend, prior_df = np.ones(len(abundance)), np.zeros(len(abundance))
    if len(used) > 1:
        smoother = Smoother(abundance[used])
        heights, common = _fit_prior(smoother, abundance[used], Scale(*(x[used] for x in scale)))
        trend = np.exp(smoother.at(abundance, heights))
        # The trend is itself an estimate, and no surer than all the other datasets together.
        others = scale.df[used].sum() - scale.df[used].max()
        prior_df = _spare_outliers(scale.value / trend, scale.df, common * _firmness(scale, trend))
        prior_df = 1 / (1 / prior_df + 1 / others)
    df = scale.df + prior_df
    df = np.where(df > 0, df, np.nan)
    value = (scale.df * scale.value + prior_df * trend) / df
    return Moderated(np.maximum(value, scale.least), df, prior_df)


def _spare_outliers(ratio: np.ndarray, df: np.ndarray, prior_df: np.ndarray) -> np.ndarray:
    """Each dataset's prior degrees of freedom: few, if it varies more than the prior can explain.

    Among thousands of alike scales, a marker of a rare cell type would be shrunk into a discovery.
    """
    tail = special.fdtrc(np.where(df > 0, df, np.nan), prior_df, ratio)
    ordinary = np.fmin(2 * adjusted(tail), 1)
    return 1 / (ordinary / prior_df + (1 - ordinary) / np.minimum(prior_df, _OUTLIER_DF))


def _firmness(scale: Scale, trend: np.ndarray) -> np.ndarray:
    share = np.clip(1 - scale.poisson / trend, _LEAST_SHARE, _AMPLE_SHARE)
    return (_AMPLE_SHARE / share) ** 2


def _fit_prior(smoother: Smoother, abundance: np.ndarray, scale: Scale) -> tuple[np.ndarray, float]:
    """The log trend at the knots, by local Fisher scoring, and the prior's common df."""
    value, df, common = scale.value, scale.df, 4.0
    heights = smoother.lines(np.log(np.maximum(value, 1e-3 * np.median(value))), df / (df + 2))
    for turn in range(1, _ROUNDS + 1):
        trend = np.exp(smoother.at(abundance, heights))
        ratio, firmness = value / trend, _firmness(scale, trend)
        if turn % 3 == 0:
            common = _least_plausible_df(ratio, df, firmness)
        prior_df = common * firmness
        total = prior_df + df + 2
        working = np.log(trend) + total * (ratio - 1) / (prior_df + df * ratio)
        heights += np.clip(smoother.lines(working, prior_df * df / total) - heights, -1, 1)
    return heights, common


def _least_plausible_df(ratio: np.ndarray, df: np.ndarray, firmness: np.ndarray) -> float:
    """The low end of the likelihood interval, because a few datasets can look alike by chance."""

    def loglik(common: float) -> float:
        prior = common * firmness
        terms = (prior + df) * np.log1p(df * ratio / prior) + df * np.log(prior)
        gammas = special.gammaln((prior + df) / 2) - special.gammaln(prior / 2)
        return (gammas - terms / 2).sum()

    coarse = np.array([loglik(prior) for prior in _PRIOR_DFS[::8]])
    first = int(np.argmax(coarse >= coarse.max() - _PLAUSIBLE))
    near = _PRIOR_DFS[max(8 * first - 8, 0) : 8 * first + 9]
    fine = np.array([loglik(prior) for prior in near])
    return float(near[np.argmax(fine >= max(fine.max(), coarse.max()) - _PLAUSIBLE)])
