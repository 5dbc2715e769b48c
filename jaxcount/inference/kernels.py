"""What a family says about single rows. Each quantity is compiled once a family."""

from collections.abc import Callable, Sequence
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np

from jaxcount.core.likelihood import summands
from jaxcount.core.rows import map_rows, row_derivatives
from jaxcount.distributions import Distribution
from jaxcount.families import Family
from jaxcount.observations import Array, Observations

Predictors = Sequence[np.ndarray]  # one for each of the family's parts; they broadcast
Quantity = Callable[[Distribution, Array], Array]  # of the distribution and one more number


def mean(distribution: Distribution, _: Array) -> Array:
    return distribution.mean()


def variance(distribution: Distribution, _: Array) -> Array:
    return distribution.variance()


def log_prob(distribution: Distribution, count: Array) -> Array:
    return distribution.log_prob(count)


def log_at_least(distribution: Distribution, count: Array) -> Array:
    return distribution.log_at_least(count)


def draw(distribution: Distribution, seeds: Array) -> Array:
    """Rows come in tiles, and the first seed of each serves the tile."""
    return distribution.sample(jax.random.key(seeds[0].astype(jnp.int64)), seeds.shape)


def evaluate(
    family: Family, quantity: Quantity, predictors: Predictors, at: Array = 0.0
) -> np.ndarray:
    """`quantity` on every row; NaN where a predictor is."""
    at, *predictors = np.broadcast_arrays(at, *predictors)
    known = ~np.isnan(np.add.reduce(predictors))
    function = _row_function(family, quantity, True)
    if known.all():
        return map_rows(function, at, *predictors)[0]
    values = np.full(known.shape, np.nan)
    values[known] = map_rows(function, *(array[known] for array in (at, *predictors)))[0]
    return values


def derivatives(family: Family, quantity: Quantity, predictors: Predictors) -> list[np.ndarray]:
    """A moment, its slope by each predictor, and its second derivatives in the order of `pairs`."""
    function = _row_function(family, quantity, False)
    return row_derivatives(function, np.zeros(()), None, predictors, costly=True)


@cache
def _row_function(family: Family, quantity: Quantity, listed: bool) -> Callable:
    def function(at: Array, *predictors: Array) -> Array:
        value = quantity(family.distribution(*predictors), at)
        return [value] if listed else value

    return function


def scores(
    family: Family, predictors: Predictors, counts: np.ndarray, censored: np.ndarray | None = None
) -> list[np.ndarray]:
    """Each row's log-likelihood and its slope by each predictor, from the fit's own kernels."""
    at = dict(zip(family.parts, predictors, strict=True))
    shape = np.broadcast(counts, *predictors).shape
    totals = {key: np.zeros(shape) for key in ("value", *family.parts)}
    for piece in summands(family, Observations(counts, {}, {}, censored=censored)):
        own = [at[part] for part in piece.parts]
        results = row_derivatives(piece.function, counts, piece.weights, own, piece.costly)
        for key, result in zip(("value", *piece.parts), results, strict=False):
            totals[key] += result
    return list(totals.values())
