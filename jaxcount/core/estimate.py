"""Maximum likelihood from observations to estimates: the one path under every interface."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxcount.core import diagnosis
from jaxcount.core.backend import namespace, take
from jaxcount.core.conditioning import Conditioned, condition
from jaxcount.core.design import is_constant, total
from jaxcount.core.factor import apply, block_diagonal, combine, product
from jaxcount.core.likelihood import (
    Derivatives,
    Likelihood,
    for_family,
    has_equal_rows,
    part_slices,
)
from jaxcount.core.newton import Summit, Terrain, climb
from jaxcount.core.search import search
from jaxcount.core.starts import family_starts, tilted_starts
from jaxcount.core.status import Status
from jaxcount.core.tally import tally
from jaxcount.families import Family
from jaxcount.observations import Array, Observations


class Estimates(NamedTuple):
    """The fits of B datasets. The P coefficients run through the family's parts in order."""

    coefficients: Array  # (B, P), finite: 0 if aliased, and far out if infinite
    limit: Array  # (B, P), add it to report them: 0, an infinity, or NaN if there is no estimate
    aliased: Array  # (B, P)
    root: Array  # (B, P, P); the covariance is root' root, over the rows that are not flat
    flat: Array  # (B, P), rows of `root` along which the data do not tie the coefficients down
    loglik: Array  # (B,)
    nobs: Array  # (B,), the sum of the weights
    status: Array  # (B,), codes of `Status`
    passes: Array  # (B,), evaluations of the likelihood


class Setting(NamedTuple):
    """Observations made ready to climb on."""

    observations: Observations  # with the working designs
    weights: Array  # (B, R), never None
    conditioned: dict[str, Conditioned]
    basis: Array  # (P, P, B)
    terrain: Terrain


def estimate(
    family: Family,
    observations: Observations,
    *,
    start: Array | None = None,
    ridge: Array | None = None,
) -> Estimates:
    """Fit each dataset, in NumPy arrays eagerly or in JAX arrays as a pure function.

    Given a (B, P) `start`, it climbs from there and looks no further unless that fails. A (P,)
    `ridge` subtracts sum(ridge * coefficients^2) / 2 from the objective, though not from `loglik`.
    """
    with np.errstate(all="ignore"):  # trial steps may overflow; the solver rejects them
        setting = prepare(family, observations, ridge)
        objective = _objective(family, setting, ridge)
        starts = family_starts(family, *setting[:3], setting.terrain.unit)
        first = starts[0] if start is None else _to_working(setting, start.T)
        summit = climb(objective, first, setting.terrain, setting.terrain.dataset >= 0)
        summit = _search(family, setting, objective, starts, summit, warm=start is not None)
        estimates = _report(setting, starts[0], summit)
    if ridge is None:
        return estimates
    return estimates._replace(loglik=estimates.loglik + estimates.coefficients**2 @ ridge / 2)


def prepare(family: Family, observations: Observations, ridge: Array | None = None) -> Setting:
    """Collapse equal rows, condition the designs and find the aliased columns."""
    xp = namespace(observations.counts)
    observations = for_family(family, observations)
    counts, weights = observations.counts, observations.weights
    everyone = xp.arange(len(counts))
    # Weights below 1 scale the likelihood down, and what counts as a negligible gain with it.
    unit = xp.ones(len(counts), counts.dtype)
    if weights is not None:
        average = total(weights) / xp.maximum((weights > 0).sum(axis=1), 1).astype(counts.dtype)
        unit = unit * xp.where(average > 0, xp.minimum(average, 1), 1)
    if xp is np and observations.censored is None and has_equal_rows(observations, family.parts):
        counts, weights = tally(counts, weights)
        observations = observations._replace(counts=counts, weights=weights)
    if weights is None:
        weights = xp.ones((1, counts.shape[1]), counts.dtype)

    conditioned = {
        part: condition(
            observations.designs[part], weights, None if ridge is None else ridge[place]
        )
        for part, place in part_slices(observations).items()
    }
    parts = conditioned.values()
    free = xp.concatenate([take(part.free, everyone) for part in parts])
    scale = xp.concatenate([take(part.scale, everyone) for part in parts])
    if ridge is not None:
        scale = xp.where(scale > 0, scale, 1)  # a penalty frees even a column of zeros
    return Setting(
        observations._replace(designs={part: conditioned[part].design for part in family.parts}),
        weights,
        conditioned,
        block_diagonal([part.basis for part in parts]),
        Terrain(everyone, free, scale, unit, to_beat=unit - xp.inf),
    )


