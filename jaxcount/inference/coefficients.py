"""Estimates with Wald tests and intervals, on the predictors' scale and on the natural one."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from jaxcount.core.rows import row_derivatives
from jaxcount.families import Parameter
from jaxcount.inference.fitted import std_error_of
from jaxcount.inference.model import Model
from jaxcount.inference.small_sample import normal_reach, reach


class _Transform(NamedTuple):
    value: Callable[[np.ndarray], np.ndarray]
    slope: Callable[[np.ndarray], np.ndarray]


_TRANSFORMS = {
    "identity": _Transform(np.positive, np.ones_like),
    "exp": _Transform(np.exp, np.exp),
    "expm1": _Transform(np.expm1, np.exp),
    "expit": _Transform(special.expit, lambda x: special.expit(x) * special.expit(-x)),
}


def wald(
    estimate: np.ndarray, std_error: np.ndarray, level: float, errors: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """The columns that every table of estimates shares.

    The interval reaches this many standard `errors` to either side; by default, the normal number.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimate / std_error
    margin = (normal_reach(level) if errors is None else errors) * std_error
    return {
        "estimate": estimate,
        "std_error": std_error,
        "statistic": statistic,
        "p_value": 2 * special.ndtr(-np.abs(statistic)),
        "conf_low": estimate - margin,
        "conf_high": estimate + margin,
    }


def estimate_table(
    model: Model,
    keys: Mapping[str, Any],
    estimate: np.ndarray,
    std_error: np.ndarray,
    level: float,
    multiples: np.ndarray | None = None,
) -> pd.DataFrame:
    return model.frame(keys, wald(estimate, std_error, level, reach(model, level, multiples)))


def coefficient_table(model: Model, level: float = 0.95, small_sample: bool = True) -> pd.DataFrame:
    errors = reach(model, level, np.eye(len(model.labels), dtype=bool)) if small_sample else None
    return model.frame(model.keys, wald(model.estimate, model.std_error, level, errors))


def combination(model: Model, multiples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, K) estimates and standard errors of (K, P) linear combinations of the coefficients.

    A combination of infinite coefficients is finite where their infinities cancel.
    """
    estimates = model.estimates
    value = estimates.coefficients @ multiples.T
    std_error = std_error_of(multiples @ estimates.root.mT, estimates.flat)
    up, down = (estimates.limit == end for end in (np.inf, -np.inf))
    raised, lowered = (multiples > 0).T * 1.0, (multiples < 0).T * 1.0
    rises, falls = up @ raised + down @ lowered > 0, up @ lowered + down @ raised > 0
    unknown = np.isnan(estimates.limit) @ (raised + lowered) > 0
    limit = np.select([unknown | (rises & falls), rises, falls], [np.nan, np.inf, -np.inf])
    known = ~np.isnan(std_error) & (estimates.aliased @ (raised + lowered) == 0)
    return np.where(known, value, value + limit), np.where(known, std_error, np.nan)


def parameter_table(model: Model, level: float = 0.95) -> pd.DataFrame:
    """The family's own parameters where they are constant, and exp(coefficient) elsewhere."""
    terms = model.problem.terms
    rows: list[tuple[Parameter, Any]] = []
    for parameter in model.family.parameters:
        if all(terms[part] == ("Intercept",) for part in parameter.multiples):
            multiples = [parameter.multiples.get(part, 0) for part, _ in model.labels]
            rows.append((parameter, multiples))
    for (part, term), alone in zip(model.labels, np.eye(len(model.labels)), strict=True):
        if terms[part] != ("Intercept",):
            rows.append((Parameter(f"exp({part}: {term})", {}), alone))
    matrix = np.array([row[1] for row in rows], float)
    estimate, std_error = combination(model, matrix)
    for index, (parameter, _) in enumerate(rows):
        if parameter.combine:
            estimate[:, index], std_error[:, index] = _combined(model, parameter)
    linear = wald(estimate, std_error, level, reach(model, level, matrix))
    columns = {name: linear[name] for name in ("estimate", "std_error", "conf_low", "conf_high")}
    with np.errstate(over="ignore", invalid="ignore"):
        for index, (parameter, _) in enumerate(rows):
            transform = _TRANSFORMS[parameter.transform]
            columns["std_error"][:, index] *= transform.slope(columns["estimate"][:, index])
            for name in ("estimate", "conf_low", "conf_high"):
                columns[name][:, index] = transform.value(columns[name][:, index])
    return model.frame({"parameter": [parameter.name for parameter, _ in rows]}, columns)


def _combined(model: Model, parameter: Parameter) -> tuple[np.ndarray, np.ndarray]:
    """(N,) values and standard errors, before its transform, of a parameter that is not linear."""
    assert parameter.combine is not None
    estimates, parts = model.estimates, np.array(model.keys["part"])
    picks = np.array([multiple * (parts == part) for part, multiple in parameter.multiples.items()])
    at = list(picks @ estimates.coefficients.T)
    value, *slopes = row_derivatives(parameter.combine, np.zeros(()), None, at)
    gradient = np.column_stack(slopes[: len(at)]) @ picks
    std_error = std_error_of(gradient[:, None] @ estimates.root.mT, estimates.flat)[:, 0]
    return np.where(
        np.isnan(estimates.limit[:, picks.any(axis=0)]).any(axis=1), np.nan, value
    ), std_error
