"""Starting values: a rough fit of the mean, the family's own guesses, and tilts of the zero part."""

from collections.abc import Mapping
from typing import NamedTuple

from jaxcount.core.backend import namespace, take
from jaxcount.core.conditioning import Conditioned
from jaxcount.core.design import column_products, cross, is_constant, linear, pick, project, total
from jaxcount.core.factor import diagonal, factor, solve
from jaxcount.core.likelihood import has_equal_rows, part_slices
from jaxcount.families import Family, Moments
from jaxcount.observations import Array, Observations

_MOST_TILTED_COLUMNS = 6


def family_starts(
    family: Family,
    observations: Observations,
    weights: Array,
    conditioned: Mapping[str, Conditioned],
    unit: Array,
) -> list[Array]:
    """(P, B) coefficients for each of the family's starts."""
    xp = namespace(observations.counts)
    size = total(weights)
    slopes, level, moments = _pilot(observations, weights, conditioned["count"], unit)

    def coefficients(part: str, typical: Array) -> Array:
        constant, offset = conditioned[part].constant, observations.offsets.get(part)
        if part == "count":
            return slopes + constant * (typical - level)
        return constant * (typical - (0 if offset is None else total(weights * offset) / size))

    return [
        xp.concatenate([coefficients(part, start[part]) for part in family.parts])
        for start in family.starts(moments)
    ]


def _pilot(
    observations: Observations, weights: Array, count: Conditioned, unit: Array
) -> tuple[Array, Array, Moments]:
    """Rough count coefficients, the log of the mean that they give, and the moments round them."""
    counts, design = observations.counts, count.design
    xp = namespace(counts)
    tiny = xp.finfo(counts.dtype).eps
    size, offset = total(weights), observations.offsets.get("count")

    def average(values: Array) -> Array:
        if len(weights) == 1 and not is_constant(values):
            return values @ weights[0] / size
        return total(values * weights) / size

    def relative_mean(predictor: Array) -> tuple[Array, Array]:
        """exp(predictor) over its average, and the log of that average."""
        centre = average(predictor)
        shape = xp.exp(xp.minimum(predictor - centre[:, None], 40))
        norm = average(shape)
        return shape * (1 / norm)[:, None], centre + xp.log(norm)

    mean = xp.maximum(average(counts), tiny)
    predictor = xp.zeros_like(weights[:1, :1]) if offset is None else offset
    shape, level = relative_mean(predictor)
    slopes = xp.zeros((design.shape[2], len(counts)), counts.dtype)
    if not is_constant(design):
        # One Poisson scoring step with the weights halfway between model and data. It is exact
        # for normal covariates, and unlike the plain step it cannot overshoot a large group.
        expected = shape * mean[:, None]
        products = column_products(design, design, len(counts))
        gram = xp.moveaxis(cross(design, design, (counts + expected) * weights, products), 0, -1)
        floor = xp.where(count.free, tiny**0.75 * diagonal(gram), xp.inf)
        slopes = 2 * solve(factor(gram, floor), project(design, (counts - expected) * weights).T)
        shape, level = relative_mean(linear(design, slopes.T) + predictor)
    squared_error = average((counts - shape * mean[:, None]) ** 2)
    zeros = average((counts == 0).astype(counts.dtype))
    moments = Moments(
        xp,
        regression=observations.censored is not None
        or not has_equal_rows(observations, list(observations.designs)),
        mean=mean,
        zeros=(zeros * size + 0.5 * unit) / (size + unit),
        has_zeros=zeros > 0,
        excess=(squared_error - mean) / (mean**2 * average(shape**2)),
    )
    return slopes, level, moments


class Tilt(NamedTuple):
    """A start whose zero part has a slope."""

    coefficients: Array  # (P, M), NaN where there is nothing to try
    always: bool  # worth a try even where the first maximum looks sharp


def tilted_starts(
    observations: Observations,
    weights: Array,
    zero: Conditioned,
    datasets: Array,
    starts: list[Array],
    found: Array,
) -> list[Tilt]:
    """Starts for a mixture's zero part that a flat start does not lead to.

    Along each of several directions in the covariates there is a gentle slope, and a cliff just
    past the last positive count: zeros out there can be explained perfectly, and in a small sample
    that is often the supremum.
    """
    xp = namespace(found)
    place = part_slices(observations)["zero"]
    design, counts = pick(zero.design, datasets), pick(observations.counts, datasets)
    weights = pick(weights, datasets) + xp.zeros_like(counts)
    weights = weights / total(weights)[:, None]
    gram, constant = take((zero.gram, zero.constant), datasets)
    is_zero = (counts == 0) & (weights > 0)
    is_positive = (counts > 0) & (weights > 0)

    towards_zeros = solve(gram, project(design, weights * is_zero).T)
    directions = [towards_zeros, -towards_zeros]
    width = design.shape[2]
    if width > 2:
        axes = xp.eye(width, dtype=found.dtype)[-min(width - 1, _MOST_TILTED_COLUMNS) :, :, None]
        free = gram.pivots > 0
        directions += [found[place], *(sign * axis * free for axis in axes for sign in (1, -1))]

    def with_zero_part(start: Array, coefficients: Array) -> Array:
        return xp.concatenate([start[: place.start], coefficients, start[place.stop :]])

    tilts = []
    for index, direction in enumerate(directions):
        score = linear(design, direction.T)
        centre = total(weights * score)
        spread = xp.sqrt(total(weights * (score - centre[:, None]) ** 2))
        spread = xp.where(spread > 1e-6 * xp.abs(centre), spread, xp.nan)
        gentle = starts[0][place] + 2 * (direction - constant * centre) / spread
        tilts.append(Tilt(with_zero_part(starts[0], gentle), always=index == 0))

        last = xp.where(is_positive, score, -xp.inf).max(axis=1)
        beyond = is_zero & (score > (last + 1e-6 * spread)[:, None])
        gap = xp.where(beyond, score, xp.inf).min(axis=1) - last
        cliff = (direction - constant * (last + gap / 2)) * 8 / gap
        tilts.append(Tilt(with_zero_part(starts[1], cliff), always=False))
        steep = 4 * (direction - constant * last) / spread
        tilts.append(Tilt(with_zero_part(starts[1], steep), always=False))
    return tilts
