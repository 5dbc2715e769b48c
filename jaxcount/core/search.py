"""Climb again from other starts where the first maximum may be a local one."""

from collections.abc import Callable

from jaxcount.core.backend import choose, if_any, members_of, namespace, put, take
from jaxcount.core.likelihood import Likelihood
from jaxcount.core.newton import Summit, Terrain, Tolerances, climb
from jaxcount.observations import Array

# A maximum is sharp if no predictor has a standard error above about a third.
_SHARP = 8.0

# From the datasets and their first maxima: further starts, and whether each is always tried.
Proposals = Callable[[Array, Array], list[tuple[Array, bool]]]


def search(
    objective: Likelihood, first: Summit, terrain: Terrain, propose: Proposals, everyone: bool
) -> Summit:
    """The best of `first` and the climbs from the proposed starts, which run as one batch."""
    xp = namespace(first.value)
    vague = terrain.free & (first.curvature < _SHARP * terrain.unit)
    in_doubt = ~first.converged | vague.any(axis=0)
    wanted = in_doubt | everyone

    def best_of_all() -> Summit:
        datasets = members_of(wanted)
        best = take(first, datasets)
        proposals = propose(datasets, best.coefficients)
        starts = xp.concatenate([start for start, _ in proposals], axis=1)
        active = xp.concatenate([in_doubt[datasets] | always for _, always in proposals])
        active = active & xp.isfinite(starts).all(axis=0)
        to_beat = xp.where(first.converged, first.value, -xp.inf)
        ground = take(terrain._replace(to_beat=to_beat), xp.tile(datasets, len(proposals)))
        others = climb(objective, xp.where(active, starts, 0), ground, active)

        # A converged climb is preferred to one that is as high, and the first climb to the rest.
        margin = 10 * Tolerances.of(starts).gain * terrain.unit[datasets]
        margin = margin + 100 * Tolerances.of(starts).rounding * xp.abs(xp.nan_to_num(best.value))
        heights = others.value.reshape(len(proposals), -1)
        heights = heights + 100 * margin * others.converged.reshape(heights.shape)
        winner = take(others, heights.argmax(axis=0) * len(datasets) + xp.arange(len(datasets)))
        better = heights.max(axis=0) > best.value + margin * (1 + 100 * best.converged)
        passes = best.passes + others.passes.reshape(heights.shape).sum(axis=0, dtype="int32")
        return put(first, datasets, choose(better, winner, best)._replace(passes=passes))

    return if_any(wanted, best_of_all, first)
