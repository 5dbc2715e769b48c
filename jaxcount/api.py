"""fit, fit_many, compare and load."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, TypedDict, Unpack

from jaxcount.batch.runner import fit_batch
from jaxcount.data import Problem, prepare
from jaxcount.families import Family, get_family
from jaxcount.inference.model import Model
from jaxcount.results import Comparison, Fit, Fits
from jaxcount.results.messages import warn_of_trouble

COMPARED = ("poisson", "nb2", "zip", "zinb", "gnb")


class _DataOptions(TypedDict, total=False):
    counts: Any
    design: Any
    zero: Any
    dispersion: Any
    exposure: Any
    offset: Any
    weights: Any
    censored: Any
    cluster: Any


class _SolverOptions(TypedDict, total=False):
    ridge: Any
    lasso: Any
    bounds: Mapping[Any, tuple[float | None, float | None]] | None
    solver: str | None
    solver_options: Mapping[str, Any] | None


class _RunOptions(TypedDict, total=False):
    executor: Executor | None
    checkpoint: str | os.PathLike[str] | None
    devices: Any


class Options(_DataOptions, _SolverOptions, _RunOptions, total=False):
    """The keywords that `fit`, `fit_many` and `compare` share. `fit` describes them."""

    cov: str | None
    scale: str | None


def fit(
    formula: str | None = None,
    data: Any = None,
    family: str | Family = "nb2",
    **options: Unpack[Options],
) -> Fit:
    """Fit one count model by maximum likelihood.

    Args:
        formula: Such as "count ~ depth + site", on the columns of `data`.
        data: A pandas, polars or pyarrow table, or a dict of columns.
        family: A name in `jaxcount.families.FAMILIES`, or a `Family`.
        counts, design: Arrays, in place of a formula. The design is used as it is.
        zero, dispersion: Formulas for those parts; an intercept by default.
        exposure, offset, weights, censored, cluster: Each a column name or an array. Weights are
            frequencies, and `censored` is true where the count is a lower bound.
        cov: "observed", "expected", "hc0" or "cluster". The default is "observed", or "cluster"
            if `cluster` is given.
        scale: The quasi-Poisson's scale: "pearson" (default) or "deviance".
        ridge, lasso, bounds, solver, solver_options: Penalties, limits and other solvers.
        executor, checkpoint, devices: Where a batch runs, and a folder from which it can resume.

    Raises:
        ValueError: For input that cannot be fitted, naming the place and the remedy.
    """
    models = _fit_families([family], formula, data, None, False, options)
    warn_of_trouble(models)
    return Fit(models[0])


def fit_many(
    formula: str | None = None,
    data: Any = None,
    family: str | Family = "nb2",
    *,
    by: Any = None,
    **options: Unpack[Options],
) -> Fits:
    """Fit the same model to many datasets. Each gets the answer that `fit` would give it.

    The datasets are the groups of a long table (`by`), or the columns of `counts`, which is
    observations x datasets. The other keywords are those of `fit`.
    """
    models = _fit_families([family], formula, data, by, True, options)
    warn_of_trouble(models)
    return Fits(models[0])


def compare(
    formula: str | None = None,
    data: Any = None,
    families: Sequence[str | Family] = COMPARED,
    *,
    by: Any = None,
    **options: Unpack[Options],
) -> Comparison:
    """Fit several families to the same rows, of one dataset or many, and rank them.

    The keywords are those of `fit_many`. A family without a zero or dispersion part ignores that
    formula.
    """
    chosen = [families] if isinstance(families, str | Family) else list(dict.fromkeys(families))
    if not chosen:
        raise ValueError(f"Name the families to compare, such as families={list(COMPARED)}.")
    models = _fit_families(chosen, formula, data, by, None, options)
    warn_of_trouble(models)
    return Comparison(tuple(models))


def load(
    path: str | os.PathLike[str], *, trusted: bool = False, family: Family | None = None
) -> Fit | Fits:
    """Read a saved fit or batch.

    A formula can run any Python, so only known syntax and functions are let in unless `trusted`.
    A file holds no code, so a fit of your own `family` needs that family again.
    """
    from jaxcount.storage import read_model

    model = read_model(path, trusted=trusted, family=family)
    return Fits(model) if model.problem.many else Fit(model)


def _fit_families(
    names: Sequence[str | Family],
    formula: str | None,
    data: Any,
    by: Any,
    many: bool | None,
    options: Mapping[str, Any],
) -> list[Model]:
    families = [get_family(name) for name in names]
    _check_options(families, options)
    positive = any(family.positive for family in families)
    problem = prepare(
        formula, data, many=many, by=by, positive=positive, **_given(options, _DataOptions)
    )
    return [_fit(family, problem, options) for family in families]


def _fit(family: Family, problem: Problem, options: Mapping[str, Any]) -> Model:
    if solver := _given(options, _SolverOptions):
        from jaxcount.inference.regularised import fit_regularised

        model = fit_regularised(family, problem, **solver, **_given(options, _RunOptions))
    else:
        model = Model(family, problem, fit_batch(family, problem, **_given(options, _RunOptions)))
    cov = options.get("cov") or ("observed" if options.get("cluster") is None else "cluster")
    if cov == "observed" and not family.quasi:
        return model
    from jaxcount.inference.covariance import with_covariance

    return with_covariance(model, cov, options.get("scale") or "pearson")


def _given(options: Mapping[str, Any], group: type) -> dict[str, Any]:
    return {name: options[name] for name in group.__annotations__ if options.get(name) is not None}


def _check_options(families: list[Family], options: Mapping[str, Any]) -> None:
    """Refuse what would be ignored, and what would otherwise fail only after the fit."""
    for name in options.keys() - Options.__annotations__.keys():
        hint = (
            "Use fit_many."
            if name == "by"
            else f"Choose from: {', '.join(Options.__annotations__)}."
        )
        raise TypeError(f"There is no keyword {name!r}. {hint}")
    for name, choices in (
        ("cov", ("observed", "expected", "hc0", "cluster")),
        ("scale", ("pearson", "deviance")),
    ):
        if options.get(name) not in (None, *choices):
            raise ValueError(f"{name}={options[name]!r} is not one of: {', '.join(choices)}.")
    if options.get("cov") == "cluster" and options.get("cluster") is None:
        raise ValueError("cov='cluster' needs cluster=, the column that names each row's cluster.")
    names = ", ".join(family.name for family in families)
    if options.get("scale") and not any(family.quasi for family in families):
        raise ValueError(
            f"scale= is for family='quasipoisson', and {names} has none. Leave it out."
        )
    for part, example in (("zero", "zinb"), ("dispersion", "nb2")):
        formula = options.get(part)
        intercept = formula is None or (isinstance(formula, str) and formula.strip("~ ") == "1")
        if not intercept and not any(part in family.parts for family in families):
            raise ValueError(
                f"{part}= was given, but {names} has no {part} part. Leave it out, or choose a "
                f"family such as {example!r}."
            )
