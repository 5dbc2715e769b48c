"""Wald inference on functions of the coefficients: ratios, contrasts, joint tests, delta method."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy import special

from jaxcount.data.table import suggest
from jaxcount.inference.coefficients import coefficient_table, combination, estimate_table
from jaxcount.inference.fitted import std_error_of
from jaxcount.inference.model import Model

Name = str | tuple[str, str]  # a term, or (part, term)

_SINGULAR = 1e-6


def find(model: Model, name: Name) -> list[int]:
    """The place of a coefficient, or those of a formula's term, in the first part that has it."""
    parts, term = (name[:1], name[1]) if isinstance(name, tuple) else (model.family.parts, name)
    for part in parts:
        if part not in model.family.parts:
            raise ValueError(f"There is no part {part!r}. {suggest(part, model.family.parts)}")
        if (part, term) in model.labels:
            return [model.labels.index((part, term))]
        if columns := model.problem.term_columns[part].get(term):
            return [model.keys["part"].index(part) + column for column in columns]
    known = dict.fromkeys(term for part, term in model.labels if part in parts)
    raise ValueError(f"The model has no term {name!r}. {suggest(str(term), known)}")


def find_all(model: Model, names: Name | Sequence[Name]) -> list[int]:
    is_pair = isinstance(names, tuple) and len(names) == 2 and names[0] in model.family.parts
    each: Any = [names] if isinstance(names, str) or is_pair else names
    if not len(each):
        raise ValueError("Name at least one term.")
    return list(dict.fromkeys(place for name in each for place in find(model, name)))


def _read_contrasts(model: Model, given: Any) -> tuple[list[str], np.ndarray]:
    """Labels and (K, P) multiples, from {term: multiple}, {label: {term: multiple}} or an array."""
    size = len(model.labels)
    if not isinstance(given, Mapping):
        multiples = np.atleast_2d(given)
        if multiples.shape[1:] != (size,) or multiples.dtype.kind not in "fiu":
            raise ValueError(
                "Give a contrast as a dict such as {'x': 1, 'z': -1}, or as numbers with a column "
                f"for each of the {size} rows of table()."
            )
        return [f"contrast {i}" for i in range(len(multiples))], _checked(multiples)
    if not all(isinstance(each, Mapping) for each in given.values()):
        given = {" ".join(f"{float(x):+g} {name}" for name, x in given.items()): given}
    multiples = np.zeros((len(given), size))
    for row, weights in zip(multiples, given.values(), strict=True):
        for name, multiple in weights.items():
            places = find(model, name)
            if model.labels[places[0]][1] != (name[1] if isinstance(name, tuple) else name):
                terms = ", ".join(model.labels[place][1] for place in places)
                raise ValueError(f"A contrast takes coefficients. For {name!r} they are: {terms}.")
            row[places[0]] += multiple
    return list(map(str, given)), _checked(multiples)


def _checked(multiples: np.ndarray) -> np.ndarray:
    if not (len(multiples) and np.isfinite(multiples).all() and multiples.any(axis=1).all()):
        raise ValueError("Each contrast needs finite multiples, of which one at least is not 0.")
    return multiples.astype(float)


def contrast_table(model: Model, given: Any, exponentiate: bool, level: float) -> pd.DataFrame:
    labels, multiples = _read_contrasts(model, given)
    table = estimate_table(
        model, {"contrast": labels}, *combination(model, multiples), level, multiples
    )
    return _exponentiated(table) if exponentiate else table


def ratio_table(model: Model, level: float) -> pd.DataFrame:
    """exp(coefficient), named for what it multiplies."""
    is_logit = any(each.transform == "expit" for each in model.family.parameters)
    kinds = {"count": "rate", "zero": "odds" if is_logit else "wait", "dispersion": "dispersion"}
    meanings = [
        f"baseline {kinds[part]}" if term == "Intercept" else f"{kinds[part]} ratio"
        for part, term in model.labels
    ]
    table = _exponentiated(coefficient_table(model, level))
    table.insert(table.columns.get_loc("estimate"), "kind", meanings * len(model))
    return table


