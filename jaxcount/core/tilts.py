"""Starts for a mixture whose zero part has covariates: the maxima that a level start misses.

Zeros past the last positive count in any direction can be explained perfectly by a cliff in the
zero part, or nearly so by a steep slope. Where inflation is weak, that is often the highest point.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from jaxcount.core.backend import choose, namespace, repeat
from jaxcount.core.design import linear, total
from jaxcount.core.factor import combine, inverse
from jaxcount.core.likelihood import part_slices, predictors
from jaxcount.core.rows import row_derivatives
from jaxcount.core.setting import Setting
from jaxcount.families import Family
from jaxcount.observations import Array

_SECTORS, _DIRECTIONS_A_SECTOR = 6, 12


class _Axis(NamedTuple):
    """A direction in the zero part's covariates, in units of its standard deviation."""

    coefficients: Array  # (q, B), NaN where the direction is constant
    score: Array  # (B, R), with mean 0
    last: Array  # (B,), the highest score of a positive count


def tilts(family: Family, setting: Setting, uninflated: Array) -> list[Array]:
    """A steep slope and a cliff in each sector, along the direction in which they promise most.

    The promise is the log-likelihood that the `uninflated` start loses on the zeros past the edge.
    """
    xp, zero, counts = (
        namespace(uninflated),
        setting.conditioned["zero"],
        setting.observations.counts,
    )
    at = predictors(setting.observations, uninflated.T).values()
    loss = -row_derivatives(family.log_kernel, counts, setting.weights, list(at), family.costly)[0]
    whitened = zero.gram.directions * xp.sqrt(inverse(zero.gram.pivots))[:, None]
    whitened = whitened + xp.zeros_like(loss[:, 0])

    def is_beyond(axis: _Axis) -> Array:
        return (setting.weights > 0) & (axis.score > axis.last[:, None] + 1e-6)

    def best_of(sector: Array) -> _Axis:
        def consider(index: int, best: tuple[Array, Array]) -> tuple[Array, Array]:
            direction = combine(whitened, sector[index][:, None])
            promise = total(xp.where(is_beyond(_axis(setting, direction)), loss, 0))
            return choose(promise > best[0], (promise, direction), best)

        # With one covariate a steep slope is worth a try even if no zero lies past the edge.
        least = xp.full_like(loss[:, 0], -1 if len(sector) == 1 else 0)
        return _axis(setting, repeat(xp, len(sector), consider, (least, 0 * whitened[0]))[1])

    proposals = []
    for axis in map(best_of, xp.asarray(_sectors(len(whitened)), loss.dtype)):
        gap = xp.where(is_beyond(axis), axis.score, xp.inf).min(axis=1) - axis.last
        for steepness, middle in ((4, axis.last), (8 / gap, axis.last + gap / 2)):
            slope = steepness * (axis.coefficients - zero.constant * middle)
            proposals.append(_with_zero_part(setting, uninflated, slope))
    return proposals


def leaves_zeros_behind(family: Family, setting: Setting, found: Array) -> Array:
    """(B,): whether there are too many zeros at the end where the zero part is lowest.

    Zeros at both ends of a covariate give two maxima, however sharp each one is.
    """
    xp, counts = namespace(found), setting.observations.counts
    low = _axis(setting, found[part_slices(setting.observations)["zero"]]).score < -1
    at = list(predictors(setting.observations, found.T).values())
    chance = xp.exp(row_derivatives(family.log_kernel, 0 * counts, None, at, family.costly)[0])
    weights = setting.weights * low
    excess = total(xp.where(weights > 0, weights * ((counts == 0) - chance), 0))
    variance = total(xp.where(weights > 0, weights * chance * (1 - chance), 0))
    return excess > 2 * xp.sqrt(variance * setting.terrain.unit)


def reversed_tilt(setting: Setting, start: Array, found: Array) -> Array:
    """`start`, with a zero part that slopes the other way from the one that was `found`."""
    axis = _axis(setting, -found[part_slices(setting.observations)["zero"]])
    slope = 3 * (axis.coefficients - setting.conditioned["zero"].constant)
    return _with_zero_part(setting, start, slope)


@cache
def _sectors(width: int) -> np.ndarray:
    """(sectors, directions, width): a fixed spread of directions, in groups of near ones."""
    if width <= 2:
        return np.array([1.0, -1.0])[:, None, None] * np.ones(width)
    count = _SECTORS * _DIRECTIONS_A_SECTOR
    angle = 2 * np.pi * np.arange(count) / count
    directions = np.random.default_rng(0).normal(0, 0.7, (count, width))
    directions[:, -2:] = np.column_stack([np.cos(angle), np.sin(angle)])
    return directions.reshape(_SECTORS, -1, width)


def _axis(setting: Setting, direction: Array) -> _Axis:
    xp, (observations, weights, conditioned, *_) = namespace(direction), setting
    shares = weights / total(weights)[:, None]
    score = linear(observations.designs["zero"], direction.T)
    centre = total(shares * score)
    score = score - centre[:, None]
    spread = xp.sqrt(total(shares * score**2))
    per_spread = 1 / xp.where(spread > 1e-6 * xp.abs(centre), spread, xp.nan)
    score = score * per_spread[:, None]
    return _Axis(
        (direction - conditioned["zero"].constant * centre) * per_spread,
        score,
        xp.where((weights > 0) & (observations.counts > 0), score, -xp.inf).max(axis=1),
    )


def _with_zero_part(setting: Setting, start: Array, zero: Array) -> Array:
    place = part_slices(setting.observations)["zero"]
    return namespace(start).concatenate([start[: place.start], zero, start[place.stop :]])
