"""`mle`: one fit as a pure function, for use under jit, vmap, scan and grad."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxcount.core.arguments import arrange, is_intercept, screen
from jaxcount.core.estimate import estimate
from jaxcount.core.implicit import follow_maximum
from jaxcount.core.likelihood import for_family, part_slices, predictors
from jaxcount.core.status import Status
from jaxcount.families import Family, get_family
from jaxcount.observations import Array, Observations


class MLE(NamedTuple):
    """One fit. Each dict has a vector for each of the family's parts."""

    coef: dict[str, Array]  # infinite at a boundary or under separation, NaN without an estimate
    std_error: dict[str, Array]  # NaN unless `coef` is a finite estimate
    loglik: Array  # with all constants and without the penalty
    status: Array  # a code of `Status`
    covariance: Array  # (P, P), through the parts in the order count, zero, dispersion
    working_coef: dict[str, Array]  # always finite, and gives the fitted predictors


def mle(
    family: str | Family,
    counts: Array,
    design: Array | None = None,
    *,
    offset: Array | None = None,
    weights: Array | None = None,
    exposure: Array | None = None,
    censored: Array | None = None,
    zero: Array | None = None,
    dispersion: Array | None = None,
    ridge: Array | Mapping[str, Array] = 0,
    start: Mapping[str, Array] | None = None,
) -> MLE:
    """Fit one dataset by maximum likelihood, with implicit derivatives of any order.

    Values that `jaxcount.fit` would refuse, such as a NaN or a negative count, give the status
    `NOT_CONVERGED` and NaN results, unless their row has weight 0.

    Args:
        family: A name in `jaxcount.families.FAMILIES`, or a `Family`.
        counts: (n,) integers, or floats that are whole.
        design, zero, dispersion: (n, p) matrices for the three parts; an intercept by default.
        offset, weights, exposure, censored: (n,) or scalars, as in `jaxcount.fit`.
        ridge: Subtracts sum(ridge * coef^2) / 2 from the log-likelihood. A scalar applies to
            every column but a column of ones, a vector to the columns of `design`, and a dict
            gives either for each part.
        start: Coefficients for each part, such as an earlier `working_coef`. The solver then
            looks for no other maximum.

    Raises:
        ValueError: For shapes that do not agree, or a part that the family does not have.
    """
    family = get_family(family)
    rows = {
        "counts": counts,
        "offset": offset,
        "weights": weights,
        "exposure": exposure,
        "censored": censored,
    }
    designs = {"count": design, "zero": zero, "dispersion": dispersion}
    if isinstance(ridge, int) and ridge == 0:
        ridge = {}
    elif not isinstance(ridge, Mapping):
        ridge = _array(ridge)
        ridge = dict.fromkeys(["count"] if np.ndim(ridge) else family.parts, ridge)
    return _fit(family, *map(_arrays, (rows, designs, ridge, start or {})))


def _array(value: Any) -> Array:
    if isinstance(value, jax.Array):
        return value
    if isinstance(value, int | float):
        return float(value)
    if isinstance(value, list | tuple) and any(
        isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value)
    ):
        return jnp.asarray(value)
    array = np.asarray(value)
    wraps = (
        array.dtype.kind in "iu"
        and array.size
        and not -(2**31) <= array.min() <= array.max() < 2**31
    )
    return array.astype(float) if wraps else array  # JAX may hold integers in 32 bits


def _arrays(named: Mapping[str, Any]) -> dict[str, Array]:
    return {name: _array(value) for name, value in named.items() if value is not None}


@partial(jax.jit, static_argnums=0)
@jax.default_matmul_precision("highest")  # accelerators round float32 products to 10 bits
def _fit(family: Family, rows: dict, designs: dict, strengths: dict, start: dict) -> MLE:
    observations, valid = screen(family, arrange(family, rows, designs, [strengths, start]))
    ridge = _by_column("ridge", strengths, observations, spare_intercepts=True)
    allowed = (ridge >= 0) & (ridge < jnp.inf)
    ridge, valid = jnp.where(allowed, ridge, 0), valid & allowed.all()
    first = _by_column("start", start, observations, spare_intercepts=False)

    fixed, penalty, begin = jax.lax.stop_gradient(
        (observations, ridge if strengths else None, first[None] if start else None)
    )
    batch = estimate(family, fixed, start=begin, ridge=penalty)
    solved = jax.tree.map(lambda array: array[0], batch)
    status = jnp.where(valid, solved.status, Status.NOT_CONVERGED).astype("int32")
    found = status <= Status.SEPARATION
    solved = solved._replace(status=status, coefficients=jnp.where(valid, solved.coefficients, 0))
    maximum = follow_maximum(family, observations, ridge, solved)
    loglik, covariance = jnp.where(found, maximum.loglik, solved.loglik), maximum.covariance
    limit = jnp.where(valid, solved.limit, jnp.nan)
    known = found & (limit == 0)
    if family.quasi:
        spare = solved.nobs - (~solved.aliased).sum()
        known &= spare > 0
        covariance *= _pearson_scale(
            family, observations, maximum.coefficients, solved.aliased, found
        )

    # Each NaN and infinity enters by a `where`, which lets no derivative through.
    std_error = jnp.sqrt(jnp.where(known, jnp.diag(covariance), 1))
    slices = part_slices(observations)

    def by_part(vector: Array) -> dict[str, Array]:
        return {part: vector[place] for part, place in slices.items()}

    return MLE(
        coef=by_part(jnp.where(limit == 0, maximum.coefficients, limit)),
        std_error=by_part(jnp.where(known, std_error, jnp.nan)),
        loglik=jnp.where(valid & (not family.quasi), loglik, jnp.nan),
        status=status,
        covariance=jnp.where(known & known[:, None], covariance, jnp.nan),
        working_coef=by_part(maximum.coefficients),
    )


def _by_column(
    name: str, values: Mapping[str, Array], observations: Observations, spare_intercepts: bool
) -> Array:
    """One (P,) vector from a scalar or a vector for some of the parts, and 0 for the others."""
    pieces = []
    for part, design in observations.designs.items():
        value, width = jnp.asarray(values.get(part, 0), design.dtype), design.shape[2]
        if value.shape not in ((), (width,)):
            raise ValueError(
                f"{name} has shape {value.shape} for the {part} part. Give one number, or one "
                f"for each of its {width} columns."
            )
        if spare_intercepts and value.ndim == 0:
            value = jnp.where(is_intercept(design, observations.weights), 0, value)
        pieces.append(jnp.broadcast_to(value, (width,)))
    return jnp.concatenate(pieces)


def _pearson_scale(
    family: Family, observations: Observations, coefficients: Array, aliased: Array, found: Array
) -> Array:
    """Pearson's statistic over the residual degrees of freedom."""
    observations = for_family(family, observations)
    counts, weights = observations.counts, observations.weights
    weights = jnp.ones_like(counts) if weights is None else weights
    reach = 0.2 * np.log(jnp.finfo(counts.dtype).max)  # derivatives hold powers of 1 / variance
    at = predictors(observations, coefficients[None]).values()
    fitted = family.distribution(*(jnp.where(found, jnp.clip(x, -reach, 2 * reach), 0) for x in at))
    statistic = (weights * (counts - fitted.mean()) ** 2 / fitted.variance()).sum()
    spare = weights.sum() - (~aliased).sum()
    return statistic / jnp.where(spare > 0, spare, 1)