def _exponentiated(table: pd.DataFrame) -> pd.DataFrame:
    """The test and the interval stay those of the log scale."""
    with np.errstate(over="ignore", invalid="ignore"):
        raised = {name: np.exp(table[name]) for name in ("estimate", "conf_low", "conf_high")}
        return table.assign(**raised, std_error=table["std_error"] * raised["estimate"])


def wald_test(model: Model, given: Any) -> pd.DataFrame:
    """That some terms, or some contrasts, are all 0. An aliased term has nothing to test."""
    estimates = model.estimates
    if isinstance(given, Mapping) or _is_numeric(given):
        multiples = _read_contrasts(model, given)[1]
        tested = np.ones((len(model), len(multiples)), bool)
    else:
        places = find_all(model, given)
        multiples, tested = np.eye(len(model.labels))[places], ~estimates.aliased[:, places]
    value, std_error = combination(model, multiples)
    rank = np.linalg.matrix_rank(multiples / np.abs(multiples).max(axis=1, keepdims=True))
    df = np.minimum(tested.sum(axis=1), rank)
    known = ((std_error > 0) | ~tested).all(axis=1) & (df > 0)
    used = tested & known[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = multiples @ np.where(estimates.flat[..., None], 0, estimates.root).mT
        spread = np.where(used[..., None], spread / std_error[..., None], 0)
        axes, lengths, _ = np.linalg.svd(spread, full_matrices=False)
        along = np.einsum("nkj,nk->nj", axes, np.where(used, value / std_error, 0)) / lengths
    counted = np.arange(lengths.shape[1]) < df[:, None]
    if model.cov in ("hc0", "cluster"):  # too few clusters leave some combination no variance
        known &= ((lengths > _SINGULAR) | ~counted).all(axis=1)
    statistic = np.where(known, (np.where(counted, along, 0) ** 2).sum(axis=1), np.nan)
    p_value = special.chdtrc(df, statistic)
    return model.frame({}, {"statistic": statistic, "df": df, "p_value": p_value})


def _is_numeric(given: Any) -> bool:
    return not all(isinstance(each, str | tuple) for each in np.asarray(given, object).flat)


def delta_table(model: Model, function: Callable[[Any], Any], level: float) -> pd.DataFrame:
    estimates = model.estimates
    names: list[str] = []  # filled in when `function` is traced

    def values(coefficients: jax.Array) -> tuple[jax.Array, jax.Array]:
        by_part: dict[str, dict[str, jax.Array]] = {part: {} for part in model.family.parts}
        for place, (part, term) in enumerate(model.labels):
            by_part[part][term] = coefficients[place]
        result = function(by_part)
        named = result if isinstance(result, Mapping) else {"value": result}
        named = {name: jnp.asarray(value, float).ravel() for name, value in named.items()}
        names[:] = [
            f"{name}[{i}]" if len(value) > 1 else str(name)
            for name, value in named.items()
            for i in range(len(value))
        ]
        return (jnp.concatenate(list(named.values())),) * 2

    finite = np.where(estimates.aliased | ~model.usable[:, None], np.nan, estimates.coefficients)
    with jax.enable_x64():
        both = jax.jit(jax.vmap(jax.jacfwd(values, has_aux=True)))(
            np.vstack([finite, model.estimate])
        )
    gradient, (value, at_limit) = (
        np.asarray(both[0])[: len(model)],
        np.split(np.asarray(both[1]), 2),
    )
    gradient = np.where(estimates.aliased[:, None], 0, gradient)
    std_error = std_error_of(gradient @ estimates.root.mT, estimates.flat) + 0 * value
    value = np.where(np.isnan(std_error), at_limit, value)
    return estimate_table(model, {"quantity": names}, value, std_error, level)
