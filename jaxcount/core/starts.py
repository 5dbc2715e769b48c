"""Starting values: a rough fit of the mean, and the family's own guesses from what it leaves."""

from jaxcount.core.backend import namespace
from jaxcount.core.design import column_products, cross, is_constant, linear, project, total
from jaxcount.core.factor import diagonal, factor, solve
from jaxcount.core.likelihood import has_equal_rows
from jaxcount.core.setting import Setting
from jaxcount.families import Family, Moments
from jaxcount.observations import Array


def family_starts(family: Family, setting: Setting) -> list[Array]:
    """(P, B) coefficients for each of the family's starts."""
    observations, weights, conditioned, *_ = setting
    xp = namespace(observations.counts)
    size = total(weights)
    slopes, level, moments = _pilot(setting)

    def coefficients(part: str, typical: Array) -> Array:
        constant, offset = conditioned[part].constant, observations.offsets.get(part)
        if part == "count":
            return slopes + constant * (typical - level)
        return constant * (typical - (0 if offset is None else total(weights * offset) / size))

    return [
        xp.concatenate([coefficients(part, start[part]) for part in family.parts])
        for start in family.starts(moments)
    ]


def _pilot(setting: Setting) -> tuple[Array, Array, Moments]:
    """Rough count coefficients, the log of the mean that they give, and the moments round them."""
    observations, weights, conditioned, _, terrain = setting
    counts, design, unit = observations.counts, observations.designs["count"], terrain.unit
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
        gram = gram + 2 * conditioned["count"].penalty
        floor = xp.where(conditioned["count"].free, tiny**0.75 * diagonal(gram), xp.inf)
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
