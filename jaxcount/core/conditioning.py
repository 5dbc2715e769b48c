"""Find each design's dependent columns, and replace nearly dependent ones by their residuals."""

from typing import NamedTuple

import numpy as np

from jaxcount.core.backend import if_any, namespace
from jaxcount.core.design import cross, is_constant, pick, project, row_blocks, total
from jaxcount.core.factor import Factor, diagonal, factor, product, solve
from jaxcount.observations import Array

_WELL_CONDITIONED = 1e-3  # the least share of a column's sum of squares that is its own


class Conditioned(NamedTuple):
    """What is known about a working design. Each array may have one shared member."""

    basis: Array  # (p, p, B): row j gives working column j in terms of the user's columns
    gram: Factor  # of the working columns, weighted; an aliased column has pivot 0
    scale: Array  # (p, B), each working column's largest magnitude
    user_scale: Array  # (p, B), and each of the user's
    constant: Array  # (p, B), the coefficients that come closest to a predictor of 1
    penalty: Array  # (p, p, B), the ridge's curvature in the working coefficients

    @property
    def free(self) -> Array:
        return self.gram.pivots > 0


def condition(
    design: Array, weights: Array, ridge: Array | None = None
) -> tuple[Array, Conditioned]:
    """One part's working design under (B, R) `weights`. A `ridge` (p,) identifies its columns.

    A Gram matrix resolves only half the digits of a design. So where columns are close to
    dependent, as a year and its square are, it serves to subtract most of what they share, and the
    Gram matrix of what is left decides which are aliased.
    """
    xp = namespace(design)
    eps = xp.finfo(design.dtype).eps
    identity = xp.eye(design.shape[2], dtype=design.dtype)[..., None]
    penalty = 0 * identity if ridge is None else identity * ridge[:, None]
    gram, user_scale = _survey(design, weights)
    squares = diagonal(gram + penalty)
    rough = factor(gram + penalty, eps**0.5 * squares)

    def residualised() -> tuple[Array, Array, Factor, Array, Array]:
        basis = rough.directions
        residuals = design @ basis.T
        gram, scale = _survey(residuals, weights)
        rebased = product(product(basis, penalty), basis.swapaxes(0, 1))
        floor = xp.maximum(eps**0.8 * diagonal(gram + rebased), eps**1.4 * squares)
        return residuals, basis, factor(gram + rebased, floor), scale, rebased

    working, basis, factored, scale, penalty = if_any(
        rough.pivots < _WELL_CONDITIONED * squares,
        residualised,
        (design, identity, rough, user_scale, penalty),
    )
    constant = solve(factored, project(working, weights).T)
    return working, Conditioned(basis, factored, scale, user_scale, constant, penalty)


def _survey(design: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted Gram matrix and each column's largest magnitude on the rows that count."""
    xp = namespace(design)
    if is_constant(design):
        weights = total(weights)[:, None]
    unweighted = xp is np and bool((weights == 1).all())
    gram, largest = 0, 0
    for rows in row_blocks(design):
        block, block_weights = pick(design, slice(None), rows), weights[:, rows]
        gram = gram + cross(block, block, None if unweighted else block_weights)
        sizes = xp.abs(block.mT.copy())  # NumPy reduces the last axis far faster
        if not unweighted:
            sizes = xp.where(block_weights[:, None] > 0, sizes, 0)
        largest = xp.maximum(largest, sizes.max(axis=2))
    return xp.moveaxis(gram, 0, -1), xp.moveaxis(largest, 0, -1)
