"""LDL factorisation of many symmetric matrices at once, as conjugate directions.

Direction j raises coordinate j by 1 and moves the earlier coordinates to compensate; pivot j is
the curvature along it. Nothing is reordered, so a dependent column shows as a vanishing pivot in
its own, later, place. A matrix may be indefinite or singular.
"""

from typing import NamedTuple

from jaxcount.core.backend import namespace, repeat
from jaxcount.observations import Array

_BLOCK = 16  # above this size the work goes to matrix products


class Factor(NamedTuple):
    """V and d such that V A V' = diag(d)."""

    directions: Array  # (P, P, M), one a row, unit lower triangular
    pivots: Array  # (P, M), 0 where skipped


def factor(matrix: Array, floor: Array) -> Factor:
    """Factorise (P, P, M) matrices, skipping each pivot that is no larger than its `floor`."""
    xp = namespace(matrix)
    size = matrix.shape[0]
    if size <= _BLOCK:
        return _eliminate(matrix, floor)
    half = size // 2
    head = factor(matrix[:half, :half], floor[:half])
    coupling = product(head.directions, matrix[:half, half:])
    shares = (coupling * inverse(head.pivots)[:, None]).swapaxes(0, 1)
    tail = factor(matrix[half:, half:] - product(shares, coupling), floor[half:])
    below = -product(tail.directions, product(shares, head.directions))
    upper = xp.concatenate([head.directions, xp.zeros_like(coupling)], axis=1)
    lower = xp.concatenate([below, tail.directions], axis=1)
    return Factor(xp.concatenate([upper, lower]), xp.concatenate([head.pivots, tail.pivots]))


def _eliminate(matrix: Array, floor: Array) -> Factor:
    xp = namespace(matrix)
    size = matrix.shape[0]
    index = xp.arange(size)[:, None]

    def step(j: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        directions, remainder = state
        row = remainder[j]
        used = (index > j) & (xp.abs(row[j]) > floor[j])
        shares = (xp.where(used, row, 0) / xp.where(used, row[j], 1))[:, None]
        return directions - shares * directions[j], remainder - shares * row

    identity = xp.eye(size, dtype=matrix.dtype)[..., None] + xp.zeros_like(matrix)
    directions, remainder = repeat(xp, size - 1, step, (identity, matrix))
    pivots = diagonal(remainder)
    return Factor(directions, xp.where(xp.abs(pivots) > floor, pivots, 0))


def diagonal(matrix: Array) -> Array:
    """(P, M) from (P, P, M)."""
    return namespace(matrix).diagonal(matrix).T


def inverse(pivots: Array) -> Array:
    """1 / pivots, and 0 for those that were skipped."""
    xp = namespace(pivots)
    return xp.where(pivots == 0, 0, 1 / xp.where(pivots == 0, 1, pivots))


def product(left: Array, right: Array) -> Array:
    """The matrix product of (I, J, M) and (J, K, M)."""
    xp = namespace(left)
    if left.shape[1] <= 4:
        return xp.einsum("ij...,jk...->ik...", left, right)
    first, second = (xp.moveaxis(side, -1, 0).copy() for side in (left, right))
    return xp.moveaxis(first @ second, 0, -1)


def apply(matrix: Array, vector: Array) -> Array:
    """The product of (I, J, M) and (J, M)."""
    return namespace(matrix).einsum("ij...,j...->i...", matrix, vector)


def combine(rows: Array, multiples: Array) -> Array:
    """The sum of `multiples` (I, M) of `rows` (I, J, M)."""
    return apply(rows.swapaxes(0, 1), multiples)


def solve(factored: Factor, vector: Array) -> Array:
    """The solution of A x = `vector` that is 0 in every skipped coordinate."""
    along = apply(factored.directions, vector) * inverse(factored.pivots)
    return combine(factored.directions, along)


def block_diagonal(blocks: list[Array]) -> Array:
    """One (P, P, M) array from (p, p, M) blocks."""
    xp = namespace(blocks[0])
    size, start, rows = sum(len(block) for block in blocks), 0, []
    members = max(block.shape[-1] for block in blocks)
    for block in blocks:
        row = xp.pad(block, ((0, 0), (start, size - start - len(block)), (0, 0)))
        rows.append(xp.broadcast_to(row, (len(block), size, members)))
        start += len(block)
    return xp.concatenate(rows)
