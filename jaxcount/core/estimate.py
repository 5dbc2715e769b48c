"""Maximum likelihood from observations to estimates: the one path under every interface."""

from typing import NamedTuple

import numpy as np

from jaxcount.core import diagnosis
from jaxcount.core.backend import namespace, take
from jaxcount.core.design import total
from jaxcount.core.factor import apply, block_diagonal, combine, product
from jaxcount.core.likelihood import Derivatives, Likelihood
from jaxcount.core.newton import Objective, Summit, climb
from jaxcount.core.path import follow_path
from jaxcount.core.rehearsal import rehearse
from jaxcount.core.search import search
from jaxcount.core.setting import Setting, set_up
from jaxcount.core.starts import family_starts
from jaxcount.core.status import Status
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


def estimate(
    family: Family,
    observations: Observations,
    *,
    start: Array | None = None,
    ridge: Array | None = None,
    compiled: bool = False,
) -> Estimates:
    """Fit each dataset, in NumPy arrays eagerly or in JAX arrays as a pure function.

    Given a (B, P) `start`, it climbs from there and looks no further. A (P,) `ridge`
    subtracts sum(ridge * coefficients^2) / 2 from the objective, though not from `loglik`.
    `compiled` is for the chunks of a very large batch: see `climb`.
    """
    with np.errstate(all="ignore"):  # trial steps may overflow; the solver rejects them
        setting = set_up(family, observations, ridge)
        objective = _objective(family, setting, ridge)
        starts, summit = _first_climb(
            family, setting, objective, start, ridge is not None, compiled
        )
        if start is None:
            summit = search(family, setting, objective, starts, summit)
        summit, on_edge = follow_path(family, setting, objective, starts[0], summit)
        estimates = _report(family, setting, starts[0], summit, on_edge, ridge)
    if ridge is None:
        return estimates
    return estimates._replace(loglik=estimates.loglik + estimates.coefficients**2 @ ridge / 2)


def _first_climb(
    family: Family,
    setting: Setting,
    objective: Objective,
    start: Array | None,
    penalised: bool,
    compiled: bool,
) -> tuple[list[Array], Summit]:
    """The family's starts, and the end of a climb from `start` or else from the best guess."""
    terrain, everyone = setting.terrain, setting.terrain.dataset >= 0
    if start is None and not penalised and (rehearsed := rehearse(family, setting)):
        starts, first = rehearsed
        summit = climb(objective, first, terrain, everyone)
        if summit.converged.all():
            return starts, summit
    starts = family_starts(family, setting)
    first = starts[0] if start is None else setting.to_working(start.T)
    return starts, climb(objective, first, terrain, everyone, compiled=compiled)


def _objective(family: Family, setting: Setting, ridge: Array | None) -> Objective:
    likelihood = Likelihood(family, setting.observations)
    if ridge is None:
        return likelihood
    penalty = block_diagonal([part.penalty for part in setting.conditioned.values()])

    def penalised(coefficients: Array, datasets: Array) -> Derivatives:
        value, gradient, information = likelihood(coefficients, datasets)
        curvature = take(penalty, datasets)
        pull = apply(curvature, coefficients)
        cost = (pull * coefficients).sum(axis=0) / 2
        return Derivatives(value - cost, gradient - pull, information + curvature)

    return penalised


def _report(
    family: Family,
    setting: Setting,
    start: Array,
    summit: Summit,
    on_edge: Array,
    ridge: Array | None,
) -> Estimates:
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
    unpenalised = True if ridge is None else (ridge == 0)[:, None]
    columns = ((user_scale > 0) & unpenalised).sum(axis=0)
    empty = diagnosis.lacks_information(observations, weights, nobs / terrain.unit, columns)
    if family.quasi:  # the scale needs residual degrees of freedom
        empty |= nobs <= (terrain.free & unpenalised).sum(axis=0)
    status = diagnosis.classify(observations, weights, summit, terrain.free & unpenalised, flat)
    status = xp.where(on_edge & (status == Status.OK), Status.BOUNDARY, status)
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
