"""Say which coefficients a summit leaves infinite or undetermined, and what kind of end it is."""

from jaxcount.core.backend import if_any, namespace
from jaxcount.core.design import inner, linear
from jaxcount.core.factor import apply, combine, diagonal, factor, product, solve
from jaxcount.core.likelihood import part_slices
from jaxcount.core.newton import Summit, Terrain, Tolerances
from jaxcount.core.status import Status
from jaxcount.observations import Array, Observations

_FAR = 2.0  # a predictor that drifted this far along flat directions was on its way to infinity


def flat_directions(summit: Summit, terrain: Terrain) -> Array:
    """(P, B): the directions that levelled off, and those that lost their information with them."""
    faint = summit.curvature < 100 * Tolerances.of(summit.value).gain * terrain.unit
    return summit.flat | (faint & terrain.free & summit.flat.any(axis=0))


def covariance_root(summit: Summit, terrain: Terrain, flat: Array) -> Array:
    """(P, P, B): the directions at the length of a standard error, which is vast where flat."""
    xp = namespace(flat)
    least = 0.01 * Tolerances.of(summit.value).gain * terrain.unit
    curvature = xp.where(flat, xp.maximum(summit.curvature, least), summit.curvature)
    return summit.directions / xp.sqrt(xp.where(terrain.free, curvature, xp.inf))[:, None]


def is_unidentified(spread: Array, flat: Array) -> Array:
    """Whether flat directions dominate a quantity's variance.

    `spread` holds the quantity's change along each row of the covariance root, on the first axis.
    """
    xp = namespace(spread)
    return xp.where(flat, spread**2, -(spread**2)).sum(axis=0) > 0


def drift(summit: Summit, start: Array, terrain: Terrain, flat: Array) -> Array:
    """(P, B): the part of the way from `start` that lies along the flat directions."""
    xp = namespace(start)

    def projected() -> Array:
        rows = xp.where(flat[:, None], summit.directions, 0)
        weighted = rows * terrain.scale**2
        gram = product(weighted, rows.swapaxes(0, 1))
        factored = factor(gram, Tolerances.of(start).gain * diagonal(gram))
        return combine(rows, solve(factored, apply(weighted, summit.coefficients - start)))

    return if_any(flat, projected, xp.zeros_like(start))


def limits(unidentified: Array, drifted: Array) -> Array:
    """0 for a finite coefficient, else its infinity, or NaN if the data give it no direction."""
    xp = namespace(drifted)
    limit = xp.where(xp.abs(drifted) > _FAR, xp.copysign(xp.inf, drifted), xp.nan)
    return xp.where(unidentified, limit, 0)


def classify(
    observations: Observations, weights: Array, summit: Summit, free: Array, flat: Array
) -> Array:
    """(B,) statuses, short of `no_information`. Only `free` coefficients could be infinite.

    It is a boundary if each part with a flat direction has vanished as a whole: the dispersion, at
    either end, or the zero part, downwards on every row. A direction belongs to the last part that
    it moves, so the log-series limit, where the mean falls as alpha rises, is the dispersion's.
    """
    xp = namespace(flat)
    separated = ~summit.converged & summit.converged
    for part, place in part_slices(observations).items():
        vanished = (flat[place] | ~free[place]).all(axis=0) & (part != "count")
        if part == "zero":
            vanished = vanished & _is_low(
                observations, weights, summit.coefficients[place], vanished
            )
        separated = separated | (flat[place].any(axis=0) & ~vanished)
    status = xp.where(separated, Status.SEPARATION, xp.where(flat.any(axis=0), Status.BOUNDARY, 0))
    return xp.where(summit.converged, status, Status.NOT_CONVERGED)


def _is_low(observations: Observations, weights: Array, coefficients: Array, asked: Array) -> Array:
    def on_every_row() -> Array:
        predictor = linear(observations.designs["zero"], coefficients.T)
        return ((predictor < 0) | (weights == 0)).all(axis=1)

    return if_any(asked, on_every_row, asked)


def lacks_information(
    observations: Observations, weights: Array, size: Array, columns: Array
) -> Array:
    """(B,): every count is zero, or there are fewer observations than columns."""
    return (inner(observations.counts, weights) == 0) | (size + 1e-3 < columns)
