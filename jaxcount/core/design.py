"""Products with design matrices of shape (B, R, p), where an axis of length 1 is shared."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from jaxcount.core.backend import namespace
from jaxcount.observations import Array

_CACHED_VALUES = 2**15  # a scaled copy of this many design entries stays in cache
_MOST_PRODUCTS = 2**22
_ONES = np.ones(2**17)


def is_constant(array: Array | None) -> bool:
    """Whether a design or an offset is the same on every row."""
    return array is None or array.shape[1] == 1


def pick(array: Array | None, datasets: Array | slice, rows: Array | slice = slice(None)) -> Array:
    """Some datasets and rows of an array, leaving shared axes as they are."""
    if array is None:
        return None
    if array.shape[1] > 1:
        array = array[:, rows]
    return array[datasets] if len(array) > 1 else array


def write_picked(out: np.ndarray, array: np.ndarray, datasets: Array | slice, rows: slice) -> None:
    """`out[...] = pick(...)`, with no array in between if whole datasets are picked."""
    is_whole = len(array) > 1 and array.shape[1] == out.shape[1] and array.flags.c_contiguous
    if is_whole and array.dtype == out.dtype and not isinstance(datasets, slice):
        array.take(datasets, 0, out, "clip")
    else:
        out[...] = pick(array, datasets, rows)


def as_run(datasets: Array) -> Array | slice:
    """Consecutive datasets as a slice, which `pick` need not copy."""
    if namespace(datasets) is not np or datasets[-1] - datasets[0] + 1 != len(datasets):
        return datasets
    rising = (datasets[1:] > datasets[:-1]).all()
    return slice(datasets[0], datasets[-1] + 1) if rising else datasets


def linear(design: Array, coefficients: Array) -> Array:
    """(B, R) linear predictors from (B, p) coefficients."""
    if design.shape[2] == 1:
        return design[..., 0] * coefficients
    if len(design) == 1:
        return coefficients @ design[0].T
    return (design @ coefficients[..., None])[..., 0]


def predictor(design: Array, coefficients: Array, offset: Array | None) -> Array:
    product = linear(design, coefficients)
    return product if offset is None else product + offset


def write_predictor(
    out: np.ndarray, design: Array, coefficients: Array, offset: Array | None
) -> None:
    """`out[...] = predictor(...)`, with no array in between if the design is shared."""
    if len(design) == 1 and min(design.shape[1:]) > 1:
        product = np.matmul(coefficients, design[0].T, out=out)
    else:
        product = linear(design, coefficients)
    if offset is not None:
        np.add(product, offset, out=out)
    elif product is not out:
        out[...] = product


def total(values: Array) -> Array:
    """Sums over the last axis. A product is several times faster than NumPy's sum of short rows."""
    xp, rows = namespace(values), values.shape[-1]
    is_kept = xp is np and rows <= len(_ONES) and values.dtype == _ONES.dtype
    ones = _ONES[:rows] if is_kept else xp.ones(rows, values.dtype)
    return values.dot(ones) if values.ndim == 2 else values @ ones  # only a 2-D `dot` uses BLAS


def inner(left: Array, right: Array) -> Array:
    """(B,) sums over rows of the product of two arrays that broadcast, with no copy of either."""
    return namespace(left).einsum("...r,...r->...", left, right)


def project(design: Array, values: Array) -> Array:
    """(B, p) sums over rows of `values` times each column."""
    if is_constant(design):
        return total(values)[:, None] * design[:, 0]
    if len(design) == 1:
        return values.dot(design[0])  # NumPy's `@` holds the GIL when the result is small
    return (values[:, None] @ design)[:, 0]


def row_blocks(design: Array, datasets: int = 1) -> Iterator[slice]:
    """Runs of rows that are small enough to work on in cache. JAX is left to do its own."""
    rows, columns = design.shape[1:]
    if namespace(design) is not np or rows == 1:
        return iter([slice(None)])
    length = max(_CACHED_VALUES // (max(columns, 1) * datasets), 512)
    return (slice(start, start + length) for start in range(0, rows, length))


def cross(left: Array, right: Array, weights: Array | None, products: Array = None) -> Array:
    """(B, p, q) sums over rows of weight times left column times right column."""
    if weights is None:
        return left.mT @ right
    if is_constant(right):
        return project(left, weights)[:, :, None] * right
    if is_constant(left):
        return left.mT * project(right, weights)[:, None]
    if products is not None:
        sums = weights.dot(products)
        if products.shape[1] < left.shape[2] * right.shape[2]:
            sums = sums[:, _triangle(left.shape[2])[2]]
        return sums.reshape(len(weights), left.shape[2], right.shape[2])
    return sum(
        (left[:, rows] * weights[:, rows, None]).mT @ right[:, rows]
        for rows in row_blocks(left, len(weights))
    )


def column_products(left: Array, right: Array, datasets: int) -> Array | None:
    """The products that turn `cross` into one matrix product, where many datasets share them."""
    shared = len(left) == len(right) == 1 and not (is_constant(left) or is_constant(right))
    if not shared or datasets < 4 or left.size * right.shape[2] > _MOST_PRODUCTS:
        return None
    if left is right:
        rows, columns, _ = _triangle(left.shape[2])
        return left[0][:, rows] * left[0][:, columns]
    return (left[0][:, :, None] * right[0][:, None]).reshape(left.shape[1], -1)


def varying_factors(
    left: Array, right: Array, datasets: int
) -> tuple[tuple[Array, ...], np.ndarray]:
    """The designs that vary by row in a `cross`, and which of their sums each entry of it takes.

    A side of None stands for a column of ones.
    """
    varying = tuple(side for side in (left, right) if not is_constant(side))
    height, width = (1 if is_constant(side) else side.shape[2] for side in (left, right))
    places = np.arange(height * width)
    if len(varying) == 2 and (products := column_products(left, right, datasets)) is not None:
        varying, places = (products[None],), _triangle(width)[2] if left is right else places
    return varying, places.reshape(height, width)


@cache
def _triangle(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A lower triangle's rows and columns, and the place in it of each entry of the square."""
    rows, columns = np.tril_indices(size)
    places = np.empty((size, size), int)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return rows, columns, places.ravel()
