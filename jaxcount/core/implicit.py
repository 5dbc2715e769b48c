"""Derivatives of a maximum by the data, from the implicit function theorem and not the solver.

The score is zero at the maximum, so a change in the data moves the coefficients by the inverse
information times the change in the score. All of it is done in the coordinates of the solver's
covariance root. There the information is close to the identity however ill-conditioned the design
is, and directions that are aliased or lead to infinity can simply be left out.
"""

from collections.abc import Callable
from functools import cache, partial
from itertools import combinations_with_replacement
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxcount.core.design import cross, project
from jaxcount.core.estimate import Estimates
from jaxcount.core.likelihood import Summand, for_family, part_slices, predictors, summands
from jaxcount.core.newton import Tolerances
from jaxcount.core.rows import RowFunction, pairs
from jaxcount.core.status import Status
from jaxcount.families import Family
from jaxcount.observations import Array, Observations
from jaxcount.special.partials import Partials


class Maximum(NamedTuple):
    coefficients: Array  # (P,)
    covariance: Array  # (P, P), the inverse of the penalised information
    loglik: Array  # without the penalty


class _Anchor(NamedTuple):
    """What the solver found. It is constant under differentiation."""

    coefficients: Array  # (P,)
    root: Array  # (P, P), with a row of zeros for each direction that is held
    at_limit: Array


def follow_maximum(
    family: Family, observations: Observations, ridge: Array, solved: Estimates
) -> Maximum:
    """One dataset's `solved` maximum, as a function of `observations` and `ridge` to any order.

    `solved` has no batch axis. If it failed, the coefficients stay still and the covariance is 0.
    """
    solved = jax.lax.stop_gradient(solved)
    live = (solved.status <= Status.SEPARATION) & ~solved.flat
    anchor = _Anchor(
        coefficients=jnp.where(jnp.isfinite(solved.coefficients), solved.coefficients, 0),
        root=jnp.where(live[:, None], solved.root, 0),
        at_limit=solved.status != Status.OK,
    )
    data = for_family(family, observations), ridge
    shift = _shift(family, anchor, data)
    loglik, _, information = _expand(family, anchor, shift, data)
    covariance = anchor.root.T @ jnp.linalg.inv(information) @ anchor.root
    return Maximum(anchor.coefficients + shift @ anchor.root, covariance, loglik)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _shift(family: Family, anchor: _Anchor, data: tuple[Observations, Array]) -> Array:
    """The way from the anchor to the maximum: nothing, but with the maximum's derivatives."""
    return 0 * anchor.coefficients  # under vmap, a value must be batched if its derivative is


@_shift.defjvp
def _shift_jvp(family: Family, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    anchor, data = primals
    shift = _shift(family, anchor, data)
    at_maximum = partial(_expand, family, anchor, shift)
    (_, _, information), (_, score_change, _) = jax.jvp(at_maximum, (data,), tangents[1:])
    return shift, jnp.linalg.inv(information) @ score_change


def _expand(
    family: Family, anchor: _Anchor, shift: Array, data: tuple[Observations, Array]
) -> tuple[Array, Array, Array]:
    """The log-likelihood, and the penalised score and information along the rows of the root."""
    (observations, ridge), root = data, anchor.root
    coefficients = anchor.coefficients + shift @ root
    at = predictors(observations, coefficients[None])
    whitened = {
        part: observations.designs[part] @ root[:, place].T
        for part, place in part_slices(observations).items()
    }

    def sums(piece: Summand) -> tuple[Array, Array, Array]:
        rows = jnp.broadcast_arrays(observations.counts, *(at[part] for part in piece.parts))
        terms = _row_partials(piece.function, 2)(*rows)
        if piece.weights is not None:  # a plain product, since a weight of 0 has a derivative too
            terms = {key: piece.weights * term for key, term in terms.items()}
        designs = [whitened[part] for part in piece.parts]
        score = sum(project(design, terms[i,])[0] for i, design in enumerate(designs))
        hessian = 0
        for i, j in pairs(len(designs)):
            block = cross(designs[i], designs[j], terms[i, j])[0]
            hessian += block if i == j else block + block.T
        return terms[()].sum(), score, hessian

    pieces = [sums(piece) for piece in summands(family, observations)]
    loglik, score, hessian = (sum(each) for each in zip(*pieces, strict=True))
    if family.restraint is not None:  # on an edge, the maximum is the end of `path.follow_path`
        weight = anchor.at_limit * Tolerances.of(root).gain
        _, push, bend = sums(Summand(family.restraint, family.parts, observations.weights))
        score, hessian = score + weight * push, hessian + weight * bend
    information = (root * ridge) @ root.T + jnp.diag(~root.any(axis=1)) - hessian
    return loglik, score - root @ (ridge * coefficients), information


@cache
def _row_partials(function: RowFunction, order: int) -> Callable[..., Partials]:
    """`function` and its derivatives by the predictors up to `order`, with 0 for any not finite.

    Those belong to rows of weight 0 or to failed fits. Differentiating the result takes the next
    order from here as well, so reverse mode never enters `function` and meets no 0 * infinity.
    """

    @jax.custom_jvp
    @jax.jit
    def evaluate(counts: Array, *at: Array) -> Partials:
        found = _partials(partial(function, counts), order, at)
        inputs = counts + sum(at)  # so that vmap batches a constant term, as it does its change
        return {key: jnp.where(jnp.isfinite(x + inputs), x, 0) for key, x in found.items()}

    @evaluate.defjvp
    def chain_rule(primals: tuple, tangents: tuple) -> tuple[Partials, Partials]:
        known, changes = evaluate(*primals), tangents[1:]
        higher = _row_partials(function, order + 1)(*primals) | known

        def change(key: tuple[int, ...]) -> Array:
            terms = (higher[tuple(sorted((*key, i)))] * each for i, each in enumerate(changes))
            return sum(terms, jnp.zeros_like(known[key]))

        return known, {key: change(key) for key in known}

    return evaluate


def _partials(function: Callable[..., Array], order: int, at: tuple[Array, ...]) -> Partials:
    """Nested scalar jvps. Each nest of full depth yields the lower orders on its way."""

    def nest(key: tuple[int, ...], *point: Array) -> Partials:
        if not key:
            return {(): function(*point)}
        index = key[-1]

        def vary(value: Array) -> Partials:
            return nest(key[:-1], *point[:index], value, *point[index + 1 :])

        values, slopes = jax.jvp(vary, (point[index],), (jnp.ones_like(point[index]),))
        return {(*inner, index): slope for inner, slope in slopes.items()} | values

    found: Partials = {}
    for key in combinations_with_replacement(range(len(at)), order if at else 0):
        found = nest(key, *at) | found
    return found
