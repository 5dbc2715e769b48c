"""Climb again from other starts where the first maximum may be a local one."""

from jaxcount.core.backend import choose, if_any, members_of, namespace, put, take
from jaxcount.core.design import is_constant
from jaxcount.core.likelihood import part_slices
from jaxcount.core.newton import Objective, Summit, Terrain, Tolerances, climb
from jaxcount.core.setting import Setting
from jaxcount.core.starts import family_starts
from jaxcount.core.tilts import reversed_tilt, tilts
from jaxcount.families import Family
from jaxcount.observations import Array

# In simulations, first climbs that ended too low all had a direction with less information than
# this: any direction in a mixture, and one outside the count part in the other families.
_VAGUE_MIXTURE, _VAGUE = 2.0, 0.3


def search(
    family: Family,
    setting: Setting,
    objective: Objective,
    starts: list[Array],
    first: Summit,
) -> Summit:
    """The best of `first` and the climbs from `starts[1:]` and others, which run as one batch."""
    xp, terrain = namespace(first.value), setting.terrain
    tilting = family.mixture and not is_constant(setting.observations.designs["zero"])
    vague = terrain.free & (
        first.curvature < (_VAGUE_MIXTURE if family.mixture else _VAGUE) * terrain.unit
    )
    if not family.mixture:
        vague = vague[part_slices(setting.observations)["count"].stop :]
    has_others = xp.isfinite(xp.stack(starts)[1:, -1]).any(axis=0)
    in_doubt = (~first.converged | vague.any(axis=0)) & has_others

    def best_of_all() -> Summit:
        datasets = members_of(in_doubt | tilting)
        some, best, doubt = setting.select(datasets), take(first, datasets), in_doubt[datasets]
        own = take(starts, datasets)

        def others() -> list[Array]:
            proposals = own[1:]
            if family.mixture:
                proposals.append(_from_positives(family, some, own[2]))
            if tilting:
                proposals += tilts(family, some, own[1])
            return [xp.where(doubt, proposal, xp.nan) for proposal in proposals]

        proposals = if_any(doubt, others, [])
        if tilting:  # zeros at both ends of a covariate give two maxima, however sharp each is
            proposals.append(reversed_tilt(some, own[0], best.coefficients))
        return put(first, datasets, _best(objective, some.terrain, best, proposals))

    return if_any(in_doubt | tilting, best_of_all, first) if len(starts) > 1 else first


def _from_positives(family: Family, setting: Setting, start: Array) -> Array:
    """`start`, with a count part that owes nothing to the zeros."""
    positive = setting._replace(weights=setting.weights * (setting.observations.counts > 0))
    width = part_slices(setting.observations)["count"].stop
    return namespace(start).concatenate([family_starts(family, positive)[0][:width], start[width:]])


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
