"""Quasi-likelihood F, likelihood-ratio and Wald tests of one hypothesis in every dataset."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from jaxcount.core.status import STATUS_NAMES, Status
from jaxcount.inference.coefficients import combination
from jaxcount.inference.covariance import with_observed
from jaxcount.inference.hypotheses import wald_test
from jaxcount.inference.likelihood_ratio import lr_table, twice_the_gain, warn_if_robust
from jaxcount.inference.model import Model
from jaxcount.inference.nesting import is_nested
from jaxcount.inference.screening.dispersion import Dispersions
from jaxcount.inference.screening.fdr import adjusted, check_adjustment
from jaxcount.inference.screening.hypothesis import Hypothesis, read_hypothesis
from jaxcount.inference.screening.moderation import moderate
from jaxcount.inference.screening.restricted import Restricted, fit_restricted, has_one_dispersion
from jaxcount.inference.screening.scale import residual_scale
from jaxcount.inference.small_sample import count_units

METHODS = ("quasi", "lr", "wald")


class _Test(NamedTuple):
    """(N,) arrays."""

    statistic: np.ndarray
    df: np.ndarray
    df_residual: np.ndarray  # the F test's second degrees of freedom; infinite for a chi-square
    scale: np.ndarray
    p_value: np.ndarray


def screen(
    model: Model,
    term: Any = None,
    *,
    contrast: Any = None,
    reduced: Any = None,
    method: str | None = None,
    dispersion: Any = None,
    adjust: str = "bh",
) -> pd.DataFrame:
    """Test one hypothesis in each dataset, and adjust for the number of tests.

    Args:
        term: A term or a coefficient, a pair such as ("zero", "x"), or a list of those.
        contrast: A sum such as "g[T.b] - g[T.c]", a dict of multiples, or a matrix of them.
        reduced: The null model's formula, or a dict of formulas by part.
        method: "quasi" (the default) is an F test that allows for the error in each dispersion.
            "lr" and "wald" are the large-sample tests, which overstate what a few samples show.
        dispersion: "ml" estimates it with the other parameters. "trend", "cox_reid", "shrunk" or
            numbers hold it at those values. The default is "trend" for "quasi", and otherwise "ml".
        adjust: "bh", "by", "holm" or "none". Datasets without a p-value are not counted.

    Returns:
        A row for each dataset, in input order.
    """
    method = "quasi" if method is None else method
    if method not in METHODS:
        raise ValueError(f"method={method!r} is not one of: {', '.join(METHODS)}.")
    check_adjustment(adjust)
    model.require_maximum("A test in each dataset")
    hypothesis = read_hypothesis(model, term, contrast, reduced)
    _check_method(model, hypothesis, method, dispersion)

    dispersions = Dispersions(model)
    if dispersion is None:
        is_shared = method == "quasi" and has_one_dispersion(model) and _is_of_means(hypothesis)
        dispersion = "trend" if is_shared else "ml"
    held = dispersions.to_hold(dispersion)
    source = Restricted(model.problem, held)
    full = model if held is None else fit_restricted(model, source)
    fitted, nested = model.usable & full.usable, np.ones(len(model), bool)
    if hypothesis.null is not None and (method != "wald" or reduced is not None):
        null = fit_restricted(model, replace(hypothesis.null, dispersion=held))
        fitted = fitted & null.usable
        if reduced is not None:
            nested = _nested(null, full, reduced)

    if method == "wald":
        test = _from_table(_wald(full, hypothesis), full)
    elif method == "lr":
        warn_if_robust(model, "A likelihood-ratio test")
        test = _from_table(lr_table(null, full, fitted), full)
    else:
        test = _quasi(full, null, source, hypothesis, dispersions.abundance)
    if method != "quasi":
        estimate, std_error = _effect(full, hypothesis)
    elif _is_robust(model):
        test = _guarded(test, model, hypothesis)
        estimate, std_error = _effect(model, hypothesis)
    else:
        estimate, std_error = _effect(with_observed(full), hypothesis)
        std_error = std_error * np.sqrt(test.scale)

    tested = fitted & nested & ~np.isnan(test.p_value)
    columns = {"estimate": estimate, "std_error": std_error}
    columns = {name: np.where(fitted, column, np.nan) for name, column in columns.items()}
    columns |= {name: np.where(tested, column, np.nan) for name, column in test._asdict().items()}
    columns["q_value"] = adjusted(columns["p_value"], adjust)
    if has_one_dispersion(model):
        used = dispersions.by("ml") if held is None else np.where(model.usable, held, np.nan)
        columns["dispersion"] = np.exp(used)
    untestable = ~nested | ~(test.df > 0) | ~(test.df_residual > 0)
    status = _status(model, fitted & (tested | untestable | (method == "wald")), untestable)
    return model.frame({}, {"status": status, "mean": dispersions.mean, **columns})


def _check_method(model: Model, hypothesis: Hypothesis, method: str, dispersion: Any) -> None:
    is_held = not (dispersion is None or (isinstance(dispersion, str) and dispersion == "ml"))
    if is_held and "dispersion" in hypothesis.parts:
        raise ValueError("A dispersion that is tested cannot be held. Leave dispersion= out.")
    if is_held and method == "wald" and model.cov != "observed":
        raise ValueError(
            f"A Wald test with cov={model.cov!r} uses the fit's own dispersions. Leave "
            "dispersion= out, or fit with cov='observed'."
        )
    if hypothesis.null is None and method != "wald":
        raise ValueError("This contrast ties one part to another. Test it with method='wald'.")
    if hypothesis.multiples is None and (method == "wald" or _is_robust(model)):
        raise ValueError(
            "A Wald test, which a robust covariance calls for, needs a reduced formula that leaves "
            "out some of the model's terms and adds none. Give such a formula, or a contrast."
        )


def _is_of_means(hypothesis: Hypothesis) -> bool:
    return "count" in hypothesis.parts and "dispersion" not in hypothesis.parts


def _is_robust(model: Model) -> bool:
    return model.cov in ("hc0", "cluster")


def _nested(null: Model, full: Model, reduced: Any) -> np.ndarray:
    nested = is_nested(null, full)
    if not nested.any():
        raise ValueError(
            f"reduced={reduced!r} is not a special case of the model with fewer coefficients. "
            "Leave out some of its terms, and keep its offsets."
        )
    return nested


def _from_table(table: pd.DataFrame, full: Model) -> _Test:
    statistic, df, p_value = (table[name].to_numpy() for name in ("statistic", "df", "p_value"))
    is_f = full.scale is not None and "distribution" in table
    df_residual = full.df_residual if is_f else np.full(len(df), np.inf)
    scale = np.ones(len(df)) if full.scale is None else full.scale
    return _Test(statistic, df, df_residual, scale, p_value)


def _quasi(
    full: Model, null: Model, source: Restricted, hypothesis: Hypothesis, abundance: np.ndarray
) -> _Test:
    """The likelihood ratio over a scale, referred to the F distribution."""
    nobs, df = full.estimates.nobs, full.n_params - null.n_params
    # A free dispersion, or a zero part, is fitted too closely by about this ratio.
    df_residual = np.where(nobs > full.n_params, nobs - full.n_params, np.nan)
    scale = nobs / df_residual
    is_free = source.dispersion is None and "dispersion" in full.family.parts
    if _is_of_means(hypothesis) and not is_free:
        moderated = moderate(residual_scale(full, source), abundance)
        scale = np.maximum(moderated.scale, scale if "zero" in hypothesis.parts else 0)
        df_residual = moderated.df
    gain = twice_the_gain(null.estimates.loglik, full.estimates.loglik)
    return _f_test(gain, df, df_residual, scale)


def _f_test(
    chi_square: np.ndarray, df: np.ndarray, df_residual: np.ndarray, scale: np.ndarray
) -> _Test:
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.where(chi_square == 0, 0, chi_square / df / scale)
    p_value = special.fdtrc(np.where(df > 0, df, np.nan), df_residual, statistic)
    return _Test(statistic, df, df_residual, scale, p_value)


def _guarded(test: _Test, model: Model, hypothesis: Hypothesis) -> _Test:
    """The more cautious of `test` and a Wald F test, which alone can see dependent rows."""
    nobs = units = model.estimates.nobs
    df_residual = model.df_residual
    if model.cov == "cluster":
        units = count_units(model, clusters=True)
        df_residual = np.where(units > 1 + test.df, units - 1.0 - test.df, np.nan)
    wald = _wald(model, hypothesis)["statistic"].to_numpy()
    # An infinite estimate has no Wald test. At worst, each cluster is worth a single row.
    worst = test.statistic * test.df * units / np.maximum(nobs, 1)
    shrinkage = (units - (model.cov == "cluster")) / df_residual
    other = _f_test(np.where(np.isnan(wald), worst, wald), test.df, df_residual, shrinkage)
    keep = (test.p_value >= other.p_value) | np.isnan(test.p_value)
    return _Test(*(np.where(keep, ours, theirs) for ours, theirs in zip(test, other, strict=True)))


def _wald(model: Model, hypothesis: Hypothesis) -> pd.DataFrame:
    multiples = hypothesis.multiples
    assert multiples is not None
    if (np.count_nonzero(multiples, axis=1) > 1).any():
        return wald_test(model, multiples)
    # By name, the test passes over the coefficients that a dataset has aliased.
    return wald_test(model, [model.labels[i] for i in np.flatnonzero(multiples.any(axis=0))])


def _effect(model: Model, hypothesis: Hypothesis) -> tuple[np.ndarray, np.ndarray]:
    """The estimate and standard error of what is tested, where that is one number."""
    if hypothesis.multiples is None or len(hypothesis.multiples) > 1:
        return np.full(len(model), np.nan), np.full(len(model), np.nan)
    estimate, std_error = combination(model, hypothesis.multiples)
    return estimate[:, 0], std_error[:, 0]


def _status(model: Model, converged: np.ndarray, untestable: np.ndarray) -> np.ndarray:
    """The fit's own status, unless the test's further fits failed or there is nothing to test."""
    codes = np.where(untestable, Status.NO_INFORMATION, model.estimates.status)
    codes = np.where(converged, codes, Status.NOT_CONVERGED)
    return np.array(STATUS_NAMES, object)[np.where(model.usable, codes, model.estimates.status)]
