"""How the mean, averaged over the observations, changes with a variable."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxcount.batch.runner import gather
from jaxcount.core.rows import pairs
from jaxcount.data import Variable
from jaxcount.data.table import suggest
from jaxcount.inference import kernels
from jaxcount.inference.coefficients import estimate_table
from jaxcount.inference.fitted import Fitted, by_dataset, determined, fitted, std_error_of
from jaxcount.inference.model import Model, check_whole
from jaxcount.inference.small_sample import reach

_MOST_POINTS = 10_000

Average = tuple[np.ndarray, np.ndarray]  # (B,) values and their (B, P) gradients


def effect_curve(model: Model, name: str, points: int = 50, level: float = 0.95) -> pd.DataFrame:
    """The average mean with the variable set, in every row, to each level or point of its range."""
    levels = _variable(model, name).levels
    check_whole("points", points, 2, _MOST_POINTS)
    critical = reach(model, level)
    grid = _grid(model, name, int(points)) if levels is None else None

    def work(datasets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values: Any = levels
        if grid is not None:
            values = grid[datasets].T if model.problem.grouped else grid[0]
        with np.errstate(all="ignore"):
            return _with_errors(model, datasets, [_mean(model, datasets, name, x) for x in values])

    estimate, std_error = gather(work, model.problem)
    with np.errstate(all="ignore"):
        width = np.exp(critical * std_error / estimate)
        ends = {"conf_low": estimate / width, "conf_high": estimate * width}
    keys = {"value": range(int(points)) if levels is None else levels}
    columns = {"estimate": estimate, "std_error": std_error, **ends}
    return model.frame(keys, columns if grid is None else {"value": grid, **columns})


def marginal_effects(
    model: Model, names: str | Sequence[str] | None = None, level: float = 0.95
) -> pd.DataFrame:
    """The mean's average slope in a number, or its average change from a factor's reference."""
    known, parts = model.problem.variables, set(model.family.parts)
    if names is None:
        names = [name for name in known if parts.intersection(known[name].parts)]
    variables = [_variable(model, name) for name in ([names] if isinstance(names, str) else names)]
    keys = [
        (name, name if levels is None else f"{name}[T.{value}]")
        for name, levels, _ in variables
        for value in ([None] if levels is None else levels[1:])
    ]
    if not keys:
        raise ValueError("Marginal effects need a formula with a variable, such as 'y ~ x'.")
    steps = {x.name: _step(model, x.name) for x in variables if x.levels is None}

    def work(rows: Fitted) -> tuple[np.ndarray, np.ndarray]:
        effects, rows = [], determined(rows)
        for name, levels, _ in variables:
            if levels is None:
                effects.append(_slope(model, rows, name, steps[name]))
            else:
                base, *others = (_mean(model, rows.datasets, name, value) for value in levels)
                effects += [(value - base[0], gradient - base[1]) for value, gradient in others]
        return _with_errors(model, rows.datasets, effects)

    named = dict(zip(("variable", "term"), zip(*keys, strict=True), strict=True))
    return estimate_table(model, named, *by_dataset(model, work), level)


def _variable(model: Model, name: str) -> Variable:
    variables = model.problem.variables
    if name not in variables:
        advice = suggest(name, variables) if variables else "Fit it with a formula that names one."
        raise ValueError(f"The model has no variable {name!r}. {advice}")
    return variables[name]


def _values(model: Model, name: str) -> np.ndarray:
    """On the rows that are held, one dataset after another."""
    return np.asarray(model.problem.model.columns[name].values, float)


def _grid(model: Model, name: str, points: int) -> np.ndarray:
    """(N, points), from each dataset's least value to its greatest."""
    values, sizes = _values(model, name), model.problem.sizes
    ends = np.tile([[values.min()], [values.max()]], len(sizes))
    if model.problem.grouped and sizes.any():
        starts = (np.cumsum(sizes) - sizes)[sizes > 0]
        ends[:, sizes > 0] = [end.reduceat(values, starts) for end in (np.minimum, np.maximum)]
    return np.linspace(ends[0], ends[1], points, axis=1)


def _step(model: Model, name: str) -> float:
    """A power of 2, small against the spread and, for a logarithm's sake, the least value."""
    sizes, spread = np.abs(_values(model, name)), _values(model, name).std()
    least = sizes.min(where=sizes > 0, initial=np.inf)
    step = min(max(1e-4 * least, 1e-9 * sizes.max()), 1e-5 * (spread or sizes.max() or 1))
    return float(2 ** np.round(np.log2(step)))


def _mean(model: Model, datasets: np.ndarray, name: str, value: Any) -> Average:
    changed = model.problem.observations_with(datasets, name, value=value)
    rows = determined(fitted(model, datasets, changed))
    mean, *slopes = kernels.derivatives(rows.family, kernels.mean, rows.predictors)
    size = rows.total(1)
    return rows.total(mean) / size, rows.gradient(slopes[: len(rows.predictors)]) / size[:, None]


def _slope(model: Model, rows: Fitted, name: str, step: float) -> Average:
    """The chain rule. A formula is not JAX code, so its columns alone are differenced."""
    size, parts = rows.total(1), len(rows.predictors)
    up, down = (
        fitted(model, rows.datasets, model.problem.observations_with(rows.datasets, name, shift=x))
        for x in (step, -step)
    )
    rates = [(a - b) / (2 * step) for a, b in zip(up.predictors, down.predictors, strict=True)]
    _, *found = kernels.derivatives(rows.family, kernels.mean, rows.predictors)
    slopes, bends = found[:parts], [np.zeros(())] * parts
    for (i, j), curvature in zip(pairs(parts), found[parts:], strict=True):
        for own, other in {(i, j), (j, i)}:
            bends[own] = bends[own] + curvature * rates[other]
    value = rows.total(sum(slope * rate for slope, rate in zip(slopes, rates, strict=True)))
    gradient = rows.gradient(bends) + (up.gradient(slopes) - down.gradient(slopes)) / (2 * step)
    return value / size, gradient / size[:, None]


def _with_errors(
    model: Model, datasets: np.ndarray, averages: Sequence[Average]
) -> tuple[np.ndarray, np.ndarray]:
    values, gradients = (np.stack(each, axis=1) for each in zip(*averages, strict=True))
    spread = gradients @ model.estimates.root[datasets].mT
    return values, std_error_of(spread, model.estimates.flat[datasets]) + 0 * values
