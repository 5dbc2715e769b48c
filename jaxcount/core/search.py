"""Climb again from other starts where the first maximum may be a local one."""

from jaxcount.core.backend import choose, if_any, members_of, namespace, put, take
from jaxcount.core.design import is_constant, linear, total
from jaxcount.core.likelihood import Likelihood, has_equal_rows, part_slices
from jaxcount.core.newton import Objective, Summit, Terrain, Tolerances, climb
from jaxcount.core.probes import loose_rows, probes
from jaxcount.core.setting import Setting
from jaxcount.core.starts import family_starts
from jaxcount.core.tilts import leaves_zeros_behind, reversed_tilt, tilts
from jaxcount.families import Family
from jaxcount.observations import Array

# In simulations, first climbs that ended too low all had a direction with less information than
# this: any direction in a mixture, and one outside the count part in the other families.
_VAGUE_MIXTURE, _VAGUE = 2.0, 0.3
# The range, over rows, of the difference between two fits' log means that makes them rivals.
_DISAGREEMENT = 2.0


def search(
    family: Family, setting: Setting, objective: Objective, starts: list[Array], first: Summit
) -> Summit:
    """The best of `first` and the climbs from `starts[1:]` and others, which run as one batch."""
    if len(starts) == 1:
        return first
    if family.mixture:
        return _search_mixture(family, setting, objective, starts, first)
    observations, weights, *_, terrain = setting
    vague = terrain.free & (first.curvature < _VAGUE * terrain.unit)
    vague = vague[part_slices(observations)["count"].stop :].any(axis=0)
    if not has_equal_rows(observations, family.parts):
        # The mean and the dispersion compete for large counts, or for a very few small ones.
        vague &= (observations.counts.max(axis=1) >= 10) | (total(weights) <= 200 * terrain.unit)
    vague |= ~first.converged
    overshot, resumed = _back_from_limits(setting, starts[0], first)
    in_doubt, loose = vague | overshot, None
    if family.unpinned_below is not None:
        loose = loose_rows(setting, first, family.unpinned_below)
        in_doubt |= loose.any(axis=1)

    def best_of_all() -> Summit:
        datasets = members_of(in_doubt)
        proposals = [*(_only(vague, start) for start in starts[1:]), _only(overshot, resumed)]
        ground, best, proposals = take((terrain, first, proposals), datasets)
        if loose is not None:
            proposals += probes(setting.select(datasets), best, loose[datasets])
        return put(first, datasets, _best(objective, ground, best, proposals))

    return if_any(in_doubt, best_of_all, first)


def _search_mixture(
    family: Family, setting: Setting, objective: Objective, starts: list[Array], first: Summit
) -> Summit:
    xp, terrain, designs = namespace(first.value), setting.terrain, setting.observations.designs
    count = part_slices(setting.observations)["count"]
    uninflated = _without_inflation(family, setting, starts[1])
    difference = linear(designs["count"], (uninflated - first.coefficients)[count].T)
    used = setting.weights > 0
    ends = [xp.where(used, sign * difference, -xp.inf).max(axis=1) for sign in (1, -1)]
    in_doubt = (
        ~first.converged
        | (terrain.free & (first.curvature < _VAGUE_MIXTURE * terrain.unit)).any(axis=0)
        | (sum(ends) > _DISAGREEMENT)
    )
    tilting = not is_constant(designs["zero"])
    if tilting:
        in_doubt |= leaves_zeros_behind(family, setting, first.coefficients)

    def best_of_all() -> Summit:
        datasets = members_of(in_doubt)
        some = setting.select(datasets)
        best, own, base = take((first, starts, uninflated), datasets)
        resumed = _only(*_back_from_limits(some, own[0], best))
        positive = some._replace(weights=some.weights * (some.observations.counts > 0))
        ignoring_zeros = family_starts(family, positive)[0][count]
        proposals = [base, *own[2:], xp.concatenate([ignoring_zeros, own[2][count.stop :]])]
        proposals.append(resumed)
        if tilting:
            proposals += [
                *tilts(family, some, base),
                reversed_tilt(some, own[0], best.coefficients),
            ]
        proposals = [_only(in_doubt[datasets], proposal) for proposal in proposals]
        return put(first, datasets, _best(objective, some.terrain, best, proposals))

    return if_any(in_doubt, best_of_all, first)


def _back_from_limits(setting: Setting, start: Array, found: Summit) -> tuple[Array, Array]:
    """Which climbs left a part at a limit that is no maximum, and `found` with that part restarted.

    A part can be sent to its limit while the others are still far off. If its slope then turns,
    the gain out there is too faint to lead back, but the curvature has the wrong sign.
    """
    xp = namespace(start)
    convex = found.flat & (found.curvature < 0)
    restarted = xp.concatenate(
        [
            xp.broadcast_to(convex[place].any(axis=0) & (part != "count"), convex[place].shape)
            for part, place in part_slices(setting.observations).items()
        ]
    )
    return restarted.any(axis=0), xp.where(restarted, start, found.coefficients)


def _without_inflation(family: Family, setting: Setting, start: Array) -> Array:
    """`start`, with the count and dispersion parts at the base family's own maximum.

    A climb from there cannot end below the base family.
    """
    assert family.uninflated
    xp, terrain = namespace(start), setting.terrain
    zero = part_slices(setting.observations)["zero"]
    index = xp.arange(len(start))[:, None]
    terrain = terrain._replace(free=terrain.free & ((index < zero.start) | (index >= zero.stop)))
    base = Likelihood(family.uninflated, setting.observations)
    return climb(base, start, terrain, terrain.dataset >= 0).coefficients


def _only(wanted: Array, start: Array) -> Array:
    return namespace(start).where(wanted, start, float("nan"))


def _best(objective: Objective, terrain: Terrain, first: Summit, proposals: list[Array]) -> Summit:
    xp, tolerance = namespace(first.value), Tolerances.of(first.value)
    datasets = xp.arange(len(first.value))
    starts = xp.concatenate(proposals, axis=1)
    active = xp.isfinite(starts).all(axis=0)
    terrain = terrain._replace(to_beat=xp.where(first.converged, first.value, -xp.inf))
    ground = take(terrain, xp.tile(datasets, len(proposals)))
    others = climb(objective, xp.where(active, starts, 0), ground, active)

    # A converged climb is preferred to one that is as high, and the first climb to the rest.
    margin = 10 * tolerance.gain * terrain.unit
    margin = margin + 100 * tolerance.rounding * xp.abs(xp.nan_to_num(first.value, neginf=0))
    heights = others.value.reshape(len(proposals), -1)
    heights = heights + 100 * margin * others.converged.reshape(heights.shape)
    winner = take(others, heights.argmax(axis=0) * len(datasets) + datasets)
    better = heights.max(axis=0) > first.value + margin * (1 + 100 * first.converged)
    passes = first.passes + others.passes.reshape(heights.shape).sum(axis=0, dtype="int32")
    return choose(better, winner, first)._replace(passes=passes)
