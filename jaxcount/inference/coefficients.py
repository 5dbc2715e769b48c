"""Estimates with Wald tests and intervals, on the predictors' scale and on the natural one."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from jaxcount.core.diagnosis import is_unidentified
from jaxcount.families import Parameter
from jaxcount.inference.model import Model


class _Transform(NamedTuple):
    value: Callable[[np.ndarray], np.ndarray]
    slope: Callable[[np.ndarray], np.ndarray]


_TRANSFORMS = {
    "identity": _Transform(np.positive, np.ones_like),
    "exp": _Transform(np.exp, np.exp),
    "expm1": _Transform(np.expm1, np.exp),
    "expit": _Transform(special.expit, lambda x: special.expit(x) * special.expit(-x)),
}


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, and {level} does not.")


def critical_value(model: Model, level: float) -> np.ndarray:
    """(N, 1): how many standard errors an interval reaches to either side."""
    check_level(level)
    return np.full((len(model), 1), special.ndtri(0.5 + level / 2))


def wald(estimate: np.ndarray, std_error: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """The columns that every table of estimates shares."""
    check_level(level)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimate / std_error
    margin = special.ndtri(0.5 + level / 2) * std_error
    return {
        "estimate": estimate,
        "std_error": std_error,
        "statistic": statistic,
        "p_value": 2 * special.ndtr(-np.abs(statistic)),
        "conf_low": estimate - margin,
        "conf_high": estimate + margin,
    }


def estimate_table(
    model: Model, keys: Mapping[str, Any], estimate: np.ndarray, std_error: np.ndarray, level: float
) -> pd.DataFrame:
    return model.frame(keys, wald(estimate, std_error, level))


def coefficient_table(model: Model, level: float = 0.95) -> pd.DataFrame:
    return estimate_table(model, model.keys, model.estimate, model.std_error, level)


def combination(model: Model, multiples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, K) estimates and standard errors of (K, P) linear combinations of the coefficients.

    A combination of infinite coefficients is finite where their infinities cancel.
    """
    estimates = model.estimates
    spread = np.moveaxis(estimates.root @ multiples.T, 1, 0)
    flat = estimates.flat.T[..., None]
    value = estimates.coefficients @ multiples.T
    std_error = np.sqrt(np.where(flat, 0, spread**2).sum(axis=0))
    with np.errstate(invalid="ignore"):
        limit = np.where(multiples != 0, estimates.limit[:, None] * multiples, 0).sum(axis=2)
    absent = (estimates.aliased @ (multiples != 0).T) | np.isnan(std_error)
    known = ~(absent | is_unidentified(spread, flat))
    return np.where(known, value, value + limit), np.where(known, std_error, np.nan)


def parameter_table(model: Model, level: float = 0.95) -> pd.DataFrame:
    """The family's own parameters where they are constant, and exp(coefficient) elsewhere."""
    terms, rows = model.problem.terms, []
    for parameter in model.family.parameters:
        if all(terms[part] == ("Intercept",) for part in parameter.multiples):
            multiples = [parameter.multiples.get(part, 0) for part, _ in model.labels]
            rows.append((parameter, multiples))
    for (part, term), multiples in zip(model.labels, np.eye(len(model.labels)), strict=True):
        if terms[part] != ("Intercept",):
            rows.append((Parameter(f"exp({part}: {term})", {}), multiples))
    linear = wald(*combination(model, np.array([row[1] for row in rows], float)), level)
    columns = {name: linear[name] for name in ("estimate", "std_error", "conf_low", "conf_high")}
    with np.errstate(over="ignore", invalid="ignore"):
        for index, (parameter, _) in enumerate(rows):
            transform = _TRANSFORMS[parameter.transform]
            columns["std_error"][:, index] *= transform.slope(columns["estimate"][:, index])
            for name in ("estimate", "conf_low", "conf_high"):
                columns[name][:, index] = transform.value(columns[name][:, index])
    return model.frame({"parameter": [parameter.name for parameter, _ in rows]}, columns)
