"""Is it the right family? Tests for over-dispersion and extra zeros, and Vuong's comparison."""

import warnings

import numpy as np
import pandas as pd
from scipy import special

from jaxcount.families import POISSON
from jaxcount.inference import kernels
from jaxcount.inference.covariance import matrix_power, with_observed
from jaxcount.inference.expected import row_information, whitened_information
from jaxcount.inference.fitted import Fitted, by_dataset, fitted
from jaxcount.inference.likelihood_ratio import check_comparable, warn_if_robust
from jaxcount.inference.model import Model
from jaxcount.inference.nesting import is_nested

_P_VALUES = {
    "greater": lambda z: special.ndtr(-z),
    "less": special.ndtr,
    "two-sided": lambda z: 2 * special.ndtr(-np.abs(z)),
}
_INDISTINGUISHABLE = 1e-6  # a spread in the rows' log-likelihood ratios
_LEAST_LOG = -600.0  # keeps 1 / P(0) finite


def _check(model: Model, what: str, alternative: str) -> None:
    if alternative not in _P_VALUES:
        raise ValueError(f"alternative={alternative!r} is not one of: {', '.join(_P_VALUES)}.")
    model.require_maximum(what)
    model.require_uncensored(what)


def dispersion_test(model: Model, alternative: str) -> pd.DataFrame:
    """Cameron and Trivedi's regressions of ((y - mu)^2 - y) / mu on 1 and on mu."""
    _check(model, "The dispersion test", alternative)
    if model.family.distribution is not POISSON.distribution:
        raise ValueError(
            f"The dispersion test starts from a Poisson fit, and this is {model.family.name}. "
            "Fit family='poisson' and test that, or use lr_test() between the two."
        )
    warn_if_robust(model, "The dispersion test")

    def work(rows: Fitted) -> tuple[np.ndarray, np.ndarray]:
        mean = np.exp(rows.predictors[0])
        excess = np.where(mean == 0, 0, ((rows.counts - mean) ** 2 - rows.counts) / mean)
        slopes, errors = [], []
        for regressor in (np.ones(()), mean):
            squares = rows.total(regressor**2)
            slopes.append(rows.total(regressor * excess) / squares)
            left = rows.total((excess - slopes[-1][:, None] * regressor) ** 2)
            errors.append(np.sqrt(left / (rows.total(1) - 1) / squares))
        return np.stack(slopes, axis=1), np.stack(slopes, axis=1) / np.stack(errors, axis=1)

    alpha, statistic = by_dataset(model, work)
    columns = {"alpha": alpha, "statistic": statistic, "p_value": _P_VALUES[alternative](statistic)}
    return model.frame({"variance": ["mu + alpha mu", "mu + alpha mu^2"]}, columns)


def zero_inflation_test(model: Model, alternative: str) -> pd.DataFrame:
    """Score tests that allow for every estimated parameter.

    The first is van den Broek's, which weighs each row by 1 / P(0), so that a few large means can
    swamp it. The second weighs the rows equally.
    """
    what, family = "The zero-inflation test", model.family
    _check(model, what, alternative)
    model.require_distribution(what)
    if "zero" in family.parts or family.positive:
        raise ValueError(
            f"{what} is for a family with no model of its own for zeros, and {family.name} has "
            "one. Test a 'poisson' or 'nb2' fit, or use lr_test()."
        )
    warn_if_robust(model, what)

    def work(rows: Fitted) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        log_zero, *slopes = kernels.scores(family, rows.predictors, np.zeros((1, 1)))
        zero, is_zero = np.exp(np.maximum(log_zero, _LEAST_LOG)), rows.counts == 0
        information = whitened_information(rows, row_information(family, rows.predictors))
        root, statistics = matrix_power(rows, information, -0.5) @ rows.root, []
        for weight in (1 / zero, np.ones(())):
            shared = root @ rows.gradient([weight * zero * slope for slope in slopes])[..., None]
            whole = rows.total(weight * zero * weight * -np.expm1(log_zero))
            variance = whole - (shared**2).sum(axis=(1, 2))
            variance = np.where(variance > 1e-7 * whole, variance, np.nan)
            statistics.append(rows.total(weight * (is_zero - zero)) / np.sqrt(variance))
        return rows.total(is_zero), rows.total(zero), np.stack(statistics, axis=1)

    observed, expected, statistic = by_dataset(with_observed(model), work, len(model.labels))
    columns = {
        "observed_zeros": observed.repeat(2),
        "expected_zeros": expected.repeat(2),
        "statistic": statistic,
        "p_value": _P_VALUES[alternative](statistic),
    }
    return model.frame({"against": ["a share of structural zeros", "higher odds of zero"]}, columns)


def vuong(first: Model, second: Model) -> pd.DataFrame:
    """A positive statistic favours `first`. The p-value is one-sided, for the favoured model."""
    what = "Vuong's test"
    check_comparable(first, second, what)
    first.require_distribution(what)
    warn_if_robust(first, what)
    if is_nested(first, second).any() or is_nested(second, first).any():
        warnings.warn(
            f"These {first.family.name} and {second.family.name} models are nested, so Vuong's "
            "statistic is not normal under the smaller. Use lr_test() or bootstrap_lr_test().",
            stacklevel=3,
        )

    def work(rows: Fitted) -> tuple[np.ndarray, np.ndarray]:
        others = fitted(second, rows.datasets)
        ours, theirs = (np.where(x.weights > 0, x.scores()[0], 0) for x in (rows, others))
        size, gain = rows.total(1), rows.total(ours - theirs)
        spread = np.sqrt(rows.total((ours - theirs - (gain / size)[:, None]) ** 2) / (size - 1))
        return gain, np.where(spread > _INDISTINGUISHABLE, spread * np.sqrt(size), np.nan)

    gain, std_error = by_dataset(first, work)
    std_error[~(first.usable & second.usable)] = np.nan
    extra, size = first.n_params - second.n_params, np.maximum(first.estimates.nobs, 1)
    costs = np.stack([0 * extra, extra, extra * np.log(size) / 2], axis=1)
    statistic = (gain[:, None] - costs) / std_error[:, None]
    columns = {"statistic": statistic, "p_value": special.ndtr(-np.abs(statistic))}
    return first.frame({"correction": ["none", "aic", "bic"]}, columns)
