"""Pieces that profiles and bootstraps share: variations on some datasets, fitted as one batch."""

import jax
import numpy as np

from jaxcount.core.design import pick
from jaxcount.core.estimate import Estimates, estimate
from jaxcount.core.likelihood import part_slices
from jaxcount.core.status import Status
from jaxcount.families import Family
from jaxcount.observations import Observations


def subset(observations: Observations, members: np.ndarray) -> Observations:
    """Some datasets, each as often as it is named. What was shared stays so."""
    picked = jax.tree.map(lambda array: pick(array, members), observations._replace(counts=None))
    return picked._replace(counts=observations.counts[members])


def without_columns(observations: Observations, dropped: np.ndarray) -> Observations:
    """Zeros in the (B, P) `dropped` columns, which the engine then holds at 0."""
    designs = dict(observations.designs)
    dropped = dropped[:1] if (dropped == dropped[0]).all() else dropped
    for part, place in part_slices(observations).items():
        if dropped[:, place].any():
            designs[part] = designs[part] * ~dropped[:, None, place]
    return observations._replace(designs=designs)


def refit(
    family: Family, observations: Observations, start: np.ndarray, search: np.ndarray
) -> Estimates:
    """Climb from `start`. Where that fails, or under `search`, take a full fit if it is higher."""
    found = estimate(family, observations, start=start)
    failed = found.status == Status.NOT_CONVERGED
    again = np.flatnonzero(failed | search)
    if not len(again):
        return found
    fresh = estimate(family, subset(observations, again))
    lead = fresh.loglik - np.nan_to_num(found.loglik[again], nan=-np.inf)
    better = (fresh.status != Status.NOT_CONVERGED) & (lead > np.where(failed[again], -1e-6, 1e-6))
    found = Estimates(*map(np.array, found))
    for kept, new in zip(found, fresh, strict=True):
        kept[again[better]] = new[better]
    return found
