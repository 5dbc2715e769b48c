"""Fits under penalties or bounds, or by another solver than Newton's."""

import inspect
import math
from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from jaxcount.batch.runner import fit_batch, gather
from jaxcount.core.estimate import Estimates
from jaxcount.core.penalised import Solver, estimate_with
from jaxcount.core.penalty import Penalty
from jaxcount.data import Problem
from jaxcount.families import Family
from jaxcount.inference.model import Model, check_whole
from jaxcount.inference.regularised_options import Columns, describe, read_penalty

SOLVERS = ("newton", "proximal", "lbfgs", "minibatch")

_MOST_SEARCHED = 100  # coefficients; a wider lasso grows its model from the intercepts


def fit_regularised(
    family: Family,
    problem: Problem,
    *,
    ridge: Any = None,
    lasso: Any = None,
    bounds: Mapping[Any, tuple[float | None, float | None]] | None = None,
    solver: str | None = None,
    solver_options: Mapping[str, Any] | None = None,
    **run_options: Any,
) -> Model:
    """Maximise loglik - sum(lasso * |coef|) - sum(ridge * coef^2) / 2 within the `bounds`.

    Standard errors are NaN under any penalty, and for a dataset in which a bound holds.
    """
    columns = Columns(family, problem)
    penalty = read_penalty(columns, ridge, lasso, bounds)
    solver = _choose(solver, penalty)
    if solver == "newton":
        _check_options(solver, solver_options, [])
        estimates = _by_newton(family, problem, penalty, run_options)
    else:
        for keyword in run_options:
            raise ValueError(
                f"{keyword}= works with the Newton solver only, and so with no lasso or bounds. "
                f"Leave it out: the {solver} solver runs on this machine's cores."
            )
        solve = _configured(solver, solver_options)
        search = solver == "proximal" and len(columns.labels) <= _MOST_SEARCHED

        def fit_chunk(datasets: np.ndarray) -> Estimates:
            return estimate_with(solve, family, problem.observations(datasets), penalty, search)

        estimates = gather(fit_chunk, problem, label=family.name)
    return Model(family, problem, estimates, regularisation=describe(columns, penalty) or None)


def _choose(solver: str | None, penalty: Penalty) -> str:
    smooth = not (penalty.lasso.any() or penalty.bounded.any())
    if solver is None:
        return "newton" if smooth else "proximal"
    if solver not in SOLVERS:
        raise ValueError(f"solver={solver!r} is not one of: {', '.join(SOLVERS)}.")
    if solver != "proximal" and not smooth:
        raise ValueError(
            f"solver={solver!r} cannot take lasso= or bounds=. Leave it out, or use 'proximal'."
        )
    return solver


def _by_newton(
    family: Family, problem: Problem, penalty: Penalty, run_options: Mapping[str, Any]
) -> Estimates:
    if not penalty.ridge.any():
        return fit_batch(family, problem, **run_options)
    estimates = fit_batch(family, problem, ridge=penalty.ridge, **run_options)
    return estimates._replace(root=np.full_like(estimates.root, np.nan))


def _configured(solver: str, options: Mapping[str, Any] | None) -> Solver:
    solve: Any
    if solver == "proximal":
        from jaxcount.core.proximal import proximal_newton as solve
    else:
        from jaxcount.core import first_order

        solve = getattr(first_order, solver)
    _check_options(solver, options, inspect.getfullargspec(solve).kwonlyargs)
    return partial(solve, **{name: _checked(name, x) for name, x in (options or {}).items()})


def _check_options(solver: str, options: Mapping[str, Any] | None, known: list[str]) -> None:
    if options is not None and not (isinstance(options, Mapping) and options.keys() <= set(known)):
        raise ValueError(
            f"solver_options={options!r} does not suit the {solver} solver, which takes "
            + (f"a dict of: {', '.join(known)}." if known else "none.")
        )


def _checked(name: str, value: Any) -> float:
    if name != "learning_rate":
        check_whole(name, value, 1 if name in ("batch_size", "epochs") else 0, 2**32)
        return int(value)
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise ValueError(f"learning_rate must be a positive number, such as 0.1, not {value!r}.")
    return float(value)
