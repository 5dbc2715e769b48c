"""Empirical-Bayes shrinkage of the datasets' scales towards their trend.

The true scales are taken to be a trend times an inverse chi-square (Smyth 2004), so that each
estimate is the trend times an F variate. Both are fitted by maximum likelihood, which unlike
moments of logarithms can take estimates of 0 and fractions of a degree of freedom.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from jaxcount.inference.screening.scale import Scale
from jaxcount.inference.screening.smoothing import Smoother, spread_over

_MOST_USED = 20_000
_PRIOR_DFS = np.geomspace(0.25, 1024, 97)
_ROUNDS = 8
_PLAUSIBLE = 2.0  # in log-likelihood below the best


class Moderated(NamedTuple):
    scale: np.ndarray  # (N,)
    df: np.ndarray  # (N,), its own and the prior's
    prior_df: float


def moderate(scale: Scale, abundance: np.ndarray) -> Moderated:
    used = spread_over(abundance, (scale.df > 0) & (scale.value > 0), _MOST_USED)
    trend, prior_df = np.ones(len(abundance)), 0.0
    if len(used) > 1:
        smoother = Smoother(abundance[used])
        heights, prior_df = _fit_prior(smoother, abundance[used], scale.value[used], scale.df[used])
        trend = np.exp(smoother.at(abundance, heights))
        # The trend is itself an estimate, and no surer than all the other datasets together.
        prior_df = 1 / (1 / prior_df + 1 / (scale.df[used].sum() - scale.df[used].max()))
    df = scale.df + prior_df
    df = np.where(df > 0, df, np.nan)
    value = (scale.df * scale.value + prior_df * trend) / df
    return Moderated(np.maximum(value, scale.least), df, prior_df)


def _fit_prior(
    smoother: Smoother, abundance: np.ndarray, value: np.ndarray, df: np.ndarray
) -> tuple[np.ndarray, float]:
    """The log trend at the knots, by local Fisher scoring, and the prior degrees of freedom."""
    heights = smoother.lines(np.log(np.maximum(value, 1e-3 * np.median(value))), df / (df + 2))
    prior_df = 4.0
    for round in range(_ROUNDS):
        trend = smoother.at(abundance, heights)
        ratio = value * np.exp(-trend)
        if round in (_ROUNDS // 3, 2 * _ROUNDS // 3):
            prior_df = _least_plausible_df(ratio, df)
        total = prior_df + df + 2
        step = total * (ratio - 1) / (prior_df + df * ratio)
        heights = heights + np.clip(smoother.lines(trend + step, df / total) - heights, -1, 1)
    return heights, _least_plausible_df(value * np.exp(-smoother.at(abundance, heights)), df)


def _least_plausible_df(ratio: np.ndarray, df: np.ndarray) -> float:
    """The low end of the likelihood interval, because a few datasets can look alike by chance."""

    def loglik(prior: float) -> float:
        terms = (prior + df) * np.log1p(df * ratio / prior) + df * np.log(prior)
        gammas = special.gammaln((prior + df) / 2) - special.gammaln(prior / 2)
        return (gammas - terms / 2).sum()

    coarse = np.array([loglik(prior) for prior in _PRIOR_DFS[::8]])
    first = int(np.argmax(coarse >= coarse.max() - _PLAUSIBLE))
    near = _PRIOR_DFS[max(8 * first - 8, 0) : 8 * first + 9]
    fine = np.array([loglik(prior) for prior in near])
    return float(near[np.argmax(fine >= max(fine.max(), coarse.max()) - _PLAUSIBLE)])
