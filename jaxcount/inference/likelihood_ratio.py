"""Likelihood-ratio tests: of two nested fits, and of each term."""

import warnings

import numpy as np
import pandas as pd
from scipy import special

from jaxcount.batch.runner import fit_batch
from jaxcount.inference.model import Model
from jaxcount.inference.nesting import embedding, is_nested

_ROUNDING = 1e-6  # in a log-likelihood that ends at a limit


def check_comparable(first: Model, second: Model, what: str) -> None:
    for model in (first, second):
        model.require_maximum(what)
    if first.problem is not second.problem and not first.problem.same_rows(second.problem):
        raise ValueError(
            f"{what} needs two fits of the same rows, counts, weights and censoring, and these "
            "differ. Drop the rows with a missing value first, and fit both models to what is left."
        )
    if first.family.quasi != second.family.quasi:
        raise ValueError(
            f"{what} cannot set a quasi-likelihood against a likelihood. Use family='poisson'."
        )


def warn_if_robust(model: Model, what: str) -> None:
    if model.cov in ("hc0", "cluster"):
        warnings.warn(
            f"{what} takes the model as right and the rows as independent, so it makes no use of "
            f"cov={model.cov!r}. Wald tests and resampling do.",
            stacklevel=4,
        )


def in_order(first: Model, second: Model, what: str) -> tuple[Model, Model, np.ndarray]:
    """The null, the alternative, and the datasets in which they nest."""
    check_comparable(first, second, what)
    for null, alternative in ((first, second), (second, first)):
        if (nested := is_nested(null, alternative)).any():
            return null, alternative, nested
    raise ValueError(
        f"{what} needs one model to be a special case of the other, and with these formulas "
        f"and exposures {first.family.name} and {second.family.name} are not. Use vuong() or AIC."
    )


def lr_test(first: Model, second: Model) -> pd.DataFrame:
    null, alternative, nested = in_order(first, second, "A likelihood-ratio test")
    warn_if_robust(alternative, "A likelihood-ratio test")
    return lr_table(null, alternative, nested)


def lr_table(null: Model, alternative: Model, nested: np.ndarray) -> pd.DataFrame:
    keys = {"null": [null.family.name], "alternative": [alternative.family.name]}
    return alternative.frame(keys, _test(null, alternative, nested))


def twice_the_gain(null: np.ndarray, alternative: np.ndarray) -> np.ndarray:
    """NaN where the larger model fell short of the smaller, as then it is not at its maximum."""
    with np.errstate(invalid="ignore"):
        gain, rounding = alternative - null, _ROUNDING + 1e-13 * np.abs(null)
    return np.where(gain < -100 * rounding, np.nan, np.where(gain < rounding / 10, 0, 2 * gain))


def _test(null: Model, alternative: Model, valid: np.ndarray) -> dict[str, np.ndarray]:
    statistic = twice_the_gain(null.estimates.loglik, alternative.estimates.loglik)
    statistic = np.where(valid & null.usable & alternative.usable, statistic, np.nan)
    df = alternative.n_params - null.n_params
    tested = np.where(df > 0, df, np.nan)
    way = embedding(null.family, alternative.family)
    vanishing = way.vanishing if way else ()
    p_value, reference = special.chdtrc(tested, statistic), "chi-square"
    if alternative.scale is not None:
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = statistic / tested / alternative.scale
        p_value, reference = special.fdtrc(tested, alternative.df_residual, statistic), "F"
    elif any(len(alternative.problem.terms[part]) > 1 for part in vanishing):
        reference = "chi-square (approximate)"  # under the null, that part's slopes mean nothing
    elif vanishing:
        # With two limits the weights depend on the data, and this mixture bounds them all.
        p_value = (p_value + np.where(df > 1, special.chdtrc(tested - 1, statistic), 0)) / 2
        reference = "boundary mixture" + " (conservative)" * (len(vanishing) > 1)
    distribution = np.full(len(df), reference, object)
    return {"statistic": statistic, "df": df, "p_value": p_value, "distribution": distribution}


def drop_one(model: Model) -> pd.DataFrame:
    """Refit without each term that no interaction contains."""
    model.require_maximum("A likelihood-ratio test")
    warn_if_robust(model, "A likelihood-ratio test")
    problem, rows = model.problem, []
    terms = [
        (part, term)
        for part in model.family.parts
        for term in problem.droppable_terms(part)
        if len(problem.term_columns[part]) > 1
    ]
    if not terms:
        raise ValueError("The model has no term to drop: each part has only one.")
    for part, term in terms:
        smaller = problem.without_term(part, term)
        null = Model(model.family, smaller, fit_batch(model.family, smaller))
        reached = null.usable
        fit = {name: np.where(reached, getattr(null, name), np.nan) for name in ("loglik", "aic")}
        rows.append(fit | _test(null, model, reached))
    keys = dict(zip(("part", "term"), zip(*terms, strict=True), strict=True))
    return model.frame(keys, {name: np.stack([row[name] for row in rows], 1) for name in rows[0]})
