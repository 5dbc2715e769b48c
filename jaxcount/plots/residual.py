"""Plots of residuals."""

import numpy as np
from scipy import special

from jaxcount.inference.fitted import fitted, weights_of
from jaxcount.inference.model import check_level
from jaxcount.inference.residuals import quantile_residuals
from jaxcount.plots.style import (
    BARS,
    GUIDE,
    MODEL,
    Axes,
    axes,
    check_single,
    literal,
    log_scale,
    scatter,
)
from jaxcount.results import Fit

_MOST_OBSERVATIONS = 200_000  # that the rows of a frequency table are spread into
_MOST_POINTS = 2000


def qq(fit: Fit, level: float = 0.95, seed: int = 0, *, ax: Axes | None = None) -> Axes:
    """Randomised quantile residuals against the normal's quantiles, with a pointwise envelope."""
    check_single(fit, "qq")
    check_level(level)
    values = np.sort(_each_observation(fit, seed))
    size = len(values)
    # Every rank in the tails, and enough of those between.
    shares = special.ndtr(np.linspace(-1, 1, _MOST_POINTS) * special.ndtri(0.5 / size))
    ranks = np.arange(size) if size <= _MOST_POINTS else np.unique((shares * size).astype(int))
    normal = special.ndtri((ranks + 0.5) / size)
    low, high = (
        special.ndtri(special.betaincinv(ranks + 1, size - ranks, tail))
        for tail in (0.5 - level / 2, 0.5 + level / 2)
    )
    ax = axes(ax, "normal quantile", "quantile residual")
    ax.fill_between(normal, low, high, color=BARS, linewidth=0, label=f"{level:.0%} envelope")
    ax.plot(normal[[0, -1]], normal[[0, -1]], color=GUIDE, linewidth=0.8)
    scatter(ax, normal, values[ranks], alpha=0.8)
    ax.legend(frameon=False, loc="upper left")
    return ax


def _each_observation(fit: Fit, seed: int) -> np.ndarray:
    """A row of weight w stands for w observations, and each gets a residual of its own."""
    if "weights" not in fit.model.problem.cells:
        values = fit.residuals("quantile", seed)
        return values[~np.isnan(values)]
    fit.model.require_distribution("Quantile residuals")
    rows = fitted(fit.model, np.zeros(1, int))
    ends = np.cumsum(rows.weights[0])
    size = int(np.clip(round(ends[-1]), 1, max(_MOST_OBSERVATIONS, len(ends))))
    at = np.searchsorted(ends, (np.arange(size) + 0.5) * ends[-1] / size)
    observations = rows.observations._replace(
        counts=rows.counts[:, at], weights=None, censored=rows.censored[:, at]
    )
    predictors = [np.broadcast_to(x, rows.counts.shape)[:, at] for x in rows.predictors]
    with np.errstate(all="ignore"):
        spread = rows._replace(observations=observations, predictors=predictors)
        return quantile_residuals(spread, np.random.default_rng(seed))[0]


def residuals(fit: Fit, kind: str | None = None, seed: int = 0, *, ax: Axes | None = None) -> Axes:
    """Residuals against the fitted means, with their averages in groups of like means.

    They are quantile residuals by default, or Pearson's for a family with no distribution.
    """
    check_single(fit, "residuals")
    kind = kind or ("pearson" if fit.model.family.quasi else "quantile")
    problem, mean, values = fit.model.problem, fit.predict(), fit.residuals(kind, seed)
    if not problem.grouped:  # whose arrays leave out the rows that are not its own
        mean, values = (x[problem.rows([0])[0]] for x in (mean, values))
    weights = weights_of(problem.observations([0]))[0]
    order = np.argsort(mean)
    order = order[np.isfinite(mean + values)[order]]
    mean, values, weights = mean[order], values[order], weights[order]
    ax = axes(ax, f"fitted mean of {literal(problem.response)}", f"{kind} residual")
    ax.axhline(0, color=GUIDE, linewidth=0.8)
    scatter(ax, mean, values)
    n_groups = min(len(mean) // 20, 15)
    groups = np.searchsorted(mean, mean) * n_groups // max(len(mean), 1)  # ties stay together
    size, x, y = (np.bincount(groups, weights * each) for each in (1, mean, values))
    if (held := size > 0).sum() > 2:
        ax.plot(x[held] / size[held], y[held] / size[held], color=MODEL, label="local average")
        ax.legend(frameon=False)
    if len(mean) and 30 < mean[-1] / max(mean[0], 1e-300) < 1e8:
        log_scale(ax, "x")
    return ax
