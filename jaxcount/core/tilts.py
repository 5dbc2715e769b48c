"""Starts for a mixture whose zero part has covariates: the maxima that a level start misses.

Zeros past the last positive count in any direction can be explained perfectly by a cliff in the
zero part, or nearly so by a steep slope. Where inflation is weak, that is often the highest point.
"""

from typing import NamedTuple

from jaxcount.core.backend import namespace
from jaxcount.core.design import linear, project, total
from jaxcount.core.factor import solve
from jaxcount.core.likelihood import part_slices
from jaxcount.core.setting import Setting
from jaxcount.observations import Array

_MOST_AXES = 6


class _Axis(NamedTuple):
    """A direction in the zero part's covariates, in units of its standard deviation."""

    coefficients: Array  # (q, B), NaN where the direction is constant
    score: Array  # (B, R), with mean 0
    last: Array  # (B,), the highest score of a positive count


def tilts(setting: Setting, starts: list[Array], found: Array) -> list[Array]:
    """Steep slopes and cliffs along the zeros' own direction, the fitted one and each column."""
    xp, (design, counts, used) = namespace(found), _rows(setting)
    zero, width = setting.conditioned["zero"], design.shape[2]
    to_zeros = solve(zero.gram, project(design, setting.weights * (counts == 0)).T)
    directions = [to_zeros, -to_zeros]
    if width > 2:
        columns = xp.eye(width, dtype=found.dtype)[-min(width - 1, _MOST_AXES) :, :, None]
        directions.append(found[part_slices(setting.observations)["zero"]])
        directions += [sign * column * zero.free for column in columns for sign in (1, -1)]

    proposals = []
    for axis in (_axis(setting, direction) for direction in directions):
        # A level of a factor has a slope of its own, which the first climb has already used.
        lowest = xp.where(used, axis.score, xp.inf).min(axis=1, keepdims=True)
        highest = xp.where(used, axis.score, -xp.inf).max(axis=1, keepdims=True)
        graded = (used & (axis.score > lowest + 1e-6) & (axis.score < highest - 1e-6)).any(axis=1)
        beyond = used & (axis.score > axis.last[:, None] + 1e-6)
        gap = xp.where(beyond, axis.score, xp.inf).min(axis=1) - axis.last
        for steepness, middle in ((4, axis.last), (8 / gap, axis.last + gap / 2)):
            slope = xp.where(graded, steepness, xp.nan) * (
                axis.coefficients - zero.constant * middle
            )
            proposals.append(_with_zero_part(setting, starts[1], slope))
    return proposals


def reversed_tilt(setting: Setting, starts: list[Array], found: Array) -> Array:
    """The zero part sloping the other way from the one that was `found`."""
    place = part_slices(setting.observations)["zero"]
    axis = _axis(setting, -found[place])
    slope = 3 * (axis.coefficients - setting.conditioned["zero"].constant)
    return _with_zero_part(setting, starts[0], slope)


def _rows(setting: Setting) -> tuple[Array, Array, Array]:
    observations = setting.observations
    return observations.designs["zero"], observations.counts, setting.weights > 0


def _axis(setting: Setting, direction: Array) -> _Axis:
    xp, (design, counts, used) = namespace(direction), _rows(setting)
    shares = setting.weights / total(setting.weights)[:, None]
    score = linear(design, direction.T)
    centre = total(shares * score)
    score = score - centre[:, None]
    spread = xp.sqrt(total(shares * score**2))
    spread = xp.where(spread > 1e-6 * xp.abs(centre), spread, xp.nan)
    score = score / spread[:, None]
    return _Axis(
        (direction - setting.conditioned["zero"].constant * centre) / spread,
        score,
        xp.where(used & (counts > 0), score, -xp.inf).max(axis=1),
    )


def _with_zero_part(setting: Setting, start: Array, zero: Array) -> Array:
    place = part_slices(setting.observations)["zero"]
    return namespace(start).concatenate([start[: place.start], zero, start[place.stop :]])
