"""Observations made ready to climb on: equal rows collapsed, designs conditioned, aliases found."""

from typing import NamedTuple

import jax
import numpy as np

from jaxcount.core.backend import namespace, take
from jaxcount.core.conditioning import Conditioned, condition
from jaxcount.core.design import pick, total
from jaxcount.core.factor import block_diagonal
from jaxcount.core.likelihood import for_family, part_slices
from jaxcount.core.newton import Terrain
from jaxcount.core.tally import collapse
from jaxcount.families import Family
from jaxcount.observations import Array, Observations


class Setting(NamedTuple):
    observations: Observations  # with the working designs
    weights: Array  # (B, R), never None
    conditioned: dict[str, Conditioned]
    basis: Array  # (P, P, B), the parts' bases together
    terrain: Terrain

    def select(self, datasets: Array) -> "Setting":
        """Some of the datasets. `terrain.dataset` keeps their places in the whole."""
        observations, weights = jax.tree.map(lambda array: pick(array, datasets), self[:2])
        return Setting(observations, weights, *take(self[2:], datasets))

    def to_working(self, coefficients: Array) -> Array:
        """The working coefficients that give the same predictors as the user's (P, B)."""
        xp = namespace(coefficients)
        working = xp.linalg.solve(self.basis.T, coefficients.T[..., None])[..., 0].T
        return xp.where(self.terrain.free, working, 0)


def set_up(family: Family, observations: Observations, ridge: Array | None = None) -> Setting:
    xp = namespace(observations.counts)
    observations = for_family(family, observations)
    counts, weights = observations.counts, observations.weights
    everyone = xp.arange(len(counts))
    # Weights below 1 scale the likelihood down, and what counts as a negligible gain with it.
    unit = xp.ones(len(counts), counts.dtype)
    if weights is not None:
        average = total(weights) / xp.maximum((weights > 0).sum(axis=1), 1).astype(counts.dtype)
        unit = unit * xp.where(average > 0, xp.minimum(average, 1), 1)
    observations = observations._replace(cluster=None)
    if xp is np:
        observations = collapse(observations)
        counts, weights = observations.counts, observations.weights
    if weights is None:
        weights = xp.ones((1, counts.shape[1]), counts.dtype)

    designs, conditioned = {}, {}
    for part, place in part_slices(observations).items():
        penalty = None if ridge is None else ridge[place]
        designs[part], conditioned[part] = condition(observations.designs[part], weights, penalty)
    parts = conditioned.values()
    free = xp.concatenate([take(part.free, everyone) for part in parts])
    scale = xp.concatenate([take(part.scale, everyone) for part in parts])
    if ridge is not None:
        scale = xp.where(scale > 0, scale, 1)  # a penalty frees even a column of zeros
    return Setting(
        observations._replace(designs=designs),
        weights,
        conditioned,
        block_diagonal([part.basis for part in parts]),
        Terrain(everyone, free, scale, unit, to_beat=unit - xp.inf),
    )
