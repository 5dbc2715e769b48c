"""Residuals, and the fit statistics that are their sums of squares."""

import numpy as np
import pandas as pd
from scipy import special

from jaxcount.core.estimate import estimate
from jaxcount.inference import kernels
from jaxcount.inference.fitted import Fitted, by_dataset, by_row, determined
from jaxcount.inference.model import Model
from jaxcount.inference.sampling import generator
from jaxcount.observations import Observations

KINDS = ("response", "pearson", "deviance", "quantile")

_NO_ZEROS = -40.0  # a zero part's predictor
_SATURATED_AT_ONCE = 2**15


def residuals(model: Model, kind: str = "response", seed: int = 0) -> np.ndarray:
    """One observation's residual for each row, whatever its weight; NaN on rows not in use."""
    if kind not in KINDS:
        raise ValueError(f"There are no {kind!r} residuals. Choose one of: {', '.join(KINDS)}.")
    if kind == "quantile":
        model.require_distribution("A quantile residual")

    def work(rows: Fitted) -> list[np.ndarray]:
        if kind == "quantile":
            values = quantile_residuals(rows, generator(seed, rows.datasets))
        elif kind == "deviance":
            sign = np.where(rows.censored, 1, _response(rows))
            values = np.copysign(np.sqrt(_unit_deviance(rows)), sign)
        else:
            values = _pearson(rows) if kind == "pearson" else _response(rows)
        return [np.where(rows.weights > 0, values, np.nan)]

    return by_row(model, work)[0]


def pearson_chi2(rows: Fitted) -> np.ndarray:
    return rows.total(_pearson(determined(rows)) ** 2)


def deviance(rows: Fitted) -> np.ndarray:
    return rows.total(_unit_deviance(rows))


def statistics_table(model: Model) -> pd.DataFrame:
    sums = by_dataset(model, lambda rows: (deviance(rows), pearson_chi2(rows)))
    named = dict(
        zip(("deviance", "pearson_chi2"), np.where(model.usable, sums, np.nan), strict=True)
    )
    scale = np.ones(len(model)) if model.scale is None else model.scale
    size, spare = model.n_params, model.estimates.nobs - model.n_params - 1
    with np.errstate(divide="ignore", invalid="ignore"):
        columns = {
            **{name: getattr(model, name) for name in ("status", "loglik", "aic")},
            "aicc": model.aic + np.where(spare > 0, 2 * size * (size + 1) / spare, np.inf),
            "bic": model.bic,
            "nobs": model.estimates.nobs,
            "n_params": size,
            "df": model.df_residual,
            **named,
            **{f"{name}_per_df": value / model.df_residual for name, value in named.items()},
            "scale": scale,
            **{f"scaled_{name}": value / scale for name, value in named.items()},
        }
    return model.frame({}, columns)


def _response(rows: Fitted) -> np.ndarray:
    return np.where(rows.censored, np.nan, rows.counts - rows.evaluate(kernels.mean))


def _pearson(rows: Fitted) -> np.ndarray:
    response = _response(rows)
    return np.where(response == 0, 0, response / np.sqrt(rows.evaluate(kernels.variance)))


def _unit_deviance(rows: Fitted) -> np.ndarray:
    return 2 * np.maximum(_saturated(rows) - rows.scores()[0], 0)


def _saturated(rows: Fitted) -> np.ndarray:
    """The most log-likelihood that a row can have at its fitted dispersion.

    A zero or a lower bound can be made certain. Each other count is fitted as a dataset of its own.
    """
    family, shape = rows.family, rows.counts.shape
    dispersion = rows.predictors[-1] if "dispersion" in family.parts else 0 * rows.predictors[0]
    dispersion = np.broadcast_to(dispersion, shape)
    climbed = (rows.counts > 0) & ~rows.censored & (rows.weights > 0) & ~np.isnan(dispersion)
    cases, which = np.unique(rows.counts[climbed] + 1j * dispersion[climbed], return_inverse=True)
    designs = {part: np.full((1, 1, 1), float(part == "count")) for part in family.parts}
    best = np.empty(len(cases))
    for first in range(0, len(cases), _SATURATED_AT_ONCE):
        some = cases[first : first + _SATURATED_AT_ONCE, None]
        offsets = {"zero": np.full((1, 1), _NO_ZEROS), "dispersion": some.imag}
        start = np.log(some.real) * (np.array(family.parts) == "count")
        alone = Observations(some.real.copy(), designs, offsets)
        best[first : first + len(some)] = estimate(family, alone, start=start).loglik
    saturated = np.zeros(shape)
    saturated[climbed] = best[which]
    return saturated


def quantile_residuals(rows: Fitted, random: np.random.Generator) -> np.ndarray:
    """Dunn and Smyth's residuals, taken from the nearer tail so that outliers keep their size."""
    share = random.uniform(size=rows.counts.shape)
    from_here = rows.evaluate(kernels.log_at_least, rows.counts)
    beyond = rows.evaluate(kernels.log_at_least, np.where(rows.censored, np.inf, rows.counts + 1))
    upper = np.logaddexp(from_here + np.log1p(-share), beyond + np.log(share))
    here = np.where(rows.censored, from_here, rows.evaluate(kernels.log_prob, rows.counts))
    lower = np.logaddexp(np.log(-np.expm1(from_here)), here + np.log(share))
    return np.where(upper < np.log(0.5), -special.ndtri_exp(upper), special.ndtri_exp(lower))
