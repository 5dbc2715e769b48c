"""The quasi-likelihood scale: how far a dataset's residuals outgrow the model's variance."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from jaxcount.batch.runner import gather
from jaxcount.families import NB2_FAMILY, POISSON, QUASIPOISSON, Family
from jaxcount.inference.model import Model
from jaxcount.inference.screening.information import CountDesign, CountRows, count_rows, rows_at
from jaxcount.inference.screening.restricted import Restricted

# The table's axes. Past either end of them the moments have levelled off, or nearly so.
_LOG_MEANS = np.linspace(-10, 5, 31)
_LOG_ALPHAS = np.linspace(-6, 5, 23)
_STEP = 0.5
_SATURATING_STEPS, _LONGEST_STEP = 6, 1.5
_FAINT = 1e-5  # a row's information


class Scale(NamedTuple):
    """(N,) arrays. `value` varies about the true scale as chi-square(df) / df does."""

    value: np.ndarray
    df: np.ndarray
    poisson: np.ndarray  # the scale at which the variance would be the Poisson's
    least: np.ndarray  # that a test may use


def residual_scale(model: Model, source: Restricted) -> Scale:
    """Each dataset's own estimate, where `model` is the fit of `source`."""
    family = model.family
    is_tabled = family in (NB2_FAMILY, POISSON, QUASIPOISSON)

    def work(datasets: np.ndarray) -> Scale:
        observations = source.observations(datasets)
        with np.errstate(all="ignore"):
            rows = count_rows(family, observations, model.estimates.coefficients[datasets])
            design = CountDesign(family, observations)
            if is_tabled and observations.censored is None:
                value, df = _by_moments(rows, design)
            else:
                value, df = _by_scores(family, rows, design)
            # Leaving zeros and first events out makes this 1 for a truncated Poisson too.
            events = (rows.weights * np.maximum(rows.counts - 1, 0)).sum(axis=1)
            poisson = (rows.information * (rows.counts > 0)).sum(axis=1) / events
        least = poisson = np.clip(np.nan_to_num(poisson, nan=1), 0, 1) * (not family.quasi)
        if family.mixture:  # what the zeros say for the test does not shrink with the residuals
            least = np.where((rows.weights * (rows.counts == 0)).any(axis=1), 1, least)
        known = model.usable[datasets] & (df > 1e-3) & np.isfinite(value)
        value, df = np.where(known, np.maximum(value, 0), 1), np.where(known, df, 0)
        return Scale(value, df, poisson, least)

    return gather(work, source, depth=4)


def _by_moments(rows: CountRows, design: CountDesign) -> tuple[np.ndarray, np.ndarray]:
    """The deviance over its expectation, which for small means is far below 1 a row.

    Each row's deviance is matched by two moments to a multiple of a chi-square. So rows whose
    fitted mean is 0, which cannot vary, bring no degrees of freedom. The deviance makes too little
    of a lone large count, so Pearson's statistic takes its place where that is the larger.
    """
    log_alpha = rows.predictors.get("dispersion", np.full((1, 1), -np.inf))
    multiple, row_df = _look_up(rows.predictors["count"], log_alpha, rows.counts.shape)
    df = (rows.weights * row_df).sum(axis=1) - design.leveraged(rows.information, row_df)
    deviance = -2 * (rows.kernel * multiple).sum(axis=1)  # these families' kernel is minus half
    mu = np.exp(rows.predictors["count"])
    squares = (rows.counts - mu) ** 2 / (mu * (1 + np.exp(log_alpha) * mu))
    pearson = np.where(row_df * rows.weights > 0, squares * row_df * rows.weights, 0).sum(axis=1)
    return np.maximum(deviance, pearson) / df, df


def _by_scores(
    family: Family, rows: CountRows, design: CountDesign
) -> tuple[np.ndarray, np.ndarray]:
    """For any family: squared scores over information, or the mean deviance if that is larger.

    The first is right on average however small the counts, but makes too little of a low outlier.
    """
    per_weight = np.where(rows.weights > 0, 1 / rows.weights, 0)
    each = rows.information * per_weight
    left = rows.information.sum(axis=1) - design.leveraged(rows.information, each)
    by_scores = (rows.score**2 * per_weight).sum(axis=1) / left

    # A row counts as far as the count part accounts for it: not at all in a group of zeros.
    share = np.minimum(np.abs(each) / _FAINT, 1)
    deviance = 2 * (_saturated(family, rows) - rows.kernel)
    if family.mixture:
        structural = special.expit(rows.predictors["zero"]) / np.exp(rows.kernel * per_weight)
        share = share * np.where(rows.counts > 0, 1, 1 - structural)
        deviance = np.where(rows.counts > 0, deviance, 2 * np.abs(rows.score))
    df = (rows.weights * share).sum(axis=1) - design.leveraged(rows.information, share)
    return np.maximum(by_scores, deviance.sum(axis=1) / df), df


def _saturated(family: Family, rows: CountRows) -> np.ndarray:
    """Nearly the highest `kernel` that each row's own count predictor can give it."""
    best = rows.kernel
    for _ in range(_SATURATING_STEPS):
        step = np.nan_to_num(rows.score / np.abs(rows.information))
        moved = rows.predictors["count"] + np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
        rows = rows_at(family, rows.observations, rows.predictors | {"count": moved})
        best = np.fmax(best, rows.kernel)
    return best


def _look_up(log_mu: np.ndarray, log_alpha: np.ndarray, shape: tuple[int, ...]) -> list[np.ndarray]:
    """Bilinear interpolation in `_chi_square_table`."""

    def place(values: np.ndarray, axis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        steps = np.clip((np.nan_to_num(values) - axis[0]) / _STEP, 0, len(axis) - 1.000001)
        index = steps.astype(np.intp)
        return index, steps - index

    (row, down), (column, across) = place(log_alpha, _LOG_ALPHAS), place(log_mu, _LOG_MEANS)
    corner, width = row * len(_LOG_MEANS) + column, len(_LOG_MEANS)
    results = []
    for table in _chi_square_table():
        slope = np.diff(table, append=0)
        upper = table.take(corner) + across * slope.take(corner)
        lower = table[width:].take(corner) + across * slope[width:].take(corner)
        results.append(np.broadcast_to(upper + down * (lower - upper), shape))
    return results


@cache
def _chi_square_table() -> tuple[np.ndarray, np.ndarray]:
    """Flat (alpha, mean) tables of a and k such that a times an NB2 deviance is chi-square(k)."""
    beyond = 128 * 1.1 ** np.arange(100)
    counts = np.concatenate([np.arange(128.0), beyond])
    widths = np.gradient(counts)
    size, mu = np.exp(-_LOG_ALPHAS)[:, None, None], np.exp(_LOG_MEANS)[:, None]

    def kernel(mean: np.ndarray) -> np.ndarray:
        return special.xlogy(counts, mean / (size + mean)) - size * np.log1p(mean / size)

    at_mean = kernel(mu)
    mass = widths * np.exp(at_mean - special.betaln(counts + 1, size)) / (counts + size)
    mass /= mass.sum(axis=2, keepdims=True)
    deviance = 2 * (kernel(counts) - at_mean)
    mean = (mass * deviance).sum(axis=2)
    variance = (mass * deviance**2).sum(axis=2) - mean**2
    # Near a mean of 1 the deviance varies very little, but not once that mean has been estimated.
    df = np.minimum(2 * mean**2 / variance, 1)
    multiple = df / mean
    df[:, 0] = 0
    return multiple.ravel(), df.ravel()