def _objective(family: Family, setting: Setting, ridge: Array | None) -> Callable:
    likelihood = Likelihood(family, setting.observations)
    if ridge is None:
        return likelihood
    penalty = product(setting.basis * ridge[:, None], setting.basis.swapaxes(0, 1))

    def penalised(coefficients: Array, datasets: Array) -> Derivatives:
        value, gradient, information = likelihood(coefficients, datasets)
        curvature = take(penalty, datasets)
        pull = apply(curvature, coefficients)
        cost = (pull * coefficients).sum(axis=0) / 2
        return Derivatives(value - cost, gradient - pull, information + curvature)

    return penalised


def _to_working(setting: Setting, coefficients: Array) -> Array:
    """The working coefficients that give the same predictors as the user's (P, B)."""
    xp = namespace(coefficients)
    triangle = xp.moveaxis(setting.basis.swapaxes(0, 1), -1, 0)
    working = xp.linalg.solve(triangle, coefficients.T[..., None])[..., 0].T
    return xp.where(setting.terrain.free, working, 0)


def _search(
    family: Family,
    setting: Setting,
    objective: Callable,
    starts: list[Array],
    first: Summit,
    warm: bool,
) -> Summit:
    tilting = family.mixture and not is_constant(setting.observations.designs["zero"])
    others = starts if warm else starts[1:]
    if not others:
        return first

    def propose(datasets: Array, found: Array) -> list[tuple[Array, bool]]:
        proposals = [(start, False) for start in take(others, datasets)]
        if tilting:
            rows = setting.observations, setting.weights, setting.conditioned["zero"]
            proposals += tilted_starts(*rows, datasets, take(starts, datasets), found)
        return proposals

    return search(objective, first, setting.terrain, propose, everyone=tilting and not warm)


def _report(setting: Setting, start: Array, summit: Summit) -> Estimates:
    """Diagnose the summit and take it back to the user's columns."""
    observations, weights, conditioned, basis, terrain = setting
    xp = namespace(start)
    user_scale = xp.concatenate(
        [take(part.user_scale, terrain.dataset) for part in conditioned.values()]
    )
    nobs = take(total(weights), terrain.dataset)
    flat = diagnosis.flat_directions(summit, terrain)
    root = product(diagnosis.covariance_root(summit, terrain, flat), basis)
    drifted = combine(basis, diagnosis.drift(summit, start, terrain, flat)) * user_scale
    limit = diagnosis.limits(diagnosis.is_unidentified(root, flat[:, None]), drifted)
    empty = diagnosis.lacks_information(observations, weights, nobs, (user_scale > 0).sum(axis=0))
    status = diagnosis.classify(observations, weights, summit, terrain, flat)
    trusted = summit.converged & ~empty
    return Estimates(
        coefficients=combine(basis, summit.coefficients).T,
        limit=xp.where(terrain.free & ~empty, xp.where(trusted, limit, 0), xp.nan).T,
        aliased=~terrain.free.T,
        root=xp.moveaxis(xp.where(trusted, root, xp.nan), -1, 0),
        flat=(flat & trusted).T,
        loglik=xp.where(nobs > 0, summit.value, 0),
        nobs=nobs,
        status=xp.where(empty, Status.NO_INFORMATION, status).astype("int8"),
        passes=summit.passes,
    )
