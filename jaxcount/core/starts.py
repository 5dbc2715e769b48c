"""Starting values: a rough fit of the mean, and the family's own guesses from what it leaves."""

from functools import partial

from jaxcount.core.backend import namespace, overwrite, runs
from jaxcount.core.design import (
    column_products,
    cross,
    inner,
    is_constant,
    pick,
    predictor,
    project,
    total,
)
from jaxcount.core.factor import diagonal, factor, solve
from jaxcount.core.likelihood import has_equal_rows
from jaxcount.core.setting import Setting
from jaxcount.families import Family, Moments
from jaxcount.observations import Array

_CACHED_ROWS = 2**18


def family_starts(family: Family, setting: Setting) -> list[Array]:
    """(P, B) coefficients for each of the family's starts."""
    observations, weights, conditioned, *_ = setting
    xp = namespace(observations.counts)
    size = total(weights)
    slopes, level, moments = _pilot(setting)

    def coefficients(part: str, typical: Array) -> Array:
        constant, offset = conditioned[part].constant, observations.offsets.get(part)
        if part == "count":
            return slopes + constant * (typical - level)
        return constant * (typical - (0 if offset is None else inner(offset, weights) / size))

    return [
        xp.concatenate([coefficients(part, start[part]) for part in family.parts])
        for start in family.starts(moments)
    ]


def _pilot(setting: Setting) -> tuple[Array, Array, Moments]:
    """Rough count coefficients, the log of the mean that they give, and the moments round them."""
    observations, weights, unit = setting.observations, setting.weights, setting.terrain.unit
    counts, xp = observations.counts, namespace(observations.counts)
    weighted = counts if observations.weights is None else counts * weights
    size = total(weights)
    mean = xp.maximum(total(weighted) / size, xp.finfo(counts.dtype).eps)
    slopes, centre = _first_slopes(setting, weighted, mean)
    blocks = runs(xp, len(counts), max(_CACHED_ROWS // counts.shape[1], 1))
    sums = xp.concatenate([_shape_sums(setting, slopes, centre, run) for run in blocks], axis=1)
    rate = mean * size / sums[0]
    fitted_squares = rate**2 * sums[1]
    squared_error = inner(weighted, counts) - 2 * rate * sums[2] + fitted_squares
    zeros = inner(counts == 0, weights)
    moments = Moments(
        xp,
        regression=observations.censored is not None
        or not has_equal_rows(observations, list(observations.designs)),
        mean=mean,
        zeros=(zeros + 0.5 * unit) / (size + unit),
        has_zeros=zeros > 0,
        excess=(squared_error - mean * size) / fitted_squares,
    )
    return slopes, centre + xp.log(sums[0] / size), moments


def _first_slopes(setting: Setting, weighted: Array, mean: Array) -> tuple[Array, Array]:
    """(p, B) coefficients from the `weighted` counts, and their predictor's average over rows.

    This is one Poisson scoring step with the weights halfway between model and data. It is exact
    for normal covariates, and unlike the plain step it cannot overshoot a large group.
    """
    observations, weights, conditioned, *_ = setting
    design, offset = observations.designs["count"], observations.offsets.get("count")
    xp, size, datasets = namespace(design), total(weights), len(weighted)
    centre = xp.zeros_like(size) if offset is None else inner(offset, weights) / size
    if is_constant(design):
        return xp.zeros((design.shape[2], datasets), weighted.dtype), centre
    exposed = weights if offset is None else weights * _shape(offset - centre[:, None])
    rate = (mean * size / total(exposed))[:, None]
    gram_of = partial(cross, design, design, products=column_products(design, design, datasets))
    if len(exposed) < datasets:  # one more small product spares a large temporary
        gram = gram_of(weighted) + rate[..., None] * gram_of(exposed)
    else:
        gram = gram_of(weighted + rate * exposed)
    gram = xp.moveaxis(gram, 0, -1) + 2 * conditioned["count"].penalty
    rounding = xp.finfo(gram.dtype).eps ** 0.75 * diagonal(gram)
    factored = factor(gram, xp.where(conditioned["count"].free, rounding, xp.inf))
    slopes = 2 * solve(factored, (project(design, weighted) - rate * project(design, exposed)).T)
    return slopes, centre + (slopes * project(design, weights).T).sum(axis=0) / size


def _shape_sums(setting: Setting, slopes: Array, centre: Array, datasets: slice) -> Array:
    """Weighted sums of the fitted mean's shape, its square, and its product with the counts."""
    observations, weights = setting.observations, pick(setting.weights, datasets)
    design, offset = observations.designs["count"], observations.offsets.get("count")
    fitted = predictor(pick(design, datasets), slopes.T[datasets], pick(offset, datasets))
    shape = _shape(overwrite("subtract", fitted, pick(centre[:, None], datasets)))
    exposed = shape if observations.weights is None and not is_constant(shape) else shape * weights
    sums = total(exposed), inner(exposed, shape), inner(exposed, observations.counts[datasets])
    return namespace(shape).stack(sums)


def _shape(centred: Array) -> Array:
    """A multiple of the mean, from a temporary array of centred predictors."""
    return overwrite("exp", overwrite("minimum", centred, 40))
