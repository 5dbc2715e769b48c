"""Each row's log-likelihood and its derivatives by the linear predictors."""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement

import jax
import jax.numpy as jnp
import numpy as np

from jaxcount.core.backend import namespace
from jaxcount.core.tiles import CAPACITY, Kernel, Tiling, kernel_of
from jaxcount.observations import Array

RowFunction = Callable[..., Array]  # (counts, *predictors) -> one value a row

_CHEAP, _COSTLY = Tiling(200, CAPACITY), Tiling(80, CAPACITY)


def pairs(size: int) -> list[tuple[int, int]]:
    """The order in which second derivatives are listed."""
    return list(combinations_with_replacement(range(size), 2))


def differentiate(function: RowFunction, counts: Array, *predictors: Array) -> list[Array]:
    """The value, then each first derivative, then each of the `pairs`, by nested scalar jvps."""

    def along(inner: Callable, index: int) -> Callable:
        def with_slope(*point: Array) -> tuple:
            def vary(value: Array) -> Array:
                return inner(*point[:index], value, *point[index + 1 :])

            return jax.jvp(vary, (point[index],), (jnp.ones_like(point[index]),))

        return with_slope

    def at(*point: Array) -> Array:
        return function(counts, *point)

    if not predictors:
        return [at()]
    slopes, curvatures = [], []
    for first, second in pairs(len(predictors)):
        (value, slope), (_, curvature) = along(along(at, first), second)(*predictors)
        curvatures.append(curvature)
        if first == second:
            slopes.append(slope)
    return [value, *slopes, *curvatures]


def _weighted(function: RowFunction, arrays: Sequence[Array]) -> list[Array]:
    counts, weights, *predictors = arrays
    derivatives = differentiate(function, counts, *predictors)
    return [jnp.where(weights == 0, 0, weights * derivative) for derivative in derivatives]


def row_derivatives(
    function: RowFunction,
    counts: Array,
    weights: Array | None,
    predictors: Sequence[Array],
    costly: bool = False,
) -> Array:
    """`differentiate` times the weights, for arrays that broadcast. Weight 0 gives exactly 0.

    NumPy's results are stacked in one array, and JAX's listed.
    """
    arrays = [counts, 1.0 if weights is None else weights, *predictors]
    if namespace(counts) is not np:
        return _weighted(function, jnp.broadcast_arrays(*arrays))
    kernel = derivative_kernel(function, len(predictors), costly)
    if not costly:
        return kernel(*arrays)
    counts, weights, *predictors = np.broadcast_arrays(*arrays)
    used = np.flatnonzero(weights)
    # A tile may loop as long as its largest count needs. NumPy radix-sorts 16 bits.
    used = used[np.minimum(counts.take(used), 2**16 - 1).astype(np.uint16).argsort(kind="stable")]
    results = kernel(*(array.take(used) for array in (counts, weights, *predictors)))
    spread = np.zeros((len(results), weights.size))
    spread[:, used] = results
    return spread.reshape(len(results), *weights.shape)


def derivative_kernel(function: RowFunction, predictors: int, costly: bool = False) -> Kernel:
    """What `row_derivatives` runs. It takes the counts, the weights and each predictor."""
    return kernel_of(_weighted, (function,), 2 + predictors, _COSTLY if costly else _CHEAP)


def map_rows(function: Callable[..., Sequence[Array]], *arrays: Array) -> np.ndarray:
    """Apply an elementwise JAX function to NumPy arrays in float64, compiling it once only.

    `function` returns a sequence of arrays, and must be the same object from call to call.
    """
    return kernel_of(_unstacked, (function,), len(arrays), _COSTLY)(*arrays)


def _unstacked(function: Callable[..., Sequence[Array]], stack: Array) -> Sequence[Array]:
    return function(*stack)
